"""The images in a request: what they may cost, and which models can be given them."""

import json
from typing import Any

from holdgate.artifact.calls import is_openai_compatible
from holdgate.artifact.native.requests import native_body
from holdgate.errors import InputError
from holdgate.models.embedded.tools import for_llama
from holdgate.project.policy import ModelPolicy

# Providers scale a picture down and bill it by area, whatever its bytes. The dearest known is gpt-4o-mini, at 48,169.
MOST_TOKENS, USUAL_TOKENS = 50_000, 1_500
# For any other provider, or an address that is not https, litellm would download the image on this machine.
_PASS_ON_A_URL = ("anthropic", "azure", "openrouter")


def image_urls(request: dict[str, Any]) -> list[str]:
    contents = (message.get("content") for message in request.get("messages", ()) if isinstance(message, dict))
    parts = (part for content in contents if isinstance(content, list) for part in content if isinstance(part, dict))
    images = (part["image_url"] for part in parts if "image_url" in part)
    return [str(image.get("url") if isinstance(image, dict) else image) for image in images]


def most_input_tokens(request: dict[str, Any]) -> int:
    """A bound, from no token of text being shorter than a byte."""
    return len(json.dumps(request)) + sum(MOST_TOKENS - len(url) for url in image_urls(request))


def check_request(model: ModelPolicy, request: dict[str, Any]) -> None:
    """Refuse now what the transport would refuse, as far as that is known without starting the model."""
    check_images(model, image_urls(request))
    if model.api:
        native_body(model.api, model.model, request)
    if model.is_embedded and request.get("tools"):
        for_llama(request, has_smollm_template=False)


def check_images(model: ModelPolicy, urls: list[str]) -> None:
    if urls and model.is_embedded:
        raise InputError(f"The request has an `image_url`, and {model.model} reads only text. Choose another model.")
    if model.api or is_openai_compatible(model.model, model.api_base):
        return
    provider, has_provider, _ = model.model.partition("/")
    passes_on = provider in _PASS_ON_A_URL if has_provider else model.model.startswith(("gpt-", "claude-"))
    if not all(url.startswith(("data:", "https://") if passes_on else "data:") for url in urls):
        raise InputError(
            f"The request has an `image_url` that would have to be downloaded for {model.model}, and holdgate "
            "fetches none. Give the picture as a file or a data URL."
        )
