"""What people are told when the sandbox is in their way, or does not hold."""

import json
from types import SimpleNamespace

import pytest
from support import routing
from support.team import TASK

from holdgate.sandbox import reach

POOL = """
import multiprocessing

def score(expected, output):
    with multiprocessing.Pool(1) as pool:
        return pool.apply(bool, [expected == output])
"""
THREADS = """
from concurrent.futures import ThreadPoolExecutor

def score(expected, output):
    with ThreadPoolExecutor() as pool:
        return pool.submit(bool, expected == output).result()
"""


def test_a_pool_of_processes_is_told_what_works_even_on_held_out_rows(team):
    team.propose(routing.FULL_PROMPT)
    team.write_grader(POOL)
    assert "ThreadPoolExecutor" in team("gate", TASK, expect=3)["reason"]
    team.write_grader(THREADS)
    assert team("gate", TASK)["verdict"] == "pass"


@pytest.mark.parametrize(
    "hook",
    [
        "sys.path.append({folder!r}); import ours",
        "spec = util.spec_from_file_location('ours', {folder!r} + '/ours.py'); "
        "spec.loader.exec_module(util.module_from_spec(spec))",
    ],
    ids=["by its folder", "by a finder"],
)
def test_an_editable_package_is_named_and_stays_unreadable(team, hook):
    (team.root / "ours.py").write_text("def score(expected, output): return 1")
    (record := team.root / "evals/heldout/grader/ours-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: our-scorers\nVersion: 1\n")
    (record / "direct_url.json").write_text(json.dumps({"url": team.root.as_uri(), "dir_info": {"editable": True}}))
    team.write_grader(
        f"import sys; from importlib import util; sys.path += __path__\n{hook.format(folder=str(team.root))}"
    )
    said = team.text("eval", TASK, expect=2) + team.stderr
    assert "installed editable (our-scorers)" in said and "without -e" in said


def test_on_a_mac_doctor_and_the_signed_verdict_say_that_it_has_gaps(team, monkeypatch):
    monkeypatch.setattr(reach, "sys", SimpleNamespace(platform="darwin"))
    assert "look up host names" in team.text("doctor")
    team.propose(routing.FULL_PROMPT)
    assert "PARTIAL" in team.text("gate", TASK)
    assert "sandbox partial" in team.text("log")
