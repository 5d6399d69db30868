"""Free text on traffic: blind votes, the judge's help, and a task with no labelled row."""

import json
import random
from collections import Counter

import numpy as np
import pytest
from support.team import TASK
from support.traffic import exported, requests, settle, write_sheet

from holdgate import Project
from holdgate.gate.traffic import sample
from holdgate.gate.traffic.gate import TrafficGate
from holdgate.stats import assisted

PADDING = "and here is some more of an answer that nobody could type to match"


def answer(request):
    system, text = (each["content"] for each in request["messages"])
    if "Rubric" in system:  # a judge that loves the candidate, whatever it says
        given = json.loads(text)["answer"]["answer"]
        return json.dumps({"score": 1 if given.startswith("New") else 0.5 if given.startswith("Old") else 0})
    return f"{system} {text} {PADDING}"


def start(team, monkeypatch, **options):
    monkeypatch.setattr(TrafficGate, "_seed_for", lambda *_: "1")
    team.provider.answer = answer
    messages = [{"role": "system", "content": "Old."}, {"role": "user", "content": "{{text}}"}]
    task = Project(team.root).add(TASK, request={"model": "small", "messages": messages}, **options)
    task.baseline()
    file = team.folder / "prompt.yaml"
    file.write_text(file.read_text().replace("Old.", "New."))
    return task


def side_of(row, word):
    return "a" if row.answers[0]["answer"].startswith(word) else "b"


def test_a_task_with_no_row_goes_from_blind_votes_to_a_published_version(empty, monkeypatch):
    task = start(empty, monkeypatch)
    assert "on traffic" in empty.text("plan", TASK)
    assert task.gate(traffic=requests(200)).verdict == "waiting"
    rows = exported(empty)
    assert list(rows[0]) == ["id", "text", "answer_a", "answer_b", "better"]
    assert min(Counter(row["answer_a"][:3] for row in rows).values()) < len(rows) * 0.5
    filled = [row | {"better": " A" if row["answer_a"].startswith("New") else "b"} for row in rows]
    task.label(data=write_sheet(empty.root.parent / "votes.csv", filled))
    assert task.resume().passed
    assert task.promote().version == 2
    task.verify()
    assert task.watch().state == "holding"


def test_a_person_who_always_picks_the_first_passes_nothing(empty, monkeypatch):
    task = start(empty, monkeypatch)
    assert not settle(task, task.gate(traffic=requests(100)), lambda row: "a").passed


def test_a_judge_that_loves_the_candidate_passes_nothing_and_reads_more_rows_than_the_person(empty, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_VOTES", 50)
    task, coin = start(empty, monkeypatch, rubric="Is it helpful?"), random.Random(0)
    result = settle(task, task.gate(traffic=requests(120)), lambda row: side_of(row, coin.choice(["Old", "New"])))
    assert not result.passed
    assert result.rows_used == 3 * result.labels_used


@pytest.mark.parametrize(("agreement", "most_variance"), [(0.85, 0.7), (0.0, 2.3)])
def test_corrected_votes_keep_their_mean_whatever_the_judge(agreement, most_variance):
    rng = np.random.default_rng(0)
    votes = rng.choice([-1.0, 1.0], (40_000, 5), p=[0.4, 0.6])
    corrected = assisted.corrected(votes[:, 0], np.where(rng.random(votes.shape) < agreement, votes, -votes))
    assert corrected.mean() == pytest.approx(0.2, abs=0.02)
    assert corrected.var() < most_variance
    assert abs(corrected).max() <= assisted.reach(5) + 1e-9
