"""Spoils some of Banking77's labels, and counts how many of them `eval` finds.

    python benchmarks/suspects.py DATA
    python benchmarks/suspects.py DATA --model local/SmolLM2-360M-Instruct --seeds 1

DATA holds `banking77/` from github.com/PolyAI-LDN/task-specific-datasets (CC-BY-4.0; Casanueva et al. 2020).

The rows go through `add` and `eval`, on training and on dev rows. Then `correct` puts the labels right, and `eval` runs
again. With --model, that one answers, on eight intents. Without it a simulated model does: a classifier that has learnt
from the official test rows, with noise and favourite labels added until it has the accuracy wanted. So it errs on
confusable labels, and on the same rows as the classifier that `eval` uses.
"""

import argparse
import csv
import os
import re
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from public_data import INTENTS
from tables import table

from holdgate import Project
from holdgate.data.rows import Row
from holdgate.labels.classifier import Classifier, classes_of, features_of

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.provider import Provider


@dataclass(frozen=True)
class World:
    name: str
    accuracy: float = 0.75  # of the simulated model
    intents: str = "|".join(INTENTS)  # a pattern for their names
    rows: int = 1000
    thinning: float = 1.0  # each intent has this share of the rows of the one before
    spoilt_into: str = "any"  # other label, or the "confusable" one, or the "next" in the alphabet
    letters: dict | None = None


WORLDS = [
    *(World("Eight intents", accuracy) for accuracy in (0.2, 0.5, 0.75, 0.9)),
    World("Only 150 rows", rows=150),
    World("Each intent half as common as the last", thinning=0.5),
    World("Seven intents, all about top-ups", intents=".*top_up.*"),
    World("All 77 intents, 3,000 rows", intents=".*", rows=3000),
    World("Spoilt into the most confusable label", spoilt_into="confusable"),
    World("Each label spoilt into one fixed other", spoilt_into="next"),
    World("Letters swapped for Chinese signs, no spaces", letters={32: ""} | {97 + n: 0x4E00 + n for n in range(26)}),
]


def read(data, part, world):
    with (data / "banking77" / f"{part}.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if re.fullmatch(world.intents, row["category"])]
    texts = (row["text"].lower().translate(world.letters) if world.letters else row["text"] for row in rows)
    return {text.strip(): row["category"] for text, row in zip(texts, rows, strict=True)}


def drawn(data, world, rng):
    truth = read(data, "train", world)
    names = sorted(set(truth.values()))
    kept = [text for text, label in truth.items() if rng.random() < max(0.06, world.thinning ** names.index(label))]
    return {kept[index]: truth[kept[index]] for index in rng.permutation(len(kept))[: world.rows]}


def leanings(data, world, truth):
    """The labels, and each row's score for each by a classifier that has learnt from other rows."""
    pairs = [*truth.items(), *read(data, "test", world).items()]
    names, classes = classes_of([label for _, label in pairs])
    features = features_of([Row("", {"text": text}, {}, {}) for text, _ in pairs])
    classifier = Classifier(features, classes, np.ones(len(pairs), np.float32))
    return names, classes[: len(truth)], classifier.scores(np.arange(len(pairs)) < len(truth))


def trial(data, world, seed, options):
    rng = np.random.default_rng(seed)
    truth = drawn(data, world, rng)
    names, classes, scores = leanings(data, world, truth)
    noise = rng.gumbel(size=scores.shape) + 1.5 * rng.normal(size=len(names))
    tried = ((sharpness * scores + noise).argmax(axis=1) for sharpness in np.geomspace(0.005, 50, 100))
    answers = dict(zip(truth, min(tried, key=lambda each: abs((each == classes).mean() - world.accuracy)), strict=True))
    own = np.eye(len(names))[classes]
    appeal = {"any": rng.random(scores.shape), "confusable": scores, "next": np.roll(own, 1, axis=1)}
    others = np.where(own, -np.inf, appeal[world.spoilt_into])
    is_spoilt = rng.permutation(len(truth)) < options.share * len(truth)
    given = np.where(is_spoilt, others.argmax(axis=1), classes)
    rows = [{"text": text, "intent": names[label]} for text, label in zip(truth, given, strict=True)]
    with (
        Provider(lambda request: names[answers[request["messages"][-1]["content"]]]) as provider,
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
    ):
        os.environ["XDG_CONFIG_HOME"] = scratch  # for the signing key
        model = {"model": options.model} if options.model else {"model": "simulated", "api_base": provider.address}
        project = Project.init("project", **model)
        with Path("project/holdgate.yaml").open("a") as policy:
            policy.write('mlflow: "off"\n')
        prompt = f"Classify the customer's message. Reply with one of: {', '.join(names)}."
        task = project.add("intent", rows, inputs=["text"], outputs=["intent"], prompt=prompt, seed=seed)
        return counted(task, truth)


def counted(task, truth):
    def true_label(row):
        return truth[row.inputs["text"]]

    def spoilt(rows):
        return [row for row in rows if row.expected["intent"] != true_label(row)]

    counts = {side: Counter() for side in ("dev", "train")}
    results = {side: task.evaluate("prompt", on=side) for side in counts}
    task.correct(data=[{"id": row.id, "intent": true_label(row)} for each in results.values() for row in each.rows])
    for side, result in results.items():
        failing, clean = [row for row in result.rows if row.score < 1], task.evaluate("prompt", on=side)
        counts[side].update(
            rows=len(result.rows),
            right=sum(row.score for row in clean.rows),
            spoilt=len(spoilt(result.rows)),
            suspects=len(result.suspects),
            found=len(spoilt(result.suspects)),
            failing=len(failing),
            failing_spoilt=len(spoilt(failing)),
            clean_suspects=len(clean.suspects),
        )
    return counts


def figures(counts):
    def share(part, whole):
        return f"{counts[part] / counts[whole]:.0%}" if counts[whole] else "-"

    return [
        f"{counts['rows']:,}",
        share("right", "rows"),
        counts["spoilt"],
        counts["suspects"],
        share("found", "suspects"),
        share("found", "spoilt"),
        share("failing_spoilt", "failing"),
        counts["clean_suspects"],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="as in holdgate.yaml; without it, a simulated one answers")
    parser.add_argument("--rows", type=int, default=1000, help="for --model; three fifths of them are evaluated")
    parser.add_argument("--share", type=float, default=0.08, help="of the labels, to spoil")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    lines = []
    for world in [World("Eight intents", rows=options.rows)] if options.model else WORLDS:
        trials = [trial(options.data.resolve(), world, seed, options) for seed in range(options.seeds)]
        dev, train = (sum((each[side] for each in trials), Counter()) for side in ("dev", "train"))
        parts = {", dev": dev, ", train": train} if options.model else {}
        lines += [[world.name + name, *figures(counts)] for name, counts in (parts | {"": dev + train}).items()]
    print(f"{options.model or 'A simulated model'}; {options.share:.0%} spoilt; sums over {options.seeds} seeds.\n")
    header = ["Data", "Rows", "Model's accuracy", "Spoilt", "Suspects", "Suspects that are spoilt"]
    header += ["Spoilt that are found", "Failing rows that are spoilt", "Suspects with none spoilt"]
    print(table(header, lines))


if __name__ == "__main__":
    main()
