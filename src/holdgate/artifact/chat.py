"""A version that is one chat request: instructions, demos as earlier turns, and a template for the inputs."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from holdgate.artifact.format import Document
from holdgate.artifact.inputs import read_input, render_input
from holdgate.artifact.outputs import Values, write_answer
from holdgate.artifact.version import PLACEHOLDER, PLAIN, Message, Text, Texts, Version, stored_texts
from holdgate.errors import InputError

# Those that the client puts in the body, unlike its `timeout`.
_CLIENT_KEYWORDS = frozenset(
    """model audio extra_body frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier
    stop store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity
    web_search_options""".split()  # noqa: SIM905 - a list would take a line for each
)


@dataclass(frozen=True)
class Chat(Version):
    noun = "plain prompt"

    instructions: str = ""
    demos: list[Values] = field(default_factory=list)

    @property
    def texts(self) -> Texts:
        return {PLAIN: Text(self.instructions, self.demos)}

    def _with_texts(self, texts: Texts) -> Self:
        return replace(self, instructions=texts[PLAIN].instructions, demos=texts[PLAIN].demos)

    @property
    def editable(self) -> Document:
        return stored_texts(self.texts)[PLAIN]

    def texts_in(self, editable: Any) -> Texts:
        try:
            return {PLAIN: Text(**editable)}
        except TypeError:
            raise ValueError('expected only {"instructions": ..., "demos": [...]}') from None

    def demos_from(self, labelled: Values) -> dict[str, Values]:
        return {PLAIN: labelled}

    def messages(self, inputs: Values) -> list[Message]:
        if inputs.keys() != set(self.inputs):
            raise InputError(f"The task {self.task} takes the inputs {self.inputs}, not {list(inputs)}.")
        try:
            return [*map(dict, self.opening), *self._turns(inputs)]
        except (ValueError, TypeError) as error:
            raise InputError(f"An input of the task {self.task} cannot be used: {error}.") from None

    def request(self, inputs: Values) -> dict[str, Any]:
        request = self.arguments.copy() if self._is_flat else deepcopy(self.arguments)
        request["messages"] = self.messages(inputs)
        return request

    def export(self) -> dict[str, Any]:
        return deepcopy({**self.arguments, "messages": self.outline})

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """A request without its messages. What the OpenAI client has no keyword for goes in `extra_body`."""
        if "/" in self.model and not self.model.startswith(("openai/", "local/")):
            return self.settings  # such a name is for litellm, which takes any keyword and translates only those
        known = {name: value for name, value in self.settings.items() if name in _CLIENT_KEYWORDS}
        others = {name: value for name, value in self.settings.items() if name not in _CLIENT_KEYWORDS}
        return known | {"extra_body": others | known.get("extra_body", {})} if others else known

    @cached_property
    def opening(self) -> list[Message]:
        messages = self._system(self.instructions)
        for demo in self.demos:
            messages += [*self._turns(demo), {"role": "assistant", "content": write_answer(self.outputs, demo)}]
        return messages

    @property
    def outline(self) -> list[Message]:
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

    def _validate_own(self) -> None:
        names = {*self.inputs, *self.outputs}
        for demo in self.demos:
            if not isinstance(demo, dict) or demo.keys() != names:
                raise ValueError(f"each demo must have exactly the fields {sorted(names)}")
            for name, output in self.outputs.items():
                output.read(demo[name])
            for name, kind in self.input_types.items():
                read_input(kind, demo[name])
