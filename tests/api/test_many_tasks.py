"""Many tasks in one command."""

import shutil

import pytest
from support import routing
from support.team import write_rows

NAMES = ["first", "second", "third"]


@pytest.fixture
def team(empty):
    for seed, name in enumerate(NAMES):
        data = write_rows(empty.root.parent / "rows.jsonl", routing.rows(150, seed))
        empty("add", name, "--data", data, "--inputs", "text", "--outputs", "intent")
    return empty


def states(result):
    return [task["state"] for task in result["tasks"]]


def test_tasks_share_one_cap_and_only_those_that_changed_run_again(team, provider):
    tasks = team("run", "--all", "--max-calls", 450)["tasks"]
    calls = [task["compile"]["calls"] for task in tasks]
    assert [(task["task"], task["version"]) for task in tasks] == [(name, 2) for name in NAMES]
    assert calls[0] <= 150 and sum(calls) <= 450
    assert len(provider.requests) == sum(task["calls"] for task in tasks)

    provider.requests.clear()
    shutil.rmtree(team.root / ".holdgate")  # as in a fresh checkout
    assert (states(team("run", "--all", "--max-calls", 450)), provider.requests) == (["skipped"] * 3, [])

    (team.root / "compile/second/rules.txt").write_text("Be brief.")
    assert states(team("run", "second", "third", "--max-calls", 450, expect=1)) == ["ran", "skipped"]
    assert states(team("run", "--all", expect=1)) == ["ran"] * 3  # another budget may find more
    assert states(team("cycle")) == ["idle"] * 3


def test_a_task_that_fails_stops_no_other_and_is_tried_again(team):
    (cases := team.root / "evals/heldout/first/cases.jsonl").rename(aside := team.root / "aside")
    assert "first\n  FAILED: " in team.text("run", "--all", expect=2)
    aside.rename(cases)
    assert states(team("run", "--all")) == ["ran", "skipped", "skipped"]


def test_a_cap_too_small_to_share_and_no_task_are_refused(team, provider):
    assert (states(team("run", "--all", "--max-calls", 30, expect=2)), provider.requests) == (["failed"] * 3, [])
    assert "or give --all" in team.refusal("run")
    assert "or give --all" in team.refusal("run", "first", "--all")
