"""Slow replies hold up no other call, and change no verdict."""

import json
import random
import shutil
import threading
import time
from copy import copy as copy_of
from pathlib import Path

import pytest
from support import routing
from support.team import TASK, read_rows


def bodies(provider):
    return [json.dumps(request) for request in provider.requests]


@pytest.mark.parametrize("command", [("gate", TASK), ("eval", TASK, "served", "candidate", "--on", "train")])
def test_one_slow_reply_does_not_hold_up_later_rows(team, command):
    team.propose(routing.FIRST_PROMPT + " Please.")
    gone_on, held_until = threading.Event(), []
    first = threading.Lock()
    first_batches = 50 if command[0] == "gate" else len(read_rows(team.folder / "train.jsonl"))

    def answer(request):
        if first.acquire(blocking=False):
            held_until.append(gone_on.wait(20))
        elif len(team.provider.requests) > first_batches:
            gone_on.set()
        return routing.answer(request)

    team.provider.requests.clear()
    team.provider.answer = answer
    result = team(*command, expect=int(command[0] == "gate"))
    assert held_until == [True]
    assert result["calls"] == len(set(bodies(team.provider))) == len(team.provider.requests)


def test_the_verdict_does_not_depend_on_which_reply_comes_first(team, tmp_path):
    team.propose(routing.prompt_knowing(4))
    seen = []
    for seed in range(3):
        delays = random.Random(seed)

        def answer(request, delays=delays):
            time.sleep(min(0.2, 0.002 * delays.lognormvariate(0, 1.5)))
            return "" if random.Random(json.dumps(request)).random() < 0.1 else routing.answer(request)

        copy = copy_of(team)
        copy.root = Path(shutil.copytree(team.root, tmp_path / str(seed)))
        team.provider.answer = answer
        verdict = copy("gate", TASK)
        seen.append([verdict[key] for key in ("verdict", "delta", "interval", "rows_used", "failures", "path")])
    assert seen[0] == seen[1] == seen[2]
