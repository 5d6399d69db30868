"""`max_cost` covers a whole command, and nothing unattended is published while paused."""

import pytest
from support import routing
from support.provider import completion
from support.team import TASK, write_rows

A_CALL = (100 * 10 + 5 * 1000) / 1e6  # dollars, at the price below


@pytest.fixture
def priced(empty):
    empty.configure(models={"default": {"price": {"input": 10, "output": 1000}, "params": {"max_tokens": 5}}})
    empty.configure(models={"reflection": {"model": "openai/free", "api_base": empty.provider.address}})
    empty.configure(models={"reflection": {"price": {"input": 0, "output": 0}}})
    empty.add(routing.rows(900))
    empty.configure_task(gate={"stop_early": False})
    return empty


def billed(team):
    return A_CALL * sum(each["model"] == "small" for each in team.provider.requests)


@pytest.mark.parametrize("words", [[TASK], ["--all"], [TASK, "--optimizer", "none"]])
def test_the_cap_covers_the_gate_which_then_resumes(priced, words):
    priced("baseline", TASK)
    priced.write_prompt(routing.prompt_knowing(3))
    priced("run", *words, "--max-cost", 1, expect=3)
    assert 0.9 < billed(priced) <= 1
    assert priced("gate", TASK).items() >= {"verdict": "pass", "attempt": 1}.items()


def test_a_compile_leaves_room_for_the_gate(priced):
    priced.configure_task(gate={"stop_early": True})
    assert priced("run", TASK, "--max-cost", 1.5)["version"] == 2
    assert billed(priced) <= 1.5


def test_the_cap_covers_a_cycles_watch(priced):
    priced.configure_task(gate={"stop_early": True}, compile={"max_cost": 0.5})
    priced("baseline", TASK)
    priced.ship(routing.FULL_PROMPT)
    priced("outcomes", TASK, "--data", write_rows(priced.root.parent / "live.jsonl", routing.rows(400, seed=5)))
    priced.provider.requests.clear()
    assert "cap on cost" in priced("cycle", TASK, expect=3)["reason"]
    assert billed(priced) <= 0.5


def test_a_cap_that_cannot_be_kept_for_the_gate_is_refused_before_any_call(team):
    team.provider.answer = lambda request: completion("refund")
    team.write_prompt(routing.FULL_PROMPT)
    assert "Set `price`" in team.refusal("run", TASK, "--optimizer", "none", "--max-cost", 1)


@pytest.mark.parametrize("words", [[TASK], ["--all"]])
def test_run_publishes_nothing_while_paused_and_does_so_afterwards(team, words):
    team.configure(paused=True)
    assert "Not published" in team.text("run", *words)
    assert team.served().version == 1
    team.configure(paused=False)
    team("run", *words)
    assert team.served().version == 2


def test_a_person_can_still_publish_while_paused(empty):
    empty.add(routing.rows(240))
    empty.configure(paused=True)
    assert "holdgate baseline route" in empty.refusal("run", TASK)
    empty("baseline", TASK)
    assert (empty.ship(routing.FULL_PROMPT)["version"], empty("rollback", TASK)["version"]) == (2, 1)
