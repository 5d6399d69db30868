"""What a version with an `api` renders, and how it reads a reply."""

from dataclasses import replace

import pytest
from support import natives
from support.responding import called, said
from support.shapes import CACHED, PIXEL, TRACK, assistant, system, user

from holdgate.artifact import body as bodies
from holdgate.artifact.bank import Bank
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_version
from holdgate.artifact.native.requests import native_body
from holdgate.artifact.outputs import Output
from holdgate.client.prompt import Prompt
from holdgate.errors import InputError, ParseError
from holdgate.models import messages, responses
from holdgate.models.reply import read_completion

PARAMETERS = TRACK["function"]["parameters"]
DEMO = {"text": "Where is B2?", "calls": [{"name": "track", "arguments": {"order": "B2"}}]}


def prompt_of(api, *turns, output="text", demos=(), input_types=None, **body):
    inputs = ["text", *(input_types or ())]
    outputs = {"calls" if output == "calls" else "answer": Output(output)}
    version = Chat("task", "small", inputs, outputs, api=api, input_types=input_types or {})
    written = {"messages": [*turns] or [system("Help."), user("{{text}}")], **body}
    version = replace(version.with_request(*bodies.without_instructions(written)), demos=[*demos])
    return Prompt(1, "", load_version(version.data, "it"), "")


def test_tools_and_demos_as_anthropic_takes_them():
    settings = {"tool_choice": "required", "parallel_tool_calls": False, "stop": "END", "temperature": 0, "n": 1}
    prompt = prompt_of("messages", output="calls", demos=[DEMO], tools=[TRACK], user="007", **settings)
    assert prompt.request(text="Hi") == {
        "model": "small",
        "max_tokens": 4096,
        "stop_sequences": ["END"],
        "metadata": {"user_id": "007"},
        "tools": [{"name": "track", "description": "Find a parcel.", "input_schema": PARAMETERS}],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "system": "Help.",
        "messages": [
            user("Where is B2?"),
            assistant([{"type": "tool_use", "id": "demo00100", "name": "track", "input": {"order": "B2"}}]),
            user([{"type": "tool_result", "tool_use_id": "demo00100", "content": "ok"}]),
            assistant([natives.text("Done.") | CACHED]),
            user("Hi"),
        ],
        "extra_body": {"temperature": 0},
    }


def test_tools_and_demos_as_the_responses_api_takes_them():
    settings = {"max_completion_tokens": 50, "reasoning_effort": "low", "top_k": 5}
    choice = {"type": "function", "function": {"name": "track"}}
    prompt = prompt_of("responses", output="calls", demos=[DEMO], tools=[TRACK], tool_choice=choice, **settings)
    assert prompt.request(text="Hi") == {
        "model": "small",
        "max_output_tokens": 50,
        "reasoning": {"effort": "low"},
        "tools": [{"type": "function", **TRACK["function"], "strict": False}],
        "tool_choice": {"type": "function", "name": "track"},
        "store": False,
        "instructions": "Help.",
        "input": [
            user("Where is B2?"),
            {"type": "function_call", "call_id": "demo00100", "name": "track", "arguments": '{"order": "B2"}'},
            {"type": "function_call_output", "call_id": "demo00100", "output": "ok"},
            assistant("Done."),
            user("Hi"),
        ],
        "extra_body": {"top_k": 5},
    }


def test_a_schema_in_each_shape():
    schema = {"type": "object", "properties": {"answer": {"type": "integer", "minimum": 1}}}
    form = {"type": "json_schema", "json_schema": {"name": "stars", "schema": schema}}
    sent = prompt_of("responses", response_format=form).request(text="Hi")["text"]
    assert sent == {"format": {"type": "json_schema", "name": "stars", "strict": False, "schema": schema}}
    properties = {"answer": {"type": "integer", "description": "(minimum: 1)"}}
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    sent = prompt_of("messages", response_format=form, reasoning_effort="low").request(text="Hi")["output_config"]
    assert sent == {"effort": "low", "format": {"type": "json_schema", "schema": closed}}


@pytest.mark.parametrize(
    ("url", "source"),
    [
        (PIXEL, {"type": "base64", "media_type": "image/png", "data": PIXEL.partition(",")[2]}),
        ("https://photos.example/1.png", {"type": "url", "url": "https://photos.example/1.png"}),
    ],
)
def test_an_image_in_each_shape(url, source):
    turn = user([natives.text("{{text}}"), {"type": "image_url", "image_url": {"url": "{{photo}}"}}])
    anthropic, openai = (
        prompt_of(api, turn, input_types={"photo": "image"}).request(text="", photo=url)
        for api in ("messages", "responses")
    )
    assert anthropic["messages"] == [user([{"type": "image", "source": source}])]
    assert openai["input"][0]["content"][1] == {"type": "input_image", "image_url": url, "detail": "auto"}


def marks_in(value, path=""):
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [
        mark for key, each in inner for mark in ([path] if key == "cache_control" else marks_in(each, f"{path}/{key}"))
    ]


@pytest.mark.parametrize(
    ("turns", "more", "marks"),
    [
        ([], {}, ["/system/0"]),
        ([system("Help {{text}}."), user("Go")], {}, []),
        ([system("Help {{text}}."), user("Go")], {"tools": [TRACK]}, ["/tools/0"]),
        ([system("Help."), user("A"), assistant("B"), user("{{text}}")], {}, ["/messages/1/content/0"]),
        ([system("Help."), user("A"), assistant("B"), user("{{text}}"), system("{{text}}")], {}, ["/system/0"]),
        ([], {"tools": [{"type": "function", "function": {"name": "a", "description": "{{text}}"}}]}, []),
        ([system("Help."), user([natives.text("{{text}}") | CACHED])], {}, ["/messages/0/content/0"]),
        ([], {"cache_control": None}, []),
    ],
)
def test_the_cache_mark_follows_only_what_every_request_shares(turns, more, marks):
    assert marks_in(prompt_of("messages", *turns, **more).request(text="Hi")) == marks


def test_no_cache_mark_follows_a_picked_demo():
    rows = [{"text": text, "answer": "ok"} for text in ("Fixed", "Where is my parcel?", "Pay me back")]
    version = replace(prompt_of("messages", demos=rows[:1]).content, bank=Bank.of(rows[1:]), picks=1)
    request = version.apps_request({"text": "My parcel?"})
    assert [turn["content"] for turn in request["messages"][::2]] == ["Fixed", "Where is my parcel?", "My parcel?"]
    assert marks_in(request) == ["/messages/1/content/0"]


def test_a_blank_input_and_a_budget_for_thinking_still_make_a_request_that_anthropic_takes():
    request = prompt_of("messages", thinking={"type": "enabled", "budget_tokens": 5000}).request(text=" ")
    assert (request["messages"], request["max_tokens"]) == ([user("(empty)")], 9096)


def test_only_the_app_may_stream_and_store():
    prompt = prompt_of("responses", store=True, stream=True, stream_options={"include_usage": True})
    graded = native_body("responses", "small", prompt.content.request({"text": "Hi"}))
    assert (graded["store"], prompt.request(text="Hi")) == (False, graded | {"store": True, "stream": True})


def test_a_turn_that_cannot_be_sent_is_named():
    prompt = prompt_of("messages", "{{history}}", user("{{text}}"), input_types={"history": "turns"})
    with pytest.raises(InputError, match="lacks 'tool_call_id'"):
        prompt.request(text="Hi", history=[{"role": "tool", "content": "lost"}])


def message(*blocks, **changes):
    return "messages", natives.message({"model": "small"}, *blocks, **changes).body


def response(*items, **changes):
    return "responses", natives.response({"model": "small"}, *items, **changes).body


def incomplete(reason):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (message(natives.THINKING, {"type": "redacted_thinking", "data": "x"}, *map(natives.text, "ok")), None),
        (message(natives.text("ok"), stop_reason="stop_sequence"), None),
        (message(natives.text("ok"), stop_reason="max_tokens"), "cut off"),
        (message(natives.text("ok"), stop_reason="model_context_window_exceeded"), "cut off"),
        (message(natives.text("ok"), stop_reason="refusal"), "refused"),
        (message(natives.text("ok"), stop_reason="schema_enforcement_failed"), "unparseable"),
        (message(natives.THINKING), "empty"),
        (message(natives.tool_use("track")), "found a call of track"),
        (response(natives.REASONING, said("Let me see.") | {"phase": "commentary"}, said("ok")), None),
        (response(said("ok"), **incomplete("max_output_tokens")), "cut off"),
        (response(said("ok"), **incomplete("content_filter")), "refused"),
        (response(said("") | {"content": [{"type": "refusal", "refusal": "No."}]}), "refused"),
        (response(natives.REASONING), "empty"),
        (response(called("track")), "found a call of track"),
    ],
)
def test_an_app_reads_a_reply_as_the_gate_does(given, problem):
    api, reply = given
    prompt = prompt_of(api)
    graded = read_completion((messages if api == "messages" else responses).as_completion(reply), 0)
    for read in (lambda: prompt.parse(reply), lambda: graded.parsed_by(prompt.content)):
        if problem:
            with pytest.raises(ParseError, match=problem):
                read()
        else:
            assert read() == {"answer": "ok"}
