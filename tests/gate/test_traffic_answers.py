"""When two answers are the same, and the gate on traffic for tools and for a function."""

import json

import pytest
from support.provider import Raw
from support.team import TASK
from support.traffic import LABELS, answer, prompt, requests, settle, truth

from holdgate import Project
from holdgate.gate.traffic.answers import Sameness
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import TaskPolicy

TRACK, REFUND = ({"name": name, "arguments": {"order": "A7", "count": 1}} for name in ("track", "refund"))


@pytest.mark.parametrize(
    ("kind", "metric", "one", "other", "is_same"),
    [
        ("text", "exact", "Paris.", "paris", True),
        ("text", "fuzzy", "Paris.", "paris", False),
        ("text", "own_function", "Paris.", "paris", False),
        ("number", "exact", 2, 2.0, True),
        ("number", {"scorer": "number", "tolerance": 1}, 2, 2.5, False),  # a label of 3.2 would tell them apart
        ("set", "exact", ["a", "b"], ["b", "a"], True),
        ("list", "exact", ["a", "b"], ["b", "a"], False),
        ("object", "field_accuracy", {"a": 1, "b": [2]}, {"b": [2.0], "a": 1}, True),
        ("object", "field_accuracy", {"a": 1}, {"a": True}, False),
        ("calls", "field_accuracy", [TRACK], [dict(reversed(TRACK.items()))], True),
        ("calls", "field_accuracy", [TRACK, REFUND], [REFUND, TRACK], False),
    ],
)
def test_answers_are_the_same_only_if_no_label_could_tell_them_apart(kind, metric, one, other, is_same):
    policy = TaskPolicy.model_validate({"inputs": ["text"], "outputs": {"x": {"type": kind}}, "metric": metric})
    sameness = Sameness(TaskConfig(None, TASK, policy), by_scorers=True)
    assert sameness({"x": one}, {"x": other}) == is_same
    assert not sameness({"x": one}, None)


def test_tool_calls_are_labelled_as_json(empty):
    def calling(request):
        call = {"id": "1", "type": "function", "function": {"name": answer(request), "arguments": "{}"}}
        return Raw(200, {"model": "simulated", "choices": [{"message": {"tool_calls": [call]}}]})

    empty.provider.answer = calling
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in LABELS]
    messages = [{"role": "system", "content": prompt(50)}, {"role": "user", "content": "{{text}}"}]
    task = Project(empty.root).add(TASK, request={"model": "small", "messages": messages, "tools": tools})
    task.baseline()
    file = empty.folder / "prompt.yaml"
    file.write_text(file.read_text().replace(prompt(50), prompt(100)))

    def person(row):
        return json.dumps([{"name": truth(row.inputs["text"]), "arguments": {}}])

    assert settle(task, task.gate(traffic=requests(90)), person).passed


def test_a_function_with_no_labelled_row_is_gated_in_its_sandbox(empty, tmp_path):
    app = tmp_path / "app.py"
    app.write_text(
        'def route(prompts, text):\n    return {"intent": text.split()[0] if prompts["a"] == "B" else "?"}\n'
    )
    task = Project(empty.root).add(TASK, program=f"{app}:route", prompt={"a": "A"}, inputs="text", outputs="intent")
    task.baseline()
    (empty.folder / "prompt.yaml").write_text("prompts: {a: B}")
    assert settle(task, task.gate(traffic=requests(30))).passed
