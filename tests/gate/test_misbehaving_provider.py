"""A provider that fails for a while, or changes its model, decides nothing. A prompt that draws failures loses."""

import random
from itertools import count

import pytest
from support import chance
from support.provider import Raw, completion
from support.team import TASK

CONTROL = chance.prompt(70)
BLANKS = {
    "filter": Raw(400, {"error": {"code": "content_filter"}}),
    "null": completion(None),
    "spaces": completion(" \n"),
    "filtered reply": completion("", "content_filter"),
}


@pytest.fixture
def team(empty):
    empty.provider.answer = chance.answer
    empty.add(chance.rows(750), prompt=CONTROL)
    empty("baseline", TASK)
    return empty


def spoil(team, prompt, when, blank=BLANKS["null"]):
    """The prompt's calls get a blank reply `when(number of the call, request)`."""
    calls = count()

    def answer(request):
        is_spoilt = chance.system_of(request) == prompt and when(next(calls), request)
        return blank if is_spoilt else chance.answer(request)

    team.provider.answer = answer


def gate(team, prompt, expect):
    team.write_prompt(prompt)
    return team("gate", TASK, "--candidate", "prompt", expect=expect)


@pytest.mark.parametrize("blank", [*BLANKS.values(), Raw(400, "context deadline exceeded")], ids=[*BLANKS, "proxy"])
def test_a_burst_on_the_control_passes_nothing_and_is_not_kept(team, blank):
    team.write_prompt(chance.prompt(100))
    team("baseline", TASK, "--replace", "--reason", "A control that is ten points better.")
    spoil(team, chance.prompt(100), lambda call, _: call < 20, blank)
    assert gate(team, chance.prompt(90), expect=1)["verdict"] in ("hold", "reject")
    team.provider.answer = chance.answer
    assert gate(team, chance.prompt(90, 1), expect=1)["verdict"] in ("hold", "reject")


@pytest.mark.parametrize(
    "when",
    [lambda call: 3 <= call < 45, lambda call: call < 90 and call % 4, lambda call: call % 20 < 12 and call < 200],
    ids=["after a good start", "most calls for a while", "again and again"],
)
def test_nor_does_a_burst_of_another_shape(team, when):
    team.configure(models={"default": {"concurrency": 1}})
    spoil(team, CONTROL, lambda call, _: when(call))
    assert gate(team, chance.prompt(60), expect=1)["verdict"] in ("hold", "reject")


def test_a_burst_on_the_candidate_costs_it_nothing(team):
    spoil(team, chance.prompt(92), lambda call, _: call < 30)
    verdict = gate(team, chance.prompt(92), expect=0)
    assert verdict["failures"] == {"candidate": {}, "control": {}}


@pytest.mark.parametrize("good_calls", [0, 1, 10])
def test_a_burst_that_lasts_is_invalid_and_the_attempt_resumes(team, good_calls):
    spoil(team, CONTROL, lambda call, _: call >= good_calls)
    assert gate(team, chance.prompt(60), expect=3)["verdict"] == "invalid"
    team.provider.answer = chance.answer
    assert gate(team, chance.prompt(60), expect=1)["attempt"] == 1


@pytest.mark.parametrize("blank", ["null", "filter"])
def test_a_candidate_that_fails_one_call_in_four_loses_for_it_however_often_it_is_gated(team, blank):
    rng = random.Random(0)
    team.configure(models={"default": {"concurrency": 1}})
    spoil(team, chance.prompt(92), lambda *_: rng.random() < 0.25, BLANKS[blank])
    for uses in (50, 51, 52):  # another policy, so that the stored verdict does not answer
        team.configure_task(gate={"max_uses": uses})
        gate(team, chance.prompt(92), expect=1)


@pytest.mark.parametrize("share", [0.25, 0.5, 0.9])
@pytest.mark.parametrize("by", ["row", "call"])
def test_a_candidate_that_mends_refusals_wins(team, by, share):
    rng = random.Random(0)
    team.configure(models={"default": {"concurrency": 1}})
    draw = {"row": lambda request: chance.luck(chance.text_of(request)), "call": lambda _: rng.random()}[by]
    spoil(team, CONTROL, lambda _, request: draw(request) < share, BLANKS["filter"])
    verdict = gate(team, chance.prompt(70, 1), expect=0)
    assert verdict["failures"]["control"]["refused"] / verdict["observations"] == pytest.approx(share, abs=0.1)


def test_rows_refused_on_both_sides_are_limited_and_asked_again_once_mended(team):
    too_long = Raw(400, {"error": {"code": "context_length_exceeded"}})
    team.provider.answer = lambda each: too_long if chance.luck(chance.text_of(each)) < 0.15 else chance.answer(each)
    assert "refused more than 5%" in gate(team, chance.prompt(95), expect=3)["reason"]
    team.provider.answer = chance.answer
    assert gate(team, chance.prompt(95), expect=0)["failures"]["control"] == {}


@pytest.mark.parametrize("reported", ["better-model", "simulated"], ids=["renamed", "under the same name"])
def test_stored_replies_of_an_older_model_pass_nothing(team, reported):
    team.configure_task(gate={"stop_early": False})
    gate(team, chance.prompt(70, 1), expect=1)
    calls = count()
    team.provider.answer = lambda request: (
        chance.answer(request) if next(calls) < 10 else completion(chance.answer(request, bonus=25), model=reported)
    )
    gate(team, chance.prompt(70, 2), expect=3 if reported == "better-model" else 1)
    assert gate(team, chance.prompt(70, 2), expect=1)["attempt"] == 2


def test_a_real_gain_over_stored_replies_costs_only_a_few_checks(team):
    team.configure_task(gate={"stop_early": False})
    gate(team, chance.prompt(70, 1), expect=1)
    assert gate(team, chance.prompt(90), expect=0)["calls"] <= 300 + 6


def test_a_compile_does_not_keep_a_burst(empty):
    from support import routing

    empty.add(routing.rows(240), prompt=routing.FULL_PROMPT)
    calls = count()
    empty.provider.answer = lambda request: completion(None) if next(calls) < 16 else routing.answer(request)
    assert empty("compile", TASK)["outcome"] == "converged"
