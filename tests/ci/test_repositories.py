"""A project among a team's other files: beside their owners' file, or in a folder of their repository."""

import json

import pytest
from support import routing
from support.github import GitHub
from support.team import TASK, Team

from holdgate import Client
from holdgate.cli import main
from holdgate.store.git import git

FOLDER = "services/our prompts"
PROMPT = f"{FOLDER}/compile/{TASK}/prompt.yaml"


@pytest.fixture
def repository(tmp_path):
    (tmp_path / "repository/services").mkdir(parents=True)
    git(tmp_path / "repository", "init", "--quiet")
    return tmp_path / "repository"


@pytest.fixture
def nested(repository, provider):
    team = Team(repository / FOLDER, provider)
    team.add(routing.rows(240))
    team("baseline", TASK)
    return team


def commit(repository):
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "-m", "Change")


@pytest.mark.parametrize("name", ["CODEOWNERS", "docs/CODEOWNERS", ".github/CODEOWNERS"])
@pytest.mark.parametrize("folder", [".", "services/prompts"])
def test_existing_owners_keep_every_file(repository, name, folder):
    (repository / name).parent.mkdir(exist_ok=True)
    (repository / name).write_text("* @team")
    assert main(["init", str(repository / folder)]) == 0
    assert list(repository.rglob("CODEOWNERS")) == [repository / name]
    text = (repository / name).read_text()
    assert [line for line in text.splitlines() if line and not line.startswith("#")] == ["* @team"]
    assert f"# /{folder}/holdgate.yaml".replace("/./", "/") in text


def test_an_ignored_folder_leaves_the_repository_alone(repository):
    (repository / ".gitignore").write_text("scratch/\n")
    assert main(["init", str(repository / "scratch")]) == 0
    assert not (repository / ".github").exists()


def test_the_workflows_ship_a_project_in_a_subfolder(repository, nested, tmp_path):
    assert "\n/services/our\\ prompts/evals/ " in (repository / ".github/CODEOWNERS").read_text()
    with GitHub(tmp_path) as github:
        git(repository, "remote", "add", "origin", str(github.bare))
        assert "No workflow" not in nested.text("ci", "setup", "--backup", tmp_path / "secrets.env")
        github.environment_secrets = dict(
            line.split("=", 1) for line in (tmp_path / "secrets.env").read_text().splitlines()
        )
        commit(repository)
        git(repository, "push", "--quiet", "origin", "HEAD:refs/heads/main")
        pull = github.open_pull({PROMPT: json.dumps({"instructions": routing.FULL_PROMPT})})
        assert (github.ask_for_gate(pull), github.merge(pull)) == (0, 0), github.log
        client = Client(f"git+{github.bare}#holdgate-store", nested.root / "holdgate.pub", cache=False)
        assert client.get(TASK).content.instructions == routing.FULL_PROMPT


@pytest.mark.parametrize("name", [".github/workflows/holdgate-gate.yml", "docs/CODEOWNERS", ".gitlab-ci.yml"])
def test_the_repositorys_own_rules_are_protected_from_a_subfolder(repository, nested, name):
    commit(repository)
    nested.write_prompt(routing.FULL_PROMPT)
    (repository / name).parent.mkdir(parents=True, exist_ok=True)
    (repository / name).write_text("# changed")
    commit(repository)
    assert name in nested.error("ci", "protect", "--base", "HEAD^")
