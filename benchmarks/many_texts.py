"""Whether compile finds the few texts at fault among many, beside searches in which the texts take turns.

    python benchmarks/many_texts.py [--seeds 10] [--max-calls 1000]

Every model is simulated (tests/support/many_texts.py). Each run goes through the command line, sandbox and gate.
Scores and calls are medians.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from tables import table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.many_texts import ConfusedTools, TwoPrompts, VagueField, changed_texts
from support.provider import Provider
from support.team import TASK, Team

WORLDS = {
    "Two confused tools of eight": ConfusedTools,
    "One vague field": VagueField,
    "The first of two prompts": TwoPrompts,
    "The second of two prompts": partial(TwoPrompts, weak=("decide",)),
}
# The optimizer's process imports a task's metric.py. This one gives the default search a rota in place of its choice.
TAKING_TURNS = """
from itertools import count
from holdgate.search.instructions import InstructionProposer

turns = count(1)

def step(self):
    names = list(self._state.base.texts)
    self._drafts.step(names[-next(turns) % len(names)])
    self._state.stats["instructions"].has_untried = True  # so that every text gets its turn, budget allowing

InstructionProposer.step = step
from holdgate.scorers.builtin import exact, field_accuracy  # the metric stays the built-in one
"""


def run(world_name, noise, way, max_calls, seed):
    """Whether the gate passed, whether exactly the texts at fault changed, the score, calls to the winner, and all."""
    world = WORLDS[world_name](seed, noise, count=600)
    with tempfile.TemporaryDirectory() as folder, Provider(world.answer) as provider:
        os.environ.update(XDG_CONFIG_HOME=f"{folder}/config", XDG_CACHE_HOME=f"{folder}/cache")
        team = world.start(Team(Path(folder, "project"), provider))
        team.configure_task(compile={"max_demos": 0, "seed": seed, "max_calls": max_calls})
        if way == "taking turns":
            (team.folder / "metric.py").write_text(TAKING_TURNS)
        compiled = team("compile", TASK)
        try:
            passed = team("gate", TASK)["verdict"] == "pass"
        except AssertionError as error:
            assert str(error).startswith("exit 1:"), error
            passed = False
        is_exact = changed_texts(team, compiled).keys() == world.at_fault
        return passed, is_exact, compiled["score"], compiled["trajectory"][-1]["calls"], compiled["calls"]


def main(seeds, max_calls, noises, worlds):
    rows = []
    with ProcessPoolExecutor(2) as pool:
        for world in worlds:
            for noise in noises:
                for way in ("by blame", "taking turns"):
                    runs = pool.map(partial(run, world, noise, way, max_calls), range(seeds))
                    passed, exact, scores, *calls = zip(*runs, strict=True)
                    counts = [f"{sum(each)} of {seeds}" for each in (passed, exact)]
                    medians = [f"{median(scores):.2f}", *(f"{median(each):.0f}" for each in calls)]
                    rows.append([world, f"{noise:.0%}", way, *counts, *medians])
                    print(rows[-1], file=sys.stderr, flush=True)
    heads = [
        "At fault",
        "Noise",
        "Search",
        "Gate passed",
        "Exactly those changed",
        "Score",
        "Calls to the best",
        "All calls",
    ]
    print(table(heads, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--max-calls", type=int, default=1000)
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.05])
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    arguments = parser.parse_args()
    main(arguments.seeds, arguments.max_calls, arguments.noise, arguments.worlds)
