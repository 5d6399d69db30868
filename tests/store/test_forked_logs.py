"""Two clones write to the default folder store, and git joins them."""

import copy
import shutil
from contextlib import suppress
from datetime import timedelta

import pytest
from support import routing
from support.team import TASK

from holdgate import Project, clock
from holdgate.client.follower import Follower
from holdgate.errors import UnavailableError
from holdgate.store.events import Attempt, Decision
from holdgate.store.folder import Folder
from holdgate.store.git import git
from holdgate.store.history import History
from holdgate.store.trust import Trust

GOOD, BETTER = routing.prompt_knowing(6), routing.FULL_PROMPT


def commit(team):
    git(team.root, "add", "--all")
    git(team.root, "commit", "--quiet", "--allow-empty", "-m", "Work")


def clone(team):
    git(team.root, "init", "--quiet", "--initial-branch=main")
    commit(team)
    other = copy.copy(team)
    other.root = team.root.with_name("other")
    other.folder = other.root / "compile" / TASK
    git(team.root, "clone", "--quiet", ".", str(other.root))
    return other


def pull(team, other, *how):
    for each in (team, other):
        git(each.root, "checkout", "--quiet", "--", "compile")
        commit(each)
    with suppress(UnavailableError):
        git(team.root, "pull", "--quiet", "--no-edit", *(how or ["--no-rebase"]), str(other.root), "main")


def hold(team, words):
    team.propose(words)
    assert team("gate", TASK, expect=1)["verdict"] == "hold"


def history(team):
    return Project(team.root).config.task(TASK).history()


def numbers(team):
    return [(each.attempt, each.use) for each in history(team).all(Attempt)]


def test_both_publish_and_the_first_to_try_stands(team):
    other = clone(team)
    other.ship(GOOD)
    hold(team, "Other words.")
    team.ship(BETTER)
    store, trust = Folder(team.root / "artifacts"), Trust.read(team.root / "holdgate.pub")
    running, pinned = (Follower(store, TASK, number, trust, cache=True) for number in (None, 2))
    pull(team, other)

    assert "conflict markers in it. Run `holdgate merge route`" in team.refusal("status")
    running.check(store, trust)
    assert running.prompt.content.instructions == BETTER

    [merged] = team("merge")["tasks"]
    [withdrawn] = merged["withdrawn"]
    assert (merged["attempts"], merged["served"], withdrawn["version"]) == (2, 2, 2)
    assert numbers(team) == [(1, 1), (2, 2), (3, 3)]
    assert team("status")["tasks"][0]["attempts"] == 3
    assert team("verify")["ok"]
    for follower in (running, pinned):
        follower.check(store, trust)
    assert (running.error, running.prompt.content.instructions) == (None, GOOD)
    assert "another prompt than this app pinned" in str(pinned.error)
    assert pinned.prompt.content.instructions == BETTER

    before = team.files()
    assert "no other branch" in team.text("merge")
    assert team.files() == before
    commit(team)
    assert "No signed pass" in team.refusal("promote", TASK, "--candidate", withdrawn["candidate"])
    assert team("gate", TASK, "--candidate", withdrawn["candidate"])["attempt"] == 4
    assert team("promote", TASK)["version"] == 3
    pull(other, team)
    assert other("verify")["tasks"][0]["versions"] == 3


@pytest.mark.parametrize("how", ["ours", "theirs", "rebase", "rebase away", "markers only"])
def test_however_git_was_told_to_join_them_a_later_pass_is_judged_again_as_a_later_attempt(team, how):
    other = clone(team)
    hold(other, "Other words.")
    team.ship(BETTER)
    options = {"ours": ["--no-rebase", "-Xours"], "theirs": ["--no-rebase", "-Xtheirs"], "markers only": []}
    pull(team, other, *options.get(how, ["--rebase"]))
    candidate = shutil.copy(next(team.root.glob(".holdgate/tasks/*/candidates/*")), team.root.parent)
    if how == "rebase away":
        git(team.root, "rebase", "--skip")
    if how == "markers only":
        shutil.rmtree(team.root / ".git")
    assert "holdgate merge route" in team.error("verify")
    if how == "ours":  # the log is sound, and lacks the other clone's attempt
        team.propose("Yet other words.")
        assert "holdgate merge route" in team.error("gate", TASK)

    team("merge", TASK)
    assert (numbers(team), team.served().version) == ([(1, 1), (2, 2)], 1)
    assert not any(each.verdict.passed for each in history(team).all(Decision))
    assert team("gate", TASK, "--candidate", candidate)["attempt"] == 2
    assert (team("promote", TASK)["version"], team("verify")["ok"]) == (2, True)


def test_a_rollback_and_a_hold_on_the_later_branch_still_stand(team):
    team.ship(GOOD)
    other = clone(team)
    hold(other, f"{GOOD} Thanks.")
    team("rollback", TASK, "--reason", "It is rude")
    hold(team, "Other words.")
    pull(team, other)
    assert team("merge")["tasks"][0]["served"] == 1
    assert team("gate", TASK, expect=1)["source"] == "stored"
    assert [use for _, use in numbers(team)] == [1, 2, 3]


def test_what_an_older_release_published_after_a_side_was_picked_stays(team, monkeypatch):
    other = clone(team)
    hold(other, "Other words.")
    hold(team, "Yet other words.")
    pull(team, other, "--no-rebase", "-Xours")
    later = clock.now() + timedelta(days=1)
    with monkeypatch.context() as older:
        older.setattr(History, "refuse_lost_branch", lambda _: None)
        older.setattr(clock, "now", lambda: later)
        team.ship(BETTER)
    [merged] = team("merge")["tasks"]
    assert (merged["served"], merged["attempts"], merged["withdrawn"]) == (2, 1, [])


def test_a_damaged_entry_is_not_merged_away(team):
    (team.root / "artifacts" / TASK / "log/000002.json").write_text("{}")
    assert "changed after it was signed" in team.refusal("merge")
