"""The part of a request that sandboxed code may choose. Model, endpoint and key are never among it."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from holdgate.models import catalog
from holdgate.models.endpoint import Endpoint
from holdgate.project.strict_yaml import Strict


class Chosen(Strict):
    messages: Annotated[list[dict[str, Any]], Field(min_length=1)]
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: str | list[str] | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None


@dataclass(frozen=True)
class Route:
    """Where one kind of call goes, and the settings that it starts from."""

    endpoint: Endpoint
    settings: dict[str, Any]

    def request(self, chosen: Chosen) -> dict[str, Any]:
        given = {name: value for name, value in vars(chosen).items() if value is not None}
        replaced = catalog.REPLY_LIMITS if given.keys() & catalog.REPLY_LIMITS else ()
        return {name: value for name, value in self.settings.items() if name not in replaced} | given
