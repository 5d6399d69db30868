"""A simulated world for the gate on traffic. A prompt says how often it is right, and a text starts with its label."""

import csv
import random
import string

from support.team import TASK, write_rows

LABELS = ["account", "delivery", "refund"]


def requests(count, seed=0):
    rng = random.Random(seed)

    def words():
        return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(4))

    return [{"text": f"{LABELS[number % 3]} {words()}"} for number in range(count)]


def truth(text):
    return text.split()[0]


def labelled(count, seed=99):
    return [row | {"intent": truth(row["text"])} for row in requests(count, seed)]


def prompt(right, name="Route."):
    return f"{name} Right in {right} of 100."


def said(instructions, text):
    """Prompts of one name are right on the same rows, as far as each one's skill goes."""
    name, _, skill = instructions.partition(" Right in ")
    is_right = 100 * random.Random(f"{name} {text}").random() < int(skill.split()[0])
    return truth(text) if is_right else LABELS[LABELS.index(truth(text)) - 1]


def answer(request):
    return said(request["messages"][0]["content"], request["messages"][-1]["content"])


def traffic_file(team, rows, name="traffic.jsonl"):
    return write_rows(team.root.parent / name, rows)


def read_sheet(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_sheet(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def exported(team):
    path = team.root.parent / "labels.csv"
    path.unlink(missing_ok=True)
    team("label", TASK, "--export", path)
    return read_sheet(path)


def by_truth(row):
    return {"intent": truth(row.inputs["text"])}


def settle(task, result, person=by_truth):
    """Answers whatever the gate asks until it decides."""
    while result.verdict == "waiting":
        rows = [row for row in task.queue().rows if row.given is None]
        assert len(rows) == result.labels_wanted
        given = [(row, person(row)) for row in rows]
        column = "better" if rows[0].answers else next(iter(task.queue().outputs))
        task.label(data=[{"id": row.id} | (each if isinstance(each, dict) else {column: each}) for row, each in given])
        result = task.resume()
    return result
