"""With `api: messages` or `api: responses`, the gate sends what the provider's own SDK sends for `prompt.request`."""

import json
import sys

import pytest
from anthropic import Anthropic
from openai import OpenAI
from support import natives, routing
from support.provider import Raw
from support.responding import said
from support.serving import serving
from support.shapes import ORDERED, SHAPES, TRACKED, user
from support.team import TASK, read_rows

from holdgate import InputError, Project
from holdgate.models.budget import Budget
from holdgate.models.keys import Destination
from holdgate.models.reply import ProviderError
from holdgate.project.policy import ModelPolicy

MODELS = {"messages": "anthropic/small", "responses": "openai/small"}
TASKS = {
    "schema": (SHAPES["a schema as pydantic writes it"], {"words": json.dumps({"reasoning": "Two.", **ORDERED})}),
    "tools": (SHAPES["a conversation with tool turns"], {"calls": TRACKED}),
}
both = pytest.mark.parametrize("api", MODELS)


@pytest.fixture(autouse=True)
def without_litellm(monkeypatch):
    monkeypatch.setattr("holdgate.models.transports._import_litellm", lambda: sys.exit("litellm was needed"))


def sdk_of(api, provider):
    if api == "messages":
        return Anthropic(base_url=provider.address.removesuffix("/v1"), api_key="secret", max_retries=0).messages
    return OpenAI(base_url=provider.address, api_key="secret", max_retries=0).responses


def speak(team, api, **more):
    team.configure(models={"default": {"model": MODELS[api], "api": api, **more}})
    team.provider.answer = lambda request: natives.reply(request, routing.answer(natives.as_chat(request)))


def add_shape(team, api, name):
    shape, reply = TASKS[name]
    speak(team, api)
    team.provider.answer = lambda request: natives.reply(request, **reply)
    Project(team.root).add(TASK, shape.rows(), request=shape.request).baseline()
    return shape


def in_any_order(bodies):
    return sorted({json.dumps(dict(sorted(body.items()))) for body in bodies})


def assert_served_as_graded(team, api, graded, label_of):
    prompt, sdk, provider = team.served(), sdk_of(api, team.provider), team.provider
    provider.requests.clear()
    for row in read_rows(team.cases):
        reply = sdk.create(**prompt.request(**{name: row[name] for name in prompt.content.inputs}))
        assert prompt.parse(reply) == prompt.parse(reply.to_dict()) == label_of(row)
    assert in_any_order(provider.requests) == in_any_order(graded)
    assert set(provider.paths) == {f"/v1/{api}"}
    assert api == "messages" or all(body["store"] is False for body in graded)


@both
def test_a_plain_task_is_compiled_graded_and_served_in_the_native_shape(empty, provider, api, monkeypatch):
    monkeypatch.setenv("ITS_KEY", "secret")
    speak(empty, api, params={"temperature": 0, "max_tokens": 50}, api_key_env="ITS_KEY")
    empty.add(routing.rows(96))
    empty.configure_task(gate={"stop_early": False})
    empty("baseline", TASK)
    assert empty("compile", TASK, "--max-calls", 300)["outcome"] == "improved"
    provider.requests.clear()
    assert empty("gate", TASK)["verdict"] == "pass"
    empty("promote", TASK)
    control = [{"role": "system", "content": empty.client().get(TASK, 1).messages(text="")[0]["content"]}]
    graded = [body for body in provider.requests if natives.as_chat(body)["messages"][:-1] != control]
    assert_served_as_graded(empty, api, graded, lambda row: {"intent": row["intent"]})
    for name in ("anthropic-version", "Authorization"):
        assert provider.headers[0][name] == provider.headers[-1][name]


@both
@pytest.mark.parametrize("name", TASKS)
def test_a_schema_and_tools_are_served_as_they_were_graded(empty, provider, api, name):
    shape = add_shape(empty, api, name)
    empty.configure_task(gate={"stop_early": False})
    candidate = json.loads(empty.served().content.data)
    (empty.root / "candidate.json").write_text(json.dumps(candidate | {"instructions": "Think hard."}))
    empty("gate", TASK, "--candidate", "candidate.json", expect=1)
    graded = [body for body in provider.requests if "Think hard." not in json.dumps(body)]
    assert_served_as_graded(empty, api, graded, lambda _: shape.label)


@both
def test_an_app_goes_on_from_the_sdks_own_reply(empty, provider, api):
    add_shape(empty, api, "tools")
    prompt, sdk = empty.served(), sdk_of(api, provider)
    reply = sdk.create(**prompt.request(history=[], message="Where is A7?"))
    if api == "messages":
        result = user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": "Leeds"}])
        history = [user("Where is A7?"), {"role": "assistant", "content": reply.content}, result]
        sdk.create(**prompt.request(history=history, message="Thanks"))
        assert provider.requests[-1]["messages"][1:] == [
            {"role": "assistant", "content": [natives.THINKING, natives.tool_use("track", order="A7")]},
            user([*result["content"], natives.text("Thanks")]),
        ]
    else:
        result = {"type": "function_call_output", "call_id": "c1", "output": "Leeds"}
        sdk.create(**prompt.request(history=[user("Where is A7?"), *reply.output, result], message="Thanks"))
        assert provider.requests[-1]["input"][1:] == [*reply.to_dict()["output"], result, user("Thanks")]
    assert prompt.parse(reply.content if api == "messages" else reply.output) == {"calls": TRACKED}


@both
def test_serve_sends_the_graded_body_and_answers_as_a_chat(empty, provider, api):
    add_shape(empty, api, "tools")
    calls = [*TRACKED, {"name": "refund", "arguments": {}}]
    provider.answer = lambda request: natives.reply(request, "One moment.", calls)
    sdk_of(api, provider).create(**empty.served().request(history=[], message="Hi"))
    with serving(empty) as server:
        assert server(f"/v1/tasks/{TASK}/run", {"inputs": {"history": [], "message": "Hi"}})[1]["output"] == {
            "calls": calls
        }
        chat = OpenAI(base_url=f"{server.address}/v1", api_key="none", max_retries=0).chat.completions
        with chat.stream(model=TASK, messages=[user("Hi")], stream_options={"include_usage": True}) as stream:
            streamed = stream.get_final_completion()
        for completion in (streamed, chat.create(model=TASK, messages=[user("Hi")])):
            [choice] = completion.choices
            assert (choice.message.content, choice.finish_reason) == ("One moment.", "tool_calls")
            assert empty.served().parse(choice.message) == {"calls": calls}
            assert completion.usage.total_tokens == 105
    body = provider.requests[0]
    assert provider.requests == [body, body, body | {"stream": True}, body]


def test_a_version_keeps_its_api_when_policy_moves_on(team, provider):
    running, before = team.client(), team.served()
    running.get(TASK)
    assert "api" not in json.loads(before.content.data)
    speak(team, "responses")
    native = provider.answer
    provider.answer = lambda request: native(request) if "input" in request else routing.answer(request)
    team.propose(routing.FULL_PROMPT)
    assert "+api: responses" in team("diff", TASK)["diff"]
    assert team("gate", TASK)["verdict"] == "pass"
    sent = {
        ("courier means" in json.dumps(body), path)
        for body, path in zip(provider.requests, provider.paths, strict=True)
    }
    assert sent == {(False, "/v1/chat/completions"), (True, "/v1/responses")}
    team("promote", TASK)
    running.refresh()
    assert (running.get(TASK), team.served().api) == (before, "responses")
    assert running.status(TASK).error


def test_the_judge_speaks_its_own_api(empty, provider):
    def answer(request):
        if request["model"] != "judge":
            return routing.answer(request)
        is_right = json.loads(request["messages"][0]["content"])["answer"]["reply"] in routing.TOPICS.values()
        return natives.reply(request, json.dumps({"reason": "Says the judge.", "score": 10 * is_right}))

    provider.answer = answer
    empty.configure(models={"judge": {"model": "anthropic/judge", "api": "messages", "api_base": provider.address}})
    (empty.root.parent / "rubric.txt").write_text("Is it a queue?")
    rows = [{"text": row["text"]} for row in routing.rows(24)]
    empty.add(rows, "--rubric", "../rubric.txt", outputs="reply", prompt=routing.FULL_PROMPT)
    assert empty("eval", TASK, "prompt")["score"] == 1
    assert "Is it a queue?" in provider.requests[-1]["system"]


def test_usage_counts_the_cache_at_its_own_prices(ask, provider):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30, "output_tokens": 7}
    provider.answer = lambda request: natives.message(request, natives.text("Hi"), usage=usage)
    budget, price = Budget(max_cost=1), {"input": 1, "output": 5, "cached_input": 0.1, "cache_write": 1.25}
    [reply] = ask(["x"], budget, api="messages", price=price)
    assert (reply.input_tokens, reply.cache_read_tokens, reply.cache_write_tokens) == (240, 200, 30)
    assert budget.usage.cost == pytest.approx((10 + 20 + 37.5 + 35) / 1e6)

    usage = {"input_tokens": 240, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 70}
    usage |= {"output_tokens_details": {"reasoning_tokens": 63}, "total_tokens": 310}
    provider.answer = lambda request: natives.response(request, said("Hi"), usage=usage)
    [reply] = ask(["x"], api="responses")
    assert (reply.input_tokens, reply.cache_read_tokens, reply.output_tokens) == (240, 200, 70)


def failure(status, kind, words):
    return Raw(status, {"type": "error", "error": {"type": kind, "message": words}})


@pytest.mark.parametrize(
    ("api", "first", "ending"),
    [
        ("messages", failure(529, "overloaded_error", "Overloaded"), "complete"),
        ("messages", failure(200, "overloaded_error", "Overloaded"), "complete"),
        ("messages", Raw(200, {"choices": []}), "complete"),
        ("messages", failure(400, "invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), "refused"),
        ("responses", Raw(200, {"status": "failed", "error": {"code": "server_error"}}), "complete"),
        ("responses", Raw(200, {"status": "failed", "error": {"code": "image_too_large"}}), "refused"),
    ],
)
def test_the_providers_fault_is_asked_again_and_the_rows_is_not(ask, provider, api, first, ending):
    provider.answer = lambda request: first if len(provider.requests) == 1 else natives.reply(request, "Hi")
    assert ask(["x"], api=api)[0].ending == ending


def test_an_empty_account_is_no_score(ask, provider):
    provider.answer = lambda _: failure(400, "invalid_request_error", "Your credit balance is too low")
    with pytest.raises(ProviderError, match="credit balance"):
        ask(["x"], api="messages")
    assert len(provider.requests) == 1


def test_a_providers_key_goes_only_to_that_provider(ask, provider, monkeypatch):
    provider.answer = lambda request: natives.reply(request, "Hi")
    with pytest.raises(InputError, match="Set ANTHROPIC_API_KEY"):
        Destination(ModelPolicy(model="claude-small", api="messages"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-for-anthropic")
    ask(["x"], model="anthropic/small", api="messages", api_base=provider.address.removesuffix("/v1"))
    assert (provider.paths, "sk-ant" in str(provider.headers[0])) == (["/v1/messages"], False)


@pytest.mark.parametrize(
    ("entry", "task", "words"),
    [
        ({"model": "local/SmolLM2-135M-Instruct", "api": "responses"}, {}, "write the model as openai/NAME"),
        ({"model": "openai/small", "api": "messages"}, {}, "write the model as anthropic/NAME"),
        ({"model": "anthropic/small", "api": "messages", "params": {"seed": 0}}, {}, "`seed` cannot be sent"),
        ({"model": "small", "api": "responses", "params": {"conversation": "c"}}, {}, "`conversation` cannot be sent"),
        ({"model": "small", "api": "responses"}, {"program": "app.py:qa"}, "sends requests of its own"),
        ({"model": "small", "api": "messages"}, {"function": "app.py:answer"}, "sends requests of its own"),
    ],
)
def test_what_cannot_work_is_refused_in_policy(empty, entry, task, words):
    fields = {"inputs": ["text"], "outputs": {"intent": {}}, "model": "other"}
    empty.configure(models={"other": entry}, tasks={TASK: fields | task})
    assert words in empty.refusal("status")
