"""A task that begins with no labelled row."""

import pytest
from support import traffic as world
from support.team import TASK, write_rows
from support.traffic import prompt, requests, settle, write_sheet

from holdgate import Project
from holdgate.errors import InputError
from holdgate.gate.traffic.gate import TrafficGate

FIELDS = {"inputs": "text", "outputs": "intent", "prompt": prompt(70)}


def test_from_an_unlabelled_file_to_a_version_then_to_training_and_held_out_rows(empty, monkeypatch):
    monkeypatch.setattr(TrafficGate, "_seed_for", lambda *_: "1")
    empty.provider.answer = world.answer
    file = write_sheet(empty.root.parent / "traffic.csv", requests(300))
    task = Project(empty.root).add(TASK, file, types={"intent": "|".join(world.LABELS)}, **FIELDS)
    assert task.added.outputs == {"intent": {"type": "enum", "values": world.LABELS}}
    task.baseline()
    empty.propose(prompt(95))
    assert "--traffic" in empty.error("gate", TASK)
    passed = settle(task, task.gate(traffic=file))
    assert passed.passed
    assert task.label(learn=True).learned == passed.labels_used
    task.verify()
    learned = {row.text for row in task.config.visible_rows()}

    empty("add", TASK, "--data", write_rows(file.with_suffix(".jsonl"), world.labelled(60)))
    assert learned < {row.text for row in task.config.visible_rows()}
    assert "held-out set has changed" in empty.error("promote", TASK)
    assert task.plan().attempt == 2  # its first rows renew nothing
    task.rotate(world.labelled(30, seed=7))
    assert task.plan().attempt == 1


def test_only_a_file_with_nothing_that_could_be_a_label_is_taken_for_unlabelled(empty):
    project = Project(empty.root)
    with pytest.raises(InputError, match="intent"):
        project.add(TASK, [row | {"intnet": "refund"} for row in requests(30)], **FIELDS)
    assert not any(project.add("blank", [row | {"intent": ""} for row in requests(30)], **FIELDS).added.rows.values())
    assert project.add("bare", **FIELDS).baseline().version == 1
    assert project.add("bare", world.labelled(60)).added.rows["heldout"]


def test_an_export_with_other_columns_and_no_labels_has_a_way_on(empty):
    project, types = Project(empty.root), {"intent": "|".join(world.LABELS)}
    rows = [row | {"channel": "chat", "customer": number} for number, row in enumerate(requests(30))]
    for table in (rows, write_sheet(empty.root.parent / "export.csv", rows)):
        with pytest.raises(InputError, match="leave out --data"):
            project.add(TASK, table, **FIELDS)
    with pytest.raises(InputError, match="intnet"):
        project.add(TASK, write_sheet(table, [row | {"intnet": "Refund"} for row in rows]), types=types, **FIELDS)
    assert not any(project.add(TASK, rows, types=types, **FIELDS).added.rows.values())


def test_another_name_for_the_task_renews_neither_the_count_nor_the_rows(empty):
    empty.provider.answer, asked = world.answer, []
    for number, name in enumerate(["first", "second"], 1):
        task = Project(empty.root).add(name, **FIELDS)
        task.baseline()
        (empty.root / "compile" / name / "prompt.yaml").write_text(f"instructions: {prompt(70, name)}")
        assert task.gate(traffic=requests(200)).attempt == number
        asked.append({row.inputs["text"] for row in task.queue().rows})
    assert asked[1]
    assert asked[0].isdisjoint(asked[1])
