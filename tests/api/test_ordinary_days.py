"""What a team does in its first months."""

import json
import re
import shutil
import time
from pathlib import Path

import yaml
from support import routing
from support.provider import Provider
from support.team import TASK, read_rows, write_rows


def test_from_a_file_to_a_served_version_and_a_second_run(empty):
    empty.add(routing.rows(240))
    first = empty("run", TASK)
    assert (first["baseline"]["version"], first["outcome"], first["verdict"], first["version"]) == (
        1,
        "improved",
        "pass",
        2,
    )
    assert [each["kind"] for each in empty("log", TASK)["entries"]] == ["baseline", "attempt", "verdict", "promote"]
    second = empty("run", TASK, expect=1)
    assert (second["outcome"], second["verdict"], second["version"]) == ("converged", "hold", None)
    assert empty.served().version == 2
    assert "version 2  openai/small  frozen" in empty.text("status")
    assert "\n+" in empty("diff", TASK, 1, 2)["diff"]


def test_a_second_person_with_their_own_key(team, monkeypatch, tmp_path):
    team.ship(routing.prompt_knowing(5))
    shutil.rmtree(team.root / ".holdgate")  # a fresh checkout
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "second"))
    team.propose(routing.FULL_PROMPT)
    assert "holdgate keys add" in team.refusal("gate", TASK)
    assert len(team("keys", "add", "--name", "second")["keys"]) == 2
    team("gate", TASK)
    assert team("promote", TASK)["version"] == 3
    assert team("log", TASK)["entries"][-1]["signer"] == "second"
    team("keys", "revoke", "second")
    assert team("verify")["ok"]
    assert team.served().version == 3


def larger_model(request):
    return routing.TOPICS[routing.topic_of(request["messages"][-1]["content"])]


def test_a_change_of_model_is_gated_and_the_control_keeps_its_own(team, provider):
    provider.answer = lambda request: (larger_model if request["model"] == "large" else routing.answer)(request)
    team.configure(models={"default": {"model": "openai/large", "params": {"temperature": 0}}})
    assert team("run", TASK, "--optimizer", "none")["verdict"] == "pass"
    assert {(each["model"], each.get("temperature")) for each in provider.requests} == {("large", 0), ("small", None)}
    assert team.served().model == "openai/large"


def test_a_change_of_provider_needs_the_old_one_listed_or_a_new_baseline(team, provider):
    with Provider(larger_model) as other:
        team.configure(models={"default": {"model": "openai/large", "api_base": other.address}})
        assert "Keep an entry for it under `models`" in team.refusal("run", TASK)
        assert not other.requests
        team.configure(models={"before": {"model": "openai/small", "api_base": provider.address}})
        assert team("run", TASK, "--optimizer", "none")["verdict"] == "pass"
        assert [{each["model"] for each in side.requests} for side in (provider, other)] == [{"small"}, {"large"}]


def test_a_new_input_field(team):
    team.ship(routing.prompt_knowing(5))
    team.configure_task(inputs=["channel", "text"])
    assert "no field 'channel'" in team.refusal("freeze", TASK)
    for path in (team.cases, team.folder / "train.jsonl", team.folder / "dev.jsonl"):
        write_rows(path, [{**row, "channel": "chat"} for row in read_rows(path)])
    team("freeze", TASK)
    assert "--replace --reason" in team.refusal("run", TASK)
    team("baseline", TASK, "--replace", "--reason", "new input")
    assert team("run", TASK)["version"] == 4
    assert team.served().messages(channel="mail", text="Hi")[-1]["content"] == "channel: mail\ntext: Hi"


def test_a_typo_is_fixed_in_an_optimized_prompt_without_losing_the_gain(team):
    prompt = team.folder / "prompt.yaml"
    prompt.write_text("# Ask support before editing.\ninstructions: Route the mesage.\n")
    team("run", TASK)
    optimized = team.served().messages(text="x")
    backup = team("pull", TASK)["backup"]
    assert "mesage" in yaml.safe_load(Path(backup).read_text())["instructions"]
    assert prompt.read_text().startswith("# Ask support before editing.\n")
    assert team("diff", TASK, "served", "prompt")["diff"] == ""

    prompt.write_text(prompt.read_text().replace("mesage", "message"))
    assert team("run", TASK, "--optimizer", "none", expect=1)["verdict"] == "hold"  # a tie is not a gain
    team.configure_task(gate={"goal": "no-worse", "margin": 0.08})
    assert team("run", TASK, "--optimizer", "none")["verdict"] == "pass"
    fixed = team.served().messages(text="x")
    assert (
        fixed == [{**each, "content": each["content"].replace("mesage", "message")} for each in optimized] != optimized
    )


def test_an_edit_can_be_previewed_and_is_never_silently_passed_over(team):
    assert "--candidate prompt" in team.refusal("gate", TASK, "--preview")
    team.propose("No better.")
    team.write_prompt(routing.FULL_PROMPT)
    team("gate", TASK, "--preview", expect=1)
    assert "prompt.yaml has changed since the latest candidate" in team.stderr
    assert team("gate", TASK, "--preview", "--candidate", team.folder / "prompt.yaml")["verdict"] == "pass"
    team("gate", TASK, "--candidate", "prompt")
    assert (team("promote", TASK)["version"], team.served_instructions()) == (2, routing.FULL_PROMPT)


def test_an_override_of_what_is_served_changes_nothing(team):
    team.ship(routing.FULL_PROMPT)
    assert team("promote", TASK, "--override", "--reason", "Asked").items() >= {"version": 2, "changed": False}.items()


def test_a_slow_run_says_how_far_it_is(team, monkeypatch):
    monkeypatch.setattr("holdgate.progress._LINE_EVERY", 0.01)
    team.provider.answer = lambda request: time.sleep(0.05) or routing.answer(request)
    team("compile", TASK, "--max-calls", 40)
    assert "Compiling route: 0 of at most 40 replies, after 0 s; waiting for the model" in team.stderr
    assert re.search(r"[1-9]\d* of at most 40 replies, after \d+ s; up to \d+ s left", team.stderr)


def test_plan_takes_a_budget_and_checks_an_embedded_models_name(team):
    assert team("plan", TASK, "--max-calls", 150)["compile"]["calls"] == 150
    team.configure(models={"default": {"model": "local/SmolLM2-360M", "api_base": None}})
    assert "SmolLM2-360M-Instruct" in team.refusal("plan", TASK)


def test_each_output_has_its_own_score(empty, provider):
    empty.add([{**row, "urgent": True} for row in routing.rows(120)], outputs="intent,urgent")
    provider.answer = lambda request: json.dumps({"intent": routing.answer(request), "urgent": False})
    empty("baseline", TASK)
    empty.propose(routing.FULL_PROMPT)
    slices = empty("gate", TASK)["slices"]
    assert [slices[f"{name} alone"]["candidate"] for name in ("intent", "urgent")] == [1, 0]
