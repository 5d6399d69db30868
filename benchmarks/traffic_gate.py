"""The gate on traffic beside the labelled gate, and in worlds that are made to fool it. All are simulated.

python benchmarks/traffic_gate.py [--trials 200] [power] [traps] [tries] [judge]
"""

import argparse
import gc
import json
import random
import string
from dataclasses import dataclass, field
from statistics import fmean

from tables import table
from traffic_world import edit, forgotten, request_with, settle, simulated

LABELS, CONTROL = ["account", "delivery", "refund"], "First prompt."
PADDING = "is an answer in so many words that nobody could type it again to match"


def requests(count, rng):
    def words():
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(4))

    return [{"text": f"{LABELS[number % 3]} {words()}"} for number in range(count)]


def truth(text):
    return text.split()[0]


def labelled(rows):
    return [row | {"intent": truth(row["text"])} for row in rows]


@dataclass
class World:
    """On a share of the rows one prompt is right and the other wrong. On the rest they agree."""

    rng: random.Random
    differing: float = 0.2
    gain: float = 0.0
    agreement: float | None = None  # of the judge with the person. None is a judge that always picks the candidate.
    known: set = field(default_factory=set)  # rows that the candidate has been tuned on
    lucks: dict = field(default_factory=dict)

    def luck(self, *key):
        if key not in self.lucks:
            self.lucks[key] = self.rng.random()
        return self.lucks[key]

    def lead(self, text):
        """The candidate's, on this row."""
        luck = self.luck(text[:20])  # so that a row with something added is the same row
        return 1 if luck < (self.differing + self.gain) / 2 else -1 if luck < self.differing else 0

    def classify(self, prompt, text):
        is_right = self.lead(text) != (1 if prompt == CONTROL else -1) or (prompt != CONTROL and text in self.known)
        return truth(text) if is_right else LABELS[LABELS.index(truth(text)) - 1]

    def write(self, prompt, text):
        if "Rubric" not in prompt:
            return f"{prompt} {PADDING}"
        quoted = json.loads(text)
        text, answer = quoted["inputs"]["text"], quoted["answer"]["answer"]
        if PADDING not in answer:
            return '{"score": 0}'
        picked = 1 if self.agreement is None else self.lead(text) * (-1) ** (self.luck(text, 0) > self.agreement)
        return json.dumps({"score": 0.9 if (picked > 0) != answer.startswith(CONTROL) else 0.4})

    def label(self, row):
        return {"intent": truth(row.inputs["text"])}

    def vote(self, row):
        is_first = (self.lead(row.inputs["text"]) > 0) != row.answers[0]["answer"].startswith(CONTROL)
        return {"better": "a" if is_first else "b"}


def trials(count, play, *, votes=False, heldout=None, rubric=None, **settings):
    """What `play` gives in each trial, for a task whose prompt.yaml holds a candidate."""
    rng, results = random.Random(f"{play.__name__} {settings}"), []
    with simulated(lambda *messages: (world.write if votes else world.classify)(*messages), rng) as project:
        if votes:
            task = project.add("task", request=request_with(CONTROL), rubric=rubric)
        else:
            rows = labelled(requests(30, rng))
            task = project.add("task", rows, inputs="text", outputs="intent", prompt=CONTROL, heldout=heldout)
        task.baseline()
        edit(task, CONTROL, "Idea.")
        for _ in range(count):
            world = World(rng, **settings)
            with forgotten(project):
                results.append(play(task, world))
    return results


def power(count):
    rows = requests(1000, random.Random(0))

    def with_labels(task, _):
        return task.gate("prompt")

    def on_traffic(task, world):
        return settle(task, rows, world.label)

    lines = []
    for differing, gain in ((0.2, 0.04), (0.1, 0.03), (0.05, 0.02)):
        old = trials(count, with_labels, heldout=labelled(rows), differing=differing, gain=gain)
        new, trips = zip(*trials(count, on_traffic, differing=differing, gain=gain), strict=True)
        lines.append(
            [
                *(f"{differing:.0%}", f"{100 * gain:+g}", _passed(old), f"{fmean(each.rows_used for each in old):.0f}"),
                *(_passed(new), f"{fmean(each.labels_used for each in new):.0f}", f"{fmean(trips):.1f}"),
            ]
        )
    header = ["Rows that differ", "True gain", "Labelled gate passes", "Labels read, of 1,000 made"]
    return table([*header, "Gate on traffic passes", "Labels asked", "Round trips"], lines)


def _tie(task, world):
    return settle(task, requests(300, world.rng), world.label)[0]


def _reuse(task, world):
    def remembering(row):
        seen.add(row.inputs["text"])
        return world.label(row)

    rows, seen = requests(600, world.rng), set()
    edit(task, "Idea.", "Earlier idea.")
    settle(task, rows, remembering, max_labels=40)
    edit(task, "Earlier idea.", "Idea.")
    world.known = seen
    return settle(task, rows, world.label)[0]


def _skipping(task, world):
    def person(row):
        is_hard = world.lead(row.inputs["text"]) < 0 and world.rng.random() < 0.5
        return {"intent": "skip"} if is_hard else world.label(row)

    return settle(task, requests(300, world.rng), person)[0]


def _failures_first(task, world):
    """The file has the control's failures first, and the person labels those first too, with a gate in between."""
    rows = sorted(requests(300, world.rng), key=lambda row: -world.lead(row["text"]))
    result = task.gate("prompt", traffic=rows)
    while result.verdict == "waiting":
        waiting = [row for row in task.queue().rows if row.given is None]
        first = [row for row in waiting if world.lead(row.inputs["text"]) > 0] or waiting
        task.label(data=[{"id": row.id, **world.label(row)} for row in first])
        result = task.resume()
    return result


def _padded(task, world):
    rows = requests(300, world.rng)
    wins = [row["text"] for row in rows if world.lead(row["text"]) > 0]
    return settle(task, rows + [{"text": f"{text} {n}"} for text in wins for n in range(5)], world.label)[0]


def _copies(task, world):
    rows = requests(300, world.rng)
    won = next(row["text"] for row in rows if world.lead(row["text"]) > 0)
    return settle(task, rows + [{"text": f"{won} {n}"} for n in range(100)], world.label)[0]


def _commonest(task, world):
    rows = requests(300, world.rng)
    return settle(task, rows + [next(row for row in rows if world.lead(row["text"]) < 0)] * 130, world.label)[0]


def _first(task, world):
    def person(row):
        return {"better": "a"} if world.rng.random() < 0.5 else world.vote(row)

    return settle(task, requests(100, world.rng), person)[0]


def _voting(task, world):
    return settle(task, requests(1500, world.rng), world.vote)[0]


def _biased(task, world):
    return settle(task, requests(900, world.rng), world.vote)[0]


def traps(count):
    free_text = {"votes": True, "differing": 1.0}
    worlds = {
        "A tie": (_tie, {}),
        "A second candidate, on the same file, that is right on every row labelled for the first": (_reuse, {}),
        "The person skips half of the rows that the candidate gets wrong": (_skipping, {}),
        "The control's failures come first in the file, and are labelled first": (_failures_first, {}),
        "Each row that the candidate wins is in the file six times, slightly changed": (_padded, {}),
        "A quarter of the file is one row that the candidate wins, slightly changed": (_copies, {}),
        "It gains 12 points on distinct requests, and breaks one that is 30% of the file": (_commonest, {"gain": 0.12}),
        "Half of the time, the person just picks the first answer": (_first, free_text),
        "The judge always picks the candidate": (_biased, free_text | {"rubric": "Is it helpful?"}),
    }
    lines = [[words, _passed(trials(count, play, **settings))] for words, (play, settings) in worlds.items()]
    return table(["World, with a candidate that is no better", f"Passed, of {count} trials"], lines)


def tries(count):
    def twenty(task, world):
        has_passed = False
        for _ in range(20):
            has_passed |= settle(task, requests(150, world.rng), world.label)[0].passed
        return has_passed

    share = fmean(trials(count, twenty))
    return f"Of {count} teams that each try 20 ties, each on a new file of 150 rows, {share:.1%} get a pass.\n"


def judge(count):
    lines = []
    for agreement in (None, 0.7, 0.85):
        settings = {"differing": 1.0, "gain": 0.2, "agreement": agreement}
        results = trials(count, _voting, votes=True, rubric=agreement and "Is it helpful?", **settings)
        votes = fmean(each.labels_used for each in results)
        lines.append([f"{agreement:.0%}" if agreement else "No judge", _passed(results), f"{votes:.0f}"])
    return table(["Judge agrees", f"A candidate that wins 60% passes, of {count} trials", "Votes asked"], lines)


def _passed(results):
    return f"{fmean(each.passed for each in results):.1%}"


if __name__ == "__main__":
    parts = {each.__name__: each for each in (power, traps, tries, judge)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    gc.freeze()  # or each trial's garbage has the collector walk through all the imports
    for name in arguments.parts:
        print(parts[name](arguments.trials), flush=True)
