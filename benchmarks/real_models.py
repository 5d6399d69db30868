"""holdgate's compile beside its peers, with embedded models, on rows of public data that none of them sees.

    python benchmarks/real_models.py DATA RESULTS [--tasks banking77,antonyms] [--optimizers holdgate,CAPO] [--seeds 3]

Each finished cell is a file in RESULTS, so the same command goes on where it stopped. Each seed has its own training
rows and held-out rows. `--minutes 0` prints just the table.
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
from statistics import fmean, stdev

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
SMALL_GEPA, BY_MEANING = "GEPA, 20 validation rows", ", with embeddings"
PEERS = OPTIMIZERS | {"KNNFewShot": knn_few_shot, "CAPO": capo, "None": lambda job, *_: (job.start, 0.0)}
WITHOUT_DEMOS = ["None", "holdgate", SMALL_GEPA]
WITH_DEMOS = [*WITHOUT_DEMOS, "MIPROv2", "CAPO", "KNNFewShot", f"holdgate{BY_MEANING}", f"KNNFewShot{BY_MEANING}"]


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


def part_of(rows, count, seed):
    if len(part := rows[seed * count : (seed + 1) * count]) < count:
        sys.exit(f"There are {len(rows)} rows to hold out, which is too few for {count} with each seed.")
    return part


def banking77(options, seed):
    """Ten rows of each of the 77 intents: six for training and four as dev rows, about as `add` splits them."""
    test, train = (public_data.banking(options.data, part, None) for part in ("test", "train"))
    heldout = part_of(by_intent(test, 40, random.Random(0)), options.heldout or 154, seed)
    texts, intents = {row["text"] for row in heldout}, sorted({row["intent"] for row in train})
    rows = by_intent([row for row in train if row["text"] not in texts], 10, random.Random(seed))
    first = start(["text"], {"intent": Output("enum", intents)}, public_data.routing_prompt(intents), 24)
    job = Job(first, rows[: 6 * 77], rows[6 * 77 :], exact, 16, 1, {"max_tokens": 200})
    return Task(job, heldout, options.budget or 120, options.model, WITH_DEMOS)


def restaurant8k(options, seed):
    """Only rows that fill a slot are used, so an answer that is always empty scores 0."""
    test = [row for row in public_data.restaurant(options.data, "test") if any(map(row.get, public_data.SLOTS))]
    heldout = part_of(test, options.heldout or 60, seed)
    texts = {row["text"] for row in heldout}
    train = [row for row in public_data.restaurant(options.data, "train") if row["text"] not in texts]
    rows = random.Random(seed).sample([row for row in train if any(map(row.get, public_data.SLOTS))], 300)
    outputs = dict.fromkeys(public_data.SLOTS, Output(optional=True))
    first = start(["asked", "text"], outputs, public_data.PROMPTS["restaurant"], 80)
    job = Job(first, rows[:175], rows[175:], filled_slots, 16, 1, {"max_tokens": 200})
    return Task(job, heldout, options.budget or 100, options.model, WITH_DEMOS)


def induction(rule, options, seed):
    """From an empty prompt and with no demos, so reflection must find the rule."""
    rows = public_data.induction(options.data, rule)
    heldout, rows = part_of(rows[:-90], options.heldout or 40, seed), random.Random(seed).sample(rows[-90:], 90)
    first = start(["input"], {"output": Output()}, "", 20)
    job = Job(first, rows[:60], rows[60:], exact, 0, 1, {"max_tokens": 400})
    return Task(job, heldout, options.budget or 120, options.thinker, WITHOUT_DEMOS)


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
    job = replace(
        task.job,
        embedded="" if options.address else task.model,
        pick_demos=bool(task.job.max_demos),
        embedding=options.embedding if optimizer.endswith(BY_MEANING) else "",
    )
    with Metered(complete) as endpoint:
        best, _ = PEERS[optimizer.removesuffix(BY_MEANING)](job, endpoint, task.budget, seed)
        calls = endpoint.calls.total()
        scores = [job.judge(best, row, endpoint.address)[2].value for row in task.heldout]
    demos = {"fixed": len(best.demos), "picked": best.picks}
    return {"calls": calls, "instructions": best.instructions, "demos": demos, "scores": scores}


def file_of(name, task, optimizer, seed, options):
    """Its name holds all that a result depends on, so cells of other sizes are never mixed in."""
    model = "mock" if options.address else task.model.rpartition("/")[2]
    by = f" {options.embedding.rpartition('/')[2]}" if optimizer.endswith(BY_MEANING) else ""
    return options.results / f"{name} {model} {task.budget} {len(task.heldout)} {optimizer}{by} {seed}.json"


def summary(cells):
    """Each score is paired, row by row, with that of holdgate: by meaning if the peer picks so too."""
    runs = defaultdict(dict)
    for (name, optimizer, seed), file in cells.items():
        if file.exists():
            runs[name, optimizer][seed] = json.loads(file.read_text())
    lines = []
    for (name, optimizer), by_seed in runs.items():
        own = runs.get((name, f"holdgate{BY_MEANING * optimizer.endswith(BY_MEANING)}"), {})
        pairs = [zip(own[seed]["scores"], by_seed[seed]["scores"], strict=True) for seed in own.keys() & by_seed]
        leads = [100 * (ours - theirs) for each in pairs for ours, theirs in each if own is not by_seed]
        lead = f"{fmean(leads):+.1f} ±{stdev(leads) / len(leads) ** 0.5:.1f}" if leads else ""
        scores, calls = zip(*((fmean(run["scores"]), run["calls"]) for run in by_seed.values()), strict=True)
        each = ", ".join(f"{score:.0%}" for score in scores)
        lines.append([name, optimizer, f"{fmean(calls):.0f}", f"{fmean(scores):.1%}", each, lead])
    return table(["Task", "Optimizer", "Calls", "Held-out score", "By seed", "holdgate's lead, in points"], lines)


def main(options):
    options.results.mkdir(parents=True, exist_ok=True)
    wanted = [each for each in options.optimizers if each != "CAPO" or find_spec("promptolution")]
    cells, stop = {}, time.monotonic() + 60 * options.minutes
    for seed, name in product(range(options.seeds), options.tasks):
        task = TASKS[name](options, seed)
        optimizers = [each for each in task.optimizers if options.embedding or not each.endswith(BY_MEANING)]
        files = {each: file_of(name, task, each, seed, options) for each in optimizers if each.split(",")[0] in wanted}
        cells |= {(name, optimizer, seed): file for optimizer, file in files.items()}
        todo = [optimizer for optimizer, file in files.items() if not file.exists()]
        if not todo or time.monotonic() >= stop:
            continue
        with serving(task.model, options) as complete:
            for optimizer in todo:
                result = run_cell(task, optimizer, seed, complete, options)
                (unfinished := files[optimizer].with_suffix(".part")).write_text(json.dumps(result))
                unfinished.replace(files[optimizer])
                print(f"{files[optimizer].stem}: {fmean(result['scores']):.1%}", file=sys.stderr)
    print(summary(cells))


if __name__ == "__main__":
    names = partial(str.split, sep=",")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--tasks", type=names, default=["banking77", "restaurant8k", *RULES], help=f"of {[*TASKS]}")
    parser.add_argument("--optimizers", type=names, default=[each.split(",")[0] for each in PEERS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, help="calls for each optimizer, in place of each task's own")
    parser.add_argument("--heldout", type=int, help="rows, in place of each task's own")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no task after so long")
    parser.add_argument("--model", default="local/SmolLM2-360M-Instruct", help="for the tasks with demos")
    parser.add_argument("--thinker", default="local/SmolLM3-3B", help="answers and reflects on the rules")
    parser.add_argument("--embedding", default="", help="a sentence encoder, for a second run of those that pick demos")
    parser.add_argument("--address", help="an OpenAI-compatible mock, in place of the embedded models")
    main(parser.parse_args())
