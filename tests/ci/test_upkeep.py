"""`ci update`, and what the workflows install."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from holdgate.cli import main
from holdgate.project import requirements
from holdgate.store.git import git

TEMPLATES = Path(__file__).parents[2] / "src/holdgate/templates/github"
ADDRESS = "git+https://example.com/holdgate"
KEY = "          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}\n"
MORE = f"{KEY}          OUR_KEY: ${{{{ secrets.OUR_KEY }}}}\n"


def as_first_released(root):
    shutil.rmtree(root / ".github", ignore_errors=True)
    shutil.copytree(TEMPLATES / "first-release", root / ".github/workflows")
    (root / requirements.FILE).write_text(f"# Ours\nholdgate[all,ray] @ {ADDRESS}@old\nnltk\n")
    return root / ".github/workflows"


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def today(name):
    return (TEMPLATES / f"workflows/holdgate-{name}.yml").read_text()


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_update_keeps_edits_and_deletions(empty, monkeypatch, line_end):
    monkeypatch.setattr(requirements, "installed_from", lambda: f"{ADDRESS}@new")
    workflows = as_first_released(empty.root)
    gate = workflows / "holdgate-gate.yml"
    gate.write_text(gate.read_text().replace(KEY, MORE), newline=line_end)
    (workflows / "holdgate-improve.yml").unlink()
    assert empty("ci", "update")["conflicts"] == []
    assert gate.read_bytes().decode() == today("gate").replace(KEY, MORE).replace("\n", line_end)
    assert (workflows / "holdgate-queue.yml").read_text() == today("queue")
    assert not (workflows / "holdgate-improve.yml").exists()
    assert (empty.root / requirements.FILE).read_text() == f"# Ours\nholdgate[cli,ray] @ {ADDRESS}@new\nnltk\n"
    assert empty("ci", "update")["changed"] == []


def test_a_conflict_holds_both_sides_until_a_person_settles_it(empty):
    gate = as_first_released(empty.root) / "holdgate-gate.yml"
    change(gate, "run: uv pip install", "run: uv pip install --offline")
    for _ in range(2):
        assert empty("ci", "update", expect=1)["conflicts"] == [".github/workflows/holdgate-gate.yml"]
        assert "--offline" in gate.read_text() and "holdgate ci requirements" in gate.read_text()
    gate.write_text(settled := today("gate").replace("uv pip install", "uv pip install --offline"))
    assert (empty("ci", "update")["changed"], gate.read_text()) == ([], settled)


def test_workflows_beside_a_nested_project_move_to_the_root_and_follow_it(empty, tmp_path):
    git(tmp_path, "init", "--quiet")
    change(as_first_released(empty.root) / "holdgate-gate.yml", KEY, MORE)
    assert "CODEOWNERS" in empty("ci", "update")["to_do"][0]
    assert not list(empty.root.rglob("holdgate-*"))
    empty.root = empty.root.rename(tmp_path / "our prompts")
    empty("ci", "update")
    gate = (tmp_path / ".github/workflows/holdgate-gate.yml").read_text()
    assert gate.replace("cd './our prompts/' && ", "") == today("gate").replace(KEY, MORE)
    assert gate.count("cd './our prompts/' && holdgate") == 3

    assert main(["init", str(tmp_path / "second")]) == 0
    empty.root = tmp_path / "second"
    assert "serve the project in" in empty.refusal("ci", "update")


@pytest.mark.parametrize(
    ("settings", "extras"),
    [
        ({}, "cli"),
        ({"models": {"big": {"model": "anthropic/big", "api": "messages"}}}, "cli"),
        ({"models": {"big": {"model": "gemini/big"}, "own": {"model": "local/a.gguf"}}}, "cli,litellm,local"),
        ({"store": "s3://bucket/prompts", "executor": "ray", "mlflow": "on"}, "cli,cloud,mlflow,ray"),
        ({"tasks": {"a": {"inputs": ["x"], "outputs": {"y": {}}, "program": "a.py:A"}}}, "cli,dspy"),
    ],
)
def test_the_file_names_the_extras_that_policy_needs(empty, settings, extras):
    empty.configure(**settings)
    empty("ci", "update")
    assert f"holdgate[{extras}] @" in (empty.root / requirements.FILE).read_text()


def test_the_install_step_adds_an_extra_that_came_to_be_needed_and_explains_an_empty_file(empty, tmp_path):
    [step] = [each for each in yaml.safe_load(today("gate"))["jobs"]["gate"]["steps"] if each.get("id") == "install"]

    def install(path):
        script = f'uv() {{ [ "$4" != - ] || cat; }}\n{step["run"]}'
        return subprocess.run(
            [shutil.which("bash"), "-ec", script],
            cwd=empty.root,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )

    failed = install(str(tmp_path))
    assert (failed.returncode, "Put holdgate's git address in" in failed.stdout) == (1, True)
    (empty.root / requirements.FILE).write_text(f"holdgate[cli] @ {ADDRESS}@abc\n")
    (empty.root / "evals/heldout/grader/a.py").write_text("def metric(gold, pred, trace=None): ...")
    done = install(f"{Path(sys.executable).parent}:{os.defpath}")
    assert done.stdout.splitlines()[-1] == f"holdgate[cli,dspy] @ {ADDRESS}@abc"


def test_the_jobs_token_goes_to_its_own_repository_alone(tmp_path, monkeypatch):
    for name, value in {"TOKEN": "job", "SERVER_URL": "https://example.com", "REPOSITORY": "team/app"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "config", "http.https://example.com/.extraheader", "Authorization: its own")

    def header(repository):
        return git(tmp_path, "config", "--get-urlmatch", "http.extraheader", f"https://example.com/{repository}")

    assert header("team/app") == header("team/app.git") == b"Authorization: Basic eC1hY2Nlc3MtdG9rZW46am9i\n"
    assert header("team/store") == header("team/app-store.git") == b"Authorization: its own\n"
