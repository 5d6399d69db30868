"""The gate on traffic, on public data.

    python benchmarks/traffic_real.py DATA pandalm [--orders 5]
    python benchmarks/traffic_real.py DATA banking [--rows 400] [--model local/... | --model NAME --api-base URL]

`banking` gates two prompts on a real model: first with every label, and then with the labels hidden and given only when
asked for. DATA holds `banking77/`, as for public_data.py.

`pandalm` replays recorded answers and votes, and calls no model. DATA holds `pandalm/pairs.jsonl`, from Wang et al.
2023 (arXiv:2306.05087; github.com/WeOpenML/PandaLM; Apache-2.0). The person is the majority of its three annotators,
and the judge is its GPT-3.5.
"""

import argparse
import json
import os
import random
import string
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean, median

import public_data
from tables import table
from traffic_world import edit, forgotten, new_project, request_with, settle, simulated

RUBRIC = "Does the answer follow the instruction well?"


def banking(arguments):
    rng, prompt = random.Random(0), public_data.PROMPTS["banking"]
    rows = [row for part in ("train", "test") for row in public_data.banking(arguments.data, part)]
    rng.shuffle(rows)
    hidden, own = rows[: arguments.rows], rows[arguments.rows :][:80]
    answers, lines = {row["text"]: row["intent"] for row in hidden}, []
    model = {"model": arguments.model, "api_base": arguments.api_base}
    for on_traffic in (False, True):
        with tempfile.TemporaryDirectory() as root:
            os.environ["XDG_CONFIG_HOME"] = f"{root}/config"
            project = new_project(Path(root, "project"), **model)
            heldout = rows[-20:] if on_traffic else hidden
            task = project.add("intent", own, inputs="text", outputs="intent", prompt=prompt, heldout=heldout)
            file = task.root / "compile/intent/prompt.yaml"
            file.write_text(json.dumps({"instructions": prompt, "demos": _demos(own, hidden + rows[-20:], 1)}))
            task.baseline()
            file.write_text(json.dumps({"instructions": prompt, "demos": _demos(own, hidden + rows[-20:], 2)}))
            if on_traffic:
                traffic = [{"text": text} for text in answers]
                result, trips = settle(task, traffic, lambda row: {"intent": answers[row.inputs["text"]]})
                labels = f"{result.labels_used} asked, in {trips} round trips"
            else:
                result = task.gate("prompt")
                labels = f"{len(hidden)} made, {result.rows_used} read"
            name = "On traffic" if on_traffic else "Labelled"
            lines.append([name, result.verdict, result.gain_in_words or result.reason, result.rows_used, labels])
    print(f"{arguments.model}, eight intents: two demos for each label against one.\n")
    print(table(["Gate", "Verdict", "Gain", "Rows run", "Labels"], lines))


def _demos(rows, others, count):
    """So many for each label, in turns. The same in both projects."""
    taken, by_label = {row["text"].casefold() for row in others}, defaultdict(list)
    for row in rows:
        if row["text"].casefold() not in taken:
            by_label[row["intent"]].append(row)
    return [each[number] for number in range(count) for each in by_label.values() if number < len(each)]


def pandalm(arguments):
    by_models = defaultdict(list)
    for line in (arguments.data / "pandalm/pairs.jsonl").read_text().splitlines():
        pair = json.loads(line)
        signs = dict(zip((1, 2), (1, -1) if pair["models"] == sorted(pair["models"]) else (-1, 1), strict=True))
        vote = median(signs.get(each, 0) for each in pair["votes"])
        by_models[tuple(sorted(pair["models"]))].append((vote, signs.get(pair["judge"], 0)))
    lines = []
    for models, votes in sorted(by_models.items()):
        side = 1 if sum(vote for vote, _ in votes) > 0 else -1  # the one that people prefer is the candidate
        votes = [(side * vote, side * judged) for vote, judged in votes]
        tally = Counter(vote for vote, _ in votes)
        cells = [_replayed(votes, size, rubric, arguments.orders) for size in (None, 1500) for rubric in (None, RUBRIC)]
        lines.append([" over ".join(models[::side]), f"{tally[1]}, {tally[0]}, {tally[-1]}", *cells])
    header = ["Candidate", "Won, tied, lost", "As recorded", "With the judge", "Resampled to 1,500", "With the judge"]
    print(f"Passes in {arguments.orders} random orders, and the mean of the votes asked.\n")
    print(table(header, lines))


def _replayed(votes, size, rubric, orders):
    """Only the votes are replayed. Each pair gets a text of its own, as an instruction recurs among the pairs."""
    rng, padding, results = random.Random(f"{votes} {size}"), "is an answer" * 6, []

    def reply(system, text):
        if "Rubric" not in system:
            return f"{system} {padding}"
        quoted = json.loads(text)
        answer, (_, judged) = quoted["answer"]["answer"], recorded[quoted["inputs"]["text"]]
        return json.dumps({"score": 0.5 + 0.4 * judged * answer.startswith("New") if padding in answer else 0})

    def person(row):
        vote, _ = recorded[row.inputs["text"]]
        return {"better": "tie" if not vote else "ab"[(vote > 0) != row.answers[0]["answer"].startswith("New")]}

    with simulated(reply, rng) as project:
        task = project.add("task", request=request_with("Old."), rubric=rubric)
        task.baseline()
        edit(task, "Old.", "New.")
        for _ in range(orders):
            drawn = rng.choices(votes, k=size) if size else votes
            recorded = {"".join(rng.choices(string.ascii_lowercase, k=24)): each for each in drawn}
            with forgotten(project):
                results.append(settle(task, [{"text": text} for text in recorded], person)[0])
    return f"{sum(each.passed for each in results)}, {fmean(each.labels_used for each in results):.0f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("which", choices=["banking", "pandalm"])
    parser.add_argument("--orders", type=int, default=5)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--model", default="local/SmolLM2-360M-Instruct")
    parser.add_argument("--api-base")
    arguments = parser.parse_args()
    {"banking": banking, "pandalm": pandalm}[arguments.which](arguments)
