"""Keys and rows go only where policy says, and calls are counted as the provider bills them."""

import inspect
import json
import subprocess
import sys

import openai
import pytest
from support import routing
from support.provider import Provider, Raw, completion
from support.team import TASK

from holdgate import InputError
from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Output
from holdgate.models import endpoint
from holdgate.models.budget import Budget
from holdgate.models.reply import ProviderError
from holdgate.project.policy import ModelPolicy


@pytest.mark.parametrize(
    "prefix", ["moonshot", "together_ai", "nvidia_nim", "custom_openai", "deepseek", "anthropic", "gemini", "azure"]
)
def test_an_address_gets_only_the_key_that_policy_names(ask, provider, monkeypatch, prefix):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-of-openai")
    if prefix in ("deepseek", "anthropic", "gemini", "azure"):
        monkeypatch.setenv(f"{prefix.upper()}_API_KEY", "secret-of-its-own")
    monkeypatch.setenv("MY_KEY", "named-in-policy")
    provider.answer = lambda request: Raw(401, {"error": {"message": "Who are you?"}})
    with pytest.raises(ProviderError) as raised:
        ask("a", model=f"{prefix}/x", retries=0)
    assert "secret" not in f"{provider.headers[0]} {provider.paths}"
    assert "until `api_key_env` names one" in str(raised.value)
    with pytest.raises(ProviderError):
        ask("a", model=f"{prefix}/x", retries=0, api_key_env="MY_KEY")
    assert "named-in-policy" in f"{provider.headers[-1]} {provider.paths[-1]}"


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_BASE_URL"),
        ("claude-sonnet-4-5", "ANTHROPIC_API_BASE"),
        ("gpt-4.1", "OPENAI_API_BASE"),
        ("groq/x", "GROQ_API_BASE"),
        ("friendliai/x", "FRIENDLI_API_BASE"),
    ],
)
def test_no_variable_gives_an_address(ask, provider, monkeypatch, model, variable):
    for name in ("OPENAI", "ANTHROPIC", "GROQ", "FRIENDLIAI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"secret-of-{name}")
    monkeypatch.setenv(variable, provider.address)
    with pytest.raises(InputError, match=f"{variable} names an address"):
        ask("a", model=model, api_base=None, retries=0)
    assert not provider.requests


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "deepseek/x", "moonshot/x", "azure/x"])
def test_litellm_follows_no_redirect(ask, provider, monkeypatch, model):
    monkeypatch.setenv("MY_KEY", "named-in-policy")
    with Provider(lambda request: "x") as elsewhere:
        provider.answer = lambda request: Raw(307, headers={"Location": elsewhere.address})
        with pytest.raises(ProviderError):
            ask("a", model=model, api_key_env="MY_KEY", retries=0)
        assert (len(provider.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(
    ("model", "api_base", "host", "variable", "refusal"),
    [
        ("moonshot/x", None, "api.moonshot.ai", "OPENAI_API_KEY", "would send OPENAI_API_KEY"),
        ("minimax/x", None, "api.minimax.io", "ANTHROPIC_API_KEY", "would send ANTHROPIC_API_KEY"),
        ("litellm_proxy/x", None, "api.openai.com", "OPENAI_API_KEY", "does not name"),
        ("bytez/x", "https://ours.test", "api.bytez.com", "BYTEZ_API_KEY", "does not name"),
        ("moonshot/x", None, "api.moonshot.ai", "MOONSHOT_API_KEY", None),
        ("gpt-4.1", None, "api.openai.com", "OPENAI_API_KEY", None),
        ("azure/x", "https://ours.openai.azure.com", "ours.openai.azure.com", "AZURE_API_KEY", None),
    ],
)
def test_a_key_goes_unasked_only_to_its_own_provider(monkeypatch, model, api_base, host, variable, refusal):
    """The rule alone, with nothing sent, since these are real hosts."""
    from holdgate.models.keys import Destination

    monkeypatch.setenv(variable, "some-secret")
    destination, headers = Destination(ModelPolicy(model=model, api_base=api_base)), {"api-key": "some-secret"}
    if refusal:
        with pytest.raises(InputError, match=refusal):
            destination.check(f"https://{host}/v1", headers)
    else:
        destination.check(f"https://{host}/v1", headers)
        assert headers == {"api-key": "some-secret"}


@pytest.mark.parametrize(
    ("settings", "cached", "tier", "dollars"),
    [
        ({}, 800, None, 200 * 2 + 800 * 0.5 + 10 * 8),
        ({}, 0, "priority", 1000 * 3.5 + 10 * 14),
        ({}, 800, "priority", 200 * 3.5 + 800 * 0.875 + 10 * 14),
        ({"params": {"service_tier": "priority"}}, 0, None, 1000 * 3.5 + 10 * 14),
        ({"params": {"service_tier": "priority"}}, 0, "default", 1000 * 2 + 10 * 8),
        ({"price": {"input": 1, "output": 2, "cached_input": 0.1}}, 800, None, 200 + 80 + 20),
        ({"price": {"input": 1, "output": 2}}, 800, None, 1000 + 20),
    ],
)
def test_a_reply_costs_what_the_provider_bills(ask, provider, settings, cached, tier, dollars):
    """`dollars` is for a million such replies."""
    answer = completion("x", tokens=(1000, 10))
    answer.body["usage"]["prompt_tokens_details"] = {"cached_tokens": cached}
    answer.body["service_tier"] = tier
    provider.answer = lambda request: answer
    ask("a", budget := Budget(), model="openai/gpt-4.1", **settings)
    assert budget.usage.cost * 1e6 == pytest.approx(dollars)


def test_anthropics_cache_is_billed_for_reads_and_writes(ask, provider):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 100, "output_tokens": 2}
    message = {"id": "1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "usage": usage}
    message |= {"stop_reason": "end_turn", "content": [{"type": "text", "text": "x"}]}
    provider.answer = lambda request: Raw(200, message)
    ask("a", budget := Budget(), model="anthropic/claude-sonnet-4-5")
    assert budget.usage.cost * 1e6 == pytest.approx(10 * 3 + 900 * 0.3 + 100 * 3.75 + 2 * 15)


@pytest.mark.parametrize("status", [429, 529])
def test_being_told_to_slow_down_uses_no_call_and_still_ends(ask, provider, monkeypatch, status):
    provider.answer = lambda request: Raw(status) if len(provider.requests) % 2 else "x"
    assert len(ask("abcde", budget := Budget(5), concurrency=1)) == budget.usage.calls == 5
    monkeypatch.setattr(endpoint, "MAX_TOTAL_WAIT", 0.05)
    provider.answer = lambda request: Raw(status, headers={"Retry-After": "0"})
    with pytest.raises(ProviderError, match=f"HTTP {status}, after"):
        ask("f", Budget(1))


def test_the_openai_client_sends_what_the_gate_sent(team, provider):
    params = {"top_k": 5, "timeout": 9, "temperature": 0, "min_p": 0.1, "extra_body": {"min_p": 0.2}}
    team.configure(models={"default": {"params": params}})
    team.ship(routing.FULL_PROMPT)
    graded = next(each for each in reversed(provider.requests) if "top_k" in each)
    with openai.OpenAI(base_url=provider.address, api_key="unused") as client:
        client.chat.completions.create(**team.served().request(text=graded["messages"][-1]["content"]))
    assert provider.requests[-1] == graded
    assert (graded["top_k"], graded["min_p"]) == (5, 0.2)


def version_with(model, params):
    return Chat("t", model, ["text"], {"answer": Output("text")}, "{{text}}", "Answer.", params=params)


def test_only_what_the_client_has_no_keyword_for_is_moved():
    keywords = set(inspect.signature(openai.resources.chat.Completions.create).parameters)
    request = version_with("openai/m", {"top_k": 5, "seed": 1}).request({"text": "a"})
    assert request.keys() <= keywords
    assert (request["seed"], request["extra_body"]) == (1, {"top_k": 5})
    assert version_with("gemini/m", {"top_k": 5}).request({"text": "a"})["top_k"] == 5  # litellm translates it


def test_a_stored_version_keeps_its_names():
    version = version_with("openai/m", {"top_k": 5})
    assert [version.digest[:16], version.behaviour[:16]] == ["d03261aa4c812c9d", "75f52db4b1a16cb6"]


@pytest.mark.skipif(sys.platform != "linux", reason="Landlock is Linux's")
@pytest.mark.parametrize(("abi", "port", "message"), [(2, None, "Linux 6.2"), (3, 1234, "Linux 6.7")])
def test_an_old_landlock_is_refused(abi, port, message):
    """The kernel's answer is simulated."""
    source = f"""
import types, nono_py
from holdgate.sandbox.confine import confine
nono_py.detect_abi = lambda: types.SimpleNamespace(
    version="V{abi}", has_truncate={abi >= 3}, has_network=False, has_scoping=False
)
confine([], [], {port})
"""
    assert message in subprocess.run([sys.executable, "-c", source], capture_output=True, text=True).stderr


def test_mlflow_follows_only_a_prompt_that_holdgate_made(team, monkeypatch):
    from mlflow.tracking import MlflowClient

    monkeypatch.chdir(team.root)
    client = MlflowClient(*[f"sqlite:///{team.root / 'mlflow.db'}"] * 2)
    client.register_prompt(TASK, "The team's own")
    client.set_prompt_alias(TASK, "production", 1)
    # As an earlier release left them: a prompt of its own, and a version on top of the team's.
    tags = {"holdgate.version": "1", "holdgate.digest": "0" * 64}
    for name, number in (("earlier", "1"), (TASK, "2")):
        client.register_prompt(name, "An earlier version", tags=tags)
        client.set_prompt_tag(name, f"holdgate.{'0' * 16}", number)

    served = {"version": 2, "digest": "1" * 64, "template": [{"role": "system", "content": "New"}]}
    records = json.dumps([served | {"task": name} for name in ("earlier", TASK, TASK)])
    command = [sys.executable, "-m", "holdgate.report.mlflow_helper", team.root]
    subprocess.run(command, input=records, text=True, check=True, capture_output=True)

    def production(name):
        return int(client.get_prompt_version_by_alias(name, "production").version)

    assert (production(TASK), client.load_prompt(TASK, 3, allow_missing=True)) == (1, None)
    assert (production("earlier"), production(f"{TASK}.holdgate")) == (2, 1)
