"""What an app holds of one published version."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from holdgate.artifact.calls import Api
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Message, Version


@dataclass(frozen=True)
class Prompt:
    """Keep it for a whole request, so that one version both renders and parses."""

    version: int
    digest: str
    content: Version = field(repr=False)
    endpoint: str = field(repr=False, compare=False)  # a digest of the address that it was published for

    @property
    def model(self) -> str:
        return self.content.model

    @property
    def api(self) -> Api | None:
        """The API that `request` is for. None is chat completions."""
        return self.content.api

    @property
    def params(self) -> dict[str, Any]:
        if not self.content.frame:
            return deepcopy(self.content.params)
        return deepcopy({key: value for key, value in self.content.settings.items() if key != "model"})

    def messages(self, /, **inputs: Any) -> list[Message]:
        return self.content.messages(inputs)

    def request(self, /, **inputs: Any) -> dict[str, Any]:
        """Keyword arguments for `chat.completions.create`: the very request that the gate graded.

        With `api: messages` they are for `messages.create`, and with `api: responses` for `responses.create`.
        """
        return self.content.apps_request(inputs)

    def parse(self, reply: object) -> Values:
        """The typed outputs in a reply's text, or in its whole message. Raises ParseError if it does not hold them."""
        if api := self.content.api:
            from holdgate.artifact.native.replies import chat_message  # other apps start sooner without it

            reply = chat_message(api, reply)
        return self.content.parse(reply)

    def apply(self, program: Any, *, strict: bool = True, **connection: Any) -> Any:
        """A copy of the app's DSPy program with this version's texts, model and adapter; or an InputError.

        `connection` is as for `dspy.LM`, as in `api_base=...`. Without `strict`, the program's source and the
        dspy version may differ from those that were graded, as long as predictors and fields match by name.

        For a function it gives the function with this version's prompts bound. `strict` then checks its source.
        """
        from holdgate.artifact.function import Function

        if isinstance(self.content, Function):
            from holdgate.client.function import bind

            return bind(self.content, program, strict=strict, **connection)
        from holdgate.client.dspy.apply import apply

        return apply(self.content, program, strict=strict, **connection)
