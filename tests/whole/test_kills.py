"""Each command that writes is killed after each of its writes, and at random points: `--kills 200` for many.

Afterwards `verify` passes, apps get a whole version, and running it again ends as an undisturbed run does.
"""

import json
import os
import random
import shutil
from contextlib import chdir
from itertools import count

import pytest
from support import dying, routing
from support.team import TASK, write_rows

from holdgate import Client, InputError
from holdgate.heldout import sealing
from holdgate.live.outcomes import Book
from holdgate.project.layout import ProjectConfig
from holdgate.store.git import git
from holdgate.store.signer import Signer

FIELDS = ["--inputs", "text", "--outputs", "intent"]
HALF = routing.prompt_knowing(6)


def rows_file(team, seed, count=60):
    return write_rows(team.root.parent / f"rows-{seed}.jsonl", routing.rows(count, seed))


def with_a_task(team):
    team.add(routing.rows(90))
    return team


def served(team):
    with_a_task(team)("baseline", TASK)
    return team


def edited(team):
    served(team).write_prompt(routing.FULL_PROMPT)
    team.configure_task(compile={"optimizer": "none"})
    return team


def passed(team):
    edited(team)("compile", TASK)
    team("gate", TASK)
    return team


def shipped(team):
    passed(team)("promote", TASK)
    return team


def asking(team):
    edited(team)("cycle")
    return team


def to_be_sealed(team):
    os.environ[sealing.VARIABLE] = sealing.new_key()
    served(team).configure(seal_to=sealing.public_key_of(os.environ[sealing.VARIABLE]))
    return team


def init(team):
    shutil.rmtree(team.root)
    team.root.mkdir()
    return ["init"]


def add(team):
    return ["add", "other", "--data", rows_file(served(team), 1), *FIELDS]


def freeze(team):
    to_be_sealed(team)
    return ["freeze", TASK]


def rotate(team):
    return ["rotate", TASK, "--data", rows_file(served(team), 1)]


def rotate_sealed(team):
    to_be_sealed(team)("freeze", TASK)
    return ["rotate", TASK, "--data", rows_file(team, 1)]


def baseline(team):
    with_a_task(team)
    return ["baseline", TASK]


def compile(team):
    served(team)
    return ["compile", TASK, "--max-calls", 60]


def gate(team):
    edited(team)("compile", TASK)
    return ["gate", TASK]


def promote(team):
    passed(team)
    return ["promote", TASK]


def run(team):
    edited(team)
    return ["run", TASK]


def run_all(team):
    edited(team)
    return ["run", "--all"]


def rollback(team):
    shipped(team)
    return ["rollback", TASK]


def pull(team):
    shipped(team).write_prompt("Never published.")
    return ["pull", TASK]


def keys_add(team):
    served(team)
    return ["keys", "add", Signer.make().public, "--name", "second"]


def keys_revoke(team):
    team(*keys_add(team))
    return ["keys", "revoke", "second"]


def outcomes(team):
    return ["outcomes", TASK, "--data", rows_file(served(team), 1, 300)]


def watch(team):
    served(team).ship(HALF)
    team.ship(routing.FULL_PROMPT)
    team("outcomes", TASK, "--data", rows_file(team, 1))
    team.provider.answer = lambda request: "?" if "username means" in str(request) else routing.answer(request)
    return ["watch", TASK]


def cycle(team):
    edited(team).configure_task(approval="auto")
    team("outcomes", TASK, "--data", rows_file(team, 1, 12), "--kind", "correction")
    return ["cycle", TASK]


def approve(team):
    asking(team)
    return ["approve", TASK]


def decline(team):
    asking(team)
    return ["decline", TASK, "--reason", "Too long."]


def snapshot(team):
    shipped(team)
    return ["snapshot", "image"]


def report(team):
    passed(team)
    return ["report", TASK, "--out", "report.md"]


def ci_setup(team):
    team(*add(team))
    for words in (
        ["init", "--quiet"],
        ["init", "--quiet", "--bare", "../remote"],
        ["remote", "add", "origin", "../remote"],
    ):
        git(team.root, *words)
    return ["ci", "setup", "--backup", "../secrets.env"]


SCENES = [init, add, freeze, rotate, rotate_sealed, baseline, compile, gate, promote, run, run_all, rollback, pull]
SCENES += [keys_add, keys_revoke, outcomes, watch, cycle, approve, decline, snapshot, report, ci_setup]


def instructions_in(team, store):
    try:
        return Client(store, team.root / "holdgate.pub", cache=False).get(TASK).content.instructions
    except InputError as error:
        assert "Nothing is served" in str(error)


def state_of(team):
    """All that a user could tell apart, having checked that it is sound."""
    if not team.policy_file.exists():
        return {"served": None}
    assert team("verify")["ok"]
    project, log = ProjectConfig.read(team.root), team("log", "--all")["entries"]
    left_out = ("artifacts", ".holdgate", ".git", "outcomes")
    texts = {
        str(path): None if path.suffix in (".age", ".pub", ".md") or path == team.policy_file else data
        for path, data in team.files().items()
        if not set(path.parts) & set(left_out) and path.suffix != ".tmp" and path.name != "lock.json"
    }
    with chdir(team.root):
        instructions = instructions_in(team, project.policy.store)
    return {
        "served": instructions,
        "files": texts,
        "locks": [
            {**(lock := json.loads(task.lock_file.read_text())), "sealed": "sealed" in lock} for task in project.tasks()
        ],
        "decided": [entry["kind"] for entry in log if entry["kind"] != "cycle"],
        "candidate": [task["candidate"] for task in team("status")["tasks"]],
        "keys": [(key["name"], key["revoked"]) for key in team("keys", "list")["keys"]],
        "outcomes": [len(Book(task).outcomes) for task in project.tasks()],
    }


@pytest.mark.parametrize("scene", SCENES)
def test_a_killed_command_leaves_all_whole_and_the_next_run_finishes(empty, scene, tmp_path, request, monkeypatch):
    monkeypatch.setenv(sealing.VARIABLE, "")
    team, words = empty, scene(empty)
    before = state_of(team)
    pristine = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-pristine"))

    def start_again():
        shutil.rmtree(tmp_path)
        shutil.copytree(pristine, tmp_path)

    durations = []
    for _ in range(2):
        start_again()
        code, seconds = dying.run(team.root, words)
        durations.append(seconds)
    finished = state_of(team)
    assert (code, finished != before) == (0, True)

    def is_killed(**when):
        start_again()
        code, _ = dying.run(team.root, words, **when)
        state = state_of(team)
        assert state["served"] in (before["served"], finished["served"]), when
        if state != finished:
            team(*words)
            assert state_of(team) == finished, when
        return code < 0

    assert next(writes for writes in count(1) if not is_killed(after_writes=writes)) > (scene is not outcomes)
    rng, kills = random.Random(0), 0
    while kills < request.config.getoption("--kills"):
        kills += is_killed(after_seconds=rng.uniform(0, min(durations)))
