"""Which of a function's requests the gateway sends on.

The code has seen held-out inputs, so a request may make the provider do nothing but answer it. Keys, tools and parts
are known by name, since providers keep adding ones that search, fetch or fall back on other models.
"""

import re
from collections.abc import Iterator
from typing import Any

from holdgate.artifact.body import strings_in
from holdgate.artifact.calls import is_openai_compatible
from holdgate.artifact.outputs import Values
from holdgate.models.endpoint import Endpoint
from holdgate.models.relay import RefusedError
from holdgate.models.verbatim import ApiPath, Verbatim
from holdgate.project.policy import ModelPolicy

_MODEL = "The function called a model that holdgate.yaml does not list. Add it under `models`"
_TRANSLATED = (
    "The function called a model that holdgate reaches through litellm, which would change its request. "
    "List it as `openai/NAME`, with the `api_base` that the app uses"
)
_HOSTED = (
    "The function asked for a hosted tool, through which held-out inputs could leave. "
    "Make it a function tool, and replay its answers with `holdgate.recorded`"
)
_STORED = (
    "The function relies on state that the provider keeps, which no version holds. "
    "Send the whole conversation, and any file as a `data:` URI"
)
_LINK = "The function gave the provider a URL to fetch that is not in the row. Give the content as a `data:` URI"
_UNKNOWN = (
    "The function sent a parameter that holdgate does not know. "
    "If it only steers the reply, list it with that value under the model's `params`"
)
_MALFORMED = "The function sent a malformed request"

_ANYWHERE = (
    "model temperature top_p top_logprobs tools tool_choice parallel_tool_calls stream stream_options store metadata "
    "user safety_identifier service_tier prompt_cache_key prompt_cache_retention prompt_cache_options reasoning "
    "top_k min_p repetition_penalty frequency_penalty presence_penalty seed stop"
)
_KEYS = {
    "/chat/completions": {
        *_ANYWHERE.split(),
        *("messages", "max_tokens", "max_completion_tokens", "n", "logit_bias", "logprobs", "response_format"),
        *("reasoning_effort", "verbosity", "prediction", "functions", "function_call"),
    },
    "/responses": {
        *_ANYWHERE.split(),
        *("input", "instructions", "max_output_tokens", "max_tool_calls", "text", "include", "truncation"),
    },
}
_STATE = ("previous_response_id", "conversation", "prompt", "background")
_COUNTS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n")
_TOOLS = ("function", "custom")
_PARTS = (
    *("message", "text", "input_text", "output_text", "refusal", "reasoning", "reasoning_text", "summary_text"),
    *("function", "function_call", "function_call_output", "custom", "custom_tool_call", "custom_tool_call_output"),
    *("image_url", "input_image", "input_audio", "file", "input_file", "audio_url", "video_url"),
    *("thinking", "reasoning.text", "reasoning.summary", "reasoning.encrypted", "ephemeral", "direct"),
)
_URL = re.compile(r"""https?://[^\s<>"']+""")


def admitted(own: Endpoint, path: ApiPath, body: dict[str, Any], inputs: Values) -> Verbatim:
    """The request, bound for the endpoint of the model that it names. Raises RefusedError."""
    endpoint = _endpoint_named(own, body.get("model"))
    listed = endpoint.model.params | endpoint.model.params.get("extra_body", {})
    for key, value in body.items():
        if key in _STATE:
            _refuse_if(value, _STORED, key)
        elif key == "web_search_options":
            _refuse_if(value is not None, _HOSTED, key)
        elif key not in _KEYS[path]:
            _refuse_if(value is not None and listed.get(key) != value, _UNKNOWN, key)
        elif key in _COUNTS:
            _refuse_if(value is not None and (type(value) is not int or value < 1), _MALFORMED, key)
    _check_tools(body.get("tools") or [])
    for key in ("messages", "input", "instructions"):
        _check_turns(body.get(key), inputs)
    for each in _objects_in(body):  # some servers fetch a schema's references
        reference = each.get("$ref", "#")
        _refuse_if(isinstance(reference, str) and not reference.startswith("#"), _LINK, "$ref")
    return Verbatim(endpoint, path, body)


def _refuse_if(condition: object, rule: str, key: object) -> None:
    if condition:
        raise RefusedError(rule, str(key))


def _endpoint_named(own: Endpoint, name: object) -> Endpoint:
    named = [model for model in (own.model, *own.run.listed) if name in _names_of(model)]
    _refuse_if(not named, _MODEL, name)
    direct = [model for model in named if is_openai_compatible(model.model, model.api_base)]
    _refuse_if(not direct, _TRANSLATED, name)
    return own if direct[0] is own.model else own.run.get(direct[0])


def _names_of(model: ModelPolicy) -> tuple[str, str]:
    return model.model, model.model.split("/", 1)[-1]


def _check_tools(tools: Any) -> None:
    _refuse_if(not isinstance(tools, list) or not all(isinstance(each, dict) for each in tools), _MALFORMED, "tools")
    for tool in tools:
        if tool.get("type") == "namespace":
            _check_tools(tool.get("tools"))
        else:
            _refuse_if(tool.get("type") not in _TOOLS, _HOSTED, f"tools: {tool.get('type')}")


def _check_turns(turns: object, inputs: Values) -> None:
    for turn in turns if isinstance(turns, list) else ():
        if isinstance(turn, dict):  # with nothing but an id, it names an item that the provider has stored
            _refuse_if(not (turn.get("role") or turn.get("type")), _STORED, "item_reference")
            _refuse_if(turn.get("audio"), _STORED, "audio")
    for part in _objects_in(turns):
        kind = part.get("type", "text")
        _refuse_if(kind not in _PARTS, _STORED if kind == "item_reference" else _HOSTED, kind)
        _refuse_if(part.get("file_id"), _STORED, "file_id")
        for key, value in part.items():
            if _is_fetched(key, value):
                _refuse_if(not _is_in_row(value, inputs), _LINK, key)


def _is_fetched(key: str, value: object) -> bool:
    if not isinstance(value, str) or value.startswith("data:"):
        return False
    return key.lower().endswith(("url", "uri")) or (key in ("data", "file_data", "image", "video") and ":" in value)


def _is_in_row(url: str, inputs: Values) -> bool:
    """Whole, since the start of an address can name another host."""
    return any(
        url == text.strip() or any(url in (found, found.rstrip(".,;:!?)]")) for found in _URL.findall(text))
        for _, text in strings_in(inputs)
    )


def _objects_in(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(each)
