"""Rows that are alike, grouped or rare."""

import random

import pytest
from support import chance
from support.team import TASK, read_rows, write_rows

CONTROL, CANDIDATE = chance.prompt(70), chance.prompt(70, 1)


def start(team, rows, is_right, **gate):
    """`is_right(is the candidate, text)` is the simulated model."""
    team.provider.answer = lambda request: chance.reply(
        request, is_right(chance.system_of(request) != CONTROL, chance.text_of(request))
    )
    team.add(rows, prompt=CONTROL)
    team("baseline", TASK)
    team.configure_task(gate=gate)
    team.propose(CANDIDATE)


@pytest.mark.parametrize(("messages", "copies"), [(100, 8), (30, 30)])
def test_a_message_with_many_order_numbers_is_one_observation(empty, messages, copies):
    rng = random.Random(0)
    rows = [
        row | {"text": f"{row['text']} {tail}, order {rng.randrange(10**5)}"}
        for row in chance.rows(messages)
        for tail in [chance.words(rng, 4)] * copies
    ]
    start(empty, rows, lambda *_: True, stop_early=False)
    distinct = len({row["text"][:30] for row in read_rows(empty.cases)})
    assert empty("gate", TASK, expect=1)["observations"] == empty("plan", TASK)["observations"] == distinct


def never_fraud(is_candidate, text):
    return not is_candidate if text.startswith("fraud") else is_candidate or chance.luck(text) < 0.6


WITH_FRAUD = chance.rows(1200, labels=[*chance.LABELS * 13, "fraud"])


def test_losing_a_rare_label_stops_the_pass_unless_it_is_waived(empty):
    start(empty, WITH_FRAUD, never_fraud)
    verdict = empty("gate", TASK, expect=1)
    assert (verdict["verdict"], verdict["rules"]) == ("reject", ["labels"])
    assert "intent: fraud" in verdict["reason"]
    assert verdict["rows_used"] <= verdict["observations"] + 12
    empty.configure_task(gate={"waive_labels": ["fraud"]})
    assert empty("gate", TASK)["verdict"] == "pass"


def test_labels_that_are_numbers_are_guarded_too(empty):
    rows = [row | {"intent": int(row["intent"] == "fraud")} for row in WITH_FRAUD]
    start(empty, rows, never_fraud)
    empty.provider.answer = lambda request: str(
        int(
            (text := chance.text_of(request)).startswith("fraud")
            == never_fraud(chance.system_of(request) != CONTROL, text)
        )
    )
    assert "intent: 1" in empty("gate", TASK, expect=1)["reason"]


def test_a_kept_label_costs_few_rows_and_reports_show_every_label(empty):
    labels = [*chance.LABELS, *(f"rare{number}" for number in range(30))]
    start(empty, chance.rows(1650, labels=labels), lambda is_candidate, text: is_candidate or chance.luck(text) < 0.5)
    verdict = empty("gate", TASK)
    assert verdict["rows_used"] <= verdict["observations"] + 3 * len(labels)
    for name in ("report.md", "report.html"):
        empty("report", TASK, "--out", name)
        assert all(f"intent: {label}" in (empty.root / name).read_text() for label in labels)


@pytest.mark.parametrize("loses_the_large_group", [True, False])
def test_a_pass_must_hold_over_single_rows(empty, loses_the_large_group):
    small, large = chance.rows(60, seed=1), chance.rows(240, seed=2)
    in_large = {row["text"] for row in large}

    def is_right(is_candidate, text):
        return not (is_candidate and loses_the_large_group) if text in in_large else is_candidate

    start(empty, chance.rows(60), is_right)
    write_rows(
        empty.cases, [row | {"group": n} for n, row in enumerate(small)] + [row | {"group": "x"} for row in large]
    )
    empty("freeze", TASK)
    if loses_the_large_group:
        assert empty("gate", TASK, expect=1)["rules"] == ["rows"]
    else:
        assert "groups of rows, each counted once; over single rows the gain is about +20.0" in empty.text("gate", TASK)
