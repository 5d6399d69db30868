import os
import pty
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import routing
from support.team import TASK

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nonsense"], "invalid choice"),
        (["gate"], "required: TASK"),
        (["gate", "other"], "no task 'other'. Its tasks: route"),
        (["gate", TASK], "has no candidate yet"),
        (["gate", TASK, "--candidate", "absent.json"], "absent.json: cannot be read"),
        (["gate", TASK, "--candidate", "holdgate.yaml"], "not a holdgate candidate"),
        (["diff", TASK, "7"], "no version 7"),
    ],
)
def test_bad_input_is_one_message_and_exit_2(team, words, message):
    assert message in team.refusal(*words)
    assert team.text(*words, expect=2) == ""
    assert team.stderr.count("\n") == 1


def test_outside_a_project(team):
    team.policy_file.unlink()
    assert "holdgate init" in team.refusal("status")


def test_users_text_cannot_drive_the_terminal(team):
    team.propose("\x1b[2J[bold]x")
    team("baseline", TASK, "--replace", "--reason", "\x1b]0;title\x07")
    printed = team.text("log", TASK) + team.text("diff", TASK)
    assert "\x1b" not in printed
    assert "+\\x1b[2J[bold]x" in printed


def test_a_missing_extra_prints_its_install_command(team):
    code = "import sys; sys.modules['pydantic'] = None; from holdgate.cli import main; sys.exit(main(['status']))"
    done = subprocess.run([sys.executable, "-c", code], cwd=team.root, capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[cli]"' in done.stderr


def test_a_terminal_gets_a_progress_bar_that_stays_off_standard_output(team):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "holdgate", "compile", TASK, "--json"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    printed = subprocess.check_output(command, cwd=team.root, stderr=terminal, env=environment)
    assert printed.startswith(b"{")
    os.set_blocking(reader, False)
    assert b"Compiling route" in os.read(reader, 2**16)


def test_mlflow_has_a_run_for_each_compile_and_gate_and_follows_what_is_served(team, monkeypatch, tmp_path):
    from mlflow.tracking import MlflowClient

    def runs(database):
        client = MlflowClient(f"sqlite:///{database}")
        return client.search_runs([client.get_experiment_by_name(TASK).experiment_id], order_by=["start_time"])

    team.configure(mlflow="on")
    result = team("run", TASK)
    # Runs can start in the same millisecond, so time alone does not put the gate before its two sides.
    recorded = runs(team.root / "mlflow.db")
    compiled, gated, *sides = sorted(recorded, key=lambda run: "mlflow.parentRunId" in run.data.tags)
    assert {side.data.tags["mlflow.parentRunId"] for side in sides} == {gated.info.run_id}
    control, candidate = sorted((side.data.metrics for side in sides), key=lambda metrics: metrics["score"])
    assert (control.keys(), candidate["score"] - control["score"]) == (candidate.keys(), result["delta"])
    assert gated.data.tags["version.gepa"] == "0.1.4"
    assert "<svg" in next(team.root.glob("mlruns/**/report.html")).read_text()

    def production():
        registry = MlflowClient(*[f"sqlite:///{team.root / 'mlflow.db'}"] * 2)
        return registry.get_prompt_version_by_alias(TASK, "production").tags["holdgate.digest"]

    assert production() == team.served().digest
    team("rollback", TASK)
    assert production() == team.served().digest != result["promote"]["digest"]
    assert (compiled.data.params["outcome"], compiled.data.metrics["calls"]) == ("improved", result["compile"]["calls"])
    assert (gated.data.params["verdict"], gated.data.metrics["delta"]) == ("pass", result["delta"])

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'shared.db'}")
    team("compile", TASK)
    assert [len(runs(path)) for path in (tmp_path / "shared.db", team.root / "mlflow.db")] == [1, 4]


def test_a_record_that_mlflow_refuses_is_named_and_costs_no_other(team):
    from mlflow.tracking import MlflowClient

    client = MlflowClient(*[f"sqlite:///{team.root / 'mlflow.db'}"] * 2)
    client.delete_experiment(client.create_experiment(TASK, str(team.root / "mlruns")))
    team.configure(mlflow="on")
    team("run", TASK)
    assert "must be in the 'active' state" in team.stderr
    assert client.get_prompt_version_by_alias(TASK, "production").tags["holdgate.version"] == "2"


def test_an_mlflow_outage_costs_only_a_warning(team, monkeypatch, provider):
    team.propose(routing.FULL_PROMPT)
    team.configure(mlflow="on")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", provider.address)
    assert team("gate", TASK)["verdict"] == "pass"
    assert "MLflow did not record this run" in team.stderr


def test_packages_hold_no_heldout_rows(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-d", tmp_path], cwd=REPOSITORY, check=True)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist, zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        for names in (sdist.getnames(), wheel.namelist()):
            assert any(name.endswith("templates/holdgate.yaml") for name in names)
            assert any(name.endswith("review/page/main.js") for name in names)
            assert not [name for name in names if "evals" in name or name.endswith(".jsonl")]
