"""A project as release 22efe3e stored it. Every later release must open it whole, so never edit or remake it.

It holds a plain task with sealed rows, a DSPy task, every kind of log entry, and outcomes. All of it is simulated.
`expected.json` is what that release read from it.
"""

import importlib.util
import io
import json
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from support import routing, tagged

from holdgate import Client
from holdgate.cli import main

STORED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))
STATUS = {each["task"]: each for each in EXPECTED["status"]}


def run(*words, expect=0):
    with redirect_stdout(io.StringIO()) as printed:
        code = main([*words, "--json"])
    assert code == expect, printed.getvalue()
    return json.loads(printed.getvalue())


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, provider):
    root = shutil.copytree(STORED / "project", tmp_path / "project")
    policy = root / "holdgate.yaml"
    policy.write_text(policy.read_text().replace("http://127.0.0.1:9/v1", provider.address))
    provider.answer = tagged.routing_model
    monkeypatch.setenv("HOLDGATE_HELDOUT_KEY", (STORED / "throwaway-age-key.txt").read_text())
    monkeypatch.chdir(root)


def test_it_is_read_whole():
    assert [each["versions"] for each in run("verify")["tasks"]] == [3, 2]
    entries = run("log", "--all")["entries"]
    assert len({entry["kind"] for entry in entries}) == 14
    for entry, stored in zip(entries, EXPECTED["log"], strict=True):
        assert {name: entry[name] for name in stored} == stored
    for status in run("status")["tasks"]:
        assert status.items() >= STATUS[status["task"]].items()
    assert "+invariant: Route the message." in run("diff", "route", "1", "3")["diff"]


def test_each_plain_version_renders_the_same_request():
    client = Client("artifacts", "holdgate.pub", cache=False)
    prompts = [client.get("route", version=number) for number in (1, 2, 3)]
    assert [prompt.digest for prompt in prompts] == EXPECTED["digests"]["route"]
    assert [[prompt.request(text=EXPECTED["text"])] for prompt in prompts] == EXPECTED["requests"]["route"]
    assert client.get("route").parse("Delivery.") == {"intent": "delivery"}


@pytest.mark.parametrize("number", [1, 2])
def test_each_version_of_the_program_sends_the_same_requests(provider, monkeypatch, number):
    spec = importlib.util.spec_from_file_location("stored_flow", Path("compile/flow/flow.py").absolute())
    monkeypatch.setitem(sys.modules, "stored_flow", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    prompt = Client("artifacts", "holdgate.pub", cache=False).get("flow", version=number)
    prompt.apply(module.Program(), api_base=provider.address, api_key="none")(text=EXPECTED["text"])
    assert prompt.digest == EXPECTED["digests"]["flow"][number - 1]
    assert provider.requests == EXPECTED["requests"]["flow"][number - 1]


@pytest.mark.parametrize(
    ("task", "prompt"),
    [
        ("route", {"instructions": f"{routing.FULL_PROMPT}\nBe brief."}),
        ("flow", {"predictors": {"second": {"instructions": routing.FULL_PROMPT}}}),
    ],
)
def test_attempts_go_on_from_where_they_stood(task, prompt):
    run("keys", "add")
    Path("compile", task, "prompt.yaml").write_text(json.dumps(prompt))
    verdict, before = run("gate", task, "--candidate", "prompt"), STATUS[task]
    assert (verdict["attempt"], verdict["uses_left"]) == (before["attempts"] + 1, before["uses_left"] - 1)
    assert run("promote", task)["version"] == before["version"] + 1
    assert run("verify")["ok"]


def test_outcomes_are_neither_lost_nor_counted_twice():
    run("keys", "add")
    before = EXPECTED["watch"]
    watched = run("watch", "route")
    assert (watched["calls"], watched["served"]["outcomes"]) == (0, before["outcomes"])
    assert watched["served"]["gain"] == before["gain"]
    known = routing.rows(40, seed=100)
    Path("more.jsonl").write_text("\n".join(map(json.dumps, known + routing.rows(10, seed=500))))
    assert run("outcomes", "route", "--data", "more.jsonl").items() >= {"sampled": 10, "repeated": 40}.items()
    assert run("watch", "route")["served"]["outcomes"] == before["outcomes"] + 10
