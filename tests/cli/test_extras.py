"""What works, and what is said, when an extra is not installed."""

import subprocess
import sys

import pytest
from support.team import TASK

from holdgate.models import catalog
from holdgate.project.policy import ModelPolicy


@pytest.fixture
def without_litellm(monkeypatch):
    def uninstall():
        monkeypatch.setattr(catalog, "litellms_list", dict)
        catalog._catalog.cache_clear()

    yield uninstall
    catalog._catalog.cache_clear()


@pytest.mark.parametrize("name", ["openai/gpt-4.1-mini", "anthropic/claude-sonnet-4-5"])
def test_the_native_providers_models_are_known_without_litellm(without_litellm, name):
    def known(model):
        price = catalog.price_of(model)
        return price.input, price.output, catalog.constraint_for(model, 2, fits_a_schema=True)

    with_it = known(ModelPolicy(model=name))
    without_litellm()
    assert known(ModelPolicy(model=name)) == with_it
    assert catalog.price_of(ModelPolicy(model="gemini/gemini-2.5-flash")) is None


def test_only_a_team_that_asked_for_mlflow_is_told_that_it_is_missing(team, monkeypatch):
    monkeypatch.setattr("holdgate.report.records.find_spec", lambda _: None)
    team.configure(mlflow="on")
    team("rollback", TASK, expect=2)
    assert 'pip install ".[mlflow]"' in team.stderr
    team.policy_file.write_text(team.policy_file.read_text().replace("mlflow: 'on'", ""))
    team("rollback", TASK, expect=2)
    assert "MLflow" not in team.stderr


def test_the_client_and_the_server_import_nothing_that_windows_lacks():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'pwd', 'termios', 'uvloop', 'nono_py']));"
        "import holdgate.cli.commands, holdgate.cli.views, holdgate.server.app; from holdgate import Client"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
