"""How well and how quickly demos are picked, with no language model.

    python benchmarks/picking.py DATA [--seeds 3] [--test-rows 1000] [--timed-rows 2000] [--embedding MODEL]

DATA is as for public_data.py. A right pick has the test row's intent or, on restaurant8k, fills the same slots.
"""

import argparse
import csv
import json
import random
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean, median

import public_data

from holdgate.artifact.bank import Bank
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_version
from holdgate.artifact.outputs import Output

PICKS = 8
ROOT = Path(__file__).parents[1]


def banking(data, part):
    with (data / "banking77" / f"{part}.csv").open(encoding="utf-8", newline="") as file:
        return [{"text": row["text"], "intent": row["category"]} for row in csv.DictReader(file)]


def of_intents(rows):
    return {"intent": Output("enum", tuple(sorted({row["intent"] for row in rows})))}


def banking_task(data, rng, test_rows):
    by_intent = defaultdict(list)
    for row in banking(data, "train"):
        by_intent[row["intent"]].append(row)
    train = [row for rows in by_intent.values() for row in rng.sample(rows, 10)]
    return train, rng.sample(banking(data, "test"), test_rows), ["text"], of_intents(train)


def restaurant_task(data, rng, test_rows):
    train, test = rng.sample(public_data.restaurant(data, "train"), 400), public_data.restaurant(data, "test")
    return train, test[:test_rows], ["asked", "text"], dict.fromkeys(public_data.SLOTS, Output(optional=True))


def example_task(data, rng, test_rows):
    """On its dev rows, so that the held-out ones stay unread."""
    paths = (ROOT / f"compile/support-intent/{side}.jsonl" for side in ("train", "dev"))
    train, dev = ([json.loads(line) for line in path.read_text().splitlines()] for path in paths)
    return train, dev, ["text"], of_intents(train)


def rates(train, test, inputs, outputs, embedding, *, uses_labels):
    """How often the best pick, the commonest answer among the picks, and any pick is right."""

    def answer(row):
        return tuple(row[name] if output.values else row[name] is None for name, output in outputs.items())

    picker, hits = Bank.of(train, embedding).picker(inputs, {}, outputs if uses_labels else {}), []
    for row in test:
        picked = [answer(train[position]) for position in reversed(picker.pick(row, PICKS))]
        hits.append([answer(row) in each for each in (picked[:1], Counter(picked).most_common(1)[0][:1], picked)])
    return [fmean(column) for column in zip(*hits, strict=True)]


def times(data, size, embedding):
    """Milliseconds to load and index a version, for its first request, and for later ones: median and 99th of 100."""
    rows, test = random.Random(0).sample(banking(data, "train"), size), banking(data, "test")[::10]
    stored = Chat("task", "model", ["text"], of_intents(rows), "{{text}}", picks=PICKS, bank=Bank.of(rows, embedding))
    stored, marks = stored.data, [time.perf_counter()]
    (version := load_version(stored, "the benchmark")).prepare()
    marks.append(time.perf_counter())
    for row in test:
        version.request({"text": row["text"]})
        marks.append(time.perf_counter())
    load, first, *later = (1000 * (end - start) for start, end in zip(marks, marks[1:], strict=False))  # noqa: RUF007
    return load, first, median(later), sorted(later)[len(later) * 99 // 100]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test-rows", type=int, default=1000)
    parser.add_argument("--timed-rows", type=int, default=2000)
    parser.add_argument("--embedding")
    options, likenesses = parser.parse_args(), {"Spelling": ""}
    if options.embedding:
        from holdgate.artifact.meaning.pins import pin

        likenesses["Embeddings"] = pin(options.embedding)
    print("| By | Load, ms | First request, ms | Median request, ms | 99th percentile, ms |\n" + "| --- " * 5 + "|")
    for name, embedding in likenesses.items():
        print(f"| {name} |", *(f"{each:.2f} |" for each in times(options.data, options.timed_rows, embedding)))
    print(f"\n| Data | By | Best pick | Vote of {PICKS} | Any of {PICKS} |\n" + "| --- " * 5 + "|")
    for title, task in {
        "Banking77": banking_task,
        "restaurant8k": restaurant_task,
        "The example": example_task,
    }.items():
        drawn = [task(options.data, random.Random(seed), options.test_rows) for seed in range(options.seeds)]
        for name, embedding in likenesses.items():
            for uses_labels in (False, True):
                found = zip(*(rates(*each, embedding, uses_labels=uses_labels) for each in drawn), strict=True)
                by = f"{name} and kind" if uses_labels else f"{name} alone"
                print(f"| {title} | {by} |", *(f"{fmean(each):.1%} |" for each in found), flush=True)


if __name__ == "__main__":
    main()
