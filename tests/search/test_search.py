"""How a compile spends its budget, and how it ends."""

import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import cycle, groupby
from pathlib import Path

import pytest
from support import routing
from support.provider import Raw, completion
from support.team import TASK, read_rows, write_rows

from holdgate.search.merge import merge, without_repeats


@pytest.fixture
def team(team):
    team.configure_task(compile={"max_demos": 0})
    return team


def drafts(compiled):
    return json.loads(Path(compiled["record"]).read_text())["drafts"]


def instructions(compiled):
    return json.loads(Path(compiled["candidate"]).read_text())["instructions"]


def reflecting(provider, reflect):
    provider.answer = lambda request: reflect(request) if routing.is_reflection(request) else routing.answer(request)


def noise(request):
    if routing.is_reflection(request):
        return f"```\nIdea {random.Random(str(request)).random()}\n```"
    return random.Random(str(request)).choice(["refund", "delivery", "account"])


def test_a_solved_task_converges_in_one_cycle(team):
    team.write_prompt(routing.FULL_PROMPT)
    compiled = team("compile", TASK)
    assert (compiled["outcome"], compiled["reflections"], len(drafts(compiled))) == ("converged", 0, 1)
    assert compiled["calls"] <= 120


def test_usable_feedback_climbs_and_pays_for_no_row_twice(team, provider):
    compiled = team("compile", TASK, "--max-calls", 400)
    assert (compiled["outcome"], compiled["start_score"] < 0.1, compiled["score"] > 0.9) == ("improved", True, True)
    assert compiled["cached"] == 0
    assert max(Counter(map(json.dumps, provider.requests)).values()) == 1
    calls = [step["calls"] for step in compiled["trajectory"]]
    assert len(calls) > 1
    assert calls == sorted(calls)


def test_pure_noise_is_an_early_plateau_and_is_not_promoted(team, provider):
    provider.answer = noise
    result = team("run", TASK, "--max-calls", 2000, expect=1)
    assert (result["outcome"], result["verdict"], result["gate"]["calls"]) == ("plateau", "hold", 0)
    assert result["calls"] < 1000
    assert team.served().version == 1


def test_the_reported_score_comes_from_rows_that_chose_nothing(team, provider):
    team.configure(models={"default": {"concurrency": 1}})
    compiled = team("compile", TASK)
    texts = [each["messages"][-1]["content"] for each in provider.requests]
    count = compiled["scored_rows"]
    assert count == 20
    assert texts[-count:] == texts[-2 * count : -count]
    assert not any(text in earlier for text in texts[-count:] for earlier in texts[: -2 * count])


def test_a_prompts_rows_are_sent_together(team, provider):
    team.configure(models={"default": {"concurrency": 1}})
    team("compile", TASK)
    prefixes = [each["messages"][0]["content"] for each in provider.requests]
    assert len(list(groupby(prefixes))) < len(prefixes) / 5


def test_several_reflections_are_in_flight_each_on_varied_failures(team, provider):
    together, questions = threading.Barrier(4, timeout=20), []

    def reflect(request):
        questions.append(request["messages"][0]["content"])
        if len(questions) <= 4:
            together.wait()
        return routing.answer(request)

    reflecting(provider, reflect)
    assert "merge" in {draft["move"] for draft in drafts(team("compile", TASK))}
    assert not together.broken
    assert all(f'is {{"intent": "{label}"}}' in questions[0] for label in ("refund", "delivery", "account"))
    assert not any("Correct." in question for question in questions)


def test_a_loser_is_dropped_after_a_few_rows(team, provider):
    team.write_prompt(routing.prompt_knowing(9))
    reflecting(provider, lambda request: f"```\nlogin profile username {len(provider.requests)}\n```")
    compiled = team("compile", TASK)
    assert compiled["outcome"] == "plateau"
    assert {draft["rows"] for draft in drafts(compiled)[1:] if draft["rows"]} == {16}


def test_a_dead_end_is_left_by_way_of_a_candidate_that_wins_other_rows(team, provider):
    topics = list(routing.TOPICS)
    halves = " ".join(topics[:6]), " ".join(topics[6:])

    def reflect(request):
        parent = request["messages"][0]["content"].split("```")[1].strip()
        if parent == routing.FIRST_PROMPT:
            return f"```\n{next(first_ideas)}\n```"
        return f"```\n{routing.FULL_PROMPT if parent == other_than_best() else parent}\n```"

    def other_than_best():
        """Whichever of the two is reflected on first has won the race, so that one is the dead end."""
        asked = (each["messages"][0]["content"] for each in provider.requests if routing.is_reflection(each))
        parents = (question.split("```")[1].strip() for question in asked)
        best = next(each for each in parents if each in halves)
        return next(each for each in halves if each != best)

    first_ideas = cycle(halves)
    reflecting(provider, reflect)
    assert instructions(team("compile", TASK)) == routing.FULL_PROMPT


def test_the_shorter_prompt_wins_a_tie(team, provider):
    endings = cycle(["", *(f"\nPadding {n}." * 5 for n in range(3))][::-1])
    reflecting(provider, lambda request: f"```\n{' '.join(routing.TOPICS)}{next(endings)}\n```")
    assert instructions(team("compile", TASK)) == " ".join(routing.TOPICS)


@pytest.mark.parametrize(
    "reply",
    [
        routing.FULL_PROMPT,
        "```\n```",
        completion(f"```\n{routing.FULL_PROMPT}\n```", "length"),
        f"```\n{routing.FULL_PROMPT} {{{{history}}}}\n```",
        f"```\n{routing.FULL_PROMPT} {'x' * 6000}\n```",
        f"```\n{routing.FULL_PROMPT} me@example.com\n```",
    ],
    ids=["no block", "empty", "cut off", "new variable", "too long", "address"],
)
def test_a_malformed_reflection_is_discarded(team, provider, reply):
    reflecting(provider, lambda request: reply)
    compiled = team("compile", TASK)
    assert (compiled["outcome"], len(drafts(compiled))) == ("plateau", 1)
    assert 0 < compiled["reflections"] <= 10


def test_with_a_weak_reflection_model_the_budget_goes_to_demos(team, provider):
    team.configure_task(compile={"max_demos": 8})
    reflecting(provider, lambda request: f"```\nTry harder than ever, {len(provider.requests)}.\n```")
    compiled = team("compile", TASK, "--max-calls", 400)
    spent = Counter()
    for draft in drafts(compiled):
        spent[draft["move"]] += draft["calls"]
    assert (compiled["outcome"], instructions(compiled)) == ("improved", routing.FIRST_PROMPT)
    assert spent["demos"] > 2 * spent["instructions"] > 0


def test_every_draft_is_recorded(team):
    team.configure(models={"default": {"price": {"input": 1, "output": 1}}})
    compiled = team("compile", TASK)
    first, *later = drafts(compiled)
    assert (first["parent"], first["score"]) == (None, 0)
    assert all(draft["parent"] < draft["number"] and " means " in draft["diff"] for draft in later)
    assert sum(draft["calls"] for draft in drafts(compiled)) == compiled["calls"]
    assert sum(draft["cost"] for draft in drafts(compiled)) == pytest.approx(compiled["cost"])


@pytest.mark.parametrize("cap", [16, 37, 90])
def test_a_cap_on_calls_is_never_overshot(team, provider, cap):
    compiled = team("compile", TASK, "--max-calls", cap)
    assert compiled["calls"] == len(provider.requests) <= cap
    assert compiled["outcome"] == "improved" or cap < 90


def test_retries_count_against_the_cap_and_the_best_is_kept(team, provider):
    team.configure(models={"default": {"retries": 20}})
    provider.answer = lambda request: Raw(500) if len(provider.requests) > 140 else routing.answer(request)
    assert team("compile", TASK, "--max-calls", 160)["outcome"] == "improved"
    assert len(provider.requests) == 160


def test_a_cap_eaten_by_an_outage_is_no_plateau(team, provider):
    provider.answer = lambda request: Raw(503)
    assert "503" in team.error("compile", TASK, "--max-calls", 20, expect=3)


def test_a_cap_on_cost_is_never_overshot(team):
    assert "Set `price`" in team.refusal("compile", TASK, "--max-cost", 1)
    model = {"model": "openai/small", "api_base": team.provider.address, "price": {"input": 0, "output": 100}}
    team.configure(models=dict.fromkeys(["default", "reflection"], model | {"params": {"max_tokens": 5}}))
    compiled = team("compile", TASK, "--max-cost", 0.06)
    assert compiled["outcome"] == "improved"
    assert 0.04 < len(team.provider.requests) * 0.0005 == pytest.approx(compiled["cost"])
    assert compiled["cost"] <= 0.06 + 1e-9


def test_a_cap_on_time_stops_a_hung_call_and_keeps_the_best(team, provider):
    release = threading.Event()

    def answer(request):
        if len(provider.requests) > 200:
            release.wait(100)
        return routing.answer(request)

    provider.answer = answer
    compiled = team("compile", TASK, "--max-seconds", 5)
    release.set()
    assert compiled["outcome"] == "improved"
    assert "means" in instructions(compiled)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_compile_resumes_without_paying_again(team, provider, how):
    team.configure(models={"default": {"concurrency": 1}})
    reached = threading.Event()

    def answer(request):
        if len(provider.requests) == 60:
            reached.set()
            time.sleep(3)
        return routing.answer(request)

    provider.answer = answer
    with subprocess.Popen(
        [sys.executable, "-m", "holdgate", "compile", TASK], cwd=team.root, stderr=subprocess.PIPE
    ) as first:
        assert reached.wait(30)
        first.send_signal(how)
        assert b"Traceback" not in first.communicate()[1]
    resumed = team("compile", TASK)
    assert resumed["cached"] == 59
    assert len(set(map(json.dumps, provider.requests))) == len(provider.requests) - 1  # all but the call in flight
    assert team("compile", TASK).items() >= {"calls": 0, "digest": resumed["digest"]}.items()

    for side in ("train", "dev"):
        path = team.folder / f"{side}.jsonl"
        write_rows(path, [{**row, "text": f"new {row['text']}"} for row in read_rows(path)])
    assert team("compile", TASK)["cached"] == 0


@pytest.mark.parametrize(
    ("edits", "merged"),
    [
        (["a\nb\nc\nx", "y\na\nb\nc\nx\nz"], "y\na\nb\nc\nx\nz"),
        (["a\nB\nc", "a\nb"], "a\nB"),
        (["a\nfirst\nc", "a\nsecond\nc"], "a\nfirst\nc"),
        (["a\nb\nc\nx", "all\nnew"], None),
    ],
)
def test_merging_edits(edits, merged):
    assert merge("a\nb\nc", edits) == merged


@pytest.mark.parametrize(
    ("text", "written", "kept"),
    [
        ("Refunds go first.\nBe very brief.\nRefunds go first.", "", "Be very brief.\nRefunds go first."),
        ("- a means b\n\n- a means b\n", "- a means b", "\n- a means b\n"),
        ("Never guess at it.\nx\nNever guess at it.", "Never guess at it.\nNever guess at it.", None),
        ("Q: one\nA: I am not sure\nQ: two\nA: I am not sure", "", None),
        pytest.param("word " * 20_000 + ":", "", None, id="a line that a careless pattern would never finish"),
        ("```\nx = x + 1\nx = x + 1\n```", "", None),
        ("Help {{who}} with it\n---\nHelp {{who}} with it\n---", "", None),
    ],
)
def test_a_rule_is_stated_once(text, written, kept):
    assert without_repeats(text, written) == (kept or text)


def test_a_repeated_rule_does_not_reach_the_candidate(team, provider):
    def twice(request):
        lines = routing.answer(request).strip("`\n")
        return f"```\n{lines}\n{lines}\n```"

    reflecting(provider, twice)
    rules = [line for line in instructions(team("compile", TASK, "--max-calls", 300)).split("\n") if " means " in line]
    assert len(rules) == len(set(rules)) > 5


def test_a_search_that_changes_nothing_keeps_the_record_of_the_one_before(team):
    first = team("run", TASK)["compile"]
    drafts = Path(first["record"]).read_text()
    second = team("compile", TASK)
    assert second["digest"] == first["digest"]
    assert Path(first["record"]).read_text() == drafts != Path(second["record"]).read_text()
