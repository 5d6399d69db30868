"""Steps of a search overlap, and its path does not depend on which reply comes first."""

import asyncio
import json
import random
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from support import routing
from support.team import TASK

from holdgate.artifact.version import Text
from holdgate.models.pace import RANK, Pace
from holdgate.search.candidate import Candidate
from holdgate.search.rebase import rebased
from holdgate.search.schedule import Schedule


def fallible(request):
    """A reflection learns one topic at most and some replies slip, so the search takes many steps."""
    luck = random.Random(str(request))
    if routing.is_reflection(request):
        old = request["messages"][0]["content"].split("```")[1].strip().split("\n")
        new = [line for line in routing.answer(request).strip("`\n").split("\n") if line not in old]
        return "```\n" + "\n".join(old + new[:1]) + "\n```"
    return "unsure" if luck.random() < 0.2 else routing.answer(request)


@pytest.mark.parametrize("cap", [[], ["--max-cost", 0.25]], ids=["calls", "cost"])
def test_the_path_is_the_same_whichever_reply_comes_first(team, provider, cap):
    price = {"price": {"input": 0, "output": 100}, "params": {"max_tokens": 5}}
    model = {"model": "openai/small", "api_base": provider.address, **price}
    team.configure(models=dict.fromkeys(["default", "reflection"], model))
    team.configure_task(compile={"max_demos": 2, "pick_demos": False})
    paths = []
    for seed in range(2):

        def answer(request, seed=seed):
            time.sleep(0.03 if random.Random(f"{seed}{request}").random() < 0.05 else 0)
            return fallible(request)

        provider.answer, provider.requests = answer, []
        for cache in team.root.glob(".holdgate/compile-cache*"):
            cache.unlink()
        compiled = team("compile", TASK, "--max-calls", 600, *cap)
        sent = Counter(map(json.dumps, provider.requests))
        assert (compiled["outcome"], compiled["cached"], max(sent.values())) == ("improved", 0, 1)
        assert 400 < compiled["calls"] == len(sent) <= (500 if cap else 600)
        paths.append((sent, json.loads(Path(compiled["record"]).read_text())["drafts"]))
    assert paths[0] == paths[1]


def test_the_next_reflections_do_not_wait_for_a_race(team, provider):
    """A reply to a dev row is held back until a reflection comes, which a search of barriers would never send."""
    team.configure_task(compile={"max_demos": 0})
    dev, reflected, held = (team.folder / "dev.jsonl").read_text(), threading.Event(), []

    def answer(request):
        system, text = (request["messages"][index]["content"] for index in (0, -1))
        if routing.is_reflection(request):
            if text.split("```")[1].count(" means ") > 4:
                reflected.set()
        elif system.count(" means ") > 4 and text in dev and not held:
            held.append(None)
            held[0] = reflected.wait(10)
        return fallible(request)

    provider.answer = answer
    team("compile", TASK, "--max-calls", 700)
    assert held == [True]


def test_steps_take_turns_by_the_size_of_what_they_wait_for():
    schedule, order = Schedule(), []

    def step(name, *batches):
        for calls in batches:
            schedule.wait(calls)
            order.append(name)

    schedule.begin(lambda: step("race", 64))
    schedule.begin(lambda: step("run", 1, 4, 36))
    schedule.finish()
    assert order == ["run", "run", "race", "run"]


def test_a_free_slot_goes_to_the_smallest_batch_and_none_is_lost_to_a_caller_who_leaves():
    async def order():
        pace, started = Pace("model", 1, None), []

        async def call(name, rank):
            RANK.set(rank)
            async with pace.turn():
                started.append(name)

        async with pace.turn():
            ranks = {"race": 70, "early leaver": 1, "late leaver": 2, "first": 5, "second": 5}
            calls = {name: asyncio.create_task(call(name, rank)) for name, rank in ranks.items()}
            await asyncio.sleep(0)
            calls["early leaver"].cancel()
        calls["late leaver"].cancel()  # as the slot is handed to it
        await asyncio.wait_for(asyncio.gather(*calls.values(), return_exceptions=True), 10)
        return started

    assert asyncio.run(order()) == ["first", "second", "race"]


def test_an_edit_is_carried_over_to_a_new_best():
    def child(parent, instructions, demos=()):
        return Candidate(0, {"prompt": Text(instructions, list(demos))}, parent, "", frozenset())

    start = child(None, "a\nb")
    best = child(child(start, "a\nb", [{"text": "x"}]), "a\nb\nc", [{"text": "x"}])
    assert rebased(child(start, "z\na\nb"), best) == {"prompt": Text("z\na\nb\nc", [{"text": "x"}])}
    assert rebased(child(start, "a\nb", [{"text": "y"}]), best) == {"prompt": Text("a\nb\nc", [{"text": "y"}])}
