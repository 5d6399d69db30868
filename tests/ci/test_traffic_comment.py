"""A pull request whose candidate is gated on traffic."""

from support import routing
from support.team import TASK
from support.traffic import settle
from test_pull_requests import edit, github, remote  # noqa: F401 - fixtures

from holdgate import Project


def test_the_comment_says_how_many_labels_are_wanted_and_how_to_give_them(team, github, monkeypatch):  # noqa: F811
    pull = github.open_pull(edit(routing.FULL_PROMPT))
    assert github.ask_for_gate(pull, words="/holdgate gate --traffic") == 2
    assert "no requests to gate on" in github.comment_on(pull)

    for name, secret in (github.secrets | github.environment_secrets).items():
        monkeypatch.setenv(name, secret)
    team.write_prompt(routing.FULL_PROMPT)
    task = Project(team.root).task(TASK)
    result = task.gate("prompt", traffic=routing.rows(100, seed=1))
    assert (github.ask_for_gate(pull), github.status_of(pull)) == (0, "pending")
    assert f"| Labels wanted | {result.labels_wanted} |" in github.comment_on(pull)
    assert f"`holdgate label {TASK} --export labels.xlsx`" in github.comment_on(pull)

    settle(task, result, lambda row: {"intent": routing.TOPICS[routing.topic_of(row.inputs["text"])]})
    assert (github.ask_for_gate(pull), github.status_of(pull)) == (0, "success")
    assert (github.merge(pull), github.served().version) == (0, 2)
