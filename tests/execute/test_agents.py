"""The agents under examples/, each from `add` to an app, against a simulated model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.responding import called, response, said
from support.team import read_rows

from holdgate import Project

EXAMPLES = Path(__file__).parents[2] / "examples"
ROWS = read_rows(EXAMPLES.parent / "compile/support-intent/train.jsonl")[:40]


def answer(request):
    sent = json.dumps(request["input"])
    if request.get("tools"):
        has_looked = "delivered yesterday" in sent
        return response(request, said("They want help.") if has_looked else called("look_up", order="A7"))
    intent = next((row["intent"] for row in ROWS if json.dumps(row["text"])[1:-1] in sent), "damaged_item")
    return response(request, said(intent if "want help" in sent else "unsure"))


@pytest.mark.parametrize("name", ["openai-agents", "pydantic-ai"])
def test_an_agent_is_graded_and_served_as_it_is(empty, name):
    folder, requests = EXAMPLES / name, empty.provider.requests
    empty.provider.answer = answer
    empty.configure(models={"default": {"model": "openai/gpt-4.1-mini"}})
    prompts = {each: folder / f"{each}.txt" for each in ("plan", "reply")}
    task = Project(empty.root).add(
        "triage", ROWS, program=f"{folder}/triage.py:answer", prompt=prompts, outputs="intent"
    )
    task.baseline()
    assert task.evaluate().score == 1

    graded, row = list(requests), read_rows(empty.root / "compile/triage/dev.jsonl")[0]
    environment = os.environ | {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": empty.provider.address}
    command = [sys.executable, folder / "app.py", row["text"]]
    done = subprocess.run(command, cwd=empty.root, env=environment, capture_output=True, text=True)
    assert done.stdout.endswith(f"version 1: {row['intent']}\n"), done.stderr
    assert len(requests) == len(graded) + 3 and all(each in graded for each in requests[-3:])
