"""Outcomes, watch, shadow, audit and the cycle, on a simulated clock."""

import fcntl
import json
import subprocess
import sys
import time
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import live_loop
import numpy as np
import pytest
from gate_power import skewed
from support import routing
from support.provider import Provider, Raw
from support.team import TASK, read_rows, until, write_rows

from holdgate import Outcomes, clock
from holdgate.errors import ConflictError
from holdgate.execute.session import Session
from holdgate.live.audit import audit
from holdgate.live.watch import Watcher
from holdgate.project.layout import ProjectConfig
from holdgate.publish.evidence import Evidence, Scored
from holdgate.store.events import Promotion, Rollback, Watch

SEEDS = count(100)


@pytest.fixture(autouse=True)
def days(monkeypatch):
    """Call it to move the clock on."""
    real, offset = clock.now, [timedelta()]
    monkeypatch.setattr(clock, "now", lambda: real() + offset[0])
    return lambda number: offset.__setitem__(0, offset[0] + timedelta(days=number))


def arrive(team, rows, *options):
    rows = routing.rows(rows, next(SEEDS)) if isinstance(rows, int) else rows
    return team("outcomes", TASK, "--data", write_rows(team.root.parent / "outcomes.jsonl", rows), *options)


def sabotage(team, marker):
    """From now on, prompts that hold the marker get everything wrong."""
    team.provider.answer = lambda request: (
        "unsure" if marker in json.dumps(request["messages"][:-1]) else routing.answer(request)
    )


@pytest.fixture
def promoted(team):
    team.ship(routing.prompt_knowing(6))
    team.ship(routing.FULL_PROMPT)
    return team


def test_a_real_loss_rolls_back_once_and_the_old_pass_is_spent(promoted):
    sabotage(promoted, "username")
    arrive(promoted, 60)
    watched = promoted("watch", TASK)
    assert (watched["state"], watched["served"]["gain"], promoted.served().version) == ("rolled back", -0.5, 2)
    assert "withdrawn" in promoted.error("promote", TASK, expect=1)
    assert promoted("watch", TASK).items() >= {"state": "holding", "calls": 0}.items()
    assert promoted("verify")["ok"]


def test_replies_from_before_a_live_loss_pass_nothing(team):
    team.ship(routing.prompt_knowing(6))
    team.ship(routing.FULL_PROMPT)
    team.propose(f"{routing.FULL_PROMPT}\nBe brief.")
    team.configure_task(gate={"stop_early": False})
    team("gate", TASK, expect=1)  # a tie, which caches its right answer to every row
    sabotage(team, "username")
    arrive(team, 60)
    assert team("watch", TASK)["state"] == "rolled back"
    assert team("gate", TASK, expect=1).items() >= {"verdict": "reject", "cached": 0}.items()


def test_the_first_outcome_that_does_not_fit_is_named(team):
    taken = arrive(team, [*routing.rows(1), {"text": "x", "intent": "a new label"}])
    assert "line 2: intent: expected one of" in taken["first_unusable"]


def test_an_app_deletes_nothing_that_policy_keeps(team, days):
    team.configure(outcomes={"keep_days": 365})
    arrive(team, 5)
    for _ in range(2):  # the first day's file outlives 200 days, and not 400
        days(200)
        Outcomes(team.root / "outcomes").record(team.served(), text="a")
        assert len(list(team.root.glob(f"outcomes/{TASK}/2*.jsonl"))) == 2
    Outcomes(team.root / "outcomes", keep_days=0).purge(TASK)  # its own figure comes first
    assert len(list(team.root.glob(f"outcomes/{TASK}/2*.jsonl"))) == 1


def test_a_tie_holds_and_each_outcome_is_paid_for_once(promoted):
    promoted.provider.answer = lambda request: "refund"
    rows = routing.rows(50, next(SEEDS))
    assert [arrive(promoted, rows)["sampled"], arrive(promoted, rows)["repeated"]] == [50, 50]
    assert promoted("watch", TASK)["calls"] == 100
    arrive(promoted, [{**row, "text": row["text"].upper()} for row in rows] + routing.rows(10, next(SEEDS)))
    watched = promoted("watch", TASK)
    assert (watched["state"], watched["served"]["outcomes"], watched["calls"]) == ("holding", 60, 20)


def test_only_sampled_rows_from_after_the_promotion_that_nothing_trained_on_are_evidence(promoted):
    sabotage(promoted, "username")
    arrive(promoted, 60, "--kind", "correction")
    arrive(promoted, [{**row, "Time": "2020-01-01"} for row in routing.rows(60, next(SEEDS))])
    arrive(promoted, read_rows(promoted.folder / "train.jsonl"))
    assert promoted("watch", TASK)["served"].items() >= {"state": "holding", "outcomes": 0}.items()


def test_rows_that_neither_side_can_be_asked_are_left_out(promoted, provider):
    too_long = Raw(400, "context length")
    provider.answer = lambda each: too_long if "money" in each["messages"][-1]["content"] else routing.answer(each)
    assert arrive(promoted, [*routing.rows(24, next(SEEDS)), {"text": "x", "intent": "new label"}])["unusable"] == 1
    assert promoted("watch", TASK)["served"].items() >= {"outcomes": 22, "left_out": 3}.items()


def test_a_version_is_never_paired_with_itself(team):
    arrive(team, 30)
    assert team("watch", TASK).items() >= {"state": "no control", "calls": 0}.items()


def test_a_rollback_cannot_overwrite_a_later_promotion(promoted):
    sabotage(promoted, "username")
    arrive(promoted, 60)
    slow = Watcher(ProjectConfig.read(promoted.root).task(TASK), Session())
    promoted("baseline", TASK, "--replace", "--reason", "meanwhile")
    with pytest.raises(ConflictError):
        slow.run()
    assert promoted.served().version == 4


@pytest.mark.parametrize(
    ("cells", "message"), [({"time": "01/02/2027"}, "not in ISO 8601"), ({"kind": "maybe"}, "`kind` must be")]
)
def test_an_ambiguous_outcome_is_refused(team, cells, message):
    data = write_rows(team.root.parent / "bad.jsonl", [routing.rows(1)[0] | cells])
    assert message in team.refusal("outcomes", TASK, "--data", data)


def test_an_app_records_with_redaction_and_retention_and_silence_is_no_outcome(promoted, days):
    outcomes = Outcomes(
        promoted.root / "outcomes", redact=lambda values: json.loads(json.dumps(values).replace("Ada", "X"))
    )
    prompt = promoted.served()
    answered, _ = (outcomes.record(prompt, text=f"Ada has a parcel, {n}") for n in ("one", "two"))
    [day] = promoted.root.glob("outcomes/*/*")
    day.write_text(day.read_text() + '\n{"format": 1, "cut off')
    outcomes.answer(TASK, answered, {"intent": "delivery"}, kind="sampled")
    assert "Ada" not in day.read_text()
    assert promoted("watch", TASK)["served"]["outcomes"] == 1
    days(92)
    outcomes.record(prompt, text="later")
    assert not day.exists()


def test_a_shadow_is_never_served_and_is_promoted_only_on_later_evidence(team, days):
    team.configure_task(rollout="shadow")
    arrive(team, 100)
    assert team.ship(routing.FULL_PROMPT)["action"] == "shadow"
    shadow = team("status")["tasks"][0]["candidate"]
    team.propose(routing.prompt_knowing(9))
    team("gate", TASK)
    assert "one shadow at a time" in team.error("promote", TASK, expect=1)
    for _ in range(3):
        assert "not proven" in team.error("promote", TASK, "--candidate", shadow, expect=1)
        days(1)
        arrive(team, 30)
        state = team("watch", TASK)["shadow"]["state"]
        assert team.served().version == 1
    assert (state, team("promote", TASK, "--candidate", shadow)["version"]) == ("ready", 2)
    assert team("verify")["ok"]


def test_a_shadow_that_loses_is_ended_for_good(promoted):
    promoted("rollback", TASK)
    promoted.configure_task(rollout="shadow")
    promoted.ship(routing.FULL_PROMPT + " Lucky.")
    sabotage(promoted, "Lucky")
    arrive(promoted, 60)
    assert promoted("watch", TASK)["shadow"]["state"] == "ended"
    assert "turned down" in promoted.error("promote", TASK, expect=1)


@pytest.mark.parametrize(("is_real", "answer"), [(True, "real"), (False, "no better than chance")])
def test_audit(empty, days, is_real, answer):
    empty.add(routing.rows(600))
    empty("baseline", TASK)
    answers = []
    for known in (4, 8, 12):
        empty.provider.answer = routing.answer
        empty.ship(routing.prompt_knowing(known))
        empty.provider.answer = routing.answer if is_real else lambda request: "refund"
        for _ in range(2):
            answers.append(empty("audit")["answer"])
            arrive(empty, 24)
            empty("watch", TASK)
            days(1)
    assert (set(answers), empty("audit")["answer"], empty("audit")["judged"]) == ({"accruing"}, answer, 3)


@pytest.fixture
def hook(team, monkeypatch):
    with Provider(lambda request: "") as receiver:
        monkeypatch.setenv("HOOK", receiver.address)
        team.configure(webhook_env="HOOK")
        yield lambda: [request["event"] for request in receiver.requests]


def cycle(team, expect=0):
    return team("cycle", TASK, expect=expect)


def test_the_cycle_asks_and_an_approval_needs_a_key_and_binds_the_digest(team, hook, monkeypatch, tmp_path):
    asked = cycle(team)
    assert (asked["state"], team.served().version) == ("waiting", 1)
    assert "On held-out rows it gains +" in asked["question"]
    assert "+++ candidate" in asked["question"]
    assert cycle(team).items() >= {"state": "waiting", "calls": 0}.items()

    with monkeypatch.context() as robot:
        robot.setenv("XDG_CONFIG_HOME", str(tmp_path / "robot"))
        robot.setenv("USER", "the-boss")
        team("keys", "add", "--roles", "gate,publish")
        assert "lacks the approve role" in team.refusal("approve", TASK)
    assert "not ffff" in team.refusal("approve", TASK, "ffff")
    team("approve", TASK, asked["candidate"][:12])
    assert cycle(team).items() >= {"state": "published", "calls": 0}.items()
    assert (team.served().digest, hook()) == (asked["candidate"], ["waiting", "published"])
    assert cycle(team).items() >= {"state": "idle", "calls": 0}.items()


def test_a_declines_reason_is_given_to_later_compiles(team, provider):
    declined = cycle(team)["candidate"]
    team("decline", TASK, "--reason", "Never\nmention vouchers.")
    assert (team.folder / "rules.txt").read_text() == "Never mention vouchers.\n"
    assert "turned down" in team.error("promote", TASK, expect=1)
    provider.requests.clear()
    team.configure_task(compile={"max_demos": 0})
    assert cycle(team)["candidate"] != declined
    asked = [json.dumps(each) for each in provider.requests if routing.is_reflection(each)]
    assert asked
    assert all("Never mention vouchers." in each for each in asked)


def test_the_pause_stops_unattended_promotion_and_not_rollback(promoted, hook):
    promoted.configure(paused=True)
    promoted.configure_task(approval="auto")
    sabotage(promoted, "username means")
    arrive(promoted, 90)
    paused = cycle(promoted)
    assert (paused["watch"]["served"]["state"], promoted.served().version) == ("rolled back", 2)
    assert (paused["state"], paused["reason"]) == ("waiting", "Unattended promotion is paused.")
    promoted.configure(paused=False)
    assert (cycle(promoted)["state"], hook()) == ("published", ["rolled back", "waiting", "published"])


def test_signals_go_to_training_and_never_also_to_evidence(team):
    team.ship(routing.prompt_knowing(6))
    before, sampled = (
        len(read_rows(team.folder / "train.jsonl") + read_rows(team.folder / "dev.jsonl")),
        routing.rows(200, 1),
    )
    arrive(team, [*routing.rows(5, 2), read_rows(team.cases)[0]], "--kind", "correction")
    arrive(team, [{**row, "id": n} for n, row in enumerate(sampled + sampled[:60])])
    result = cycle(team)
    signals, visible = result["signals"], read_rows(team.folder / "train.jsonl") + read_rows(team.folder / "dev.jsonl")
    assert (signals["corrections"], signals["failures"] > 15, signals["successes"] > 3) == (5, True, True)
    assert len(visible) == before + 5 + signals["failures"] + signals["successes"]
    uses = [json.loads(line) for line in (team.root / f"outcomes/{TASK}/uses.jsonl").read_text().split("\n") if line]
    training, evidence = (set(line["rows"]) for line in uses)
    assert (training & evidence, len(training | evidence), result["watch"]["served"]["outcomes"]) == (
        set(),
        205,
        len(evidence),
    )
    assert f"5 corrections, {signals['failures']} failures" in team.text("status")


def test_a_killed_cycle_is_picked_up(team, provider):
    provider.answer = lambda request: time.sleep(2 * (len(provider.requests) > 40)) or routing.answer(request)
    with subprocess.Popen([sys.executable, "-m", "holdgate", "cycle"], cwd=team.root) as killed:
        until(lambda: len(provider.requests) > 40)
        killed.kill()
    provider.answer = routing.answer
    assert cycle(team)["state"] == "waiting"


def test_the_other_endings(team, provider):
    provider.answer = lambda request: Raw(401)
    assert cycle(team, expect=3)["state"] == "failed"
    assert "ended failed" in team.text("status")
    provider.answer = lambda request: "unsure"
    assert [cycle(team)["state"], cycle(team)["state"]] == ["rejected", "idle"]
    arrive(team, [{"text": "x", "intent": "a new label"}], "--kind", "correction")
    assert cycle(team)["state"] == "out of scope"
    with (team.root / f".holdgate/tasks/{TASK}/cycle.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another cycle" in cycle(team)["reason"]


def test_thirty_days_with_drift_halfway(empty, provider, days, monkeypatch):
    empty.add(routing.rows(240))
    empty("baseline", TASK)
    empty.configure_task(compile={"max_demos": 0, "max_calls": 500})
    diary = {}
    for day in range(1, 31):
        days(1)
        if day == 15:  # customers start to write about four new things, and the team labels fresh held-out rows
            for topic in ("locker", "pallet", "depot", "customs"):
                monkeypatch.setitem(routing.TOPICS, topic, "delivery")
            empty(
                "rotate", TASK, "--data", write_rows(empty.root.parent / "fresh.jsonl", routing.rows(200, next(SEEDS)))
            )
        if day == 24:  # the provider changes its model, which stumbles over the newest prompt
            sabotage(empty, "locker")
        if day in (3, 5, 15, 19, 24):
            arrive(empty, 200)
        if day in (2, 17):
            empty("approve", TASK)
        result = cycle(empty)
        diary[day] = result["state"], result["watch"]["served"]["state"], result["calls"], empty.served().version
    assert [diary[day][0] for day in (1, 2, 15, 16, 17)] == ["waiting", "published", "waiting", "waiting", "published"]
    assert (diary[23][3], diary[24][1], diary[30][3]) == (3, "rolled back", 2)
    assert {diary[day][0::2] for day in (4, *range(6, 15), 18, *range(20, 24))} == {("idle", 0)}
    assert empty("verify")["ok"]


@pytest.mark.parametrize(
    ("cheat", "refusal"),
    [
        (None, "not proven"),
        ("points", "changed after it was signed"),
        ("grader", "since it was frozen"),
        ("hindsight", "not proven"),
    ],
)
def test_the_lucky_candidate_of_the_tape_is_never_served(cheat, refusal):
    served, message = live_loop.through_holdgate(cheat)
    assert served == ["control"] * 8
    assert refusal in message
    assert all("candidate" in each for each in live_loop.FLAWED.values())


def test_the_rollback_test_keeps_alpha_and_catches_a_loss():
    assert np.isfinite(live_loop.caught_after(0, 400, length=2000, batch=100)).mean() <= 0.05
    assert np.median(live_loop.caught_after(-0.1, 200)) <= 200
    assert np.median(live_loop.caught_after(-0.1, 50, batch=50, history=3000)) < 600


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0.05), (0.015, 0.5, 1)])
def test_audit_keeps_alpha_when_it_is_asked_after_every_watch(gain, least, most):
    """Small wins and rare whole losses put most windows ahead, with no gain at all."""
    rng = np.random.default_rng(0)

    def is_ever_real():
        entries = {Promotion: [], Watch: [], Rollback: []}
        history = SimpleNamespace(all=entries.get)
        for position in range(5):
            entries[Promotion].append(SimpleNamespace(position=position, goal="better"))
            evidence = Evidence(position, usual={"": 100})
            for period in range(2):
                differences = skewed(rng, 200 if gain else 20, gain).tolist()
                evidence = evidence.with_more([Scored(period, "", each) for each in differences], period)
                entries[Watch].append(evidence.as_event(""))
                if audit([history]).answer == "real":
                    return True
        return False

    assert least <= np.mean([is_ever_real() for _ in range(60)]) <= most
