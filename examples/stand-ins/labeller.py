"""A stand-in for a colleague: fills in a sheet from the labels in shop/messages.csv. python labeller.py SHEET.csv"""

import csv
import sys
from pathlib import Path


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


intents = {row["text"]: row["intent"] for row in rows_of(Path(__file__).parents[1] / "shop/messages.csv")}
sheet = Path(sys.argv[1])
rows = [row | {"intent": intents.get(row["text"], "skip")} for row in rows_of(sheet)]
with sheet.open("w", newline="", encoding="utf-8") as file:
    writer = csv.DictWriter(file, ["id", "text", "intent"])
    writer.writeheader()
    writer.writerows(rows)
