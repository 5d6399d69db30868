"""A version that is one chat request: instructions, demos as earlier turns, and the places where the inputs go.

It may hold an app's own request, as `body`. Without one, the request is the simplest there is: the instructions,
any conversation, and the template as the user's message.
"""

import json
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from holdgate import files
from holdgate.artifact import body as bodies
from holdgate.artifact.filling import Fill, Filler, Words, literal, unfilled
from holdgate.artifact.format import Document
from holdgate.artifact.gradable import CLIENT_KEYWORDS, check_answer_form, check_body
from holdgate.artifact.inputs import SPLICED, read_input
from holdgate.artifact.native.caching import with_cache_mark
from holdgate.artifact.outputs import Values, as_text, parse_reply, write_answer
from holdgate.artifact.template import Template, layout_of, tags_in
from holdgate.artifact.version import PLACEHOLDER, PLAIN, Message, Text, Texts, Version, stored_texts, variables
from holdgate.errors import InputError

if TYPE_CHECKING:
    from holdgate.artifact.answers import Answers

_LONGEST_DATA_URL = 200  # that a diff shows whole
_STREAMING = ("stream", "stream_options")  # how a reply travels, which is the caller's to choose
_ANSWER_FORM = ("tools", "tool_choice", "response_format")


def is_name_of(name: str, model: str) -> bool:
    """With or without a provider's prefix."""
    return name in (model, model.partition("/")[2]) or name == f"openai/{model}"


@dataclass(frozen=True)
class Chat(Version):
    noun = "plain prompt"

    instructions: str = ""
    demos: list[Values] = field(default_factory=list)
    body: Document = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)  # those that people wrote in its tunable texts; no others count
    model_name: str = ""  # as the app spells it, where that is not how it is sent

    def with_request(self, body: Document, instructions: str) -> Self:
        """As people wrote it, so every tag in it counts."""
        texts = [instructions, *(part.get("description", "") for part in bodies.described(body).values())]
        tags = sorted({tag for text in texts for tag in tags_in(text)})
        return replace(self, body=body, instructions=instructions, tags=tags, template="", params={}, constraint="none")

    @cached_property
    def texts(self) -> Texts:
        descriptions = {name: Text(part.get("description", "")) for name, part in bodies.described(self.body).items()}
        return {PLAIN: Text(self.instructions, self.demos), **descriptions}

    def _with_texts(self, texts: Texts) -> Self:
        body = self.body
        if len(texts) > 1:
            body = bodies.with_descriptions(body, {name: text.instructions for name, text in texts.items()})
        return replace(self, instructions=texts[PLAIN].instructions, demos=texts[PLAIN].demos, body=body)

    @property
    def editable(self) -> Document:
        descriptions = {name: text.instructions for name, text in self.texts.items() if name != PLAIN}
        return stored_texts(self.texts)[PLAIN] | ({"descriptions": descriptions} if descriptions else {})

    def texts_in(self, editable: Any) -> Texts:
        try:
            rest = {**editable}
            given = {**rest.pop("descriptions", {})} if len(self.texts) > 1 else {}
            texts = {**self.texts, **{name: Text(each) for name, each in given.items()}, PLAIN: Text(**rest)}
        except TypeError:
            more = ', "descriptions": {...}' if len(self.texts) > 1 else ""
            raise ValueError(f'expected only {{"instructions": ..., "demos": [...]{more}}}') from None
        if not all(isinstance(each, str) for each in given.values()):
            raise ValueError("each description must be text")
        return texts

    @property
    def calls_a_row(self) -> int:
        return 1

    @property
    def takes_demos(self) -> bool:
        """Not where a demo would show no input, or would call tools that only its own row has."""
        if not self.body:
            return True
        varying = [path for path, _ in self.templates if path[0] in _ANSWER_FORM and path[-1] != "description"]
        return bool(self._demo_turns) and not varying

    def demos_from(self, labelled: Values) -> dict[str, Values]:
        if self._answers and not (self.takes_demos and self._answers.is_given_by(labelled)):
            return {}
        return {PLAIN: labelled}

    def step(self, inputs: Values, output: Values, reply: object) -> Values:
        """A row's inputs with all that its reply said, in the form of a demo."""
        return inputs | (self._answers.unscored(reply) if self._answers else {}) | output

    def parse(self, reply: object) -> Values:
        return self._answers.read(reply) if self._answers else parse_reply(self.outputs, reply)

    def messages(self, inputs: Values) -> list[Message]:
        messages: list[Message] = self._filled(self._fill_messages, inputs)
        return messages

    def request(self, inputs: Values) -> dict[str, Any]:
        request: dict[str, Any] = self._filled(self._fill_request, inputs)
        return with_cache_mark(request, self) if self.api == "messages" else request

    def apps_request(self, inputs: Values) -> dict[str, Any]:
        if self.api:
            from holdgate.artifact.native.requests import sdk_keywords  # other apps start sooner without it

            return sdk_keywords(self.api, self, inputs, self.body or self.params)
        request: dict[str, Any] = self._filled(self._fill_request, inputs)
        return self._for_the_app(request) if self.body else request

    def export(self) -> dict[str, Any]:
        request: Document = unfilled({**self._arguments, "messages": self._turns})
        if not self.body:
            return request | {"messages": deepcopy(self._plain_outline)}
        is_whole = not isinstance(self.body["messages"], list) and len(request["messages"]) == 1
        return self._for_the_app(request | ({"messages": self.body["messages"]} if is_whole else {}))

    def _for_the_app(self, request: Document) -> Document:
        request |= {key: deepcopy(self.body[key]) for key in _STREAMING if key in self.body}
        if self.model_name == request["model"] or not is_name_of(self.model_name, self.model):
            return request
        messages = request.pop("messages")
        return _for_the_openai_client(request | {"model": self.model_name}) | {"messages": messages}

    def _filled(self, fill: Fill, inputs: Values) -> Any:
        if inputs.keys() != set(self.inputs):
            raise InputError(f"The task {self.task} takes the inputs {self.inputs}, not {list(inputs)}.")
        try:
            return fill(self._read(inputs) if self.input_types or self.body else inputs)
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"An input of the task {self.task} cannot be used: {error}.") from None

    def _read(self, values: Values) -> Values:
        return {name: read_input(self.input_types.get(name), values[name]) for name in self._names if name in values}

    @cached_property
    def _names(self) -> set[str]:
        # A candidate may name what is no input. It must still have a behaviour, for the gate to reject it by rule.
        return {*self.inputs, *variables(self.template)}

    def _filler(self) -> Filler:
        return Filler(self._names, self.input_types)

    @cached_property
    def _fill_messages(self) -> Fill:
        return self._filler().of(self._turns, ("messages",))

    @cached_property
    def _fill_request(self) -> Fill:
        filler = self._filler()
        fill = filler.of({**self._arguments, "messages": self._turns}, ())
        if not any(path[0] in _ANSWER_FORM for path, _ in filler.templates):
            return fill

        def checked(values: Values) -> Any:
            check_answer_form(request := fill(values), written=False)
            return request

        return checked

    @cached_property
    def templates(self) -> list[tuple[bodies.Path, Template]]:
        """Each text of the body that has a tag, and where it is."""
        filler = self._filler()
        filler.of({**self._parameters, "messages": self._written_turns}, ())
        return filler.templates

    @cached_property
    def _parameters(self) -> Document:
        if not self.body:
            return dict(literal(super().settings))
        body = deepcopy({key: value for key, value in self.body.items() if key not in ("messages", *_STREAMING)})
        for part in bodies.described(body).values():
            if "description" in part:
                part["description"] = Words(part["description"], self.tags)
        return {"model": literal(self.model.removeprefix("openai/")), **body}

    @property
    def _goes_through_litellm(self) -> bool:
        return not self.api and "/" in self.model and not self.model.startswith(("openai/", "local/"))

    @cached_property
    def _arguments(self) -> Document:
        """A request without its messages. litellm takes any keyword, and translates only those."""
        return self._parameters if self._goes_through_litellm else _for_the_openai_client(self._parameters)

    @cached_property
    def settings(self) -> dict[str, Any]:
        if not self.body:
            return super().settings
        varying = {path[0] for path, _ in self.templates}
        return {key: unfilled(value) for key, value in self._parameters.items() if key not in varying}

    @cached_property
    def _written_turns(self) -> list[Any]:
        """The messages without the demos."""
        if not self.body:
            spliced = [f"{{{{{name}}}}}" for name, kind in self.input_types.items() if kind == "conversation"]
            template = Words(self.template, [found[0] for found in PLACEHOLDER.finditer(self.template)])
            last = [{"role": "user", "content": template}] if self.template else []
            return [*literal(self._system(self.instructions)), *(Words(each, [each]) for each in spliced), *last]
        turns, words = deepcopy(bodies.messages_of(self.body)), Words(self.instructions, self.tags)
        if place := bodies.place_of_instructions(turns):
            place[0][place[1]] = words
        elif self.instructions:
            turns.insert(0, {"role": "system", "content": words})
        return turns

    @cached_property
    def _demo_turns(self) -> range:
        """The turns that each demo repeats: from the user's turn where the inputs begin."""
        turns = self._written_turns
        if not self.body:
            return range(len(self._system(self.instructions)), len(turns))
        varying = [int(path[1]) for path, _ in self.templates if path[0] == "messages"]
        start = min((index for index in varying if not bodies.is_system(turns[index])), default=len(turns))
        while 0 < start < len(turns) and isinstance(turns[start], dict) and turns[start]["role"] != "user":
            if bodies.is_system(turns[start - 1]):
                break
            start -= 1
        return range(start, len(turns))

    @cached_property
    def _shown(self) -> list[Message]:
        """The demos, as turns."""
        asking = [turn for turn in self._written_turns[self._demo_turns.start :] if not bodies.is_system(turn)]
        ask, shown = self._filler().of(asking, ("messages",)), []
        for number, demo in enumerate(self.demos, 1):
            shown += [turn for turn in ask(self._read(demo)) if not bodies.is_system(turn)]
            if self._answers:
                shown += self._answers.turns(demo, number)
            else:
                shown.append({"role": "assistant", "content": write_answer(self.outputs, demo)})
        return shown

    @cached_property
    def _turns(self) -> list[Any]:
        start = self._demo_turns.start
        return [*self._written_turns[:start], *literal(self._shown), *self._written_turns[start:]]

    @cached_property
    def _answers(self) -> "Answers | None":
        """None for a plain prompt that is answered in text."""
        if not self.body and not self._calls_tools:
            return None
        from holdgate.artifact.answers import Answers

        return Answers(self.body or self.params, self.inputs, self.outputs)

    @property
    def _calls_tools(self) -> bool:
        return "tools" in self.params and any(output.type == "calls" for output in self.outputs.values())

    def _system(self, instructions: str) -> list[Message]:
        if not self._calls_tools:
            return super()._system(instructions)
        return [{"role": "system", "content": instructions}] if instructions else []  # the tools say what form it takes

    def __getstate__(self) -> Document:
        """Without what is worked out from the fields, as compiled templates cannot be pickled or copied."""
        return {key: value for key, value in vars(self).items() if key == "data" or key in self.__dataclass_fields__}

    @cached_property
    def opening(self) -> list[Message]:
        return [*unfilled(self._written_turns[: self._demo_turns.start]), *self._shown]

    @property
    def outline(self) -> list[Message]:
        if not self.body:
            return [*map(_as_text_turn, self._plain_outline)]
        return [_as_text_turn(turn) for turn in unfilled(self._turns)]

    @property
    def _plain_outline(self) -> list[Message]:
        return [*self.opening, *([{"role": "user", "content": self.template}] if self.template else [])]

    @cached_property
    def frame(self) -> str:
        # As text, since the order of a schema's properties matters to a model, and 1 is not true.
        return json.dumps([bodies.frame_of(self.body), self.tags, self.model_name]) if self.body else ""

    @property
    def fixed_words(self) -> str:
        if not self.body:
            return self.template
        frame = bodies.frame_of(self.body)
        return "\n".join([*(text for _, text in bodies.strings_in(frame)), as_text(frame)])

    @property
    def interface(self) -> object:
        form = [bodies.undescribed(self.body.get(key)) for key in ("tools", "response_format")]
        return super().interface, form, bool(self.body.get("stream"))

    @property
    def shape(self) -> object:
        return super().shape, {name: layout_of(text.instructions, self.tags) for name, text in self.texts.items()}

    @property
    def lines(self) -> list[str]:
        frame = bodies.frame_of(self.body)
        return [*super().lines, *(f"request.{line}" for key in frame for line in _lines_of(frame[key], (key,)))]

    @cached_property
    def behaviour(self) -> str:
        if not self.body:
            return super().behaviour
        document = self._document()
        deciding = [document[key] for key in sorted(document.keys() - {"task", "invariants", "written", "inputs"})]
        return files.digest(json.dumps(deciding).encode())

    def check_demo(self, demo: object) -> None:
        """Raise ValueError unless this version can show it."""
        names = {*self.inputs, *self.outputs}
        if not isinstance(demo, dict) or not (demo.keys() >= names if self._answers else demo.keys() == names):
            raise ValueError(f"each demo must have exactly the fields {sorted(names)}")
        for name, output in self.outputs.items():
            output.read(demo[name])
        for name, kind in self.input_types.items():
            read_input(kind, demo[name])
        if self._answers:
            self._answers.check(demo)

    def check_as_written(self) -> None:
        """Raise ValueError for what a person is unlikely to mean. The free checks say the same of a candidate."""
        used = {name for _, template in self.templates for name in template.variables}
        if unused := [name for name in self.inputs if name not in used]:
            raise ValueError(f"the input {unused[0]} is never used; add {{{{{unused[0]}}}}}")
        if self._answers:
            self._answers.check_outputs()
        self.check_demos_can_be_shown()

    def check_demos_can_be_shown(self) -> None:
        if self.demos and not self.takes_demos:
            raise ValueError("this request takes no demos, as its rows bring their own tools or have no turn of theirs")
        try:
            _ = self._shown
        except (ValueError, TypeError) as error:
            raise ValueError(f"a demo cannot be shown: {error}") from None

    def _validate_own(self) -> None:
        if self.body != {}:
            self._validate_body()
        elif self.tags != [] or self.model_name != "":
            raise ValueError("only a version with a request has tags or a model_name")
        for demo in self.demos:
            self.check_demo(demo)

    def _validate_body(self) -> None:
        if not isinstance(self.body, dict) or not isinstance(self.tags, list) or not isinstance(self.model_name, str):
            raise ValueError("body, tags or model_name is malformed")
        if self.template or self.params or self.constraint != "none":
            raise ValueError("a version with a request has no template, params or constraint beside it")
        if not all(isinstance(tag, str) and tags_in(tag) == [tag] for tag in self.tags):
            raise ValueError("tags is malformed")
        check_body(self.body, through_litellm=self._goes_through_litellm)
        if bodies.without_instructions(self.body)[0] != self.body:
            raise ValueError("the system text belongs in `instructions`")
        for path, template in self.templates:
            if unknown := [name for name in template.variables if name not in self.inputs]:
                raise ValueError(f"`{bodies.spelt(path)}`: {unknown[0]} is not one of the inputs {self.inputs}")
            if path[0] == "messages" and len(path) == 2 and self.input_types.get(template.whole or "") not in SPLICED:
                raise ValueError(f"`{bodies.spelt(path)}`: {template.whole} must have the input type `turns`")


def _for_the_openai_client(arguments: Document) -> Document:
    """What it has no keyword for goes in `extra_body`."""
    known = {name: value for name, value in arguments.items() if name in CLIENT_KEYWORDS}
    others = {name: value for name, value in arguments.items() if name not in CLIENT_KEYWORDS}
    return known | {"extra_body": others | known.get("extra_body", {})} if others else known


def _as_text_turn(turn: Any) -> Message:
    if isinstance(turn, str):
        return {"role": "user", "content": turn}
    return {"role": turn["role"], "content": as_text(turn.get("content") or turn.get("tool_calls") or "")}


def _lines_of(value: object, path: bodies.Path) -> list[str]:
    if isinstance(value, dict) and value:
        return [line for key, each in value.items() for line in _lines_of(each, (*path, key))]
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        # With no numbers, so that one more tool or turn does not show as a change to all that follow it.
        return [line for each in value for line in _lines_of(each, (*path[:-1], f"{path[-1]}[]"))]
    if isinstance(value, str) and value.startswith("data:") and len(value) > _LONGEST_DATA_URL:
        value = f"{value.partition(',')[0][:40]},... ({len(value):,} characters, {files.digest(value.encode())[:12]})"
    is_prose = isinstance(value, str) and "\n" in value
    lines = str(value).split("\n") if is_prose else [json.dumps(value, ensure_ascii=False)]
    return [f"{bodies.spelt(path)}: {line}" for line in lines]
