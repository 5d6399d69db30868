"""Cuts the public data sets that the benchmarks use into files for `holdgate add`.

    python benchmarks/public_data.py DATA OUT

DATA holds `banking77/` and `restaurant8k/` from github.com/PolyAI-LDN/task-specific-datasets (CC-BY-4.0):
Banking77 by Casanueva et al. 2020 (arXiv:2003.04807), and restaurant8k by Coope et al. 2020 (arXiv:2005.08866).
Its `induction/` has one JSON Lines file of `input` and `output` for each rule of Honovich et al. 2022
(arXiv:2205.10782), from github.com/orhonovich/instruction-induction (Apache-2.0).
"""

import csv
import json
import random
import sys
from pathlib import Path

INTENTS = [
    "card_arrival",
    "lost_or_stolen_card",
    "exchange_rate",
    "pin_blocked",
    "request_refund",
    "terminate_account",
    "transaction_charged_twice",
    "top_up_failed",
]
SLOTS = ["date", "time", "people", "first_name", "last_name"]


def routing_prompt(intents):
    return f"Classify the customer's message. Reply with one of: {', '.join(intents)}."


PROMPTS = {
    "banking": routing_prompt(INTENTS),
    "restaurant": "Extract the booking details from the customer's message. Use null for any that it does not give.",
}


def banking(data, part, intents=INTENTS):
    """With `intents` None, all 77."""
    with (data / "banking77" / f"{part}.csv").open(encoding="utf-8", newline="") as file:
        return [
            {"text": row["text"], "intent": row["category"]}
            for row in csv.DictReader(file)
            if intents is None or row["category"] in intents
        ]


def restaurant(data, part):
    rows = []
    for item in json.loads((data / "restaurant8k" / {"train": "train_3.json", "test": "test.json"}[part]).read_bytes()):
        text = item["userInput"]["text"]
        spans = {label["slot"]: label["valueSpan"] for label in item.get("labels", [])}
        found = {slot: text[span.get("startIndex", 0) : span["endIndex"]] for slot, span in spans.items()}
        asked = ", ".join(item.get("context", {}).get("requestedSlots", [])) or "nothing"
        rows.append({"asked": asked, "text": text, **{slot: found.get(slot) for slot in SLOTS}})
    return random.Random(0).sample(rows, {"train": 600, "test": 320}[part])


def induction(data, rule):
    """Each input once."""
    rows = map(json.loads, (data / "induction" / f"{rule}.jsonl").read_text(encoding="utf-8").splitlines())
    return list({row["input"]: row for row in rows}.values())


def write(data, out):
    out.mkdir(parents=True, exist_ok=True)
    for read in (banking, restaurant):
        (out / f"{read.__name__}-prompt.txt").write_text(PROMPTS[read.__name__])
        for part in ("train", "test"):
            (out / f"{read.__name__}-{part}.jsonl").write_text(
                "".join(json.dumps(row) + "\n" for row in read(data, part))
            )


if __name__ == "__main__":
    write(*map(Path, sys.argv[1:]))
