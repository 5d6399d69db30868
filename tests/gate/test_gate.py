import zlib
from itertools import count

import pytest
from support import routing
from support.provider import Raw, completion
from support.team import TASK, Team, read_rows

TOO_LONG = Raw(400, {"error": {"code": "context_length_exceeded"}})


def is_control(request):
    return request["messages"][0]["content"] == routing.FIRST_PROMPT


def one_in(n, request):
    return zlib.crc32(request["messages"][-1]["content"].encode()) % n == 0


def test_a_better_candidate_passes_with_an_interval_and_its_digests(team):
    team.configure(models={"default": {"concurrency": 1}})  # so that no call is sent ahead
    team.propose(routing.prompt_knowing(6))
    verdict = team("gate", TASK)
    assert verdict["verdict"] == "pass"
    assert 0 < verdict["interval"][0] < 0.5 < verdict["interval"][1]
    assert verdict["rows_used"] < 96
    assert verdict["calls"] == len(team.provider.requests) == 2 * verdict["rows_used"]
    assert verdict["digests"].keys() == {"candidate", "control", "heldout", "grader", "policy"}
    assert verdict["digests"]["control"] == team.served().digest


def test_a_worse_candidate_is_rejected(team):
    team.ship(routing.FULL_PROMPT)
    team.propose(routing.prompt_knowing(5))
    assert team("gate", TASK, expect=1)["verdict"] == "reject"


def test_with_no_control_there_is_no_verdict(empty):
    empty.add(routing.rows(60))
    empty.propose(routing.FULL_PROMPT)
    assert "holdgate baseline route" in empty.refusal("gate", TASK)


@pytest.mark.parametrize("fault", [Raw(500), Raw(400, "Bad")], ids=["outage", "rejected"])
def test_a_fifth_of_the_controls_calls_failing_is_invalid(team, provider, fault):
    provider.answer = lambda request: fault if is_control(request) and one_in(5, request) else routing.answer(request)
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK, expect=3)
    assert (verdict["verdict"], verdict["delta"]) == ("invalid", None)
    assert "No signed pass" in team.refusal("promote", TASK)


def test_rate_limits_give_the_verdict_of_a_clean_run(team, provider, tmp_path):
    clean = Team(tmp_path / "clean", provider)
    clean.add(routing.rows(240))
    clean("baseline", TASK)
    for each in (clean, team):
        each.configure(models={"default": {"concurrency": 1}})  # so that no call is sent ahead
        each.propose(routing.prompt_knowing(5))
    expected, turn = clean("gate", TASK), count()
    provider.answer = lambda request: (
        Raw(429, headers={"Retry-After": "0"}) if next(turn) % 3 == 0 else routing.answer(request)
    )
    found = team("gate", TASK)
    assert len(provider.requests) > 2 * found["calls"] == 2 * expected["calls"]
    assert all(found[key] == expected[key] for key in ("verdict", "delta", "interval", "rows_used"))


def test_unusable_replies_score_zero_and_stay_in_the_denominator(team, provider):
    team.configure_task(gate={"max_refused": 0.3, "stop_early": False})
    spoiled = []

    def answer(request):
        right = routing.answer(request)
        if is_control(request) or not one_in(3, request):
            return right
        spoiled.append(request)
        return [completion(right, "length"), "", "Sorry?", TOO_LONG][len(spoiled) % 4]

    provider.answer = answer
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK)
    assert verdict["scores"]["candidate"] == pytest.approx(1 - len(spoiled) / verdict["rows_used"])
    assert sum(verdict["failures"]["candidate"].values()) == len(spoiled)
    assert verdict["failures"]["candidate"].keys() == {"cut_off", "unparseable", "refused"}


@pytest.mark.parametrize("module", ["__init__", TASK])
def test_the_projects_grader_decides(team, module):
    team.write_grader("def score(expected, output, inputs):\n    return output != expected", module)
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK, expect=1)
    assert (verdict["verdict"], verdict["scorer"]) == (
        "hold",
        "grader.score" if module == "__init__" else "grader.route.score",
    )


@pytest.mark.parametrize(("value", "shown"), [("None", "None"), ("float('nan')", "nan"), ("7", "7"), ("'1'", "a str")])
def test_a_bad_score_is_an_error_that_names_scorer_and_row(team, value, shown):
    source = f"def score(expected, output, inputs):\n    return {value}"
    team.write_grader(source)
    team.propose(routing.FULL_PROMPT)
    verdict = team("gate", TASK, expect=3)
    assert verdict["verdict"] == "invalid"
    assert "cases.jsonl, line " in verdict["reason"]
    assert f"the scorer grader.score returned {shown};" in verdict["reason"]
    (team.folder / "metric.py").write_text(source)
    message = team.error("compile", TASK)
    assert "dev.jsonl, line " in message
    assert f"the scorer metric.score returned {shown};" in message


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise KeyError(inputs)", "raised KeyError at __init__.py:3"),
        ("print(inputs, flush=True); os._exit(1)", "ended before it had finished"),
        ("bytearray(5 * 2**30)", "the scorer grader.score raised MemoryError"),
        ("time.sleep(60)", "was silent for 3 s"),
    ],
)
def test_a_failing_grader_is_invalid_and_quotes_no_row(team, body, reason):
    team.configure(scorer_timeout=3)
    team.write_grader(f"import os, time\ndef score(expected, output, inputs):\n    {body}")
    team.propose(routing.FULL_PROMPT)
    printed = team.text("gate", TASK, expect=3) + team.stderr
    assert printed.startswith("INVALID")
    assert reason in printed
    assert not any(row["text"] in printed for row in read_rows(team.cases))


def test_a_providers_error_quotes_no_heldout_row(team, provider):
    provider.answer = lambda request: Raw(400, f"Cannot use {request['messages'][-1]}")
    team.propose(routing.FULL_PROMPT)
    printed = team.text("gate", TASK, expect=3) + team.stderr + team.text("log", TASK, "--json")
    assert "HTTP 400" in printed
    assert not any(row["text"] in printed for row in read_rows(team.cases))


def test_a_candidate_cannot_name_an_unlisted_model(team):
    candidate = team.propose(routing.FULL_PROMPT)
    candidate.write_text(candidate.read_text().replace("openai/small", "openai/huge"))
    assert "'openai/huge', which holdgate.yaml does not list" in team.refusal("gate", TASK, "--candidate", candidate)
