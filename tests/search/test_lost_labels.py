"""The search does not end on a candidate that the gate would reject for losing a label."""

import pytest
from support import chance, routing
from support.team import TASK


def leaning_model(request):
    """With no demos it always says refund. With them it never does, unless they end with three, at a cost elsewhere."""
    if routing.is_reflection(request):
        return "No idea."
    shown = [turn["content"] for turn in request["messages"] if turn["role"] == "assistant"]
    text = chance.text_of(request)
    if not shown:
        return "refund"
    if shown[-3:] == ["refund"] * 3:
        return chance.reply(request, text.startswith("refund") or chance.luck(text) < 0.45)
    return chance.reply(request, not text.startswith("refund"))


@pytest.mark.parametrize(("waived", "recall"), [([], 1), (["refund"], 0)])
def test_a_lost_label_is_won_back_unless_it_is_waived(empty, waived, recall):
    empty.provider.answer = leaning_model
    empty.add(chance.rows(600, labels=["refund", *["delivery", "account"] * 2]))
    empty.configure_task(gate={"waive_labels": waived})
    ran = empty("run", TASK, "--max-calls", 500)
    assert (ran["version"], ran["gate"]["slices"]["intent: refund"].get("candidate")) == (2, recall)
