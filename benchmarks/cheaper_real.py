"""`--cheaper` on Banking77-8: from SmolLM3-3B with two fixed demos a label to a smaller embedded model.

    python benchmarks/cheaper_real.py DATA WORK [--models 135M,360M,1.7B]

DATA is as for public_data.py. WORK keeps the project and each step's result, so the same command goes on where it was
stopped. Prices are in proportion to parameters, and the margin is five points. The first half learns from labelled
rows and is gated on official test rows. The second has no labelled row: it learns from the served version's answers to
traffic, and is gated on other traffic, with the data set's labels standing in for a person's.

Instructions are frozen, as these models reflect slowly and badly, so the search picks demos.
"""

import argparse
import json
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import public_data
import yaml
from tables import table

from holdgate import Project

SERVED = "3B"
MODELS = {  # with their parameters in billions, which are also their dollars for a million tokens
    "3B": ("SmolLM3-3B", 3.08),
    "1.7B": ("SmolLM2-1.7B-Instruct", 1.71),
    "360M": ("SmolLM2-360M-Instruct", 0.362),
    "135M": ("SmolLM2-135M-Instruct", 0.135),
}
MARGIN = 0.05


def entry(size, address):
    name, price = MODELS[size]
    where = {"model": f"openai/{name}", "api_base": address} if address else {"model": f"local/{name}"}
    return where | {"params": {"max_tokens": 16}, "price": {"input": price, "output": price}}


def set_up(root, options):
    """Two tasks with one prompt. Gives the traffic, whose labels holdgate is not shown."""
    rng = random.Random(options.seed)
    train, test = (public_data.banking(options.data, part) for part in ("train", "test"))
    for rows in (train, test):
        rng.shuffle(rows)
    demos = [[row for row in train if row["intent"] == label][turn] for turn in (0, 1) for label in public_data.INTENTS]
    train = [row for row in train if row not in demos]
    if not (root / "ready").exists():
        shutil.rmtree(root, ignore_errors=True)
        project, prompt = Project.init(root), public_data.PROMPTS["banking"]
        project.add("labelled", train[: options.train], heldout=test[: options.rows], inputs="text", outputs="intent")
        policy = yaml.safe_load((root / "holdgate.yaml").read_text())
        task = policy["tasks"]["labelled"] | {"model": SERVED, "freedom": "frozen", "gate": {"margin": MARGIN}}
        task["compile"] = {"pick_demos": not options.fixed_demos, "pick_live_rows": True, "seed": options.seed}
        task["compile"] |= {"embedding_model": options.embedding} if options.embedding else {}
        models = {size: entry(size, options.address) for size in MODELS}
        policy |= {"mlflow": "off", "models": models, "tasks": {"labelled": task, "traffic": task}}
        (root / "holdgate.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(policy)), sort_keys=False))
        for name in policy["tasks"]:
            (root / "compile" / name).mkdir(exist_ok=True)
            (root / "compile" / name / "prompt.yaml").write_text(
                yaml.safe_dump({"instructions": prompt, "demos": demos})
            )
            project.task(name).baseline()
        (root / "ready").touch()
    # A quarter of the calls go to answering traffic. The rest of it is for the gate.
    return train[: options.traffic_calls // 4 + options.rows]


def once(path, step):
    if not path.exists():
        started = time.monotonic()
        path.write_text(json.dumps(step().to_dict() | {"seconds": time.monotonic() - started}))
    return json.loads(path.read_text())


def gate_with_labels(task, candidate, rows):
    truth = {row["text"]: row["intent"] for row in rows}
    result = task.gate(candidate, traffic=[{"text": text} for text in truth])
    while result.verdict == "waiting":
        asked = [row for row in task.queue().rows if row.given is None]
        task.label(data=[{"id": row.id, "intent": truth[row.inputs["text"]]} for row in asked])
        result = task.resume()
    return result


def seconds_a_row(root):
    """The median reply of each model in the gate on held-out rows."""
    if not (path := root / ".holdgate" / "gate-cache.sqlite").exists():
        return {}
    with closing(sqlite3.connect(path)) as cache:
        replies = [json.loads(reply) for [reply] in cache.execute("SELECT reply FROM replies_2")]
    models = sorted({reply["model"] for reply in replies})
    return {model: median(reply["seconds"] for reply in replies if reply["model"] == model) for model in models}


def line(name, compiled, gated):
    chosen = next((each for each in compiled["frontier"] if each["is_chosen"]), None)
    costs = gated["cost_a_row"]  # a verdict that is no pass shows none, so the search's own measure stands in
    share = (
        f"{costs['candidate'] / costs['control']:.3f}" if costs else chosen and f"{chosen['share']:.3f} in the search"
    )
    gain = gated["interval"] and "{:+.1f} ({:+.1f} to {:+.1f})".format(
        *(100 * x for x in (gated["delta"], *gated["interval"]))
    )
    cells = [name, chosen and chosen["model"], f"{gated['verdict']}, as {gated['goal']}", share, gain]
    minutes = (compiled["seconds"] + gated["seconds"]) / 60
    return [*cells, gated["rows_used"], gated["labels_used"], compiled["calls"], f"{minutes:.1f}"]


def main(options):
    work, names = options.work.resolve(), options.models.split(",")
    work.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CONFIG_HOME"] = str(work / "config")  # for a signing key of its own
    traffic = set_up(root := work / "project", options)
    labelled, unlabelled = (Project(root).task(name) for name in ("labelled", "traffic"))
    halves = {}
    if "labelled" in options.halves:
        found = once(work / "compile.json", lambda: labelled.compile(cheaper=names, max_calls=options.calls))
        halves["Labelled rows"] = found, once(work / "gate.json", lambda: labelled.gate(found["candidate"]))
    if "traffic" in options.halves:
        inputs = [{"text": row["text"]} for row in traffic]
        taught = once(
            work / "traffic-compile.json",
            lambda: unlabelled.compile(cheaper=names, traffic=inputs, max_calls=options.traffic_calls),
        )
        gated = once(work / "traffic-gate.json", lambda: gate_with_labels(unlabelled, taught["candidate"], traffic))
        halves["Traffic alone"] = taught, gated
    header = ["From", "Chosen", "Verdict", "Cost ratio", "Points gained", "Rows", "Labels", "Search calls", "Minutes"]
    print(table(header, [line(name, *results) for name, results in halves.items()]))
    print(table(["Model", "Seconds a row"], [[name, f"{each:.2f}"] for name, each in seconds_a_row(root).items()]))
    offers = [
        [name, each["model"], *(f"{each[key]:.3f}" for key in ("score", "gain", "share", "chance")), each["rows"]]
        for name, (compiled, _) in halves.items()
        for each in compiled["frontier"]
    ]
    print(table(["From", "Model", "Score", "Gain", "Cost ratio", "Chance of a pass", "Rows"], offers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--models", default="360M", help="among 135M, 360M and 1.7B; give 250 more calls for each")
    parser.add_argument("--halves", default="labelled,traffic")
    parser.add_argument("--rows", type=int, default=200, help="for each gate; the test set has 320")
    parser.add_argument("--train", type=int, default=600, help="training and dev rows of the first half")
    parser.add_argument("--calls", type=int, default=320, help="for the first half's search")
    parser.add_argument("--traffic-calls", type=int, default=440, help="for the second half's")
    parser.add_argument("--fixed-demos", action="store_true", help="pick no demos for each input")
    parser.add_argument("--embedding", metavar="MODEL", help="pick them by meaning")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--address", help="an OpenAI-compatible endpoint, in place of the embedded models")
    main(parser.parse_args())
