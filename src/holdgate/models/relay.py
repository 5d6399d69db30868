"""The part of a request that sandboxed code may choose. Model, endpoint and key are never among it."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from holdgate.artifact.calls import is_openai_compatible, with_chosen
from holdgate.errors import ScorerError
from holdgate.models.endpoint import Endpoint
from holdgate.project.strict_yaml import Strict

LINKED_MEDIA = (
    "The program gave an image or file by its address, which holdgate would have to open for this model. "
    "Give it as a `data:` URI"
)


class RefusedError(ScorerError):
    """A request that the gateway will not send. `rule` is in holdgate's words, and `key` in those of project code."""

    def __init__(self, rule: str, key: str = "") -> None:
        super().__init__(f"{rule} (found `{key[:80]}`)" if key else rule)
        self.rule = rule


class Chosen(Strict):
    messages: Annotated[list[dict[str, Any]], Field(min_length=1)]
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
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
        model = self.endpoint.model
        is_direct = model.api or is_openai_compatible(model.model, model.api_base)
        if not is_direct and any(map(_links_media, chosen.messages)):
            raise RefusedError(LINKED_MEDIA)  # litellm would download it, from outside the sandbox
        return with_chosen(self.settings, vars(chosen))


def _links_media(message: dict[str, Any]) -> bool:
    content = message.get("content")
    parts = content if isinstance(content, list) else [content]
    return any("://" in json.dumps(part) for part in parts if isinstance(part, dict) and part.get("type") != "text")
