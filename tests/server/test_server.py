import asyncio
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from support import routing
from support.provider import Raw, streamed
from support.serving import serving
from support.team import TASK, until

from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Output
from holdgate.server.thoughts import Thoughts

PARCEL = {"inputs": {"text": "my parcel {{x}}"}}


@pytest.fixture
def server(team):
    team.configure(models={"default": {"retries": 0}})
    team.ship(routing.FULL_PROMPT)
    with serving(team) as running:
        yield running


def test_fetch_render_and_run(team, server):
    before, prompt = team.files(), team.served()
    status, body = server(f"/v1/tasks/{TASK}")
    assert (status, body["version"], body["content"]["instructions"]) == (200, 2, routing.FULL_PROMPT)
    assert server(f"/v1/tasks/{TASK}", **{"If-None-Match": server.headers["ETag"]})[0] == 304
    assert server(f"/v1/tasks/{TASK}/render", PARCEL)[1]["request"] == prompt.request(**PARCEL["inputs"])
    assert server(f"/v1/tasks/{TASK}/run", PARCEL)[1]["output"] == {"intent": "delivery"}
    assert (server.headers["X-Holdgate-Version"], server.headers["X-Holdgate-Digest"]) == ("2", prompt.digest)
    assert team.provider.requests[-1] == prompt.request(**PARCEL["inputs"])
    metrics = server("/metrics")[1]
    assert 'holdgate_request_seconds_count{route="run",status="200",task="route"} 1.0' in metrics
    assert 'holdgate_served_version{task="route"} 2.0' in metrics
    assert team.files() == before


def test_free_text_is_held_back_only_while_it_may_be_thoughts():
    thoughts, version = Thoughts(), Chat("t", "openai/m", ["a"], {"reply": Output()}, "{{a}}", "")

    async def read_before_the_first_is_sent(*texts):
        read = []

        async def chunks():
            for text in texts:
                read.append(text)
                yield json.dumps({"choices": [{"delta": {"content": text}}]}).encode()

        sent = [len(read) async for _ in thoughts.left_out(version, chunks())]
        return sent[0]

    replies = [("a", "b", "c"), ("a", "b", "c"), ("<think>", "</think>", "a", "b"), ("So", "</think>", "a", "b")]
    assert [asyncio.run(read_before_the_first_is_sent(*each)) for each in [*replies, replies[-1]]] == [3, 1, 3, 1, 3]


def test_an_existing_app_changes_only_its_address_and_model(team, server):
    messages = ("system", "The app's old prompt."), ("user", "my parcel")
    response = server.chat(*messages, temperature=2)
    assert (response.parse().choices[0].message.content, response.headers["X-Holdgate-Version"]) == ("delivery", "2")
    assert team.provider.requests[-1] == team.served().request(text="my parcel")
    response = server.chat(*messages, stream=True)
    assert [chunk.choices[0].delta.content for chunk in response.parse()] == list("delivery")
    assert response.headers["X-Holdgate-Version"] == "2"
    with pytest.raises(openai.BadRequestError, match="takes no conversation"):
        server.chat(("user", "Hi"), ("assistant", "Hello"), ("user", "my parcel"))


def test_upstream_faults_are_errors_and_never_answers(server, provider):
    provider.answer = lambda request: Raw(401, "Bad key sk-secret")
    for stream in (False, True):
        with pytest.raises(openai.InternalServerError, match="HTTP 401") as raised:
            server.chat(("user", "x"), stream=stream)
        assert "sk-secret" not in str(raised.value)
    provider.answer = lambda request: streamed("deli", end="")
    with pytest.raises(openai.APIError, match="before the reply was whole"):
        list(server.chat(("user", "x"), stream=True).parse())
    provider.answer = lambda request: "Sorry?"
    assert server(f"/v1/tasks/{TASK}/run", PARCEL)[1]["error"]["code"] == "unparseable_reply"


def test_a_row_that_the_provider_refuses_is_not_worth_sending_again(server, provider):
    provider.answer = lambda request: Raw(400, "prompt is too long")
    with pytest.raises(openai.BadRequestError):
        server.chat(("user", "my parcel"), stream=True)


def test_no_call_is_made_for_a_caller_who_has_gone(team, provider):
    team.configure(models={"default": {"concurrency": 1}})
    release = threading.Event()
    provider.answer = lambda request: release.wait(30) and "refund"
    with serving(team) as server:
        client = openai.OpenAI(base_url=f"{server.address}/v1", api_key="none", max_retries=0, timeout=0.3)
        first = threading.Thread(target=server.chat, args=[("user", "first")])
        first.start()
        until(lambda: provider.requests)
        with pytest.raises(openai.APITimeoutError):
            client.chat.completions.create(model=TASK, messages=[{"role": "user", "content": "gone"}])
        server("/healthz")
        release.set()
        first.join()
        server.chat(("user", "last"))
    assert [request["messages"][-1]["content"] for request in provider.requests] == ["first", "last"]


def test_bad_requests(server):
    run = f"/v1/tasks/{TASK}/run"
    cases = [
        (server("/v1/tasks/other"), 404),
        (server(run, {"inputs": {"txet": ""}}), 400),
        (server(run, b"[" * 100_000), 400),
        (server(run, b" " * 5 * 2**20), 413),
        (server(run, PARCEL, **{"Content-Type": "text/plain"}), 415),
        (server(run, PARCEL, Host="rebound.test"), 403),
        (server(f"/v1/tasks/{TASK}/outcomes", {"id": "a", "expected": {}}), 404),
    ]
    assert [(status, bool(body["error"]["message"])) for (status, body), _ in cases] == [
        (wanted, True) for _, wanted in cases
    ]


def test_another_address_needs_a_token(team):
    assert "HOLDGATE_SERVE_TOKEN" in team.refusal("serve", "--host", "0.0.0.0")
    with serving(team, HOLDGATE_SERVE_TOKEN="open-sesame") as server:
        statuses = [server("/v1/models", Authorization=f"Bearer {token}")[0] for token in ("guess", "open-sesame")]
        assert (statuses, server("/healthz")[0], server("/metrics")[0]) == ([401, 200], 200, 401)


def test_it_follows_the_store_and_outlives_it(empty):
    empty.add(routing.rows(120))
    with serving(empty) as server:
        assert server("/readyz")[0] == 503
        empty("baseline", TASK)
        until(lambda: server("/readyz")[0] == 200)
        empty.ship(routing.FULL_PROMPT)
        until(lambda: server(f"/v1/tasks/{TASK}")[1]["version"] == 2)
        shutil.rmtree(empty.root / "artifacts")
        until(lambda: server("/readyz")[1]["tasks"][TASK]["error"])
        assert (server("/readyz")[0], server(f"/v1/tasks/{TASK}/run", PARCEL)[0]) == (200, 200)


def test_shutdown_lets_a_request_finish(server, provider):
    arrived, release = threading.Event(), threading.Event()
    provider.answer = lambda request: (arrived.set(), release.wait(30), "refund")[-1]
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(server, f"/v1/tasks/{TASK}/run", PARCEL)
        assert arrived.wait(30)
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.5)
        release.set()
        assert pending.result()[0] == 200
    assert server.process.wait(30) == 0


def test_outcomes_through_the_server(team):
    team.ship(routing.FULL_PROMPT)
    team.configure(outcomes={"record": True, "redact": [r"\d{4,}"]})
    with serving(team) as server:
        identifier = server(f"/v1/tasks/{TASK}/run", {"inputs": {"text": "parcel 123456"}})[1]["id"]
        answer = {"id": identifier, "expected": {"intent": "delivery"}, "kind": "sampled"}
        assert server(f"/v1/tasks/{TASK}/outcomes", answer)[0] == 200
    assert "parcel [redacted]" in next(team.root.glob("outcomes/*/2*.jsonl")).read_text()
    assert team("watch", TASK)["served"]["outcomes"] == 1


def test_schemathesis_finds_no_server_error(team, provider, tmp_path):
    provider.answer = lambda request: "refund"
    team.configure(outcomes={"record": True})
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.task" = "{TASK}"\n"body.model" = "{TASK}"')
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance"
    with serving(team) as server:
        words = ["run", f"{server.address}/openapi.json", "--checks", checks, "--max-examples", "25", "--seed", "1"]
        done = subprocess.run(
            [Path(sys.executable).with_name("schemathesis"), *words], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout
