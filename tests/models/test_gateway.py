import asyncio
import threading
import time
from itertools import count

import pytest
from support.provider import Provider, Raw, completion

from holdgate import InputError
from holdgate.models import catalog
from holdgate.models import endpoint as endpoints
from holdgate.models.budget import Budget
from holdgate.models.endpoint import Endpoints
from holdgate.models.reply import BudgetSpentError, ProviderError
from holdgate.project.policy import ModelPolicy


def in_turn(provider, *answers):
    turns = iter(answers)
    provider.answer = lambda request: next(turns)


def test_replies_come_in_order_and_are_paid_for_once(ask, provider):
    assert [reply.text for reply in ask("abca")] == ["A", "B", "C", "A"]
    assert [reply.text for reply in ask("cd")] == ["C", "D"]
    assert len(provider.requests) == 4
    ask("a", max_age=0)
    assert len(provider.requests) == 5


def test_two_endpoints_with_one_model_name_share_no_reply(ask):
    with Provider(lambda request: "other") as second:
        assert [ask("a")[0].text, ask("a", api_base=second.address)[0].text, ask("a")[0].text] == ["A", "other", "A"]


def test_concurrency_is_used_and_never_exceeded(ask, provider):
    together, inside, most = threading.Barrier(4, timeout=20), [], []

    def answer(request):
        inside.append(1)
        most.append(len(inside))
        together.wait()
        inside.pop()
        return "x"

    provider.answer = answer
    ask("abcdefghijkl", concurrency=4, retries=0)
    assert max(most) == 4


def test_the_call_budget_is_hard_and_counts_retries(ask, provider):
    turn = count()
    provider.answer = lambda request: Raw(500) if next(turn) % 3 == 0 else "x"
    with pytest.raises(BudgetSpentError):
        ask(map(str, range(100)), Budget(21), retries=20)
    assert len(provider.requests) == 21


def test_passing_faults_are_retried(ask, provider):
    in_turn(provider, Raw(503), Raw(200, '{"choices": ['), Raw(200, {"error": "x"}), Raw(429), "fine")
    assert ask("a")[0].text == "fine"


def test_retry_after_is_honoured_up_to_a_cap(ask, provider, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(endpoints.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    in_turn(provider, *(Raw(429, headers={"Retry-After": value}) for value in ("7", "86400", "soon")), "fine")
    assert ask("a")[0].text == "fine"
    assert 7 < waits[0] < 8
    assert waits[1] == endpoints.MAX_WAIT
    assert waits[2] < 1
    provider.answer = lambda request: Raw(429, headers={"Retry-After": "86400"})
    with pytest.raises(ProviderError, match="HTTP 429, after 5 tries"):
        ask("b")


def test_a_hang_times_out(ask, provider):
    provider.answer = lambda request: time.sleep(2) or "late"
    with pytest.raises(ProviderError, match=r"did not answer within 0\.05 s, after 2 tries"):
        ask("a", timeout=0.05, retries=1)


def test_a_rate_limit_spaces_requests(ask):
    started = time.monotonic()
    ask("abcd", requests_per_minute=600)
    assert time.monotonic() - started >= 0.3


def test_a_bad_key_fails_at_once_and_is_not_repeated(ask, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    provider.answer = lambda request: Raw(401, "Wrong key sk-very-secret")
    with pytest.raises(ProviderError, match=r"HTTP 401: Wrong key \[key\]"):
        ask("a", api_key_env="MY_KEY")
    assert [each["Authorization"] for each in provider.headers] == ["Bearer sk-very-secret"]


def test_a_key_and_a_row_go_only_where_policy_says(ask, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    with Provider(lambda request: "x") as elsewhere:
        provider.answer = lambda request: Raw(307, headers={"Location": elsewhere.address})
        with pytest.raises(ProviderError, match="HTTP 307"):
            ask("a")
        assert not elsewhere.requests
    assert "Authorization" not in provider.headers[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("openai/gpt-4.1", "OPENAI_API_KEY"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("no/such", "no provider"),
    ],
)
def test_a_model_that_cannot_work_is_refused_up_front(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        Endpoints(tmp_path, print).get(ModelPolicy(model=model))


def test_refused_and_cut_off_replies_are_marked(ask, provider):
    too_long = Raw(400, {"error": {"code": "context_length_exceeded"}})
    in_turn(provider, too_long, completion("", "content_filter"), completion("ref", "length"), completion(None))
    assert [reply.ending for reply in ask("abcd", concurrency=1)] == ["refused", "refused", "cut_off", "complete"]


@pytest.mark.parametrize("model", ["openai/small", "deepseek/deepseek-chat"])
@pytest.mark.parametrize("finish", ["error", "abort", "network_error", "insufficient_system_resource"])
def test_a_reply_that_the_provider_broke_off_is_an_outage(ask, provider, monkeypatch, model, finish):
    monkeypatch.setenv("MY_KEY", "simulated")
    in_turn(provider, completion("", finish), "fine")
    assert ask("a", model=model, api_key_env="MY_KEY")[0].text == "fine"


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (Raw(403, "Your input was flagged"), "refused"),
        (Raw(200, {"error": {"code": 400, "message": "Over the context length"}}), "refused"),
        (Raw(200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}), "refused"),
        (Raw(400, "The input token count exceeds the maximum"), "refused"),
        (Raw(400, "Could not finish the message because max_tokens was reached"), "cut_off"),
        (completion("ref", "model_length"), "cut_off"),
    ],
)
def test_a_fault_of_one_row_ends_only_that_row(ask, provider, answer, ending):
    in_turn(provider, answer)
    assert ask("a", retries=0)[0].ending == ending


@pytest.mark.parametrize(
    "answer",
    [
        Raw(400, "max_tokens is too large: 99999"),
        Raw(400, "Invalid schema for response_format: In context=()"),
        Raw(413, {"error": {"code": "rate_limit_exceeded"}}),
        Raw(429, {"error": {"code": "insufficient_quota"}}),
    ],
)
def test_a_fault_of_the_settings_or_the_account_stops_at_once(ask, provider, answer):
    in_turn(provider, answer, "never asked for")
    with pytest.raises(ProviderError, match=f"HTTP {answer.status}: "):
        ask("a")


def test_an_error_is_not_remembered_and_overload_is_waited_out(ask, provider):
    in_turn(provider, Raw(400, "Against our policy"), *[Raw(529)] * 8, "fine")
    assert [ask("a")[0].ending, ask("a")[0].text] == ["refused", "fine"]


def test_a_reasoning_models_parts_and_tokens(ask, provider):
    answer = completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "fine"}], tokens=(10, 5))
    answer.body["usage"]["total_tokens"] = 915
    in_turn(provider, answer)
    [reply] = ask("a")
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("fine", 10, 905)


def test_a_key_for_a_company_gateway_is_not_sent_to_openai(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-the-gateway")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    with pytest.raises(InputError, match="Give the model an `api_base`"):
        Endpoints(tmp_path, print).get(ModelPolicy(model="openai/gpt-4.1"))


@pytest.mark.parametrize("model", ["bedrock/amazon.nova-pro-v1:0", "vertex_ai/gemini-2.5-flash"])
def test_prices_of_models_behind_a_cloud(model):
    assert catalog.price_of(ModelPolicy(model=model)).output > 0


def test_a_pace_holds_from_one_step_to_the_next(ask):
    started = time.monotonic()
    for text in "abc":
        ask(text, requests_per_minute=400)
    assert time.monotonic() - started >= 0.3


@pytest.mark.parametrize(
    ("settings", "cost"),
    [({}, None), ({"price": {"input": 2, "output": 10}}, 0.0005), ({"model": "openai/gpt-4.1-mini"}, 0.000096)],
)
def test_tokens_and_cost_are_counted(ask, settings, cost):
    budget = Budget()
    ask("ab", budget, **settings)
    assert (budget.usage.calls, budget.usage.input_tokens, budget.usage.output_tokens) == (2, 200, 10)
    assert budget.usage.cost == (cost and pytest.approx(cost))


def test_anthropics_format_through_litellm(ask, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-ant-secret")
    message = {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "stop_reason": "end_turn",
    }
    message |= {"content": [{"type": "text", "text": "refund"}], "usage": {"input_tokens": 9, "output_tokens": 2}}

    def error(status, text, **headers):
        return Raw(status, {"type": "error", "error": {"type": "api_error", "message": text}}, headers)

    waits = []
    monkeypatch.setattr(endpoints, "_wait", lambda tries, retry_after: waits.append(retry_after) or 0)
    in_turn(
        provider,
        error(429, "Slow down", **{"Retry-After": "3"}),
        Raw(200, message),
        error(400, "prompt is too long"),
        error(401, "sk-ant-secret"),
    )
    claude = {"model": "anthropic/claude-sonnet-4-5", "api_base": provider.address[:-3], "api_key_env": "MY_KEY"}
    budget = Budget()
    first, second = ask("ab", budget, concurrency=1, **claude)
    assert (first.text, first.input_tokens, second.ending, waits) == ("refund", 9, "refused", [3])
    assert (provider.paths, budget.usage.calls) == (["/v1/messages"] * 3, 2)
    assert provider.headers[0]["x-api-key"] == "sk-ant-secret"
    with pytest.raises(ProviderError, match="HTTP 401") as raised:
        ask("c", **claude)
    assert "sk-ant-secret" not in str(raised.value)
