"""`serve` for tasks that have their own request, with the OpenAI SDK as the caller."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import openai
import pytest
from support.provider import Raw, completion
from support.team import write_rows

PICTURE = "data:image/png;base64,iVBORw0KGgo" + "A" * 6_000_001
ORDER = {"type": "object", "properties": {"order": {"type": "string", "description": "Its number."}}}
TOOLS = [{"type": "function", "function": {"name": "track", "description": "Find a parcel.", "parameters": ORDER}}]
OTHER = [{"type": "function", "function": {"name": "refund", "parameters": ORDER}}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "track", "arguments": '{"order": "A7"}'}}
CALLS = [{"name": "track", "arguments": {"order": "A7"}}]
SYSTEM, ASK = {"role": "system", "content": "Help {{shop}}."}, {"role": "user", "content": "Where is A7?"}
USER = {"role": "user", "content": "{{message}}"}
PARTS = [{"type": "text", "text": "{{message}}"}, {"type": "image_url", "image_url": {"url": "{{photo}}"}}]
SPELT = {"type": "image_url", "image_url": {"url": "data:image/png;base64,{{photo}}"}}
SCHEMA = {"type": "object", "properties": {"reasoning": {"type": "string"}, "parcel": ORDER}}
TASKS = {
    "support": {"messages": [SYSTEM, "{{history}}", USER | {"content": PARTS}], "tools": TOOLS},
    "agent": {"messages": [SYSTEM, "{{history}}"], "tools": "{{tools}}"},
    "bare": {"messages": [USER | {"content": [PARTS[0], SPELT]}], "tools": TOOLS},
    "whole": {"messages": [USER | {"content": "{{parts}}"}], "tools": TOOLS},
    "spliced": {"messages": [USER | {"content": [PARTS[0], "{{parts}}"]}], "tools": TOOLS},
    "once": {"messages": [USER], "tools": TOOLS},
    "schema": {
        "messages": [USER],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
    },
}


def answer(request):
    if "response_format" in request:
        return '{"reasoning": "It says so.", "parcel": {"order": "A7"}}'
    if request["messages"][-1]["role"] == "tool":
        return "In Leeds."
    if request.get("stream"):
        begun = CALL | {"index": 0, "function": {"name": "track", "arguments": ""}}
        rest = [{"index": 0, "function": {"arguments": each}} for each in ('{"order"', ': "A7"}')]
        deltas = [
            {"role": "assistant", "content": "<think>Hm.</think>"},
            *({"tool_calls": [x]} for x in (begun, *rest)),
        ]
        choices = [
            *({"index": 0, "delta": x} for x in deltas),
            {"index": 0, "delta": {}, "finish_reason": "tool_calls"},
        ]
        events = [json.dumps({"id": "1", "object": "chat.completion.chunk", "choices": [x]}) for x in choices]
        return Raw(200, "".join(f"data: {x}\n\n" for x in [*events, "[DONE]"]), {"Content-Type": "text/event-stream"})
    reply, is_broken = completion(None, "tool_calls"), request["messages"][-1]["content"] == "Break it."
    call = CALL | {"function": {"name": "track", "arguments": '{"order": '}} if is_broken else CALL
    reply.body["choices"][0]["message"]["tool_calls"] = [call]
    return reply


@contextmanager
def serving(team):
    command = [sys.executable, "-m", "holdgate", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=team.root, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield openai.OpenAI(base_url=f"{process.stderr.readline().split()[-1]}/v1", api_key="none", max_retries=0)
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]


def test_an_app_with_tools_a_schema_or_images_is_served(empty, tmp_path):
    rows = [
        {"shop": "Acme", "message": text, "history": [ASK | {"content": text}], "photo": "", "tools": TOOLS}
        | {"calls": CALLS, "parcel": {"order": text}, "parts": [SPELT | {"image_url": {"url": f"https://a/{text}"}}]}
        for text in (os.urandom(8).hex() for _ in range(30))
    ]
    for name, request in TASKS.items():
        (tmp_path / "request.json").write_text(json.dumps({"model": "small", **request}))
        data, outputs = write_rows(tmp_path / "rows.jsonl", rows), "parcel" if name == "schema" else "calls"
        empty("add", name, "--request", tmp_path / "request.json", "--data", data, "--outputs", outputs)
        empty("baseline", name)
    empty.provider.answer = answer
    with serving(empty) as client:
        for check in (_calls_and_follow_ups, _tools, _images, _run_and_render):
            check(client, empty)


def _chat(client, task, *messages, **options):
    inputs = {"inputs": {"shop": "Acme"}} if task in ("support", "agent") else {}
    reply = client.chat.completions.create(model=task, messages=list(messages), **{"extra_body": inputs} | options)
    return reply.choices[0]


def _calls_and_follow_ups(client, team):
    result, sent = {"role": "tool", "tool_call_id": "call_1", "content": "Leeds"}, team.provider.requests
    for task in ("support", "agent"):
        choice = _chat(client, task, {"role": "system", "content": "The app's own."}, ASK, tools=TOOLS)
        prompt = team.client(cache=False).get(task)
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        assert prompt.parse(choice.message) == {"calls": CALLS}
        first = sent[-1]
        assert (first["messages"][0]["content"], len(first["messages"]), first["tools"]) == ("Help Acme.", 2, TOOLS)
        assert _chat(client, task, ASK, choice.message, result, tools=TOOLS).message.content == "In Leeds."
        *opening, called, answered = sent[-1]["messages"]
        assert (opening, called["tool_calls"], answered) == (first["messages"], [CALL], result)
    with pytest.raises(openai.BadRequestError, match="takes no conversation"):
        _chat(client, "once", ASK, choice.message, result)
    with pytest.raises(openai.BadRequestError, match=r"shop.*`inputs`"):
        _chat(client, "support", ASK, extra_body={})
    with client.chat.completions.stream(model="once", messages=[ASK]) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (team.client(cache=False).get("once").parse(message), message.content or "") == ({"calls": CALLS}, "")


def _tools(client, team):
    older = json.loads(json.dumps(TOOLS).replace("Find a parcel.", "Old words.").replace("Its number.", "Id."))
    _chat(client, "once", ASK, tools=older)
    assert team.provider.requests[-1]["tools"] == TOOLS
    _chat(client, "agent", ASK, tools=OTHER)
    assert team.provider.requests[-1]["tools"] == OTHER
    calls, changed = len(team.provider.requests), json.loads(json.dumps(TOOLS).replace("string", "number"))
    for task, tools in [("once", OTHER), ("once", TOOLS + OTHER), ("once", changed), ("schema", TOOLS), ("agent", [7])]:
        with pytest.raises(openai.BadRequestError, match=r"as it was graded|Each tool"):
            _chat(client, task, ASK, tools=tools)
    assert len(team.provider.requests) == calls


def _images(client, team):
    def asking(*urls):
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return {"role": "user", "content": [{"type": "text", "text": "This?"}, *images]}

    for task in ("support", "bare", "whole", "spliced"):
        for message in (asking(PICTURE), asking()):
            _chat(client, task, message)
            assert team.provider.requests[-1]["messages"][-1] == message
    for task, message in [("once", asking("https://a/b")), ("support", asking(*["https://a/b"] * 2))]:
        with pytest.raises(openai.BadRequestError, match="in that message"):
            _chat(client, task, message)
    for task in ("support", "agent", "bare", "whole", "spliced"):
        with pytest.raises(openai.BadRequestError, match="URL"):
            _chat(client, task, asking("photos/1.png"))


def _run_and_render(client, team):
    def post(task, route, message="Where is A7?"):
        return client.post(f"/tasks/{task}/{route}", body={"inputs": {"message": message}}, cast_to=object)

    assert post("once", "run")["output"] == {"calls": CALLS}
    assert post("once", "render")["request"] == team.provider.requests[-1]
    assert post("schema", "run")["output"] == {"parcel": {"order": "A7"}}
    assert json.loads(_chat(client, "schema", ASK).message.content)["reasoning"] == "It says so."
    with pytest.raises(openai.InternalServerError, match="arguments of track"):
        post("once", "run", "Break it.")
