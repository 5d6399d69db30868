"""The gate on traffic, against a simulated model and a simulated labeller."""

import base64
import json
import random
import shutil
from collections import Counter
from datetime import timedelta

import pytest
from support import traffic as world
from support.team import TASK, read_rows
from support.traffic import by_truth, exported, prompt, requests, said, settle, traffic_file, truth, write_sheet

from holdgate import Outcomes, Project, clock
from holdgate.errors import InputError

SERVED, BETTER = prompt(70), prompt(95)


@pytest.fixture
def team(empty):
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
    entries = len(team.task.log().entries)
    assert team("gate", TASK, "--traffic", file, expect=1)["labels_wanted"] == result["labels_wanted"]
    assert (len(team.task.log().entries), team.task.status().last_verdict) == (entries, "waiting")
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


def test_a_wait_is_one_attempt_on_fixed_answers_however_the_file_is_saved_and_wherever_it_goes_on(team, tmp_path):
    rows, noise = requests(400), random.Random(0)
    team.provider.answer = lambda each: noise.choice(world.LABELS) if noise.random() < 0.2 else world.answer(each)
    first, asked, calls = gate(team, BETTER, rows), team.task.queue().rows, len(sent(team))
    shutil.copytree(team.root, tmp_path / "other", ignore=shutil.ignore_patterns(".holdgate"))
    other = Project(tmp_path / "other").task(TASK)
    for again in (write_sheet(tmp_path / "resaved.csv", [*rows[::-1], *rows[:50]]), [*requests(300, seed=1), *rows]):
        result = other.gate(traffic=again)
        assert (result.attempt, result.digests, other.queue().rows) == (1, first.digests, asked)
    assert len(sent(team)) == calls
    assert settle(other, result).passed
    assert max(Counter(sent(team)).values()) == 2
    shutil.rmtree(team.root / "outcomes")
    assert "queue is not here" in team.error("gate", TASK, "--traffic", traffic_file(team, rows))


def test_no_row_that_an_attempt_ran_is_evidence_again_and_an_abandoned_wait_stays_spent(team):
    rows = requests(300)
    gate(team, prompt(70, "One."), rows)
    seen = set(sent(team))
    team.provider.requests.clear()
    edited = [{"text": f"{text} please"} for text in seen]
    assert gate(team, prompt(70, "Two."), [*rows, *edited]).attempt == 2
    assert not {text.removesuffix(" please") for text in sent(team)} & seen
    assert team.task.gate("prompt").attempt == 3
    status = team.task.status()
    assert (status.attempts, status.uses_left) == (3, 49)


def test_rows_like_each_other_or_like_what_a_prompt_was_made_from_are_no_evidence(team):
    known = [
        {"text": row["text"].upper()} for side in ("train", "dev") for row in read_rows(team.folder / f"{side}.jsonl")
    ]
    quoted, few = requests(12, seed=2), requests(5, seed=3)
    alike = [{"text": f"{row['text']} {number}"} for row in few for number in range(8)]
    instructions = f"{BETTER} {' '.join(row['text'] for row in quoted)}"
    result = gate(team, instructions, [*known, *read_rows(team.cases), *quoted, *alike])
    assert (result.verdict, result.attempt, sent(team)) == ("hold", None, [])
    assert "Too little of the traffic is fresh" in result.reason


def test_a_skipped_row_counts_against_the_candidate_and_a_label_that_was_read_is_final(team):
    result = gate(team, BETTER, requests(300))
    first, second, *_ = team.task.queue().rows
    team.task.give(first.id, {"intent": "refund"})
    team.task.give(first.id, None)
    team.task.give(second.id, by_truth(second))
    assert team.task.resume().labels_wanted == result.labels_wanted - 1
    for change in (None, "skip"):
        with pytest.raises(InputError, match="final"):
            team.task.give(second.id, change)
    [journal] = team.root.glob("outcomes/*/queue/*.jsonl")
    kept = journal.read_text()
    journal.write_text(kept.replace('"read": true', '"read": false'))
    assert "no longer holds the labels" in team.error("gate", TASK, "--traffic")
    journal.write_text(kept)
    result = settle(
        team.task, team.task.resume(), lambda row: by_truth(row) if "account" in str(row.inputs) else "skip"
    )
    assert result.verdict in ("hold", "reject")
    assert "skipped rows counted against it" in result.reason
    assert result.scores is result.path is None


def test_max_labels_is_never_passed_and_its_last_look_has_the_whole_level(team):
    assert settle(team.task, gate(team, prompt(70, "Other."), requests(900), max_labels=4)).rules == ["max_labels"]
    result = settle(team.task, gate(team, BETTER, requests(900), max_labels=8))
    assert (result.verdict, result.labels_used, result.attempt) == ("pass", 8, 2)


def test_no_worse_needs_no_label_where_no_row_differs_and_meets_earlier_versions_too(team):
    team.configure_task(gate={"goal": "no-worse", "margin": 0.1})
    result = gate(team, f"{SERVED} Thanks.", requests(200))
    assert (result.verdict, result.labels_used, result.proved_over) == ("pass", 0, None)
    team.write_prompt(prompt(20))
    team.task.promote("prompt", override=True, reason="A slide.")
    result = settle(team.task, gate(team, f"{prompt(20)} Thanks.", requests(200, seed=1)))
    assert result.reason.startswith("The candidate looks more than 10 points worse than version 1.")


def test_a_wait_under_another_policy_is_stale_and_one_past_keep_days_is_deleted(team, monkeypatch):
    gate(team, BETTER, requests(200))
    team.configure_task(gate={"alpha": 0.2})
    assert "policy has changed" in team.error("label", TASK, "--export", "labels.csv")
    assert gate(team, BETTER, requests(200, seed=1)).attempt == 2
    later = clock.now() + timedelta(days=92)
    monkeypatch.setattr(clock, "now", lambda: later)
    assert (team.task.queue().state, list(team.root.glob("outcomes/*/queue/*"))) == ("empty", [])
    assert gate(team, BETTER, requests(200, seed=2)).attempt == 3


def test_a_floor_is_judged_on_the_held_out_rows(team):
    heldout = {row["text"] for row in read_rows(team.cases)}
    team.provider.answer = lambda each: "refund" if each["messages"][-1]["content"] in heldout else world.answer(each)
    team.configure_task(gate={"floors": [{"min": 0.6}]})
    result = settle(team.task, gate(team, BETTER, requests(300)))
    assert (result.verdict, result.rules, result.uses_left) == ("reject", ["floors"], 50)


def test_a_rare_label_that_the_candidate_stopped_giving_stops_the_pass(team):
    def answer(request):
        instructions, text = (each["content"] for each in request["messages"])
        if truth(text) == "refund":
            return "refund" if instructions == SERVED else "account"
        return "account" if instructions == SERVED and text[-1] < "n" else truth(text)

    team.provider.answer = answer
    rows = [row for number, row in enumerate(requests(900)) if truth(row["text"]) != "refund" or number < 40]
    result = settle(team.task, gate(team, BETTER, rows))
    assert (result.verdict, result.rules) == ("reject", ["labels"])
    assert "intent: refund" in result.reason


def test_weights_by_name_hold_and_balanced_is_refused(team):
    def answer(request):
        instructions, text = (each["content"] for each in request["messages"])
        skill = 70 if instructions == SERVED else 45 if truth(text) == "refund" else 100
        return said(prompt(skill), text)

    team.provider.answer = answer
    team.configure_task(weights="balanced")
    with pytest.raises(InputError, match="weights by name"):
        gate(team, BETTER, requests(300))
    team.configure_task(weights={"refund": 10})
    assert not settle(team.task, gate(team, BETTER, requests(300))).passed
    team.configure_task(weights={"refund": 0.5})
    assert settle(team.task, gate(team, BETTER, requests(300, seed=1))).passed


def test_a_burst_of_blanks_is_asked_again_and_an_outage_keeps_its_attempt(team):
    calls = Counter()

    def answer(request):
        calls[instructions := request["messages"][0]["content"]] += 1
        return "" if instructions == SERVED and calls[SERVED] <= blank_until else world.answer(request)

    team.provider.answer, blank_until = answer, 10**6
    assert gate(team, f"{SERVED} Thanks.", requests(100)).verdict == "invalid"
    blank_until = calls[SERVED] + 15
    result = gate(team, f"{SERVED} Thanks.", requests(100))
    assert (result.verdict, result.attempt, result.labels_used) == ("hold", 1, 0)


def test_recorded_requests_are_traffic_and_their_labels_can_then_be_trained_on(team):
    outcomes, served = Outcomes(team.root / "outcomes"), team.task.served()
    for row in requests(200):
        outcomes.record(served, **row)
    team.task.outcomes(world.labelled(50, seed=5), kind="correction")
    result = gate(team, BETTER, True)
    assert team("label", TASK, "--learn")["learned"] == 0
    result = settle(team.task, result)
    assert set(sent(team)) <= {row["text"] for row in requests(200)}
    before = len(team.task.config.visible_rows())
    assert [team("label", TASK, "--learn")["learned"] for _ in range(2)] == [result.labels_used, 0]
    rows = team.task.config.visible_rows()
    assert len(rows) == before + result.labels_used
    assert all(row.expected["intent"] == truth(row.inputs["text"]) for row in rows)
    assert team.task.promote().version == 2


def test_a_projects_own_grader_sees_every_difference(team):
    team.configure_task(outputs={"intent": {"type": "text", "values": []}})
    team.task.baseline(replace=True, reason="Text.")
    team.provider.answer = lambda each: "Refund." if each["messages"][0]["content"] == SERVED else "refund"
    assert gate(team, BETTER, requests(30)).labels_used == 0
    team.write_grader("def score(expected, output):\n    return expected == output\n")
    assert gate(team, BETTER, requests(30, seed=1)).verdict == "waiting"


def test_plan_says_how_many_labels_to_expect(team):
    plan = team("plan", TASK)["traffic"]
    assert 100 < plan["labels"] < 200 < plan["most_labels"] == pytest.approx(plan["most_rows"] / 5, abs=1)


def test_a_waiting_gate_writes_only_kinds_that_the_first_releases_clients_know(team):
    assert gate(team, BETTER, requests(600)).verdict == "waiting"
    envelopes = [json.loads(path.read_text()) for path in sorted((team.root / "artifacts" / TASK / "log").iterdir())]
    stored = [json.loads(base64.b64decode(each["payload"]))["kind"] for each in envelopes]
    assert stored == ["baseline", "attempt", "proposal"]
    assert team.task.status().last_verdict == "waiting"
