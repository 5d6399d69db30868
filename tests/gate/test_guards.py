"""Free checks, guards, `no-worse` and overrides."""

import json
import time

import pytest
from support import routing
from support.provider import completion
from support.team import TASK, read_rows, write_rows

ALL_BUT_USERNAME = routing.prompt_knowing(11)


def edited(team, **changes):
    candidate = team.propose(routing.FULL_PROMPT)
    candidate.write_text(json.dumps(json.loads(candidate.read_text()) | changes))


def note_rows(team, notes):
    write_rows(team.cases, [row | notes(row) for row in read_rows(team.cases)])
    team("freeze", TASK)


def rules_broken(team):
    verdict = team("gate", TASK, expect=1)
    assert (verdict["verdict"], verdict["attempt"], team.provider.requests) == ("reject", None, [])
    assert len(team("log", TASK)["entries"]) == 1
    assert all(f"`{rule}`" in verdict["reason"] for rule in verdict["rules"])
    return verdict["rules"]


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"instructions": "x" * 6001}, "freedom"),
        ({"instructions": "Use {{history}}."}, "variables"),
        ({"instructions": "Greet {customer_name}."}, "variables"),
        ({"template": "{{text}} {{history}}"}, "variables"),
        ({"inputs": ["text", "history"]}, "variables"),
        ({"instructions": "Write to help@example.com."}, "e-mail"),
        ({"instructions": "Use sk-" + "a1" * 12}, "secret"),
        ({"demos": [{"text": "postgres://me:hunter2@db", "intent": "refund"}]}, "secret"),
    ],
)
def test_free_checks_reject_before_an_attempt_is_spent(team, changes, rule):
    edited(team, **changes)
    assert rules_broken(team) == [rule]


def test_a_pasted_training_row_with_an_email_address(team):
    row = {"text": "I am at someone@example.com and want my money back", "intent": "refund"}
    write_rows(team.folder / "train.jsonl", [*read_rows(team.folder / "train.jsonl"), row])
    team.propose(f"For example:\n{row['text'].upper()}.")
    assert rules_broken(team) == ["pasted-row", "e-mail"]
    assert "EXAMPLE.COM" not in team.text("gate", TASK, expect=1)


def test_invariants_must_be_there_and_may_hold_an_address(team):
    sentence = "Send complaints to help@example.com."
    team.propose(routing.FULL_PROMPT, invariants=[sentence])
    assert rules_broken(team) == ["invariants"]
    team.propose(f"{routing.FULL_PROMPT}\n{sentence}", invariants=[sentence])
    assert team("gate", TASK)["verdict"] == "pass"


def test_freedom(team):
    long = routing.FULL_PROMPT + " and so on" * 700
    team.configure_task(freedom="frozen")
    edited(team, instructions=long)
    assert rules_broken(team) == ["freedom"]
    team.configure_task(freedom="free")
    assert team("gate", TASK)["verdict"] == "pass"
    team.configure_task(freedom="bounded")
    team.write_prompt("y" * 4000)  # the bound is twice what people wrote
    assert team("gate", TASK)["verdict"] == "pass"


def test_frozen_instructions_leave_the_optimizer_only_demos(team):
    team.configure_task(freedom="frozen")
    assert team("run", TASK)["verdict"] == "pass"
    assert team.served_instructions() == routing.FIRST_PROMPT
    assert not any(map(routing.is_reflection, team.provider.requests))


def test_rows_with_addresses_are_never_picked_as_demos(team):
    rows = read_rows(team.folder / "train.jsonl")
    write_rows(
        team.folder / "train.jsonl",
        [{**row, "text": row["text"] + " me@example.com" * (n % 2)} for n, row in enumerate(rows)],
    )
    team.configure_task(freedom="frozen")
    team("run", TASK)
    assert "@" not in json.dumps(team.served().messages(text=""))


def test_a_candidate_that_memorises_the_dev_rows_does_not_pass(team, provider):
    def memory(request):
        *earlier, last = (each["content"] for each in request["messages"])
        return earlier[earlier.index(last) + 1] if last in earlier else "unsure"

    provider.answer = memory
    team.propose(routing.FIRST_PROMPT, demos=read_rows(team.folder / "dev.jsonl"))
    assert team("gate", TASK, "--preview")["verdict"] == "pass"
    assert team("gate", TASK, expect=1)["verdict"] == "hold"


def test_a_candidate_with_a_heldout_row_is_rejected_and_pays_for_asking(team):
    team.propose(routing.FULL_PROMPT, demos=read_rows(team.cases)[:1])
    assert team("gate", TASK, expect=1).items() >= {"rules": ["heldout-row"], "attempt": 1, "calls": 0}.items()


def last_row_in_the_gates_order(team, provider):
    """Found by a run that reads every row, so that a guard on it is one that an early pass would miss."""
    team.configure(models={"default": {"concurrency": 1}})
    team.configure_task(gate={"stop_early": False})
    team.propose("Probe.")
    team("gate", TASK, expect=1)
    team.configure_task(gate={"stop_early": True})
    return provider.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("guard", "settings", "spoil"),
    [
        ("critical", {}, lambda right: "unsure"),
        ("floors", {"floors": [{"where": {"tier": "Gold"}, "min": 0.5}]}, lambda right: "unsure"),
        ("floors", {"floors": [{"per": "tier", "part": "intent", "min": 0.5}]}, lambda right: "unsure"),
        ("max_tokens", {"max_tokens": 110}, lambda right: completion(right, tokens=(100, 5000))),
        ("max_cost", {"max_cost": 0.00011}, lambda right: completion(right, tokens=(100, 5000))),
    ],
)
def test_an_early_pass_skips_no_guard(team, provider, guard, settings, spoil):
    last = last_row_in_the_gates_order(team, provider)
    note_rows(
        team, lambda row: {"critical": guard == "critical", "tier": "gold"} if row["text"] == last else {"tier": "tin"}
    )
    team.configure(models={"default": {"price": {"input": 1, "output": 1}}})
    team.configure_task(gate=settings)

    def answer(request):
        is_spoiled = "Spoil" in request["messages"][0]["content"] and request["messages"][-1]["content"] == last
        return (spoil if is_spoiled else str)(routing.answer(request))

    provider.answer = answer
    team.propose(routing.FULL_PROMPT + "\nSpoil.")
    verdict = team("gate", TASK, expect=1)
    assert (verdict["verdict"], verdict["rules"]) == ("reject", [guard])
    assert verdict["observations"] < 96
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK)["verdict"] == "pass"


def test_a_latency_limit(team, provider):
    provider.answer = lambda request: time.sleep(0.03) or routing.answer(request)
    team.configure_task(gate={"max_latency": 0.02})
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK, expect=1)["rules"] == ["max_latency"]


def test_unreported_tokens_do_not_pass_a_limit(team, provider):
    provider.answer = lambda request: completion(routing.answer(request), tokens=(0, 0))
    team.configure_task(gate={"max_tokens": 1000})
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK, expect=1)["rules"] == ["max_tokens"]


def test_a_minimum_gain_is_measured_on_all_rows(team):
    team.configure_task(gate={"min_gain": 0.7})
    team.propose(routing.prompt_knowing(6))
    assert team("gate", TASK, expect=1).items() >= {"verdict": "hold", "rules": ["min_gain"], "rows_used": 96}.items()
    team.propose(ALL_BUT_USERNAME)
    assert team("gate", TASK)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "politeness"}, "the metric 'politeness', which is neither built in"),
        (
            {"gate": {"floors": [{"part": "tone", "min": 0.5}]}},
            "the part 'tone', which the scorer exact does not produce",
        ),
        ({"gate": {"floors": [{"where": {"tier": "gold"}, "min": 0.5}]}}, "matches no held-out row"),
        ({"gate": {"max_cost": 1}}, "price, which is unknown"),
        ({"gate": {"goal": "no-worse"}}, "`margin`"),
    ],
)
def test_a_policy_that_cannot_be_checked_is_refused_before_any_call(team, settings, message):
    team.propose(routing.FULL_PROMPT)
    team.configure_task(**settings)
    for command in ("gate", "run"):
        assert message in team.refusal(command, TASK)


def test_no_worse_steps_cannot_slide_below_the_best_version(empty):
    """Each topic is a twelfth of the rows, so one may be forgotten within the margin, and two may not."""
    empty.add(routing.rows(2400), prompt=routing.FULL_PROMPT)
    empty("baseline", TASK)
    empty.configure_task(gate={"goal": "no-worse", "margin": 0.14})
    assert empty.ship(ALL_BUT_USERNAME)["version"] == 2
    empty.propose(routing.prompt_knowing(10))
    slid = empty("gate", TASK, expect=1)
    assert "version 1" in slid["reason"]
    assert empty.ship(ALL_BUT_USERNAME + "\nBe brief.")["version"] == 3


def test_an_override_needs_a_reason_and_is_marked_for_good(team):
    team.propose("No better, but required.")
    team("gate", TASK, expect=1)
    assert "--reason" in team.refusal("promote", TASK, "--override")
    assert team("promote", TASK, "--override", "--reason", "Legal asked")["version"] == 2
    assert team("status")["tasks"][0]["gated"] is False
    team("rollback", TASK)
    assert (
        team("log", TASK)["entries"][-2].items()
        >= {"kind": "override", "reason": "Legal asked", "overruled": "hold"}.items()
    )
    assert team("verify")["ok"]
    team.propose("Use sk-" + "a1" * 12)
    assert "`secret`" in team.error("promote", TASK, "--override", "--reason", "x", expect=1)


def test_a_candidate_cannot_bring_its_own_params(team):
    edited(team, params={"api_base": "http://127.0.0.1:1"})
    assert "does not list with those params" in team.refusal("gate", TASK)
