import runpy
from pathlib import Path

import pytest
from support import routing
from support.team import TASK, write_rows

from holdgate.artifact.outputs import Output
from holdgate.data.rows import Row
from holdgate.labels.weights import Weighing


def rows(count, seed=0):
    """A sixth are refunds, and the rest deliveries, of which a quarter are about a parcel."""
    pool = routing.rows(4 * count, seed)
    refunds, deliveries = ([row for row in pool if row["intent"] == each] for each in ("refund", "delivery"))
    return refunds[: count // 6] + deliveries[: count - count // 6]


def answer(request):
    """A careful prompt finds every refund, and takes parcels for refunds too."""
    topic = routing.topic_of(request["messages"][-1]["content"])
    is_careful = "careful" in request["messages"][0]["content"]
    return "refund" if is_careful and (topic == "parcel" or routing.TOPICS[topic] == "refund") else "delivery"


def test_weights_are_the_gates_goal_and_part_of_its_policy(empty, provider):
    provider.answer = answer
    empty.add(rows(600))
    empty("baseline", TASK)
    empty.propose("Be careful.")
    assert empty("gate", TASK, expect=1)["verdict"] != "pass"
    plain = empty("plan", TASK)["detectable_gain"]

    empty.configure_task(weights="balanced", gate={"stop_early": False})
    assert empty("plan", TASK)["detectable_gain"] > plain
    passed = empty("gate", TASK)
    recalls = [passed["slices"][f"intent: {label}"]["candidate"] for label in ("refund", "delivery")]
    assert passed["scores"] == pytest.approx({"control": 0.5, "candidate": sum(recalls) / 2})
    assert passed["interval"][0] < passed["delta"] == pytest.approx(sum(recalls) / 2 - 0.5)
    assert passed["attempt"] == 2

    empty.configure_task(weights={"refund": 5})
    assert "policy" in empty.error("promote", TASK)

    empty.configure_task(weights="balanced")
    empty("promote", TASK)
    empty("outcomes", TASK, "--data", write_rows(empty.root / "later.jsonl", rows(240, seed=1)))
    watched = empty("watch", TASK)["served"]
    assert (watched["state"], watched["gain"]) == ("holding", pytest.approx(0.375, abs=0.02))


def test_a_weight_for_a_misspelt_tool_is_refused(empty):
    called = [{"text": row["text"], "calls": [{"name": row["intent"], "arguments": {}}]} for row in routing.rows(60)]
    empty.add(called, outputs="calls")
    empty("baseline", TASK)
    empty.propose("Be careful.")
    empty.configure_task(weights={"refnud": 2})
    for command in ("eval", "compile", "gate"):
        assert "'refnud', which is not among the labels" in empty.error(command, TASK)
    assert not empty.provider.requests


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"refnud": 2}, "'refnud', which is not among the labels"),
        ({"refund": 0}, "refund: expected a number from"),
        ({"refund": "lots"}, "refund: expected a number from"),
        ("equal", "expected `balanced`"),
    ],
)
def test_bad_weights_are_refused(empty, weights, message):
    empty.add(routing.rows(60))
    empty.configure_task(weights=weights)
    assert message in empty.refusal("eval", TASK, "prompt")


def test_balanced_weights_count_a_group_once():
    labelled = [Row("", {}, {"flag": each}, {}) for each in (True, True, True, False, False)]
    weights = Weighing("balanced", {"flag": Output("boolean")}, labelled, [[0, 1, 2], [3], [4]]).by_row
    assert weights == pytest.approx([1.5, 1.5, 1.5, 0.75, 0.75])


def test_a_gain_on_the_common_label_does_not_pass_before_the_rare_rows_are_read(monkeypatch):
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)
    simulation = runpy.run_path(benchmarks / "weighted_gate.py")
    world, passes = simulation["World"], simulation["passes"]
    assert passes(world("", 600, 5, (0.2, 0), (0, 0.2)), 200)[0] <= 0.025
    assert passes(world("", 600, 24, (0, 0.1), (0.5, 0)), 100)[0] >= 0.75
