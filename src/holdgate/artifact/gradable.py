"""What a request may hold: nothing that says where it goes, and nothing whose effect a gate could not grade.

Each check raises ValueError with the key's name. A variable passes here, and is checked again with its value.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from holdgate.artifact.body import SYSTEM_ROLES, Path, functions_of, messages_of, spelt, strings_in
from holdgate.artifact.format import Document
from holdgate.artifact.template import tags_in

# Those that the OpenAI client puts in the body, unlike its `timeout`.
CLIENT_KEYWORDS = frozenset(
    """model audio extra_body frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key
    prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier
    stop store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity
    web_search_options""".split()  # noqa: SIM905 - a list would take a line for each
)
# litellm takes its own settings among a request's keys, so it is given only keys that are known to be a model's.
_FOR_LITELLM = CLIENT_KEYWORDS | {"messages", "top_k", "min_p", "repetition_penalty", "thinking", "safety_settings"}
_CONNECTION = (
    r"(?i)(^|[_-])(api|url|uri|base|host|endpoint|headers?|query|key|token|secret|password|credentials?|auth"
    r"|authorization|authentication|organization|project|proxy|timeout|apikey|baseurl)$|^(api|aws|azure|vertex)_"
)
_HOSTED = "the provider would act on it out of holdgate's sight, so no gate could repeat the call"
_ONE_REPLY = "holdgate grades one reply to a request, so it can only be 1"
_REFUSED = {
    **dict.fromkeys(("web_search_options", "search_parameters", "plugins", "data_sources", "mcp_servers"), _HOSTED),
    **dict.fromkeys(("enable_search", "documents_url", "container"), _HOSTED),
    **dict.fromkeys(("functions", "function_call"), "it is the older form of `tools` and `tool_choice`; use those"),
    **dict.fromkeys(("models", "fallbacks", "route"), "another model than the graded one could answer"),
    **dict.fromkeys(("input", "instructions", "prompt"), "it is no key of a chat request, whose text is in `messages`"),
    "system": "a chat request has its system text in `messages`",
    "audio": "a spoken reply cannot be graded",
}
_FIXED = ("n", "stream", "modalities", "extra_body", "service_tier", "max_tokens", "max_completion_tokens")
_NUMBERS = (
    *("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty", "top_logprobs"),
    *("max_tokens", "max_completion_tokens"),
)
_PARTS = {"text": "text", "refusal": "refusal", "image_url": "image_url", "input_audio": "input_audio", "file": "file"}


def is_variable(value: object) -> bool:
    return isinstance(value, str) and value.startswith("{{") and tags_in(value) == [value]


def _fault(path: Path, problem: str) -> ValueError:
    return ValueError(f"`{spelt(path)}`: {problem}")


def check_body(body: Document, *, through_litellm: bool) -> None:
    if "model" in body:
        raise _fault(("model",), "a task's model is chosen in holdgate.yaml")
    _check_messages(body.get("messages"))
    for key in _FIXED:
        if isinstance(body.get(key), str) and tags_in(body[key]):
            raise _fault((key,), "it cannot be a variable")
    if not isinstance(extra := body.get("extra_body", {}), dict):
        raise _fault(("extra_body",), "expected keys with values")
    for key, value in body.items():
        _check_parameter((key,), value)
        if through_litellm and key not in _FOR_LITELLM:
            raise _fault((key,), "litellm could take it for a setting of its own; put it under `extra_body`")
    for key, value in extra.items():
        if key in CLIENT_KEYWORDS or key in body:
            raise _fault(("extra_body", key), "it belongs at the top of the request, once")
        _check_parameter(("extra_body", key), value)
    check_answer_form(body, written=True)


def _check_parameter(path: Path, value: object) -> None:
    key = str(path[-1])
    if key in _REFUSED and value is not None:
        raise _fault(path, _REFUSED[key])
    if key in ("n", "best_of") and value not in (1, None):
        raise _fault(path, _ONE_REPLY)
    if key in _NUMBERS and not (value is None or is_variable(value) or _is_a_number(value)):
        raise _fault(path, f"expected a number, found {str(value)[:40]!r}")
    if key == "modalities" and value not in (["text"], None):
        raise _fault(path, "only a reply in text can be graded")
    if key not in CLIENT_KEYWORDS and key != "messages":
        is_schema = key.endswith(("json", "schema"))  # whose keys are the names of an answer's fields
        for each in [path] if is_schema else _keys_in(value, path):
            if re.search(_CONNECTION, str(each[-1])) and not str(each[-1]).endswith(("eos_token", "bos_token")):
                raise _fault(each, "a request names no endpoint, key or header; those go under `models`")


def _is_a_number(value: object) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _keys_in(value: object, path: Path) -> Iterator[Path]:
    yield path
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _keys_in(each, (*path, key))


def _check_messages(messages: object) -> None:
    if not is_variable(messages) and not (isinstance(messages, list) and messages):
        raise _fault(("messages",), "expected a list of messages")
    listed = messages_of({"messages": messages})
    for index, message in enumerate(listed):
        if not is_variable(message):
            _check_message(("messages", index), message)
    if isinstance(listed[-1], dict) and listed[-1]["role"] == "assistant":
        raise _fault(("messages", len(listed) - 1), "a reply that goes on from the assistant's words cannot be graded")


def _check_message(path: Path, message: object) -> None:
    roles = (*SYSTEM_ROLES, "user", "assistant", "tool")
    if not isinstance(message, dict):
        raise _fault(path, 'expected a message, or a variable for a conversation, as in "{{history}}"')
    if message.get("role") not in roles:
        raise _fault((*path, "role"), f"expected one of {', '.join(roles)}")
    content = message.get("content")
    if not isinstance(content, str | list) and (content is not None or message["role"] in ("user", "tool")):
        raise _fault((*path, "content"), "expected text, or a list of parts")
    for index, part in enumerate(content if isinstance(content, list) else ()):
        # The system text is kept apart, so its part has none.
        is_emptied = message["role"] in SYSTEM_ROLES and isinstance(part, dict) and part.get("type") == "text"
        if isinstance(part, dict) and not isinstance(part.get("text"), str | None):
            raise _fault((*path, "content", index, "text"), "expected text")
        if not (is_variable(part) or is_part(part) or is_emptied):
            raise _fault((*path, "content", index), f"expected a part of the type {', '.join(_PARTS)}")


def is_part(part: object) -> bool:
    return isinstance(part, dict) and _PARTS.get(str(part.get("type"))) in part


def check_answer_form(body: Document, *, written: bool) -> None:
    """The tools and the format: as `written`, or with a row's values in them, which no message quotes."""

    def is_open(value: object) -> bool:
        return value is None or (written and is_variable(value))

    tools: Any = body.get("tools")
    if not is_open(tools) and not isinstance(tools, list):
        raise _fault(("tools",), "expected a list of tools")
    for index, tool in enumerate(tools if isinstance(tools, list) else ()):
        match tool:
            case {"type": "function", "function": {"name": str()} as function}:
                if not is_open(parameters := function.get("parameters")) and not isinstance(parameters, dict):
                    raise _fault(("tools", index, "function", "parameters"), "expected a JSON Schema")
            case {"type": str(kind)} if kind not in ("function", "dict", "object"):
                named = f"{kind[:40]!r} is not `function`, and " if written else ""
                raise _fault(("tools", index, "type"), f"{named}only a function's call can be graded")
            case _ if tool is None or not is_open(tool):
                raise _fault(("tools", index), 'expected {"type": "function", "function": {"name": ...}}')
    names = Counter(function["name"] for function in functions_of(body))
    if written and (twice := [name for name, count in names.items() if count > 1]):
        raise _fault(("tools",), f"two tools are named {twice[0]}")
    match body.get("tool_choice"):
        case "auto" | "none" | "required" | "any" | {"type": "allowed_tools"}:
            pass
        case {"type": "function", "function": {"name": str(name)}}:
            if name not in names and not (written and any(tags_in(text) for _, text in strings_in([tools, name]))):
                raise _fault(("tool_choice",), "it names a function that is not among `tools`")
        case choice if not is_open(choice):
            raise _fault(("tool_choice",), "expected auto, none, required, or one function")
    match body.get("response_format"):
        case {"type": "text" | "json_object"} | {"type": "json_schema", "json_schema": {"schema": dict()}}:
            pass
        case {"type": "json_schema", "json_schema": {"schema": str(inner)} | str(inner)} if is_open(inner):
            pass
        case form if not is_open(form):
            raise _fault(("response_format",), "expected the type text or json_object, or json_schema with a `schema`")
