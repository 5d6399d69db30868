"""Tools for the embedded models. llama.cpp learns how a model takes them from its chat template."""

from typing import Any

from holdgate.errors import InputError

# SmolLM2's own template, to the byte for a request with no tools, and with the Hermes format for one that has them.
_TEMPLATE = r"""
{%- set has_system = messages[0].role == 'system' -%}
{{- '<|im_start|>system\n' -}}
{{- messages[0].content if has_system else 'You are a helpful AI assistant named SmolLM, trained by Hugging Face' -}}
{%- if tools -%}
  {{- '\n\nYou may call these functions:\n<tools>' -}}
  {%- for tool in tools -%}{{- '\n' -}}{{- tool | tojson -}}{%- endfor -%}
  {{- '\n</tools>\nWrite each call as:\n<tool_call>\n{"name": <name>, "arguments": <JSON object>}\n</tool_call>' -}}
{%- endif -%}
{{- '<|im_end|>\n' -}}
{%- for message in messages -%}
  {%- if not (loop.first and has_system) -%}
    {{- '<|im_start|>' + message.role + '\n' -}}
    {{- ('OPENING' if message.role == 'assistant' else '') + (message.content or '') -}}
    {%- for call in message.tool_calls or [] -%}
      {%- if message.content or not loop.first -%}{{- '\n' -}}{%- endif -%}
      {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' -}}
      {{- call.function.arguments if call.function.arguments is string else call.function.arguments | tojson -}}
      {{- '}\n</tool_call>' -}}
    {%- endfor -%}
    {{- '<|im_end|>\n' -}}
  {%- endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|im_start|>assistant\nOPENING' -}}{%- endif -%}
""".strip()
_CALL_BEGUN = {"role": "assistant", "content": "<tool_call>\n"}


def smollm_template(reply_opening: str = "") -> str:
    return _TEMPLATE.replace("OPENING", reply_opening)


def for_llama(request: dict[str, Any], *, has_smollm_template: bool) -> dict[str, Any]:
    """A request with tools, written so that llama.cpp obeys all of it."""
    request, choice = dict(request), request.get("tool_choice") or "auto"
    match choice:
        case {"function": {"name": name}}:  # which llama.cpp would take for `auto`
            named = [tool for tool in request["tools"] if tool.get("function", {}).get("name") == name]
            request |= {"tools": named, "tool_choice": "required", "parallel_tool_calls": False}
        case dict():
            raise InputError("An embedded model takes as `tool_choice` only auto, none, required or one function.")
    if request.get("tool_choice") == "required":
        request.pop("response_format", None)  # it is for an answer in text, and there will be none
        if has_smollm_template:  # llama.cpp lets a model talk first, and a small one never stops
            request["messages"] = [*request["messages"], _CALL_BEGUN]
    elif choice != "none" and (request.get("response_format") or {}).get("type", "text") != "text":
        raise InputError(
            "An embedded model that is held to a `response_format` can never call one of its `tools`. "
            "Leave one of them out, or choose another model."
        )
    return request
