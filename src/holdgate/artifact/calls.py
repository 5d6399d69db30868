"""How a call is put together and which way it goes. The gate and apps must agree on both."""

from collections.abc import Mapping
from typing import Any, Literal

Api = Literal["messages", "responses"]  # Anthropic's Messages API, or OpenAI's Responses API

REPLY_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


def is_openai_compatible(model: str, address: str | None) -> bool:
    """Whether a request goes out as it is written. Any other goes through litellm."""
    return model.startswith(("openai/", "local/")) or ("/" not in model and bool(address))


def with_chosen(settings: Mapping[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
    """One call's request: a version's settings, overruled by what the program chose."""
    given = {name: value for name, value in chosen.items() if value is not None}
    replaced = REPLY_LIMITS if given.keys() & REPLY_LIMITS else ()
    return {name: value for name, value in settings.items() if name not in replaced} | given
