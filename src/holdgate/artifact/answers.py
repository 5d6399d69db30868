"""How the answer to an app's own request is given: read from a reply, and written as the turns of a demo."""

from typing import Any

from holdgate.artifact import body as bodies
from holdgate.artifact.format import Document
from holdgate.artifact.outputs import Outputs, Values, as_text, parse_reply, read_outputs, write_answer
from holdgate.artifact.reading import Call, after_thinking, json_in, text_and_calls, unfenced
from holdgate.artifact.schemas import Shape, branches
from holdgate.artifact.version import Message
from holdgate.errors import ParseError

SAID = "(reply)"  # in a demo, the reply's own text, where no field holds it
_NO_CALL, _TOOL_ANSWER, _AFTER_TOOLS = "No tool is needed for this.", "ok", "Done."


class Answers:
    def __init__(self, body: Document, inputs: list[str], outputs: Outputs) -> None:
        self._inputs, self._outputs, self._has_tools = inputs, outputs, "tools" in body
        self._calls = next((name for name, output in outputs.items() if output.type == "calls"), None)
        self._calls = self._calls if self._has_tools else None
        self._fields = {name: output for name, output in outputs.items() if name != self._calls}
        self._is_json, schema = bodies.asks_for_json(body), bodies.response_schema(body)
        forced = None if self._calls or self._is_json else bodies.forced_function(body)
        self._forced = forced["name"] if forced else None  # the tool whose arguments are the answer
        if forced:
            self._is_json, schema = True, forced.get("parameters")
        # None where the request does not say which fields an answer has.
        self._properties = (list(bodies.properties_of(schema)) or None) if isinstance(schema, dict) else None
        self._schema = schema if isinstance(schema, dict) else {}
        self._required = required if isinstance(required := self._schema.get("required"), list) else []

    def read(self, reply: object) -> Values:
        if self._forced:
            return self._read_object(self._arguments(reply))
        if self._may_be_whole and (answer := self._object_in(reply)) is not None:
            return self._read_object(answer) | ({self._calls: self._parts(reply)[1]} if self._calls else {})
        return parse_reply(self._outputs, reply, keyed=self._is_json, has_tools=self._has_tools)

    @property
    def _may_be_whole(self) -> bool:
        """Whether the one output can be the whole JSON answer, and not a field of it."""
        if not self._is_json or len(self._fields) != 1:
            return False
        [(name, output)] = self._fields.items()
        return output.type in ("object", "list", "set") and name not in (self._properties or ())

    def _is_whole(self, answer: object) -> bool:
        return self._may_be_whole and not (isinstance(answer, dict) and self._fields.keys() <= answer.keys())

    def _read_object(self, answer: Any) -> Values:
        return read_outputs(self._fields, dict.fromkeys(self._fields, answer) if self._is_whole(answer) else answer)

    def _parts(self, reply: object) -> tuple[str, list[Call]]:
        try:
            text, calls = text_and_calls(reply)
        except ValueError as error:
            raise ParseError(str(error)) from None
        return after_thinking(text), calls

    def _object_in(self, reply: object) -> Any:
        return json_in(unfenced(self._parts(reply)[0]))

    def _arguments(self, reply: object) -> Any:
        _, calls = self._parts(reply)
        if [call["name"] for call in calls] != [self._forced]:
            raise ParseError(f"expected one call of {self._forced}, found {len(calls)} calls")
        return calls[0]["arguments"]

    def unscored(self, reply: object) -> Values:
        """All that a reply holds beside its outputs, under the names that a demo has for it."""
        if not self._is_json:
            text = self._parts(reply)[0]
            return {SAID: text} if text and not self._fields else {}
        answer = self._arguments(reply) if self._forced else self._object_in(reply)
        if not isinstance(answer, dict) or self._is_whole(answer):
            return {} if answer is None or self._properties else {SAID: as_text(answer)}
        return {self._key(name): value for name, value in answer.items() if name not in self._outputs}

    def _key(self, field: str) -> str:
        return f"{SAID}.{field}" if field in self._inputs else field

    def is_given_by(self, labelled: Values) -> bool:
        """Whether a row's label is all that a reply says."""
        if self._calls and not labelled[self._calls] and not self._fields:
            return False
        if not self._is_json or not self._fields:
            return True
        if not all(Shape.of(each.json_schema).is_filled_by(labelled[name]) for name, each in self._fields.items()):
            return False
        return self._properties is not None and (self._may_be_whole or set(self._properties) <= self._fields.keys())

    def check_outputs(self) -> None:
        """Raise ValueError if the request does not ask for one of them."""
        if self._properties and not self._may_be_whole:
            for name in self._fields.keys() - set(self._properties):
                raise ValueError(f"the request's schema has no property {name!r}, which holdgate.yaml has as an output")

    def check(self, demo: Values) -> None:
        """Raise ValueError unless it holds a whole answer, and nothing that no answer has."""
        others = demo.keys() - {*self._inputs, *self._outputs}
        if not isinstance(demo.get(SAID, ""), str):
            raise ValueError(f"a demo's {SAID} must be text")
        if self._is_json and self._properties is None:
            return
        if unknown := others - {SAID, *map(self._key, self._properties or ())}:
            raise ValueError(f"a demo has the field {min(unknown)!r}, which no answer has")
        is_call = self._calls is not None and bool(demo[self._calls])
        required = [] if is_call or self._may_be_whole else self._required
        if missing := [name for name in required if self._key(name) not in demo]:
            raise ValueError(f"a demo lacks {self._key(missing[0])!r}, which every answer must have")

    def turns(self, demo: Values, number: int) -> list[Message]:
        calls = self._outputs[self._calls].read(demo[self._calls]) if self._calls else []
        if self._forced:
            calls, text = [{"name": self._forced, "arguments": self._object_of(demo)}], None
        elif calls and all(demo[name] is None for name in self._fields):
            text = demo.get(SAID)
        elif self._is_json and self._fields:
            text = as_text(self._object_of(demo))
        else:
            text = write_answer(self._fields, demo) if self._fields else demo.get(SAID, _NO_CALL)
        if not calls:
            return [{"role": "assistant", "content": text}]
        # Some providers take only ids of nine letters and digits, and no user's turn right after a tool's.
        ids = [f"demo{number:03}{index:02}" for index in range(len(calls))]
        sent = [
            {"id": each, "type": "function", "function": call | {"arguments": as_text(call["arguments"])}}
            for each, call in zip(ids, calls, strict=True)
        ]
        return [
            {"role": "assistant", "content": text, "tool_calls": sent},
            *({"role": "tool", "tool_call_id": each, "content": _TOOL_ANSWER} for each in ids),
            {"role": "assistant", "content": _AFTER_TOOLS},
        ]

    def _object_of(self, demo: Values) -> Any:
        if self._may_be_whole and (self._properties or SAID in demo):
            return demo[next(iter(self._fields))]
        others = [key for key in demo if key not in (*self._inputs, *self._outputs, SAID)]
        names = self._properties or [*(key.removeprefix(f"{SAID}.") for key in others), *self._fields]
        answer = {name: demo[self._key(name)] for name in names if self._key(name) in demo}
        for name in [name for name in self._properties or () if name in answer and answer[name] is None]:
            # A blank label is no null where the schema allows none.
            offered = branches([bodies.properties_of(self._schema)[name]], self._schema)
            kinds = as_text([each["type"] for each in offered if "type" in each])
            if "null" not in kinds and name not in self._required:
                del answer[name]
            elif "null" not in kinds:
                answer[name] = "" if "string" in kinds else [] if "array" in kinds else None
        return answer
