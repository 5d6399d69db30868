"""`Project` and `Task`, as a notebook uses them."""

import asyncio
import dataclasses
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from nbclient import NotebookClient
from support import routing
from support.team import TASK, read_rows, until

from holdgate import InputError, Project, Task
from holdgate.cli.arguments import parser

FIELDS = {"inputs": ["text"], "outputs": ["intent"], "prompt": routing.FIRST_PROMPT}
NOTEBOOK = Path(__file__).parents[2] / "examples/notebook/support-intent.ipynb"


@pytest.fixture
def project(empty):
    return Project(empty.root)


def test_the_whole_job_inside_a_running_event_loop(project):
    async def cell():
        task = project.add(TASK, routing.rows(240), **FIELDS)
        task.baseline()
        before, outcome, verdict = task.evaluate().score, task.compile(max_calls=300).outcome, task.gate()
        return before, outcome, verdict.verdict, task.promote().version, task.evaluate().score, task.served().version

    assert asyncio.run(cell()) == (0, "improved", "pass", 2, 1, 2)


def test_a_compiles_result_names_its_candidate(team):
    task = Project(team.root).task(TASK)
    compiled = task.compile(max_calls=300)
    team.propose("A later idea.")
    assert task.gate(compiled).digests["candidate"] == task.promote(compiled).digest == compiled.digest


def test_each_command_has_a_method():
    [commands] = (action.choices for action in parser()._actions if action.dest == "command")
    fronts = {"serve", "ci"}
    assert {{"eval": "evaluate"}.get(name, name) for name in commands} - fronts <= {*dir(Project), *dir(Task)}


def test_a_result_is_frozen_and_its_fields_are_the_json_keys(team):
    task = Project(team.root).task(TASK)
    team.ship(routing.FULL_PROMPT)
    team.propose("Something else.")
    team("gate", TASK, expect=1)
    for words, result in {
        ("gate", TASK): task.gate(),
        ("plan", TASK, "--max-calls", 99): task.plan(max_calls=99),
        ("status",): Project(team.root).status(),
        ("log", TASK): task.log(),
        ("verify",): Project(team.root).verify(),
        ("audit", TASK): task.audit(),
        ("watch", TASK): task.watch(),
        ("keys", "list"): Project(team.root).keys(),
    }.items():
        assert team(*words, expect=int(words[0] == "gate")) == json.loads(
            json.dumps(dataclasses.asdict(result), default=str)
        )
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.task = "other"


def test_eval_gives_each_row_and_reads_no_heldout_row(team):
    team.cases.unlink()
    team.write_prompt(routing.prompt_knowing(6))
    result, dev = team("eval", TASK, "prompt"), read_rows(team.folder / "dev.jsonl")
    known = [routing.topic_of(row["text"]) in routing.prompt_knowing(6) for row in dev]
    assert [row["score"] for row in result["rows"]] == known
    assert result["score"] == pytest.approx(np.mean(known))
    assert result["rows"][0].keys() == {"inputs", "expected", "output", "score", "id", "reply", "feedback"}
    assert "0.0% on 84 train rows" in team.text("eval", TASK, "--on", "train")


@pytest.mark.parametrize("shape", [pd.DataFrame, pa.Table.from_pylist, iter, lambda rows: pd.DataFrame(rows)[::-1]])
def test_rows_in_memory_give_what_a_file_gives(project, empty, shape):
    rows = [row | {"count": n if n % 7 else None, "tags": ["a", str(n)]} for n, row in enumerate(routing.rows(60))]
    empty.add(rows, outputs="intent,count")
    added = project.add("again", shape(rows), inputs="text", outputs=["intent", "count"]).added
    assert added.outputs["count"] == {"type": "number", "optional": True}
    assert (empty.root / "evals/heldout/again/cases.jsonl").read_bytes() == empty.cases.read_bytes()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([], {}, "no rows"),
        (["text"], {}, "a list of dicts"),
        ({"text": ["a"], "intent": ["b"]}, {}, "a list of dicts"),
        ([{"text": "\ud800", "intent": "a"}], {}, "row 1: holds half a character"),
        ([{"text": "a", "intent": "b"}, {"text": "c", "intent": float("nan")}], {}, "row 2: intent is empty"),
        ([{"text": "a", "intent": "b"}, {"intent": "b"}], {}, "row 2: no field 'text'"),
        (pd.DataFrame({"words": ["a"], "intent": ["b"]}), {}, "no field 'text'"),
        (routing.rows(60), {"prompt": "prompt.txt"}, r"pass Path\('prompt.txt'\)"),
    ],
)
def test_bad_rows_are_refused_and_nothing_is_written(project, empty, rows, options, message):
    before = empty.files()
    with pytest.raises(InputError, match=message):
        project.add(TASK, rows, **FIELDS | options)
    assert empty.files() == before


def test_a_mistyped_option_is_refused(team):
    with pytest.raises(InputError, match="max_call is no option"):
        Project(team.root).task(TASK).compile(max_call=3)


def test_a_project_is_found_upwards_and_reads_its_policy_anew(team, monkeypatch):
    monkeypatch.chdir(team.folder)
    task = Project().task(TASK)
    monkeypatch.chdir("/")
    team.configure_task(gate={"max_uses": 7})
    assert task.status().uses_left == 7


def test_init_names_the_model(tmp_path):
    model = Project.init(tmp_path / "new", model="openai/x", api_base="http://127.0.0.1:9/v1").config.policy.models
    assert (model["default"].model, model["default"].api_base) == ("openai/x", "http://127.0.0.1:9/v1")
    with pytest.raises(InputError, match="api_base"):
        Project.init(tmp_path / "bad", model="openai/x", api_base="nowhere")
    assert not (tmp_path / "bad").exists()


def test_a_table_shows_users_text_as_text(project):
    rows = [row | {"text": f"<script>{row['text']}"} for row in routing.rows(300)]
    task = project.add(TASK, rows, **FIELDS)
    task.baseline()
    page = task.evaluate()._repr_html_()
    assert ("<script>" in page, page.count("&lt;script&gt;"), "and 25 more" in page) == (False, 50, True)


def test_an_interrupt_in_a_running_loop_ends_the_children_and_the_gate_resumes(team, provider):
    team.propose(routing.FULL_PROMPT)
    task, before = Project(team.root).task(TASK), set(psutil.Process().children(recursive=True))
    provider.answer = lambda request: time.sleep(20) or "refund"

    async def cell():
        task.gate()

    def interrupt():
        until(lambda: provider.requests)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler, loop = signal.signal(signal.SIGINT, signal.default_int_handler), asyncio.new_event_loop()
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        loop.run_until_complete(cell())
    signal.signal(signal.SIGINT, handler)
    loop.close()
    assert set(psutil.Process().children(recursive=True)) <= before
    provider.answer = routing.answer
    assert (task.gate().attempt, task.promote().version) == (1, 2)


def test_importing_holdgate_loads_none_of_it():
    code = "import holdgate, sys; print([m for m in sys.modules if m.startswith(('holdgate.api', 'pydantic'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_example_notebook_runs(tmp_path, provider):
    """As it stands, but for its model: a simulated one, which knows a label once it has seen a demo of it."""
    notebook, folder = nbformat.read(NOTEBOOK, 4), NOTEBOOK.parents[2] / "compile/support-intent"
    labels = {row["text"]: row["intent"] for side in ("train", "dev") for row in read_rows(folder / f"{side}.jsonl")}

    def answer(request):
        *earlier, last = (each["content"] for each in request["messages"])
        return labels[last] if labels.get(last) in earlier else "unsure"

    provider.answer = answer
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(len([line for line in cell.source.split("\n") if line]) for cell in cells) < 15
    for cell in cells:
        simulated = f'model="openai/simulated", api_base="{provider.address}"'
        cell.source = cell.source.replace('model="local/SmolLM2-360M-Instruct"', simulated)
    assert provider.address in cells[0].source
    environment = {"TMPDIR": str(tmp_path)}
    NotebookClient(notebook, resources={"metadata": {"path": NOTEBOOK.parent}}).execute(env=os.environ | environment)
    tables = [out.data["text/html"] for cell in cells for out in cell.outputs if "text/html" in out.get("data", {})]
    assert any("The candidate is better than version 1." in each for each in tables)
    assert any("replies" in out.get("text", "") for cell in cells for out in cell.outputs)  # the progress bar
    assert cells[-1].outputs[-1].data["text/plain"].startswith("(2,")
