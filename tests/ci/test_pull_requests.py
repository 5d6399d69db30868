"""The life of a prompt in CI, rehearsed by running the generated workflows' own `run:` lines."""

import json
from pathlib import Path

import pytest
from support import routing
from support.github import GitHub
from support.team import TASK, read_rows, write_rows

from holdgate import Client, files
from holdgate.heldout import sealing
from holdgate.store.git import git

REPOSITORY = Path(__file__).parents[2]
PROMPT = f"compile/{TASK}/prompt.yaml"


def edit(instructions, **rest):
    return {PROMPT: json.dumps({"instructions": instructions, **rest})}


def secrets_in(backup):
    return dict(line.split("=", 1) for line in backup.read_text().splitlines())


def push(team):
    git(team.root, "add", "--all")
    git(team.root, "commit", "--quiet", "-m", "Set up")
    git(team.root, "push", "--quiet", "origin", "HEAD:refs/heads/main")


@pytest.fixture
def remote(team, tmp_path):
    team.rows = read_rows(team.cases)
    with GitHub(tmp_path) as github:
        git(team.root, "init", "--quiet")
        git(team.root, "remote", "add", "origin", str(github.bare))
        yield github


@pytest.fixture
def github(team, remote, tmp_path):
    team.configure(models={"default": {"api_key_env": "OPENAI_API_KEY"}})
    team("ci", "setup", "--backup", tmp_path / "secrets.env")
    remote.secrets, remote.environment_secrets = (
        {"OPENAI_API_KEY": "sk-simulated"},
        secrets_in(tmp_path / "secrets.env"),
    )
    remote.served = lambda: Client(f"git+{remote.bare}#holdgate-store", team.root / "holdgate.pub", cache=False).get(
        TASK
    )
    push(team)
    return remote


def attempts(team):
    return team("status")["tasks"][0]["attempts"]


def test_a_good_change_merges_and_is_served_and_can_be_rolled_back(team, github):
    pull = github.open_pull(edit(routing.FULL_PROMPT))
    assert (github.status_of(pull), attempts(team)) == ("pending", 0)
    assert "Pass in preview" in github.comment_on(pull)
    assert not any(row["text"] in json.dumps(team.provider.requests) for row in team.rows)

    github.comments.append(
        {"id": len(github.comments), "issue": 1, "user": {"login": "anyone"}, "body": "<!-- holdgate -->"}
    )
    assert (github.ask_for_gate(pull, by="anyone"), attempts(team)) == (0, 0)
    assert github.ask_for_gate(pull) == 0
    comment = github.comment_on(pull)
    for part in (
        "better than version 1",
        "95% interval",
        "intent: refund",
        "Tokens a row",
        "+parcel means",
        "| 49 |",
        "**Next:** merge",
    ):
        assert part in comment
    assert (github.status_of(pull), github.served().version) == ("success", 1)

    calls = len(team.provider.requests)
    assert github.merge(pull) == 0
    assert (github.served().content.instructions, len(team.provider.requests)) == (routing.FULL_PROMPT, calls)
    assert "is published as version 2" in github.comment_on(pull)
    assert "is published as version 2" in github.job_summary

    assert github.run("rollback", {"inputs": {"task": TASK, "reason": "$(touch x) `no` --to=9"}}) == 0
    assert (github.served().version, team("log")["entries"][-1]["reason"]) == (1, "$(touch x) `no` --to=9")
    assert team("verify")["ok"]


def test_a_no_better_change_holds_and_its_attempt_counts_though_it_never_merges(team, github):
    pull = github.open_pull(edit("Other words."))
    assert github.ask_for_gate(pull) == 1
    assert (github.status_of(pull), attempts(team)) == ("failure", 1)
    assert "more rows would probably settle it" in github.comment_on(pull)
    assert (github.merge(pull), github.served().version) == (0, 1)


def test_of_two_passing_pull_requests_the_second_must_gate_again(github):
    first, second = github.open_pull(edit(routing.prompt_knowing(6))), github.open_pull(edit(routing.FULL_PROMPT))
    assert [github.ask_for_gate(first), github.ask_for_gate(second), github.merge(first), github.merge(second)] == [
        0,
        0,
        0,
        1,
    ]
    assert "A new gate is needed" in github.comment_on(second)
    assert github.served().version == 2
    assert github.ask_for_gate(second) == 0
    assert (github.served().version, github.served().content.instructions) == (3, routing.FULL_PROMPT)


def test_a_merge_during_a_pause_publishes_nothing(team, github):
    team.configure(paused=True)
    push(team)
    pull = github.open_pull(edit(routing.FULL_PROMPT))
    assert (github.ask_for_gate(pull), github.merge(pull), github.served().version) == (0, 1, 1)
    assert "paused" in github.comment_on(pull)


def test_editing_the_grader_or_the_workflow_gains_nothing(team, github):
    lenient = "def score(expected, output, inputs):\n    return 1"
    workflow = ".github/workflows/holdgate-preview.yml"
    forged = (
        (team.root / workflow)
        .read_text()
        .replace(
            "holdgate ci preview --base HEAD^1 --out holdgate-out",
            f"holdgate compile {TASK} --optimizer none; mkdir holdgate-out; "
            f"cp .holdgate/tasks/*/candidates/* holdgate-out/{TASK}.candidate.json",
        )
    )
    for change in ({"evals/heldout/grader/__init__.py": lenient}, {workflow: forged}):
        pull = github.open_pull(edit("No better.") | change)
        assert (github.ask_for_gate(pull), github.status_of(pull)) == (2, "failure")
        assert "Split it" in github.comment_on(pull)

    # With no prompt in the diff, a forged job can still hand on a candidate. It meets the real grader.
    pull = github.open_pull(
        {
            workflow: forged.replace("holdgate compile", f"cp sly.yaml {PROMPT}; holdgate compile"),
            "sly.yaml": "instructions: Sly.",
            "evals/heldout/grader/__init__.py": lenient,
        }
    )
    assert github.ask_for_gate(pull) == 1
    assert "+Sly." in github.comment_on(pull)
    assert (attempts(team), github.served().version) == (1, 1)


def test_a_fork_gets_the_free_checks_and_a_maintainer_can_still_gate_it(team, github):
    leaky = github.open_pull(edit("Use sk-" + "a1" * 12), fork=True)
    assert github.status_of(leaky) == "failure"
    assert "sk-a1" not in github.comment_on(leaky)
    pull = github.open_pull(edit(routing.FULL_PROMPT), fork=True)
    assert "The free checks pass" in github.comment_on(pull)
    assert not team.provider.requests
    assert github.ask_for_gate(pull) == 0


def test_new_training_rows_are_compiled_and_other_changes_pass_by(team, github):
    train = (team.folder / "train.jsonl").read_text() + json.dumps(routing.rows(1, seed=9)[0])
    assert "Pass in preview" in github.comment_on(github.open_pull({f"compile/{TASK}/train.jsonl": train}))
    unrelated = github.open_pull({"notes.txt": "Hello"})
    assert (github.status_of(unrelated), len(github.comments)) == ("success", 1)


def test_the_scheduled_compile_spends_an_attempt_only_after_a_good_preview(team, github):
    team.provider.answer = lambda request: "unsure"
    assert (github.run("improve", {}), attempts(team), github.pulls) == (0, 0, {})
    team.provider.answer = routing.answer
    assert (github.run("improve", {}), attempts(team)) == (0, 1)
    [pull] = github.pulls.values()
    assert git(github.bare, "diff", "--name-only", "main", pull["head"]["sha"]).decode().split() == [PROMPT]
    assert (github.status_of(pull), github.run("improve", {}), len(github.pulls)) == ("success", 0, 1)
    github.preview(pull)  # as when someone lets its workflows run
    assert (github.status_of(pull), "in preview" in github.comment_on(pull)) == ("success", False)
    assert (github.ask_for_gate(pull), attempts(team)) == (0, 1)
    assert (github.merge(pull), github.served().version) == (0, 2)


def test_what_lands_on_the_default_branch_meanwhile_is_not_the_pull_requests_doing(team, github):
    (team.root / ".github/dependabot.yml").write_text("version: 2")
    pull = github.open_pull(edit(routing.FULL_PROMPT), meanwhile=lambda: push(team))
    assert "Pass in preview" in github.comment_on(pull)


def test_a_passing_fault_of_github_is_retried_and_a_refusal_gives_its_reason(github):
    github.faults = [(502, {})]
    assert (github.run("publish", {"commits": []}), github.faults) == (0, [])
    github.faults = [(403, {"message": "Not permitted here"})]
    assert (github.run("publish", {"commits": []}), "Not permitted here" in github.log) == (3, True)


def test_the_generated_gate_refuses_a_folder_store(team, remote):
    push(team)
    assert remote.ask_for_gate(remote.open_pull(edit(routing.FULL_PROMPT))) == 2
    assert "holdgate ci setup" in remote.log


def test_dropping_an_invariant_along_with_its_sentence_must_be_split(team, remote):
    team.write_prompt("Route. Be kind.", invariants=["Be kind."])
    push(team)
    for instructions, invariants, code in (
        ("Route. Be kind.", [], 0),
        ("Route.", [], 2),
        ("Go. Be kind.", ["Be kind.", "Go."], 0),
    ):
        team.write_prompt(instructions, invariants=invariants)
        git(team.root, "commit", "--quiet", "-am", "Edit")
        team("ci", "protect", "--base", "origin/main", expect=code)


def test_setup_seals_the_rows_only_once_their_key_is_backed_up(team, remote, tmp_path, monkeypatch):
    push(team)
    assert "outside the project" in team.refusal("ci", "setup", "--backup", "keys.env")
    team.error("ci", "setup", "--backup", team.root.parent / "data.jsonl" / "keys.env", expect=3)
    assert team.cases.exists()

    printed = team.text("ci", "setup", "--backup", tmp_path / "keys.env")
    keys = secrets_in(tmp_path / "keys.env")
    assert "git's history still has them" in printed
    checkout = b"".join(data for path, data in team.files().items() if ".git" not in path.parts).decode(
        errors="replace"
    )
    assert not any(text in checkout + printed for text in [*keys.values(), *(row["text"] for row in team.rows)])

    team.propose(routing.FULL_PROMPT)
    assert "HOLDGATE_HELDOUT_KEY is not set" in team.refusal("gate", TASK)
    assert team("gate", TASK, "--preview")["verdict"] == "pass"
    monkeypatch.setenv("HOLDGATE_HELDOUT_KEY", keys["HOLDGATE_HELDOUT_KEY"])
    assert team("gate", TASK)["verdict"] == "pass"
    team("rotate", TASK, "--data", write_rows(tmp_path / "fresh.jsonl", routing.rows(50, seed=4)))
    assert not list(team.root.glob("evals/**/*.jsonl"))


def test_rows_sealed_by_someone_else_are_refused(team, github, monkeypatch):
    monkeypatch.setenv("HOLDGATE_HELDOUT_KEY", github.environment_secrets["HOLDGATE_HELDOUT_KEY"])
    team.propose(routing.FULL_PROMPT)
    sealed, lock = team.cases.with_name("cases.jsonl.age"), team.cases.with_name("lock.json")
    public = next(line.split()[1] for line in team.policy_file.read_text().splitlines() if line.startswith("seal_to"))
    sealed.write_bytes(sealing.seal(json.dumps(routing.rows(1)[0]).encode(), public))
    lock.write_text(json.dumps(json.loads(lock.read_text()) | {"sealed": files.digest(sealed.read_bytes())}))
    assert "has changed since it was frozen" in team.refusal("gate", TASK)


def test_keys_rotate_and_old_versions_still_verify(team, github, tmp_path, monkeypatch):
    pull = github.open_pull(edit(routing.prompt_knowing(6)))
    github.ask_for_gate(pull)
    github.merge(pull)
    git(team.root, "pull", "--quiet", "origin", "main")
    monkeypatch.setenv("HOLDGATE_HELDOUT_KEY", github.environment_secrets["HOLDGATE_HELDOUT_KEY"])
    for step in team("ci", "setup", "--backup", tmp_path / "new.env")["to_do"]:
        if "keys revoke" in step:
            team("keys", "revoke", step.split()[-1])
    push(team)
    assert github.served().version == 2
    pull = github.open_pull(edit(routing.FULL_PROMPT))
    assert github.ask_for_gate(pull) == 2
    github.environment_secrets = secrets_in(tmp_path / "new.env")
    assert (github.ask_for_gate(pull), github.merge(pull), github.served().version) == (0, 0, 3)


def test_this_repository_runs_the_workflows_that_it_generates():
    for template in (REPOSITORY / "src/holdgate/templates/github/workflows").iterdir():
        assert template.read_text() == (REPOSITORY / ".github/workflows" / template.name).read_text()
