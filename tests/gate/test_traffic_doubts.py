"""Traffic and providers that could make the gate on traffic pass a candidate that is no better."""

import random
from datetime import timedelta

import pytest
from support import traffic as world
from support.team import TASK
from support.traffic import by_truth, prompt, requests, settle, truth

from holdgate import Project, clock
from holdgate.errors import InputError, IntegrityError
from holdgate.gate.traffic import sample

SERVED, BETTER = prompt(70), prompt(100)
COMMON = "delivery where is the parcel that I ordered from you"


@pytest.fixture
def task(empty):
    task = Project(empty.root).add(
        TASK, inputs="text", outputs="intent", prompt=SERVED, types={"intent": "|".join(world.LABELS)}
    )
    task.baseline()
    return task


def gate(team, task, instructions, rows, *, winner=None, on=COMMON, **options):
    """Only the `winner` is right on the texts that hold `on`."""

    def answer(request):
        system, text = (each["content"] for each in request["messages"])
        if winner and on in text:
            return truth(text) if system == winner else world.LABELS[world.LABELS.index(truth(text)) - 1]
        return world.answer(request)

    team.provider.answer = answer
    team.write_prompt(instructions)
    return task.gate("prompt", traffic=rows, **options)


def test_a_candidate_that_breaks_the_commonest_request_fails_also_when_that_is_no_longer_fresh(empty, task):
    rows = [*requests(300), *[{"text": COMMON}] * 200]
    for instructions in (BETTER, f"{BETTER} Again."):
        result = settle(task, gate(empty, task, instructions, rows, winner=SERVED))
        assert (result.verdict, result.rules) == ("reject", ["rows"])
        assert result.labels_used < 60


def test_a_common_request_is_found_among_more_than_are_drawn_and_in_many_spellings(empty, task, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_OBSERVATIONS", 100)
    spellings = [{"text": f"{COMMON} {number}"} for number in range(8)]
    result = settle(task, gate(empty, task, BETTER, requests(1000) + spellings * 100, winner=SERVED))
    assert result.rules == ["rows"]


def test_a_gain_on_the_commonest_request_counts_by_its_share_and_needs_its_label(empty, task):
    rows = [*requests(300), *[{"text": COMMON}] * 300]
    short = settle(task, gate(empty, task, f"{BETTER} Hi.", rows, winner=SERVED, max_labels=12))
    assert (short.verdict, short.rules, short.labels_used) == ("hold", ["max_labels"], 12)
    result = settle(task, gate(empty, task, BETTER, rows, winner=BETTER))
    assert result.passed
    assert result.gain_over_rows == pytest.approx(0.5 + result.delta / 2)


def test_no_worse_is_not_passed_by_agreeing_on_all_but_the_commonest_request(empty, task):
    empty.configure_task(gate={"goal": "no-worse", "margin": 0.1})
    result = gate(empty, task, f"{SERVED} Thanks.", [*requests(300), *[{"text": COMMON}] * 100], winner=SERVED)
    assert [row.inputs["text"] for row in task.queue().rows] == [COMMON]
    assert settle(task, result).rules == ["rows"]


def test_wins_on_near_copies_count_once_however_many_they_are(empty, task):
    copies = [{"text": f"{COMMON} {number}"} for number in range(100)]
    result = settle(task, gate(empty, task, f"{SERVED} Thanks.", requests(100) + copies, winner=f"{SERVED} Thanks."))
    assert result.verdict == "hold"
    assert "near-copies" in result.reason


def test_different_requests_on_one_form_each_count(empty, task):
    form = "This message and all that is attached to it are meant only for the person to whom they were sent. " * 3
    rows = [{"text": f"{row['text'][:20]} {form * (number % 2)}"} for number, row in enumerate(requests(200))]
    assert settle(task, gate(empty, task, BETTER, rows, winner=BETTER, on="person to whom")).passed


def test_a_queue_that_was_edited_stops_its_own_attempt_and_no_other(empty, task):
    gate(empty, task, prompt(70, "Other."), requests(40))
    for path in empty.root.glob("outcomes/*/queue/*.json"):
        path.write_text("[]")
    with pytest.raises(IntegrityError, match="gate another candidate"):
        task.resume()
    result = settle(task, gate(empty, task, BETTER, requests(60, seed=1)))
    assert (result.verdict, result.attempt) == ("pass", 2)


def test_a_sheet_that_comes_back_after_keep_days_is_told_so(empty, task, monkeypatch):
    gate(empty, task, BETTER, requests(20))
    sheet, later = [{"id": row.id, **by_truth(row)} for row in task.queue().rows], clock.now() + timedelta(days=92)
    monkeypatch.setattr(clock, "now", lambda: later)
    with pytest.raises(InputError, match="past `keep_days`"):
        task.label(data=sheet)


def test_blanks_that_one_side_drew_throughout_one_run_and_in_no_other_pass_nothing(empty, task):
    def ailing(request):
        system, text = (each["content"] for each in request["messages"])
        return "" if system == SERVED and random.Random(text).random() < 0.45 else world.answer(request)

    empty.provider.answer = ailing
    empty.write_prompt(f"{SERVED} Thanks.")
    assert task.gate("prompt", traffic=requests(300)).verdict == "waiting"
    empty.provider.answer = world.answer
    assert not settle(task, task.resume(), by_truth).passed
