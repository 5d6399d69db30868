import json
import random
import subprocess
import sys
import time

import pytest
from support import routing
from support.provider import Raw, completion
from support.team import TASK, read_rows, write_rows


def attempt(team, text="", expect=1):
    team.propose(f"Something else. {text}")
    return team("gate", TASK, expect=expect)


def kinds(team):
    return [entry["kind"] for entry in team("log", TASK)["entries"]]


def control_calls(team):
    return sum(each["messages"][0]["content"] == routing.FIRST_PROMPT for each in team.provider.requests)


def test_the_attempt_is_in_the_log_before_any_row_is_sent(team, provider):
    seen = set()
    provider.answer = lambda request: seen.add(len(list(team.root.glob("artifacts/*/log/*.json")))) or "refund"
    attempt(team)
    assert (seen, kinds(team)) == ({2}, ["baseline", "attempt", "verdict"])


def test_attempts_share_alpha_per_control_and_a_rollback_renews_nothing(team):
    assert [attempt(team, n)["confidence"] for n in (1, 2)] == pytest.approx([0.95, 1 - 0.1 / 6])
    team.ship(routing.prompt_knowing(8))
    assert attempt(team, 3)["attempt"] == 1
    team("rollback", TASK)
    assert attempt(team, 4)["attempt"] == 4
    team.write_prompt(routing.FIRST_PROMPT, invariants=["Route"])
    team("baseline", TASK, "--replace", "--reason", "the same prompt, in other bytes")
    assert attempt(team, 5)["attempt"] == 5
    assert team("status")["tasks"][0].items() >= {"uses_left": 44, "attempts": 5}.items()


def test_asking_again_is_free(team):
    first = attempt(team)
    (team.root / ".holdgate/gate-cache.sqlite").unlink()
    again = team("gate", TASK, expect=1)
    assert (again["calls"], again["source"], len(kinds(team))) == (0, "stored", 3)
    assert all(again[key] == first[key] for key in ("verdict", "reason", "delta", "interval", "rows_used", "attempt"))


def test_an_invalid_run_resumes_as_the_same_attempt_and_pays_nothing_twice(team, provider):
    team.configure(models={"default": {"concurrency": 1}})  # so that no call is sent ahead
    provider.answer = lambda request: Raw(401) if len(provider.requests) > 25 else routing.answer(request)
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK, expect=3)["attempt"] == 1
    provider.answer = routing.answer
    resumed = team("gate", TASK)
    assert (resumed["attempt"], resumed["uses_left"]) == (1, 49)
    assert resumed["calls"] <= 2 * resumed["rows_used"] - 25 + 1  # one call asks which model answers now
    assert team("promote", TASK)["version"] == 2


def test_a_killed_gate_has_spent_its_attempt(team, provider):
    team.propose("First.")
    provider.answer = lambda request: time.sleep(0.5) or "refund"
    with subprocess.Popen([sys.executable, "-m", "holdgate", "gate", TASK], cwd=team.root) as gate:
        while not provider.requests and gate.poll() is None:
            time.sleep(0.02)
        gate.kill()
    provider.answer = routing.answer
    assert attempt(team)["attempt"] == 2


def test_gates_at_once_get_different_attempts(team):
    command = [sys.executable, "-m", "holdgate", "gate", TASK, "--json", "--candidate"]
    candidates = [team.propose(f"Idea {n}.") for n in range(3)]
    gates = [subprocess.Popen([*command, each], cwd=team.root, stdout=subprocess.PIPE) for each in candidates]
    assert sorted(json.loads(gate.communicate()[0])["attempt"] for gate in gates) == [1, 2, 3]
    assert team("verify")["tasks"][0]["entries"] == 7


EDITS = {
    "reordered": lambda rows: rows[::-1],
    "one row dropped": lambda rows: rows[1:],
    "all but one replaced": lambda rows: rows[:1] + routing.rows(90, seed=7),
    "shouted": lambda rows: [{**row, "text": row["text"].upper() + "!"} for row in rows],
    "every row lengthened": lambda rows: [{**row, "text": row["text"] + " please"} for row in rows],
    "every row misspelt": lambda rows: [{**row, "text": "x" + row["text"][1:]} for row in rows],
}


@pytest.mark.parametrize("edit", EDITS)
def test_editing_the_heldout_file_resets_nothing(team, edit):
    attempt(team)
    write_rows(team.cases, EDITS[edit](read_rows(team.cases)))
    team("freeze", TASK)
    assert attempt(team, "more")["attempt"] == 2


def test_wholly_fresh_rows_renew_the_budget_and_old_rows_never_do(team):
    attempt(team)
    original = read_rows(team.cases)
    for rows, number in ((routing.rows(60, seed=7), 1), (original[::-1], 2)):
        write_rows(team.cases, rows)
        team("freeze", TASK)
        assert attempt(team, number)["attempt"] == number


def test_a_set_has_a_lifetime_and_rotating_renews_it(team):
    team.configure_task(gate={"max_uses": 2})
    old = read_rows(team.cases)
    assert [attempt(team, n)["uses_left"] for n in (1, 2)] == [1, 0]
    team.propose("A third.")
    for command in ("gate", "run"):
        assert "holdgate rotate route" in team.refusal(command, TASK)

    data = team.root.parent / "fresh.jsonl"
    rotated = team("rotate", TASK, "--data", write_rows(data, routing.rows(80, seed=7) + old[:3]))
    assert (rotated["rows"], rotated["left_out"], rotated["uses_left"]) == (80, 3, 2)
    assert read_rows(team.root / rotated["retired"]) == old
    assert team("gate", TASK, expect=1)["attempt"] == 1
    assert "only 0 of its 96 rows are fresh" in team.refusal("rotate", TASK, "--data", write_rows(data, old))


def test_row_order_ignores_the_candidate_and_the_files_order(team, provider):
    team.configure(models={"default": {"concurrency": 1}})
    orders = []
    for text in ("a", "b"):
        provider.requests.clear()
        attempt(team, text)
        orders.append([each["messages"][-1]["content"] for each in provider.requests[:20]])
        write_rows(team.cases, read_rows(team.cases)[::-1])
        team("freeze", TASK)
    assert orders[0] == orders[1] != [row["text"] for row in read_rows(team.cases)[:20]]


@pytest.mark.parametrize(("change", "is_reused"), [(None, True), ("model", False), ("age", False)])
def test_the_controls_replies_are_reused_only_while_recent_and_of_the_same_model(team, provider, change, is_reused):
    attempt(team, 1)
    provider.requests.clear()
    if change == "model":
        provider.answer = lambda request: completion("unsure", model="simulated-2")
    if change == "age":
        team.configure_task(gate={"reuse_hours": 1e-6})
    second = attempt(team, 2)
    assert control_calls(team) == (0 if is_reused else second["rows_used"])


def test_five_samples_are_five_calls_and_one_observation(team):
    team.configure_task(gate={"samples": 5})
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK)
    assert verdict["observations"] == verdict["rows_used"]
    assert control_calls(team) == 5 * verdict["rows_used"] == verdict["calls"] / 2
    assert team("gate", TASK)["calls"] == 0


@pytest.mark.parametrize("how", ["group", "duplicates"])
def test_rows_that_belong_together_are_one_observation(team, how):
    rows = read_rows(team.cases)
    write_rows(team.cases, [{**row, "Group": n % 3} for n, row in enumerate(rows)] if how == "group" else rows[:3] * 32)
    team("freeze", TASK)
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK, expect=1)  # 96 wins, but only three pieces of evidence
    assert (verdict["verdict"], verdict["rows_used"], verdict["observations"]) == ("hold", 96, 3)


def test_the_same_prompt_on_both_sides_of_a_noisy_model_does_not_pass(team, provider):
    rng = random.Random(0)
    team.configure(models={"default": {"concurrency": 1}})
    provider.answer = lambda request: rng.choice(["refund", "delivery", "account"])
    assert {attempt(team, n)["verdict"] for n in range(8)} <= {"hold", "reject"}
    team.propose(routing.FIRST_PROMPT)
    assert team("gate", TASK, expect=1).items() >= {"verdict": "hold", "calls": 0, "attempt": None}.items()


def test_a_hold_is_coarse_and_says_what_would_settle_it(team, provider):
    few = {row["text"]: row["intent"] for row in read_rows(team.cases)[:4]}
    provider.answer = lambda request: (
        "?" if "Route" in request["messages"][0]["content"] else few.get(request["messages"][-1]["content"], "?")
    )
    team.configure_task(gate={"stop_early": False})
    verdict = attempt(team)
    assert (verdict["verdict"], verdict["delta"], verdict["scores"], verdict["failures"]) == ("hold", 0, None, None)
    assert all(round(end, 1) == end for end in verdict["interval"])
    assert f"about +7 points, {verdict['more_rows']} more rows would probably settle it" in verdict["reason"]
    assert verdict["more_rows"] == 300


def test_a_preview_uses_dev_rows_and_needs_no_key_or_heldout_row(team, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "nobody"))
    cases = team.cases.rename(tmp_path / "away")
    team.propose(routing.FULL_PROMPT)
    preview = team("gate", TASK, "--preview")
    assert (preview["verdict"], preview["source"], kinds(team)) == ("pass", "preview", ["baseline"])
    dev = {row["text"] for row in read_rows(team.folder / "dev.jsonl")}
    assert {each["messages"][-1]["content"] for each in team.provider.requests} <= dev
    cases.rename(team.cases)
    assert "No signed pass" in team.refusal("promote", TASK)


def test_nothing_per_row_leaves_the_heldout_set(team):
    team.configure(mlflow="on")
    printed = team.text("run", TASK) + team.stderr + team.text("log", TASK, "--json")
    stored = b"".join(data for path, data in team.files().items() if path != team.cases)
    for row in read_rows(team.cases):
        assert row["text"] not in printed
        assert row["text"].encode() not in stored
