"""The gate on traffic, against a simulated model and a simulated labeller."""

import json
from collections import Counter

import pytest
from support import traffic as world
from support.team import TASK
from support.traffic import exported, prompt, requests, said, traffic_file, truth, write_sheet

from holdgate import Project
from holdgate.gate.traffic.gate import TrafficGate

SERVED, BETTER = prompt(70), prompt(95)


@pytest.fixture
def team(empty, monkeypatch):
    # The order rests on the signing key, which is new in each test.
    monkeypatch.setattr(TrafficGate, "_seed_for", lambda gate, _: f"{len(gate._waits):x}")
    empty.provider.answer = world.answer
    empty.add(world.labelled(60), prompt=SERVED)
    empty("baseline", TASK)
    empty.task = Project(empty.root).task(TASK)
    return empty


def gate(team, instructions, rows, **options):
    team.write_prompt(instructions)
    return team.task.gate("prompt", traffic=rows, **options)


def sent(team):
    return [each["messages"][-1]["content"] for each in team.provider.requests]


def test_from_a_file_to_a_published_version_with_labels_only_where_the_two_differ(team):
    file, sheet = traffic_file(team, requests(600)), team.root.parent / "labels.csv"
    team.propose(BETTER)
    result = team("gate", TASK, "--traffic", file, expect=1)
    assert (result["verdict"], result["attempt"], result["labels_used"]) == ("waiting", 1, 0)
    assert not any(result[name] for name in ("delta", "interval", "scores", "path", "slices", "failures"))
    assert "not decided" in team.error("promote", TASK, expect=1)
    rows = exported(team)
    assert len(rows) == result["labels_wanted"]
    assert list(rows[0]) == ["id", "text", "intent"]
    assert all(not row["intent"] and said(SERVED, row["text"]) != said(BETTER, row["text"]) for row in rows)
    team("label", TASK, "--data", write_sheet(sheet, [row | {"intent": truth(row["text"])} for row in rows]))
    passed = team("gate", TASK, "--traffic", file)
    assert (passed["attempt"], passed["labels_used"], passed["uses_left"]) == (1, len(rows), 50)
    assert set(Counter(sent(team)).values()) == {2}
    assert len(sent(team)) < 600
    assert team("gate", TASK, "--traffic", file)["digests"]["traffic"] == passed["digests"]["traffic"]
    assert team("promote", TASK)["version"] == 2
    assert team("status", TASK)["tasks"][0]["attempts"] == 0
    team("verify", TASK)
    assert "on traffic" in team.text("log", TASK)
    team("report", TASK)
    elsewhere = {path: data for path, data in team.files().items() if "outcomes" not in path.parts}
    assert not [path for path, data in elsewhere.items() if rows[0]["text"].encode() in data]
    assert rows[0]["text"] not in json.dumps(team("log", TASK))
