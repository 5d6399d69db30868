"""holdgate's compile beside its peers, with embedded models, on rows of public data that none of them sees.

    python benchmarks/real_models.py DATA RESULTS [--tasks banking77,antonyms] [--optimizers holdgate,CAPO] [--seeds 3]

Each finished cell is a file in RESULTS, so the same command goes on where it stopped. Cells run seed by seed, and the
table holds a seed only once every optimizer has finished it on that task. `--minutes 0` prints just the table.
DATA is as for public_data.py. CAPO needs `pip install promptolution`, and is left out without it.
"""

import argparse
import json
import random
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean

import public_data
from metered import Metered, post
from optimizers import OPTIMIZERS, Job, capo, knn_few_shot
from tables import table

from holdgate import Score
from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Output
from holdgate.artifact.version import default_template
from holdgate.models.embedded.server import running
from holdgate.scorers.builtin import exact

RULES = ["antonyms", "first_word_letter", "larger_animal", "singular_to_plural"]
KEPT_BACK = "num_to_verbal"  # no model was run on it while the search was tuned
SMALL_GEPA = "GEPA, 20 validation rows"
WITH_DEMOS = ["holdgate", SMALL_GEPA, "MIPROv2", "KNNFewShot", "CAPO"]


def filled_slots(expected, output, inputs):
    """Of the slots that the label or the answer fills, the share that is right."""
    due, given = ({name: str(each[name] or "").strip().casefold() for name in expected} for each in (expected, output))
    filled = [name for name in due if due[name] or given[name]]
    wrong = [
        f"{name} should be {expected[name] or 'null'}, not {output[name] or 'null'}."
        for name in filled
        if due[name] != given[name]
    ]
    return Score(1 - len(wrong) / len(filled) if filled else 1, " ".join(wrong) or "Correct.")


@dataclass
class Task:
    job: Job
    heldout: list[dict]
    budget: int
    model: str
    optimizers: list[str]


def start(inputs, outputs, prompt, max_tokens):
    params = {"max_tokens": max_tokens, "temperature": 0}
    return Chat(
        "task", "openai/task", inputs, outputs, default_template(inputs), prompt, params=params, constraint="grammar"
    )


def by_intent(rows, count, rng):
    """So many of each intent, in turns, so that any first part of them is balanced."""
    intents = defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        intents[row["intent"]].append(row)
    return [each[turn] for turn in range(count) for each in intents.values()]


def banking77(options, seed):
    """Ten rows of each of the 77 intents: eight for training, and two as dev rows."""
    test, train = (public_data.banking(options.data, part, None) for part in ("test", "train"))
    heldout = by_intent(test, 40, random.Random(0))[: options.heldout or 154]
    texts, intents = {row["text"] for row in heldout}, sorted({row["intent"] for row in train})
    rows = by_intent([row for row in train if row["text"] not in texts], 10, random.Random(seed))
    first = start(["text"], {"intent": Output("enum", intents)}, public_data.routing_prompt(intents), 24)
    job = Job(first, rows[: 8 * 77], rows[8 * 77 :], exact, 16, 1, {"max_tokens": 200})
    return Task(job, heldout, options.budget or 120, options.model, WITH_DEMOS)


def restaurant8k(options, seed):
    """Only rows that fill a slot are used, so an answer that is always empty scores 0."""
    test = [row for row in public_data.restaurant(options.data, "test") if any(map(row.get, public_data.SLOTS))]
    heldout = test[: options.heldout or 60]
    texts = {row["text"] for row in heldout}
    train = [row for row in public_data.restaurant(options.data, "train") if row["text"] not in texts]
    rows = random.Random(seed).sample([row for row in train if any(map(row.get, public_data.SLOTS))], 300)
    outputs = dict.fromkeys(public_data.SLOTS, Output(optional=True))
    first = start(["asked", "text"], outputs, public_data.PROMPTS["restaurant"], 80)
    job = Job(first, rows[:240], rows[240:], filled_slots, 16, 1, {"max_tokens": 200})
    return Task(job, heldout, options.budget or 80, options.model, WITH_DEMOS)


def induction(rule, options, seed):
    """From an empty prompt and with no demos, so reflection must find the rule."""
    rows = public_data.induction(options.data, rule)
    heldout, rows = rows[: options.heldout or 40], random.Random(seed).sample(rows[-90:], 90)
    first = start(["input"], {"output": Output()}, "", 20)
    job = Job(first, rows[:60], rows[60:], exact, 0, 1, {"max_tokens": 400})
    return Task(job, heldout, options.budget or 120, options.thinker, ["holdgate", SMALL_GEPA])


TASKS = {"banking77": banking77, "restaurant8k": restaurant8k}
TASKS |= {rule: partial(induction, rule) for rule in [*RULES, KEPT_BACK, "active_to_passive", "diff", "sentiment"]}


@contextmanager
def serving(model, options):
    """Gives a function from a request to its completion. At temperature 0, a repeated one is not computed again."""
    if options.address:
        yield partial(post, options.address)
        return
    with running(model) as (address, key):
        remembered = cache(lambda body: post(address, json.loads(body), key))
        yield lambda request: (remembered if request.get("temperature") == 0 else remembered.__wrapped__)(
            json.dumps(request)
        )


def run_cell(task, optimizer, seed, complete, options):
    peers = OPTIMIZERS | {"KNNFewShot": partial(knn_few_shot, embedding=options.embedding), "CAPO": capo}
    job = replace(task.job, embedded="" if options.address else task.model, pick_demos=bool(task.job.max_demos))
    started = time.monotonic()
    with Metered(complete) as endpoint:
        best, _ = peers[optimizer](job, endpoint, task.budget, seed)
        calls, seconds = endpoint.calls.total(), time.monotonic() - started
        scores = [job.judge(best, row, endpoint.address)[2].value for row in task.heldout]
    return {
        "score": fmean(scores),
        "calls": calls,
        "seconds": seconds,
        "instructions": best.instructions,
        "scores": scores,
    }


def file_of(name, task, optimizer, seed, options):
    """Its name holds all that a result depends on, so cells of other sizes are never mixed in."""
    model = "mock" if options.address else task.model.rpartition("/")[2]
    by = options.embedding.rpartition("/")[2] if optimizer == "KNNFewShot" else ""
    return options.results / f"{name} {model} {task.budget} {len(task.heldout)} {optimizer}{by} {seed}.json"


def summary(cells, options):
    lines = []
    for name in options.tasks:
        files = {key[1:]: file for key, file in cells.items() if key[0] == name}
        optimizers = list(dict.fromkeys(optimizer for optimizer, _ in files))
        seeds = [seed for seed in range(options.seeds) if all(files[each, seed].exists() for each in optimizers)]
        for optimizer in optimizers if seeds else ():
            runs = [json.loads(files[optimizer, seed].read_text()) for seed in seeds]
            calls, score = (fmean(run[figure] for run in runs) for figure in ("calls", "score"))
            each = ", ".join(f"{run['score']:.1%}" for run in runs)
            lines.append([name, len(runs[0]["scores"]), optimizer, f"{calls:.0f}", f"{score:.1%}", each])
    return table(["Task", "Held-out rows", "Optimizer", "Calls", "Held-out score", "By seed"], lines)


def main(options):
    options.results.mkdir(parents=True, exist_ok=True)
    wanted = [each for each in options.optimizers if each != "CAPO" or find_spec("promptolution")]
    cells, stop = {}, time.monotonic() + 60 * options.minutes
    for seed, name in product(range(options.seeds), options.tasks):
        task = TASKS[name](options, seed)
        files = {
            each: file_of(name, task, each, seed, options) for each in task.optimizers if each.split(",")[0] in wanted
        }
        cells |= {(name, optimizer, seed): file for optimizer, file in files.items()}
        todo = [optimizer for optimizer, file in files.items() if not file.exists()]
        if not todo or time.monotonic() >= stop:
            continue
        with serving(task.model, options) as complete:
            for optimizer in todo:
                result = run_cell(task, optimizer, seed, complete, options)
                (unfinished := files[optimizer].with_suffix(".part")).write_text(json.dumps(result))
                unfinished.replace(files[optimizer])
                print(f"{files[optimizer].stem}: {result['score']:.1%} in {result['calls']} calls", file=sys.stderr)
    print(summary(cells, options))


if __name__ == "__main__":
    names = partial(str.split, sep=",")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", type=names, default=["banking77", "restaurant8k", *RULES], help=f"of {[*TASKS]}")
    parser.add_argument("--optimizers", type=names, default=["holdgate", "GEPA", "MIPROv2", "KNNFewShot", "CAPO"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, help="calls for each optimizer, in place of each task's own")
    parser.add_argument("--heldout", type=int, help="rows, in place of each task's own")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no task after so long")
    parser.add_argument("--model", default="local/SmolLM2-360M-Instruct", help="for the tasks with demos")
    parser.add_argument("--thinker", default="local/SmolLM3-3B", help="answers and reflects on the rules")
    parser.add_argument("--embedding", default="", help="a sentence encoder for KNNFewShot, in place of TF-IDF")
    parser.add_argument("--address", help="an OpenAI-compatible mock, in place of the embedded models")
    main(parser.parse_args())
