"""A branch that is updated after its pass, a merge queue, a preview that never ends, and a fork's empty secrets."""

import json

import pytest
from support import routing
from support.github import TOKEN, GitHub
from support.team import TASK

from holdgate.store.git import git

PROMPT, TRAIN = f"compile/{TASK}/prompt.yaml", f"compile/{TASK}/train.jsonl"


class Actions:
    """Runs each step in this process, as its workflow would."""

    def __init__(self, team, github, monkeypatch):
        self.team, self.github, self._monkeypatch = team, github, monkeypatch

    def step(self, name, event, *options, expect=0):
        (path := self.github.folder / "event.json").write_text(json.dumps(event))
        self._monkeypatch.setenv("GITHUB_EVENT_PATH", str(path))
        self._monkeypatch.setenv("GITHUB_SHA", self.github.commit_of("main"))
        return self.team("ci", name, *options, expect=expect)

    def git(self, *words):
        return git(self.team.root, *words).decode().strip()

    def commit(self, branch, changes):
        self.git("checkout", "--quiet", branch)
        for name, text in changes.items():
            (self.team.root / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", "Change")
        self.git("push", "--quiet", "--force", "origin", branch)
        self.git("checkout", "--quiet", "main")

    def open(self, changes):
        self.git("branch", branch := f"change-{len(self.github.pulls)}")
        self.commit(branch, changes)
        return self.github.register_pull(branch)

    def follow(self, pull):
        pull["head"]["sha"], pull["base"]["sha"] = map(self.github.commit_of, (pull["head"]["ref"], "main"))
        git(self.github.bare, "update-ref", f"refs/pull/{pull['number']}/head", pull["head"]["sha"])

    def preview(self, pull):
        commit = pull["head"]["sha"]
        self.git("checkout", "--quiet", commit)
        result = self.step(
            "preview", {"pull_request": pull}, "--base", "main", "--out", out := self.github.folder / commit
        )
        self.git("checkout", "--quiet", "main")
        self.github._upload(f"holdgate-{commit}", out, commit)
        self.finish(pull)
        return result

    def finish(self, pull, conclusion="success", expect=0):
        self.step(
            "comment", {"workflow_run": {"head_sha": pull["head"]["sha"], "conclusion": conclusion}}, expect=expect
        )

    def gate(self, pull):
        comment = {"body": "/holdgate gate", "user": {"login": "maintainer"}}
        self.step("gate", {"issue": {"number": pull["number"]}, "comment": comment})

    def queue(self, pull, expect):
        group = {"head_sha": "queued", "head_ref": f"refs/heads/gh-readonly-queue/main/pr-{pull['number']}-0a1b"}
        self.step("queue", {"merge_group": group}, expect=expect)
        return self.github.statuses["queued"]

    def merge(self, pull):
        self.git("merge", "--quiet", "--no-ff", "-m", "Merge", pull["head"]["sha"])
        self.commit("main", {})
        pull.update(merged_at="now", merge_commit_sha=self.github.commit_of("main"))
        self.step("publish", {"commits": []})


@pytest.fixture
def actions(team, tmp_path, monkeypatch):
    with GitHub(tmp_path) as github:
        git(team.root, "init", "--quiet", "--initial-branch=main")
        git(team.root, "remote", "add", "origin", str(github.bare))
        actions = Actions(team, github, monkeypatch)
        actions.to_do = team("ci", "setup", "--backup", tmp_path / "secrets.env")["to_do"]
        settings = dict(line.split("=", 1) for line in (tmp_path / "secrets.env").read_text().splitlines())
        settings |= {"GITHUB_API_URL": f"http://127.0.0.1:{github.server_port}", "GITHUB_TOKEN": TOKEN}
        for name, value in (settings | {"GITHUB_REPOSITORY": "team/app"}).items():
            monkeypatch.setenv(name, value)
        actions.git("add", "--all")
        actions.git("commit", "--quiet", "-m", "Set up")
        actions.commit("main", {})
        yield actions


def edit(instructions):
    return {PROMPT: json.dumps({"instructions": instructions})}


def more_rows(team):
    return {TRAIN: (team.root / TRAIN).read_text() + json.dumps(routing.rows(1, seed=9)[0])}


def test_a_pass_outlives_an_update_of_its_branch_and_a_merge_queue(team, actions):
    github, pull = actions.github, actions.open(edit(routing.FULL_PROMPT))
    actions.preview(pull)
    assert actions.queue(pull, expect=1) == "failure"
    actions.gate(pull)
    actions.commit("main", {"notes.txt": "Hello"} | more_rows(team))
    for way in ("merge", "rebase"):
        actions.git("checkout", "--quiet", pull["head"]["ref"])
        actions.git(way, "--quiet", "main")
        actions.commit(pull["head"]["ref"], {})
        actions.follow(pull)
        actions.finish(pull)
        assert github.status_of(pull) == "success"
    assert actions.queue(pull, expect=0) == "success"

    unrelated, reworded = actions.open({"notes.txt": "Bye"}), actions.open(edit(f"{routing.FULL_PROMPT} Thanks."))
    actions.preview(reworded)
    assert (github.status_of(reworded), actions.queue(unrelated, expect=0)) == ("pending", "success")
    actions.merge(unrelated)
    assert team("status")["tasks"][0]["version"] == 1

    calls = len(team.provider.requests)
    actions.gate(pull)
    actions.merge(pull)
    assert (team("status")["tasks"][0]["version"], len(team.provider.requests)) == (2, calls)
    assert [each["kind"] for each in team("log")["entries"]].count("attempt") == 1


def test_a_preview_that_times_out_gets_a_status_and_setup_locks_the_branch_last(team, actions):
    pull = actions.open(more_rows(team))
    actions.finish(pull, "cancelled", expect=2)
    assert actions.github.status_of(pull) == "failure"
    assert "timed out" in actions.github.comment_on(pull)
    assert "cancelled" not in (team.root / ".github/workflows/holdgate-comment.yml").read_text()
    order = [
        next(number for number, step in enumerate(actions.to_do) if words in step)
        for words in ("git address", "Commit these", "require the status")
    ]
    assert order == sorted(order)


@pytest.mark.parametrize(
    ("model", "repository"), [("anthropic/claude-sonnet-4-5", "team/app"), ("azure/ours", "someone/app")]
)
def test_a_job_whose_secrets_are_empty_gets_the_free_checks(team, actions, monkeypatch, model, repository):
    for name in ("ANTHROPIC_API_KEY", "AZURE_API_KEY"):
        monkeypatch.setenv(name, "")
    address = "https://ours.openai.azure.com" if model.startswith("azure") else None
    team.configure(models={"default": {"model": model, "api_base": address}})
    team("baseline", TASK, "--replace", "--reason", "Another provider")
    actions.commit("main", {})
    pull = actions.open(edit(routing.FULL_PROMPT))
    pull["head"]["repo"] = {"full_name": repository}
    assert [each["source"] for each in actions.preview(pull)["tasks"]] == ["checks"]
