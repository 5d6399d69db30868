"""The optimizer's process: inside the sandbox, with nothing but a copy of compile/<task>/ and a pipe."""

import difflib
import importlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from holdgate.artifact.codec import load_version
from holdgate.artifact.version import Texts, lines_of, stored_texts
from holdgate.data.rows import Row
from holdgate.errors import ScorerError
from holdgate.project.rules import TextRules
from holdgate.sandbox.child import Channel
from holdgate.sandbox.scoring import assemble
from holdgate.scorers.calling import blaming
from holdgate.search.candidate import Candidate
from holdgate.search.evaluator import Evaluator
from holdgate.search.loop import Search, Settings, Summary
from holdgate.search.optimizers import Optimizer
from holdgate.search.owner import OwnerProxy


def main(channel: Channel, code: Path) -> None:
    job = channel.receive()
    base, written = (load_version(job[name].encode(), name) for name in ("base", "written"))
    rows = [Row(**row) for row in job["rows"]]
    owner = OwnerProxy(channel.post, job["max_calls"], has_cost_cap=job["has_cost_cap"])
    metric = assemble(job["metric"], partial(_find, code), stand_in="field_accuracy")
    names = ["score", "metric", *(spec["scorer"] for spec in job["metric"])]
    if (code / "metric.py").exists() and not any(_find(code, name) for name in names):
        raise ScorerError("metric.py defines no function `score`.")
    evaluator = Evaluator(base, rows, owner, metric, judged=job["judged"], weights=job["weights"])
    rules = TextRules(written, base, job["freedom"], rows)

    def is_allowed(texts: Texts) -> bool:
        try:
            candidate = base.with_texts(texts)
            candidate.validate()
        except ValueError:
            return False
        return not rules.breaches(candidate)

    settings = Settings(**job["settings"])
    search = Search(evaluator, settings, is_allowed, lambda so_far: owner.report(_result(so_far, owner)))
    optimizer: Optimizer | None
    match job["optimizer"]:  # each is imported only when it is asked for, as the libraries take long to load
        case "gepa":
            optimizer = None
        case "gepa.optimize":
            from holdgate.search.optimizers.gepa_engine import GepaEngine

            optimizer = GepaEngine(search.state, settings, search.report_if_ahead)
        case "command":
            from holdgate.search.optimizers.command import CommandOptimizer

            optimizer = CommandOptimizer(job["command"], search.state, code, channel.launch["listener"])
        case name:
            from holdgate.search.optimizers.dspy_optimizers import DspyOptimizer

            optimizer = DspyOptimizer(name, evaluator, settings, code, job["threads"])
    channel.send({"result": _result(search.run(optimizer), owner)})


def _find(code: Path, function: str) -> tuple[str, Callable[..., Any]] | None:
    if not (code / "metric.py").exists():
        return None
    with blaming("Importing metric.py"):
        module = importlib.import_module("metric")
    found = getattr(module, function, None)
    return (f"metric.{function}", found) if callable(found) else None


def _result(summary: Summary, owner: OwnerProxy) -> dict[str, Any]:
    score = summary.winner.mean(summary.unseen_rows)
    return {
        "texts": stored_texts(summary.winner.texts),
        "outcome": summary.outcome,
        "score": score,
        "start_score": summary.start.mean(summary.unseen_rows),
        "scored_rows": 0 if score is None else len(summary.unseen_rows),
        "reflections": owner.reflections,
        "winner": summary.winner.number,
        "drafts": [_record(candidate, set(summary.unseen_rows)) for candidate in summary.candidates],
    }


def _record(candidate: Candidate, unseen: set[int]) -> dict[str, Any]:
    rows = sorted(candidate.results.keys() - candidate.biased - unseen)
    before = lines_of(candidate.parent.texts) if candidate.parent else []
    changes = difflib.unified_diff(before, lines_of(candidate.texts), n=0, lineterm="")
    return {
        "number": candidate.number,
        "parent": candidate.parent.number if candidate.parent else None,
        "move": candidate.move,
        "diff": "\n".join(list(changes)[2:]),
        "size": candidate.size,
        "score": candidate.mean(rows),
        "rows": len(rows),
        "calls": candidate.calls,
        "cost": candidate.cost,
        "led_at": candidate.led_at,
    }
