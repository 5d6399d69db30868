"""Everything that decides what a model is sent and how its reply is read.

A candidate and a published version are the same bytes; publishing only adds a log entry.
"""

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from holdgate import files
from holdgate.artifact.inputs import InputType, read_input, render_input
from holdgate.artifact.outputs import Output, Values, as_text, format_note, object_schema, parse_reply, write_answer
from holdgate.artifact.program import Program
from holdgate.errors import InputError

FORMAT = 1
PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")
PLAIN = "prompt"  # the name of a plain task's one text
# Those that the client puts in the body, unlike its `timeout`.
_CLIENT_KEYWORDS = frozenset(
    """model audio extra_body frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier
    stop store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity
    web_search_options""".split()  # noqa: SIM905 - a list would take a line for each
)

Constraint = Literal["none", "schema", "grammar"]
Message = dict[str, str]


@dataclass(frozen=True)
class Text:
    """The part of a prompt, or of one predictor, that an optimizer may change."""

    instructions: str
    demos: list[Values] = field(default_factory=list)


Texts = Mapping[str, Text]


def variables(text: str) -> set[str]:
    return {name.strip() for name in PLACEHOLDER.findall(text)}


def templated(inputs: Sequence[str], input_types: Mapping[str, InputType]) -> list[str]:
    """The inputs that a template holds. A conversation becomes turns of its own instead."""
    return [name for name in inputs if input_types.get(name) != "conversation"]


def default_template(inputs: Sequence[str]) -> str:
    if len(inputs) == 1:
        return f"{{{{{inputs[0]}}}}}"
    return "\n".join(f"{name}: {{{{{name}}}}}" for name in inputs)


def with_invariants(texts: Texts, name: str, invariants: Sequence[str]) -> dict[str, Text]:
    """The texts, with any invariant that none of them holds put at the end of the one named."""
    missing = [each for each in invariants if not any(each in text.instructions for text in texts.values())]
    return {**texts, name: replace(texts[name], instructions="\n".join([texts[name].instructions, *missing]).strip())}


def lines_of(texts: Texts) -> list[str]:
    """For a diff."""
    return [
        line
        for name, text in texts.items()
        for line in [
            *[f"predictor {name}:"] * (name != PLAIN),
            *text.instructions.splitlines(),
            *(f"demo: {as_text(demo)}" for demo in text.demos),
        ]
    ]


def text_digest(texts: Texts) -> str:
    return files.digest_of({name: vars(text) for name, text in texts.items()})


@dataclass(frozen=True)
class Version:
    task: str
    model: str
    inputs: list[str]
    outputs: dict[str, Output]
    template: str
    instructions: str
    demos: list[Values] = field(default_factory=list)
    invariants: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    constraint: Constraint = "none"
    input_types: dict[str, InputType] = field(default_factory=dict)
    written: str = ""  # `text_digest` of prompt.yaml at the time, to tell later whether a person edited it
    predictors: dict[str, Text] = field(default_factory=dict)  # for a program, in place of instructions and demos
    program: Program | None = None

    @property
    def texts(self) -> Texts:
        return self.predictors if self.program else {PLAIN: Text(self.instructions, self.demos)}

    def with_texts(self, texts: Texts) -> Self:
        if texts.keys() != self.texts.keys():
            raise ValueError(f"expected texts for {list(self.texts)}, found {list(texts)}")
        if self.program:
            return replace(self, predictors={name: texts[name] for name in self.predictors})
        return replace(self, instructions=texts[PLAIN].instructions, demos=texts[PLAIN].demos)

    @property
    def all_instructions(self) -> str:
        return "\n".join(text.instructions for text in self.texts.values())

    def messages(self, inputs: Values) -> list[Message]:
        if self.program:
            raise InputError(f"The task {self.task} is a DSPy program. Use `prompt.apply(program)`.")
        if inputs.keys() != set(self.inputs):
            raise InputError(f"The task {self.task} takes the inputs {self.inputs}, not {list(inputs)}.")
        try:
            return [*map(dict, self.opening), *self._turns(inputs)]
        except (ValueError, TypeError) as error:
            raise InputError(f"An input of the task {self.task} cannot be used: {error}.") from None

    def request(self, inputs: Values) -> dict[str, Any]:
        """Keyword arguments for the OpenAI client's `chat.completions.create`."""
        request = self.arguments.copy() if self._is_flat else deepcopy(self.arguments)
        request["messages"] = self.messages(inputs)
        return request

    def parse(self, reply: str | None) -> Values:
        return parse_reply(self.outputs, reply)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """A request without its messages. What the OpenAI client has no keyword for goes in `extra_body`."""
        if "/" in self.model and not self.model.startswith(("openai/", "local/")):
            return self.settings  # such a name is for litellm, which takes any keyword and translates only those
        known = {name: value for name, value in self.settings.items() if name in _CLIENT_KEYWORDS}
        others = {name: value for name, value in self.settings.items() if name not in _CLIENT_KEYWORDS}
        return known | {"extra_body": others | known.get("extra_body", {})} if others else known

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The model and its parameters, as policy spelt them. `behaviour` hangs on this form."""
        settings = {"model": self.model.removeprefix("openai/"), **self.params}
        if self.program and "max_tokens" in settings and self.model.startswith(("openai/", "local/")):
            settings["max_completion_tokens"] = settings.pop("max_tokens")  # as DSPy spells it in an app
        if self.constraint != "none" and len(self.outputs) > 1:
            schema = {"name": "answer", "strict": True, "schema": object_schema(self.outputs)}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif self.constraint == "grammar" and (grammar := next(iter(self.outputs.values())).grammar()):
            settings["extra_body"] = {**settings.get("extra_body", {}), "grammar": grammar}
        return settings

    @cached_property
    def opening(self) -> list[Message]:
        """The messages that every request starts with."""
        system = "\n\n".join(filter(None, [self.instructions, format_note(self.outputs)]))
        messages = [{"role": "system", "content": system}] if system else []
        for demo in self.demos:
            messages += [*self._turns(demo), {"role": "assistant", "content": write_answer(self.outputs, demo)}]
        return messages

    @property
    def outline(self) -> list[Message]:
        """For people and other tools: the messages, with the template in place of the inputs."""
        if self.program:
            return [{"role": "system", "content": "\n".join(lines_of(self.texts))}]
        return [*self.opening, *([{"role": "user", "content": self.template}] if self.template else [])]

    @cached_property
    def _is_flat(self) -> bool:
        return not any(isinstance(value, dict | list) for value in self.arguments.values())

    @cached_property
    def _pieces(self) -> list[str]:
        """Literal text and input names in turn. Filling in is one pass, so no value is ever expanded."""
        return [piece.strip() if index % 2 else piece for index, piece in enumerate(PLACEHOLDER.split(self.template))]

    def _turns(self, values: Values) -> list[Message]:
        kinds, pieces = self.input_types, self._pieces.copy()
        turns = [
            turn for name, kind in kinds.items() if kind == "conversation" for turn in read_input(kind, values[name])
        ]
        for index in range(1, len(pieces), 2):
            kind = kinds.get(pieces[index])
            # A candidate may name what is no input. It must still have a behaviour, for the gate to reject it by rule.
            pieces[index] = render_input(kind, read_input(kind, values.get(pieces[index])))
        return [*turns, {"role": "user", "content": "".join(pieces)}] if self.template else turns

    @cached_property
    def data(self) -> bytes:
        return files.json_bytes({"format": FORMAT, **asdict(self)})

    @cached_property
    def digest(self) -> str:
        return files.digest(self.data)

    @cached_property
    def behaviour(self) -> str:
        """The same for any two versions that send the same requests and parse alike."""
        parts = asdict(self)
        shape = [parts[name] for name in ("template", "outputs", "input_types", "predictors", "program")]
        return files.digest_of([self.settings, self.opening, *shape])

    @classmethod
    def load(cls, data: bytes, where: object) -> Self:
        try:
            document = json.loads(data)
            if (found := document.pop("format", None)) != FORMAT:
                raise ValueError(f"its format is {found}, and this release reads {FORMAT}")
            if odd := document.keys() ^ {each.name for each in fields(cls)}:
                raise ValueError(f"keys missing or unknown: {sorted(odd)}")
            document["outputs"] = {name: Output(**spec) for name, spec in document["outputs"].items()}
            document["predictors"] = {name: Text(**text) for name, text in document["predictors"].items()}
            document["program"] = None if document["program"] is None else Program(**document["program"])
            version = cls(**document)
            version.validate()
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{where}: not a holdgate candidate or version: {error}") from None
        return version

    def validate(self) -> None:
        """Raise ValueError unless every field has its declared shape."""
        texts = self.texts.values()
        if not all(isinstance(each, list) for each in (self.inputs, self.invariants, *(text.demos for text in texts))):
            raise ValueError("inputs, invariants and demos must be lists")
        words = [self.task, self.model, self.template, self.written, *(text.instructions for text in texts)]
        if not all(isinstance(word, str) for word in [*words, *self.inputs, *self.invariants]):
            raise ValueError("names, template, instructions and invariants must be text")
        if (
            not self.outputs
            or not isinstance(self.params, dict)
            or not isinstance(self.params.get("extra_body", {}), dict)
            or self.constraint not in get_args(Constraint)
        ):
            raise ValueError("outputs, params or constraint is malformed")
        if not all(name in self.inputs and kind in get_args(InputType) for name, kind in self.input_types.items()):
            raise ValueError("input_types is malformed")
        if self.program:
            self._validate_predictors(self.program)
        elif self.predictors:
            raise ValueError("only a program has predictors")
        else:
            self._validate_demos()
        _ = self.data  # refuses NaN and half characters

    def _validate_demos(self) -> None:
        names = {*self.inputs, *self.outputs}
        for demo in self.demos:
            if not isinstance(demo, dict) or demo.keys() != names:
                raise ValueError(f"each demo must have exactly the fields {sorted(names)}")
            for name, output in self.outputs.items():
                output.read(demo[name])
            for name, kind in self.input_types.items():
                read_input(kind, demo[name])

    def _validate_predictors(self, program: Program) -> None:
        program.validate()
        if self.predictors.keys() != program.fields.keys() or self.instructions or self.demos or self.template:
            raise ValueError("a program has one text for each predictor, and no other")
        for name, text in self.predictors.items():
            known = program.field_names(name)
            if not all(isinstance(demo, dict) and demo.keys() <= set(known) for demo in text.demos):
                raise ValueError(f"the demos of {name} may have only the fields {known}")
