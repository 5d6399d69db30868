"""A version that is one chat request: instructions, demos as earlier turns, and the places where the inputs go.

It may hold an app's own request, as `body`. Without one, the request is the simplest there is: the instructions,
any conversation, and the template as the user's message.
"""

import json
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from holdgate import files
from holdgate.artifact import body as bodies
from holdgate.artifact import soundness
from holdgate.artifact.bank import Bank
from holdgate.artifact.filling import Fill, Filler, Words, literal, unfilled
from holdgate.artifact.format import Document
from holdgate.artifact.gradable import check_answer_form
from holdgate.artifact.inputs import read_input
from holdgate.artifact.keywords import for_the_openai_client, is_name_of
from holdgate.artifact.native.caching import with_cache_mark
from holdgate.artifact.outline import as_text_turn, request_lines
from holdgate.artifact.outputs import Values, as_text, parse_reply
from holdgate.artifact.template import Template, layout_of, tags_in
from holdgate.artifact.turns import Turns
from holdgate.artifact.version import PLAIN, Message, Text, Texts, Version, variables
from holdgate.errors import InputError

if TYPE_CHECKING:
    from holdgate.artifact.answers import Answers

_STREAMING = ("stream", "stream_options")  # how a reply travels, which is the caller's to choose
_ANSWER_FORM = ("tools", "tool_choice", "response_format")


@dataclass(frozen=True)
class Chat(Version):
    noun = "plain prompt"
    can_pick = True

    instructions: str = ""
    demos: list[Values] = field(default_factory=list)
    body: Document = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)  # those that people wrote in its tunable texts; no others count
    model_name: str = ""  # as the app spells it, where that is not how it is sent
    picks: int = 0  # how many demos each input gets from the bank, beside the fixed ones
    bank: Bank | None = None

    def with_request(self, body: Document, instructions: str) -> Self:
        """As people wrote it, so every tag in it counts."""
        texts = [instructions, *(part.get("description", "") for part in bodies.described(body).values())]
        tags = sorted({tag for text in texts for tag in tags_in(text)})
        return replace(self, body=body, instructions=instructions, tags=tags, template="", params={}, constraint="none")

    @cached_property
    def texts(self) -> Texts:
        descriptions = {name: Text(part.get("description", "")) for name, part in bodies.described(self.body).items()}
        return {PLAIN: Text(self.instructions, self.demos, bank=self.bank, picks=self.picks), **descriptions}

    def _with_texts(self, texts: Texts) -> Self:
        body = self.body
        if len(texts) > 1:
            body = bodies.with_descriptions(body, {name: text.instructions for name, text in texts.items()})
        text = texts[PLAIN]
        return replace(
            self, instructions=text.instructions, demos=text.demos, bank=text.bank, picks=text.picks, body=body
        )

    @property
    def editable(self) -> Document:
        descriptions = {name: text.instructions for name, text in self.texts.items() if name != PLAIN}
        return {"instructions": self.instructions, "demos": self.demos} | (
            {"descriptions": descriptions} if descriptions else {}
        )

    def texts_in(self, editable: Any) -> Texts:
        try:
            rest = {**editable}
            given = {**rest.pop("descriptions", {})} if len(self.texts) > 1 else {}
            plain = Text(**rest, bank=self.bank, picks=self.picks)
            texts = {**self.texts, **{name: Text(each) for name, each in given.items()}, PLAIN: plain}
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
        return bool(self.turns.asking) and not varying

    def demos_from(self, labelled: Values) -> dict[str, Values]:
        if self.answers and not (self.takes_demos and self.answers.is_given_by(labelled)):
            return {}
        return {PLAIN: labelled}

    def step(self, inputs: Values, output: Values, reply: object) -> Values:
        """A row's inputs with all that its reply said, in the form of a demo."""
        return inputs | (self.answers.unscored(reply) if self.answers else {}) | output

    def parse(self, reply: object) -> Values:
        return self.answers.read(reply) if self.answers else parse_reply(self.outputs, reply)

    def messages(self, inputs: Values) -> list[Message]:
        messages: list[Message] = self._filled(self._fill_messages, inputs)["messages"]
        return messages

    def request(self, inputs: Values, left_out: Collection[int] = ()) -> dict[str, Any]:
        """`left_out` are positions in the bank, for scoring a row that is in it. They go as fixed demos too."""
        if self.bank and any(self.bank.rows[position] in self.demos for position in left_out):
            gone = [self.bank.rows[position] for position in left_out]
            return replace(self, demos=[demo for demo in self.demos if demo not in gone]).request(inputs, left_out)
        request = self._filled(self._fill_request, inputs, left_out)
        return with_cache_mark(request, self) if self.api == "messages" else request

    def apps_request(self, inputs: Values) -> dict[str, Any]:
        if self.api:
            from holdgate.artifact.native.requests import sdk_keywords  # other apps start sooner without it

            return sdk_keywords(self.api, self, inputs, self.body or self.params)
        request = self.request(inputs)
        return self._for_the_app(request) if self.body else request

    def prepare(self) -> None:
        if self.bank:
            self.bank.picker(self.inputs, self.input_types, self.outputs)

    def export(self) -> dict[str, Any]:
        if self.bank:
            raise InputError(
                f"This version of {self.task} picks demos for each input, so no one request is what was graded. Use "
                "`prompt.request(...)` or `holdgate serve`, or compile with `pick_demos: false` for one to export."
            )
        request: Document = unfilled({**self._arguments, "messages": self.turns.fixed})
        if not self.body:
            return request | {"messages": deepcopy(self._plain_outline)}
        is_whole = not isinstance(self.body["messages"], list) and len(request["messages"]) == 1
        return self._for_the_app(request | ({"messages": self.body["messages"]} if is_whole else {}))

    def _for_the_app(self, request: Document) -> Document:
        request |= {key: deepcopy(self.body[key]) for key in _STREAMING if key in self.body}
        if self.model_name == request["model"] or not is_name_of(self.model_name, self.model):
            return request
        messages = request.pop("messages")
        return for_the_openai_client(request | {"model": self.model_name}) | {"messages": messages}

    def _filled(self, fill: Fill, inputs: Values, left_out: Collection[int] = ()) -> Document:
        if inputs.keys() != set(self.inputs):
            raise InputError(f"The task {self.task} takes the inputs {self.inputs}, not {list(inputs)}.")
        try:
            request: Document = fill(self.read(inputs) if self.input_types or self.body else inputs)
            if self.bank:
                self.turns.insert(request["messages"], self.turns.of_picked_demos(self.bank, inputs, left_out))
            return request
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"An input of the task {self.task} cannot be used: {error}.") from None

    def read(self, values: Values) -> Values:
        return {name: read_input(self.input_types.get(name), values[name]) for name in self._names if name in values}

    @cached_property
    def _names(self) -> set[str]:
        # A candidate may name what is no input. It must still have a behaviour, for the gate to reject it by rule.
        return {*self.inputs, *variables(self.template)}

    def filler(self) -> Filler:
        return Filler(self._names, self.input_types)

    @cached_property
    def _fill_messages(self) -> Fill:
        return self.filler().of({"messages": self.turns.fixed}, ())

    @cached_property
    def _fill_request(self) -> Fill:
        filler = self.filler()
        fill = filler.of({**self._arguments, "messages": self.turns.fixed}, ())
        if not any(path[0] in _ANSWER_FORM for path, _ in filler.templates):
            return fill

        def checked(values: Values) -> Any:
            check_answer_form(request := fill(values), written=False)
            return request

        return checked

    @cached_property
    def templates(self) -> list[tuple[bodies.Path, Template]]:
        """Each text of the body that has a tag, and where it is."""
        filler = self.filler()
        filler.of({**self._parameters, "messages": self.turns.written}, ())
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
    def goes_through_litellm(self) -> bool:
        return not self.api and "/" in self.model and not self.model.startswith(("openai/", "local/"))

    @cached_property
    def _arguments(self) -> Document:
        """A request without its messages. litellm takes any keyword, and translates only those."""
        return self._parameters if self.goes_through_litellm else for_the_openai_client(self._parameters)

    @cached_property
    def settings(self) -> dict[str, Any]:
        if not self.body:
            return super().settings
        varying = {path[0] for path, _ in self.templates}
        return {key: unfilled(value) for key, value in self._parameters.items() if key not in varying}

    @cached_property
    def turns(self) -> Turns:
        return Turns(self, [] if self.body else self._system(self.instructions))

    @cached_property
    def answers(self) -> "Answers | None":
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
        return [*unfilled(self.turns.written[: self.turns.asking.start]), *self.turns.of_fixed_demos]

    @property
    def outline(self) -> list[Message]:
        turns = [as_text_turn(turn) for turn in (unfilled(self.turns.fixed) if self.body else self._plain_outline)]
        if self.bank:
            # With a variable that no app has, so that a registry's copy fails where it would pass for the version.
            note = "{{picked_demos}}\nThis copy is not the whole version, which picks demos: "
            self.turns.insert(turns, [{"role": "user", "content": note + self.bank.described(self.picks)}])
        return turns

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
        return [*super().lines, *(f"request.{line}" for key in frame for line in request_lines(frame[key], (key,)))]

    @classmethod
    def from_document(cls, document: Document) -> Self:
        bank = {"bank": Bank.from_document(document["bank"])} if "bank" in document else {}
        return super().from_document(document | bank)

    def _document(self) -> Document:
        return super()._document() | ({"bank": self.bank.document} if self.bank else {})

    @cached_property
    def behaviour(self) -> str:
        if not self.body:
            return super().behaviour
        document = self._document()
        deciding = [document[key] for key in sorted(document.keys() - {"task", "invariants", "written", "inputs"})]
        return files.digest(json.dumps(deciding).encode())

    def check_demo(self, demo: object) -> None:
        """Raise ValueError unless this version can show it."""
        soundness.check_demo(self, demo)

    def check_as_written(self) -> None:
        """Raise ValueError for what a person is unlikely to mean. The free checks say the same of a candidate."""
        soundness.check_as_written(self)

    def _validate_own(self) -> None:
        soundness.validate(self)
