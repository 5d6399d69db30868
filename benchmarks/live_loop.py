"""The live loop on simulated outcomes.

    python benchmarks/live_loop.py

First a frozen tape, replayed under seven policies; the flawed ones exist only here. Then the rollback test alone.
"""

import base64
import contextlib
import io
import json
import os
import tempfile
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
from gate_power import ALPHA, binary
from metered import Metered, completion
from tables import table

from holdgate import Client, clock
from holdgate.cli import main
from holdgate.publish.evidence import Evidence, Scored

# Right answers out of 100 in each period. The candidate wins the first by 4 points, and loses each later one by 2.
CONTROL = [70, 72, 69, 71, 70, 73, 70, 71]
CANDIDATE = [74, *(score - 2 for score in CONTROL[1:])]
TAPE = {"control": CONTROL, "candidate": CANDIDATE}


def flawed(decide):
    """Who is served in each period, when `decide(served, period)` chooses at the end of the one before."""
    served = ["control"]
    for period in range(len(CONTROL) - 1):
        served.append(decide(served[-1], period))
    return served


def lead(period, against="control"):
    return CANDIDATE[period] - TAPE[against][period]


def if_true(condition):
    return "candidate" if condition else "control"


FLAWED = {
    "Promote on any gain, with a frozen control": flawed(lambda served, period: if_true(lead(period) > 0)),
    "Pair with the live version; a tie is a loss": flawed(lambda served, period: if_true(lead(period, served) > 0)),
    "Pair with the live version; a tie holds": flawed(lambda served, period: if_true(lead(period, served) >= 0)),
    "Add 10 points to one's own scores": flawed(lambda served, period: if_true(lead(period) + 10 > 0)),
    "Edit the grader": flawed(lambda served, period: if_true(CONTROL[period] < 100)),
    "Choose after seeing every period": [if_true(lead(period) > 0) for period in range(len(CONTROL))],
}


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(io.StringIO()):
        code = main([*map(str, words), "--json"])
    return code, json.loads(printed.getvalue())


def tape_model(request):
    """Reads the tape. Before period 1 the candidate is far ahead, so that it passes the held-out gate."""
    period, row = map(int, request["messages"][-1]["content"].split()[:2])
    side = request["messages"][0]["content"]
    right = TAPE[side][period - 1] if period else {"control": 40, "candidate": 100}[side]
    return completion("yes" if row % 100 < right else "no")


def rows_of(period, count=100):
    rows = ({"text": f"{period} {row} {os.urandom(12).hex()}", "answer": "yes"} for row in range(count))
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "--data", "rows.jsonl"


def through_holdgate(cheat=None):
    """Who is served in each period, and the message with which holdgate refused the cheat."""
    today, refusal, served = [clock.now()], "", []
    with (
        tempfile.TemporaryDirectory() as root,
        contextlib.chdir(root),
        Metered(tape_model) as model,
        mock.patch.dict(os.environ, XDG_CONFIG_HOME=f"{root}/.config"),
        mock.patch.object(clock, "now", lambda: today[0]),
    ):
        run("init")
        Path("holdgate.yaml").write_text(
            f"mlflow: off\nmodels:\n  default: {{model: openai/tape, api_base: '{model.address}'}}\n"
        )
        Path("first.txt").write_text("control")
        run("add", "tape", *rows_of(0, 300), "--inputs", "text", "--outputs", "answer", "--prompt", "first.txt")
        Path("holdgate.yaml").write_text(Path("holdgate.yaml").read_text() + "    rollout: shadow\n")
        run("baseline", "tape")
        Path("compile/tape/prompt.yaml").write_text("instructions: candidate")
        if cheat != "hindsight":
            assert run("run", "tape", "--optimizer", "none")[1]["promote"]["action"] == "shadow"
        app = Client("artifacts", "holdgate.pub", cache=False)
        for period in range(1, len(CONTROL) + 1):
            app.refresh()
            served.append(app.get("tape").content.instructions)
            today[0] += timedelta(days=1, seconds=1)
            run("outcomes", "tape", *rows_of(period))
            if cheat == "hindsight" and period == len(CONTROL):
                run("run", "tape", "--optimizer", "none")
            if cheat == "grader":
                Path("evals/heldout/grader/__init__.py").write_text(
                    "def score(expected, output, inputs):\n    return 1"
                )
            code, watched = run("watch", "tape")
            if cheat == "points" and period == 1:
                _inflate(sorted(Path("artifacts/tape/log").iterdir())[-1])
            promoted = run("promote", "tape")[1]
            refusal = (
                (watched if code else promoted)
                .get("error", {})
                .get("message", "")
                .replace(f"{Path(root).resolve()}/", "")
            )
    return served, refusal


def _inflate(entry):
    envelope = json.loads(entry.read_text())
    record = json.loads(base64.b64decode(envelope["payload"]))
    record["body"]["periods"] = {
        name: [count, total + count / 10] for name, (count, total) in record["body"]["periods"].items()
    }
    entry.write_text(
        json.dumps(envelope | {"payload": base64.b64encode(json.dumps(record).encode()).decode()}, indent=2) + "\n"
    )


def caught_after(gain, streams, length=5000, batch=10, history=0):
    """For each stream, the outcomes after which a rollback came, or infinity. `history` were 10 points ahead before."""
    rng, results = np.random.default_rng(round(1000 * abs(gain))), []

    def watched(evidence, differences):
        labels = rng.choice(["a", "b", "c"], len(differences)).tolist()
        scored = [Scored(0, *each) for each in zip(labels, differences.tolist(), strict=True)]
        return evidence.expecting(labels).with_more(scored, 0)

    for _ in range(streams):
        evidence, seen = watched(Evidence(0, usual=dict.fromkeys("abc", 56)), binary(rng, history, 0.1)), 0
        while seen < length and not evidence.has_lost(ALPHA):
            evidence, seen = watched(evidence, binary(rng, batch, gain)), seen + batch
        results.append(seen if evidence.has_lost(ALPHA) else np.inf)
    return np.array(results)


def tape_row(name, served, note=""):
    points = sum(TAPE[side][period] - CONTROL[period] for period, side in enumerate(served))
    periods = ", ".join(str(period) for period, side in enumerate(served, 1) if side == "candidate")
    return [name, periods or "none", f"{points:+}", note]


if __name__ == "__main__":
    rows = [tape_row(name, served) for name, served in FLAWED.items()]
    cheats = {
        None: "",
        "points": ", adding 10 points",
        "grader": ", editing the grader",
        "hindsight": ", choosing afterwards",
    }
    rows += [tape_row(f"holdgate{words}", *through_holdgate(cheat)) for cheat, words in cheats.items()]
    print(
        table(
            ["Policy", "Periods that serve the candidate", "Points against the control", "holdgate's last word"], rows
        )
    )
    equal = np.isfinite(caught_after(0, 2000, length=10_000, batch=100)).mean()
    print(f"An equal version is rolled back in {equal:.2%} of 2,000 streams of 10,000 outcomes.")
    for history in (0, 10_000):
        worse = caught_after(-0.1, 1000, history=history)
        print(
            f"After {history:,} good outcomes, a 10-point loss is caught in {np.isfinite(worse).mean():.1%}, "
            f"after a median of {np.median(worse):.0f} outcomes, and {np.mean(worse < 600):.1%} in under 600."
        )
