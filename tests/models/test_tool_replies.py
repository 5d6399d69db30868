"""Tool calls and images on their way through the gateway, against simulated providers and the smallest real model."""

import asyncio
import json
import os

import pytest
from support.provider import Raw, completion
from support.team import TASK, write_rows

from holdgate import InputError
from holdgate.models.budget import Budget
from holdgate.models.embedded import weights
from holdgate.models.endpoint import Endpoints
from holdgate.project.policy import ModelPolicy

ORDER = {"type": "object", "properties": {"order": {"enum": ["A7", "B9"]}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": ORDER}} for name in ("track", "refund")]
CALLS = [{"name": "track", "arguments": {"order": "A7"}}]
ASK = {"role": "user", "content": "Where is order A7?"}
CLAUDE = {"model": "anthropic/claude-sonnet-4-5", "api_key_env": "MY_KEY"}
MESSAGE = {"id": "1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "stop_reason": "tool_use"}
MESSAGE |= {"usage": {"input_tokens": 9, "output_tokens": 2}}
USE = {"type": "tool_use", "id": "toolu_1", "name": "track", "input": {"order": "A7"}}


def add(team, model):
    rows = [{"text": os.urandom(8).hex(), "calls": CALLS} for _ in range(40)]
    request, data = team.root.parent / "request.json", write_rows(team.root.parent / "rows.jsonl", rows)
    request.write_text(json.dumps({"model": model, "messages": [ASK | {"content": "{{text}}"}], "tools": TOOLS}))
    team("add", TASK, "--request", request, "--data", data, "--outputs", "calls")
    team("baseline", TASK)


def calling(arguments):
    reply = completion(None, "tool_calls")
    reply.body["choices"][0]["message"]["tool_calls"] = [{"function": {"name": "track", "arguments": arguments}}]
    return reply


def with_endpoint(model, root, work):
    async def run():
        endpoints = Endpoints(root, print)
        async with endpoints.resources:
            return await work(endpoints.get(ModelPolicy(**model)))

    return asyncio.run(run())


def showing(url):
    return {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}


def test_a_broken_call_costs_its_row_and_is_not_tried_again(empty):
    add(empty, "small")
    replies = [
        *map(calling, ['{"order": "A7"}', {"order": "A7"}, '{"order": ', "[]", '{"order": "\\ud83d"}']),
        Raw(400, {"error": {"code": "tool_use_failed", "failed_generation": "the parcel is unavailable"}}),
        Raw(500, {"error": {"message": "The model produced output that does not match the expected format"}}),
        completion(None, "malformed_function_call"),
    ]
    empty.provider.answer = lambda request: replies.pop() if replies else calling('{"order": "A7"}')
    for calls in (10, 0):  # and then from the cache
        result = empty("eval", TASK)
        assert (
            sorted((row["score"], row["output"] is None) for row in result["rows"])
            == [(0, True)] * 6 + [(1, False)] * 4
        )
        assert result["calls"] <= calls + 1


def test_anthropics_tool_calls_and_images_through_litellm(empty, monkeypatch):
    monkeypatch.setenv("MY_KEY", "simulated")
    provider, model = empty.provider, CLAUDE | {"api_base": empty.provider.address[:-3]}
    empty.configure(models={"default": model})
    add(empty, "claude-sonnet-4-5")
    provider.answer = lambda request: Raw(200, MESSAGE | {"content": [USE]})
    assert empty("eval", TASK)["score"] == 1
    assert [tool["name"] for tool in provider.requests[-1]["tools"]] == ["track", "refund"]

    async def work(endpoint):
        await endpoint.call({"model": model["model"], **showing(f"https{provider.address[4:]}/a.png")}, Budget())
        assert provider.requests[-1]["messages"][0]["content"][0]["source"]["type"] == "url"
        with pytest.raises(InputError, match="fetches none"):
            await endpoint.call({"model": model["model"], **showing(f"{provider.address}/a.png")}, Budget())
        events = [
            {"type": "message_start", "message": MESSAGE | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": USE | {"input": {}}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": "{}"}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
            {"type": "message_stop"},
        ]
        text = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
        provider.answer = lambda request: Raw(200, text, {"Content-Type": "text/event-stream"})
        request = {"model": model["model"], "messages": [ASK], "tools": TOOLS}
        return [chunk async for chunk in endpoint.stream(request, Budget())]

    choices = [json.loads(chunk)["choices"][0] for chunk in with_endpoint(model, empty.root, work)[:-1]]
    calls = [call for choice in choices for call in choice["delta"].get("tool_calls", ())]
    assert (calls[0]["id"], calls[0]["function"]["name"]) == ("toolu_1", "track")
    assert ("".join(call["function"]["arguments"] for call in calls), choices[-1]["finish_reason"]) == (
        "{}",
        "tool_calls",
    )


def test_an_images_cost_does_not_hang_on_its_length(tmp_path, provider):
    model = ModelPolicy(model="openai/small", api_base=provider.address, price={"input": 1, "output": 0})
    endpoint = Endpoints(tmp_path, print).get(model)
    short, long = (endpoint.most_cost(showing(url)) for url in ("https://a/b", "data:image/png;base64," + "A" * 10**6))
    assert short == long == pytest.approx(0.05, rel=0.01)


def test_the_real_135m_model_takes_tools_and_ignores_none(tmp_path, real_cache):
    name, request = "local/SmolLM2-135M-Instruct", {"messages": [ASK], "tools": TOOLS, "max_tokens": 40}
    schema = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": ORDER}}}

    async def work(endpoint):
        forced = {"tool_choice": {"type": "function", "function": {"name": "refund"}}}
        reply = await endpoint.call(request | forced, Budget())
        assert (reply.ending, [call["function"]["name"] for call in reply.tool_calls]) == ("complete", ["refund"])
        chunks = [chunk async for chunk in endpoint.stream(request | forced, Budget())]
        deltas = [json.loads(chunk)["choices"][0]["delta"] for chunk in chunks[:-1]]
        pieces = [call["function"].get("arguments", "") for each in deltas for call in each.get("tool_calls", ())]
        assert json.loads("".join(pieces)).keys() == {"order"}
        assert not any(each.get("content") for each in deltas)
        reply = await endpoint.call({"messages": [ASK]} | schema, Budget())
        assert json.loads(reply.text).keys() == {"order"}
        for refused, key in [
            (request | schema, "response_format"),
            (showing("data:image/png;base64,AAAA"), "image_url"),
        ]:
            with pytest.raises(InputError, match=key):
                await endpoint.call(refused, Budget())

    with_endpoint({"model": name}, tmp_path, work)
    (tmp_path / "own.gguf").symlink_to(weights.locate(name, tmp_path))  # with the template that it came with
    with pytest.raises(InputError, match="no place for `tools`"):
        with_endpoint({"model": "local/own.gguf"}, tmp_path, lambda endpoint: endpoint.call(request, Budget()))
