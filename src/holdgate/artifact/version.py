"""Everything that decides what a model is sent and how its reply is read, whatever the kind of program.

A candidate and a published version are the same bytes; publishing only adds a log entry.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, get_args

from holdgate import files
from holdgate.artifact.bank import Bank
from holdgate.artifact.calls import Api
from holdgate.artifact.format import FORMAT, OUTPUT_KEYS, TEXT_KEYS, UNUSED, VERSION_KEYS, Document, stored
from holdgate.artifact.inputs import SPLICED, InputType
from holdgate.artifact.outputs import Output, Values, as_text, format_note, object_schema, parse_reply
from holdgate.errors import InputError

PLACEHOLDER = re.compile(r"\{\{([^{}\n]+)\}\}")
PLAIN = "prompt"  # the name of a plain task's one text

Constraint = Literal["none", "schema", "grammar"]
Message = dict[str, Any]


@dataclass(frozen=True)
class Text:
    """The part of a prompt, or of one predictor, that an optimizer may change."""

    instructions: str
    demos: list[Values] = field(default_factory=list)
    bank: Bank | None = None
    picks: int = 0  # how many demos each input gets from the bank, after the fixed ones

    @property
    def picked_length(self) -> int:
        """The characters that picked demos add to a request, on average."""
        return self.picks * self.bank.mean_length if self.bank else 0


Texts = Mapping[str, Text]


def variables(text: str) -> set[str]:
    return {name.strip() for name in PLACEHOLDER.findall(text)}


def templated(inputs: Sequence[str], input_types: Mapping[str, InputType]) -> list[str]:
    """The inputs that a template holds. A conversation becomes turns of its own instead."""
    return [name for name in inputs if input_types.get(name) not in SPLICED]


def default_template(inputs: Sequence[str]) -> str:
    if len(inputs) == 1:
        return f"{{{{{inputs[0]}}}}}"
    return "\n".join(f"{name}: {{{{{name}}}}}" for name in inputs)


def is_description(name: str) -> bool:
    """Whether the text of this name describes a tool, an argument or a field."""
    return name.startswith(("tool:", "field:"))


def with_invariants(texts: Texts, name: str, invariants: Sequence[str]) -> dict[str, Text]:
    """The texts, with any invariant that none of them holds put at the end of the one named."""
    missing = [each for each in invariants if not any(each in text.instructions for text in texts.values())]
    if not missing:
        return dict(texts)
    name = PLAIN if is_description(name) else name
    return {**texts, name: replace(texts[name], instructions="\n".join([texts[name].instructions, *missing]).strip())}


def without_banks(texts: Texts) -> Texts:
    return {name: replace(text, bank=None, picks=0) for name, text in texts.items()}


def lines_of(texts: Texts, heading: str = "predictor") -> list[str]:
    """For a diff. A bank is one line."""
    lines = []
    for name, text in texts.items():
        if is_description(name):
            lines += [f"{name}: {line}" for line in text.instructions.splitlines()]
            continue
        if name != PLAIN:
            lines.append(f"{heading} {name}:")
        lines += [*text.instructions.splitlines(), *(f"demo: {as_text(demo)}" for demo in text.demos)]
        if text.bank:
            lines.append(f"picked demos: {text.bank.described(text.picks)}")
    return lines


def _rows_of(bank: Bank | None) -> list[Values]:
    return bank.rows if bank else []


def stored_texts(texts: Texts) -> dict[str, Document]:
    """A bank is only named, by its digest."""
    return {
        name: stored(text, TEXT_KEYS) | ({"bank": {"digest": text.bank.digest}} if text.bank else {})
        for name, text in texts.items()
    }


def text_digest(texts: Texts) -> str:
    return files.digest_of(stored_texts(texts))


@dataclass(frozen=True)
class Version(ABC):
    """What every kind has. A kind adds its own fields, and says which parts of them are its tunable texts."""

    noun: ClassVar[str]  # what messages call the kind
    text_noun: ClassVar[str] = "predictor"  # and one of its named texts
    has_inner_steps: ClassVar[bool] = False  # whose demos no label gives
    can_pick: ClassVar[bool] = False  # demos for each input, from a bank

    task: str
    model: str
    inputs: list[str]
    outputs: dict[str, Output]
    template: str = ""  # where the inputs go, unless the version's code decides that
    _: KW_ONLY
    invariants: list[str] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    constraint: Constraint = "none"
    input_types: dict[str, InputType] = field(default_factory=dict)
    written: str = ""  # `text_digest` of prompt.yaml at the time, to tell later whether a person edited it
    api: Api | None = None  # the shape that requests and replies have, if not that of chat completions

    @property
    @abstractmethod
    def texts(self) -> Texts:
        """All that an optimizer may change, by name."""

    @abstractmethod
    def _with_texts(self, texts: Texts) -> Self: ...

    @property
    @abstractmethod
    def editable(self) -> Document:
        """The texts as prompt.yaml and outside optimizers spell them."""

    @abstractmethod
    def texts_in(self, editable: Any) -> Texts:
        """The reverse. Raises ValueError for any other shape."""

    @abstractmethod
    def demos_from(self, labelled: Values) -> dict[str, Values]:
        """The demo that a row's inputs and label give to each text that can take one."""

    def messages(self, inputs: Values) -> list[Message]:
        """Only a kind that is one request has these, or a `request` or an `export`."""
        raise InputError(f"The task {self.task} is a {self.noun}. Use `prompt.apply(program)`.")

    def request(self, inputs: Values) -> dict[str, Any]:
        """As the gateway takes it: keyword arguments for the OpenAI client's `chat.completions.create`."""
        return {**self.settings, "messages": self.messages(inputs)}

    def apps_request(self, inputs: Values) -> dict[str, Any]:
        """The same with the app's own spelling of the model, and its own choice of streaming."""
        return self.request(inputs)

    def prepare(self) -> None:  # noqa: B027 - most versions have nothing to do
        """Do now what would slow the first request, or make it fail."""

    def export(self) -> dict[str, Any]:
        """A request with the outline as its messages."""
        raise InputError(f"{self.task} is a {self.noun}, which has no one list of messages.")

    @property
    def outline(self) -> list[Message]:
        """For people and other tools: the messages, with the template in place of the inputs."""
        return [{"role": "system", "content": "\n".join(lines_of(self.texts, self.text_noun))}]

    def with_texts(self, texts: Texts) -> Self:
        if texts.keys() != self.texts.keys():
            raise ValueError(f"expected texts for {list(self.texts)}, found {list(texts)}")
        self._refuse_stray_banks(texts)
        return self._with_texts(texts)

    def _refuse_stray_banks(self, texts: Texts) -> None:
        if any((text.bank or text.picks) and (name != PLAIN or not self.can_pick) for name, text in texts.items()):
            raise ValueError("only a plain prompt or an app's own request can pick demos for each input")

    def parse(self, reply: object) -> Values:
        """From a reply's text, or its whole message."""
        return parse_reply(self.outputs, reply)

    @property
    def all_instructions(self) -> str:
        return "\n".join(text.instructions for text in self.texts.values())

    @property
    def all_demos(self) -> list[Values]:
        """Every row that it can show: the fixed demos of all its texts, and the rows of any bank."""
        return [demo for text in self.texts.values() for demo in (*text.demos, *_rows_of(text.bank))]

    @property
    def frame(self) -> str:
        """What people wrote around the texts of an app's own request, which no candidate may change."""
        return ""

    @property
    def fixed_words(self) -> str:
        """All that a request holds beside the texts."""
        return self.template

    @property
    def calls_a_row(self) -> int:
        """As far as that is known without running it."""
        return len(self.texts)

    @property
    def code(self) -> Mapping[str, str]:
        """The files of project code that it runs, by name."""
        return {}

    @property
    def takes_demos(self) -> bool:
        return True

    @property
    def slots(self) -> Mapping[str, list[str]]:
        """The placeholders that its code fills in, by text."""
        return {}

    @property
    def interface(self) -> object:
        """What an app is written against. A running client takes no version in which this differs."""
        return set(self.inputs), self.input_types, self.outputs, self.code, self.api

    @property
    def shape(self) -> object:
        """One version's texts fit another of the same shape."""
        return self.inputs, self.outputs

    @property
    def lines(self) -> list[str]:
        """What a diff shows."""
        return [
            f"model: {self.model} {as_text(self.params)}, constraint: {self.constraint}",
            *([f"api: {self.api}"] if self.api else []),
            *(f"output {name}: {output.description}" for name, output in self.outputs.items()),
            *(f"invariant: {sentence}" for sentence in self.invariants),
            *(f"template: {line}" for line in self.template.splitlines()),
            *lines_of(self.texts, self.text_noun),
            *(f"{name}: {line}" for name, text in self.code.items() for line in text.splitlines()),
        ]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The model and its parameters, as policy spelt them. `behaviour` hangs on this form."""
        settings = {"model": self.model.removeprefix("openai/"), **self.params}
        if self.constraint != "none" and len(self.outputs) > 1:
            schema = {"name": "answer", "strict": True, "schema": object_schema(self.outputs)}
            settings["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif self.constraint == "grammar" and (grammar := next(iter(self.outputs.values())).grammar()):
            settings["extra_body"] = {**settings.get("extra_body", {}), "grammar": grammar}
        return settings

    @cached_property
    def opening(self) -> list[Message]:
        """The messages that every request starts with, as far as they are known without running code."""
        return self._system("")

    def _system(self, instructions: str) -> list[Message]:
        system = "\n\n".join(filter(None, [instructions, format_note(self.outputs)]))
        return [{"role": "system", "content": system}] if system else []

    @classmethod
    def from_document(cls, document: Document) -> Self:
        """The reverse of `_document`, for a document whose outputs have been read."""
        return cls(**document)

    def _document(self) -> Document:
        outputs = {name: stored(output, OUTPUT_KEYS) for name, output in self.outputs.items()}
        return stored(self, VERSION_KEYS) | {"outputs": outputs}

    @cached_property
    def data(self) -> bytes:
        """For a version that was loaded, the very bytes that were stored."""
        in_order = {key: UNUSED.get(key) for key in VERSION_KEYS}
        return files.json_bytes({"format": FORMAT, **in_order, **self._document()})

    @cached_property
    def digest(self) -> str:
        return files.digest(self.data)

    @cached_property
    def behaviour(self) -> str:
        """The same for any two versions that send the same requests and parse alike."""
        document = json.loads(self.data)
        first = [document[key] for key in ("template", "outputs", "input_types", "predictors", "program")]
        later = [[key, document[key]] for key in sorted(document.keys() - {"format", *VERSION_KEYS})]
        return files.digest_of([self.settings, self.opening, *first, *later])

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
            or self.api not in (None, *get_args(Api))
        ):
            raise ValueError("outputs, params, constraint or api is malformed")
        if not all(name in self.inputs and kind in get_args(InputType) for name, kind in self.input_types.items()):
            raise ValueError("input_types is malformed")
        self._refuse_stray_banks(self.texts)
        self._validate_own()
        _ = self.data  # refuses NaN and half characters

    @abstractmethod
    def _validate_own(self) -> None: ...
