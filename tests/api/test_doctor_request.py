"""`doctor` sends what a gate would."""

import asyncio
import json

import pytest
from support.provider import Raw
from support.shapes import SHAPES
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.api.trial import try_request
from holdgate.models.reply import ProviderError

SHAPE = SHAPES["a schema as pydantic writes it"]


def tried(team):
    """That check alone, without the others' sandboxes."""
    task = Project(team.root).task(TASK)
    return asyncio.run(try_request(task.config, task.progress))


def test_the_tasks_schema_is_tried(empty, provider):
    Project(empty.root).add(TASK, SHAPE.rows(), request=SHAPE.request).baseline()
    provider.answer = lambda request: SHAPE.reply
    assert "parses" in tried(empty)
    visible = [*read_rows(empty.folder / "train.jsonl"), *read_rows(empty.folder / "dev.jsonl")]
    assert provider.requests[-1] in [empty.served().request(email=row["email"]) for row in visible]

    provider.answer = lambda request: Raw(400, "Invalid schema") if "response_format" in request else "OK"
    with pytest.raises(ProviderError, match="Invalid schema"):
        tried(empty)
    provider.answer = lambda request: "OK"
    with pytest.raises(ProviderError, match="did not keep to the schema"):
        tried(empty)


def test_a_task_with_no_rows_is_tried_on_a_made_up_one(empty, provider):
    Project(empty.root).add(TASK, request=SHAPE.request, outputs=["intent"])
    provider.answer = lambda request: SHAPE.reply
    assert "the reply to a made-up row parses" in empty.text("doctor")
    assert provider.requests[-1]["response_format"] == SHAPE.request["response_format"]


def test_a_function_is_run(empty, provider, tmp_path):
    (tmp_path / "app.py").write_text(
        "from openai import OpenAI\n"
        "def answer(prompts, text):\n"
        "    OpenAI().chat.completions.create(model='small', messages=[{'role': 'user', 'content': prompts['p']}])\n"
        "    return {'label': 'a'}\n"
    )
    (tmp_path / "p.txt").write_text("Its own prompt.")
    data = write_rows(tmp_path / "rows.jsonl", [{"text": row["email"], "label": "a"} for row in SHAPE.rows()])
    empty("add", TASK, "--program", "../app.py:answer", "--prompt", "p=../p.txt", "--data", data, "--outputs", "label")
    assert "parses" in tried(empty)
    assert "Its own prompt." in json.dumps(provider.requests[-1])


def test_rows_need_no_label(empty, provider, tmp_path):
    (tmp_path / "rubric.txt").write_text("Is it kind?")
    empty.add([{"text": row["email"]} for row in SHAPE.rows()], "--rubric", "../rubric.txt", outputs="reply")
    assert "parses" in tried(empty)
