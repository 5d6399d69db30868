"""Each result in words, and its exit code. Every figure is copied from the result."""

import sys
from collections.abc import Mapping, Sequence
from functools import singledispatch
from textwrap import indent
from typing import Any

from holdgate.cli import cheaper, sources, upkeep
from holdgate.cli.labels import expected, labelled
from holdgate.report.evaluation import no_model
from holdgate.report.summary import dollars, facts_of, in_one_line
from holdgate.report.tradeoff import Tradeoff
from holdgate.results import changes, ci, inspection, live, setup
from holdgate.results.base import Result
from holdgate.results.upkeep import Updated

_BANK_LINES, _ROWS_FOR_A_SCORE = 11, 30
_VERDICT_CODES = {"pass": 0, "hold": 1, "reject": 1, "waiting": 1, "invalid": 3}
_SOURCES = {
    "stored": "this is the stored verdict for the same candidate, control, data and policy",
    "preview": "a preview on dev rows, which flatter a candidate that was compiled on them; it cannot be promoted",
}
_OUTCOMES = {
    "converged": "converged: the prompt already solves every row that was tried",
    "improved": "improved",
    "plateau": "plateau: nothing was clearly better, so the prompt is unchanged",
}


def exit_code(result: Result) -> int:
    match result:
        case changes.Gated() | changes.Ran():
            return _VERDICT_CODES[result.verdict]
        case changes.Failed() | live.Cycled():
            return result.exit_code
        case changes.RanMany() | live.CycledMany():
            return max(map(exit_code, result.tasks), default=0)
        case setup.Diagnosis():
            return next((each.exit_code for each in result.checks if not each.ok), 0)
        case ci.Previewed():  # a hold on dev rows is no failure: they are few, and the held-out gate decides
            return max((exit_code(each) for each in result.tasks if each.verdict != "hold"), default=0)
        case Updated():
            return 1 if result.conflicts else 0
        case ci.Told():
            return {"failure": 1, "error": 3}.get(result.state, 0)
    return 0


@singledispatch
def words(result: Result) -> str:
    """Results that take one line. The others have a function each, below."""
    match result:
        case setup.Initialised():
            next_step = "holdgate add TASK --data FILE --inputs COLUMN --outputs COLUMN"
            return f"Started a project in {result.project}.\nNext: {next_step}"
        case setup.Removed():
            return sources.removed(result)
        case setup.Frozen():
            return f"Froze {result.rows:,} held-out rows and the grader of {result.task}."
        case changes.Pulled():
            kept = f" Its unpublished text is kept in {result.backup}." if result.backup else ""
            return f"Wrote version {result.version} into {result.file}.{kept}"
        case changes.Skipped():
            return "Skipped, as nothing has changed since it last ran. Name it alone to run it anyway."
        case changes.Failed():
            return f"FAILED: {result.error['message']}"
        case changes.RanMany():
            return "\n\n".join(f"{each.task}\n{indent(words(each), '  ')}" for each in result.tasks)
        case inspection.Diff():
            return _without_most_of_a_bank(result.diff) or f"No difference between {result.from_} and {result.to}."
        case inspection.Report():
            return f"Wrote {result.report}"
        case inspection.Snapshot():
            lines = (f"{result.folder} serves version {number} of {task}." for task, number in result.served.items())
            return "\n".join(lines) or "Nothing is served yet."
        case inspection.TaskVerified():
            return f"{result.task}: {result.entries} log entries, {result.versions} versions and the lock are sound."
        case inspection.Verified() | live.CycledMany():
            return "\n".join(map(words, result.tasks)) or "There are no tasks yet."
        case live.Declined():
            return f"{result.by} declined {result.digest[:12]}. Commit {result.rules}, which now holds the reason."
        case live.Approved():
            return f"{result.by} approved {result.digest[:12]}. The next cycle publishes it."
        case ci.SetUp():
            steps = (f"{number:2}. {step}" for number, step in enumerate(result.to_do, 1))
            return "\n".join(["The held-out rows are sealed, and the store and keys are made. Now:", *steps])
        case ci.Protected():
            return "No prompt is changed together with what judges it."
        case ci.Previewed():
            return "\n".join(map(in_one_line, result.tasks)) or "No served prompt changes."
        case ci.Told():
            return result.text
    return ""


words.register(labelled)
words.register(upkeep.merged)
words.register(upkeep.updated)
words.register(upkeep.requirements)


@words.register
def _added(result: setup.Added) -> str:
    if not any(result.rows.values()):
        steps = {
            "to serve it": f"holdgate baseline {result.task}",
            "to improve it": f"holdgate add {result.task} --data FILE",
            "to gate an edit": f"holdgate gate {result.task} --traffic FILE",
        }
        return _facts(f"Added {result.task}, with no rows yet.", {"outputs": ", ".join(result.outputs), **steps})
    facts = {
        "rows": ", ".join(f"{count:,} {side.replace('heldout', 'held-out')}" for side, count in result.rows.items()),
        "left out": result.left_out and f"{result.left_out} rows that duplicate a held-out row",
        "outputs": ", ".join(f"{name} ({spec['type']})" for name, spec in result.outputs.items()),
        "metric": result.metric,
        "can detect": _detectable(result.detectable_gain),
        "next": f"holdgate run {result.task}",
    }
    return _facts(f"Added and froze {result.task}.", facts)


@words.register
def _appended(result: setup.Appended) -> str:
    headline, facts = sources.appended(result)
    return _facts(headline, facts | {"can detect": _detectable(result.detectable_gain)})


@words.register
def _rotated(result: setup.Rotated) -> str:
    facts = {
        "left out": result.left_out and f"{result.left_out} rows that were not fresh",
        "can detect": _detectable(result.detectable_gain),
        "uses left": result.uses_left,
        "old rows": result.retired,
    }
    return _facts(f"{result.task} now holds out {result.rows:,} fresh rows.", facts)


@words.register
def _diagnosis(result: setup.Diagnosis) -> str:
    rows = [[each.check, "ok" if each.ok else "FAILED", each.detail] for each in result.checks]
    return _table(["CHECK", "RESULT", "DETAIL"], rows)


@words.register
def _keys(result: setup.Keys) -> str:
    rows = [[key.name, key.id, "revoked" if key.revoked else ",".join(key.roles), key.public] for key in result.keys]
    yours = f"Your key: {result.yours}" if result.yours else "You have no key. `holdgate keys add` makes one."
    return f"{_table(['NAME', 'ID', 'ROLES', 'PUBLIC KEY'], rows)}\n{yours}"


@words.register
def _plan(plan: inspection.Plan) -> str:
    facts = {
        "compile": f"at most {plan.compile.calls:,} calls, {dollars(plan.compile.cost)}",
        "gate": f"at most {plan.gate.calls:,} calls, {dollars(plan.gate.cost)}",
        "held out": f"{plan.rows:,} rows in {plan.observations:,} observations, {plan.uses_left} uses left",
        "attempt": f"{plan.attempt}, tested at {plan.level:.2g}",
        "can detect": _detectable(plan.detectable_gain),
        "on traffic": expected(plan.traffic),
    }
    if not plan.calls:
        return _facts(f"{plan.task} has no labelled row.", {name: facts[name] for name in ("attempt", "on traffic")})
    return _facts(f"The next run of {plan.task}, with costs estimated from text lengths:", facts)


@words.register
def _calibrated(result: inspection.Calibrated) -> str:
    rows = [
        [
            f"{100 * each.gain:+g} points",
            each.tries,
            *(f"{rate:.1%}" for rate in (each.gate, each.any_higher_score, each.rows_used)),
        ]
        for each in result.rates
    ]
    return (
        f"Simulated from {result.recorded:,} recorded pairs of scores, of which {result.disagreement:.0%} "
        f"differ: {result.observations:,} observations, from attempt {result.attempt}.\n"
    ) + _table(["TRUE GAIN", "TRIES", "THIS POLICY PASSES", "ANY HIGHER SCORE PASSES", "ROWS READ"], rows)


@words.register
def _compiled(result: changes.Compiled) -> str:
    if result.frontier:
        table = _table(cheaper.HEADER, [cheaper.row_of(each) for each in result.frontier])
        found = {
            "learned from": result.model_labelled and f"{result.model_labelled:,} model-labelled rows",
            "spent": _spent(result),
            "candidate": result.candidate,
            "to get further": cheaper.advice(result),
        }
        return f"{_facts(cheaper.headline(result), found)}\n\n{indent(table, '  ')}\n"
    if result.optimizer == "none":
        return _facts(f"Took {result.task} as written.", {"candidate": result.candidate})
    facts = {
        "score": result.score is not None
        and f"{result.score:.1%}, from {result.start_score:.1%}, on {result.scored_rows} unseen dev rows"
        + (", which is only a hint" if result.scored_rows < _ROWS_FOR_A_SCORE else ""),
        "no model": no_model(result.classifier_score, "dev"),
        "gains came from": result.outcome == "improved"
        and ", ".join(f"{lead.move} at {lead.calls} calls" for lead in result.trajectory[1:]),
        "spent": _spent(result),
        "candidate": result.candidate,
        "to get further": result.outcome == "plateau" and "raise --max-calls, or name a stronger `reflection` model",
    }
    return _facts(f"Compiled {result.task} from {result.started_from}: {_OUTCOMES[result.outcome]}.", facts)


def _without_most_of_a_bank(diff: str) -> str:
    """On a screen, its rows would push the instructions out of sight."""
    start, heading, rest = diff.partition("\n@@ bank: ")
    lines = rest.split("\n")
    if not sys.stdout.isatty() or len(lines) <= _BANK_LINES:
        return diff
    more = f"... and {len(lines) - _BANK_LINES:,} more. To see all, send this to a file or a pager."
    return start + heading + "\n".join([*lines[:_BANK_LINES], more])


@words.register
def _gated(result: changes.Gated) -> str:
    facts = {name.lower(): fact for name, fact in facts_of(result).items()}
    text = _facts(f"{result.verdict.upper()}: {result.reason}", facts | {"note": _SOURCES.get(result.source, "")})
    tradeoff = Tradeoff.of(result)
    return f"{text}\n\n{indent(tradeoff.text(), '  ')}" if tradeoff else text


@words.register
def _published(result: changes.Published) -> str:
    if result.action == "shadow":
        return f"{result.digest[:12]} is in shadow; {result.task} still serves version {result.version}."
    now = "now serves" if result.changed else "already serves"
    note = {"baseline": ", ungated", "override": ", by override"}.get(result.action, "")
    return f"{result.task} {now} version {result.version} ({result.digest[:12]}{note})."


@words.register
def _ran(result: changes.Ran) -> str:
    lines = [words(step) for step in (result.baseline, result.compile, result.gate, result.promote) if step]
    if result.paused:
        lines.append(f"Not published, since holdgate.yaml says `paused`. `holdgate promote {result.task}` still would.")
    return "\n".join(lines)


@words.register
def _taken_in(result: live.TakenIn) -> str:
    text = (
        f"Took in {result.sampled} sampled outcomes and {result.correction} corrections, of which {result.unusable} "
        f"do not fit the task. {result.repeated} were known already."
    )
    return f"{text}\nThe first that does not fit is {result.first_unusable}" if result.unusable else text


@words.register
def _watched(result: live.Watched) -> str:
    return "\n".join(
        f"{each.state.upper()}: {each.words}"
        + (f" Its gain is {100 * each.gain:+.1f} points on {each.outcomes} outcomes." if each.gain is not None else "")
        + (f" {each.left_out} could not be replayed." if each.left_out else "")
        for each in filter(None, (result.served, result.shadow))
    )


@words.register
def _cycled(result: live.Cycled) -> str:
    lines = [f"{result.task}: {result.state.upper()}. {result.reason}", result.question]
    if result.watch and result.watch.state == "rolled back":
        lines.append(f"{result.task}: rolled back. {result.watch.served.words}")
    return "\n".join(filter(None, lines))


@words.register
def _audit(result: live.Audit) -> str:
    if not result.judged:
        return f"{result.answer}: none of {result.promotions} promotions has been watched on enough later outcomes."
    return (
        f"{result.answer}: of {result.promotions} promotions, {result.judged} can be judged, and {result.held} held "
        f"in two later windows. By chance, at most {result.by_chance:g} would."
    )


@words.register
def _status(result: inspection.Status) -> str:
    if not result.tasks:
        return "No tasks yet. Make one with `holdgate add`."
    rows, notes = [], []
    for each in result.tasks:
        served = each.version and f"version {each.version}{'' if each.gated else ' (ungated)'}"
        rows.append([each.task, served, each.model, each.heldout, each.uses_left, each.attempts, each.last_verdict])
        if each.restart_from:
            notes.append(
                f"{each.task}: version {each.version} runs at another provider or endpoint than version "
                f"{each.restart_from}. A running app does not load it: restart each one, with that address and key."
            )
        # What the loop last read and produced, so that one which runs green and learns nothing shows.
        if ran := each.last_cycle:
            notes.append(f"{each.task}: the last cycle here, at {ran.at[:16]}, ended {ran.state}. {ran.reason}")
        if new := each.last_learned:
            read = f"{new.corrections} corrections, {new.failures} failures and {new.successes} repeated successes"
            made = f"candidate {new.candidate[:12]}" if new.candidate else "no candidate"
            notes.append(f"{each.task}: it last had something new at {new.at[:16]}: {read}; {made}, {new.state}.")
    if result.tasks[0].paused:
        notes.append("Unattended promotion is paused.")
    header = ["TASK", "SERVED", "MODEL", "HELD-OUT SET", "USES LEFT", "ATTEMPTS", "LAST VERDICT"]
    return "\n".join([_table(header, rows), *notes])


@words.register
def _log(result: inspection.Log) -> str:
    rows = [
        [each["task"], each["position"], each["at"][:19], each["signer"], each["kind"], _detail(each)]
        for each in result.entries
    ]
    return _table(["TASK", "#", "WHEN", "WHO", "WHAT", "DETAIL"], rows)


def _detail(entry: Mapping[str, Any]) -> str:
    match entry["kind"]:
        case "attempt":
            return f"attempt {entry['attempt']}, candidate {entry['digests']['candidate'][:12]}"
        case "traffic-attempt":
            return f"attempt {entry['attempt']} on traffic, candidate {entry['digests']['candidate'][:12]}"
        case "round":
            return f"{entry['labels_used']} labels read, {entry['labels_wanted']} wanted"
        case "watch":
            return f"{sum(count for count, _ in entry['periods'].values()):g} outcomes since entry {entry['subject']}"
        case "merge":
            return f"took in {len(entry['entries'])} entries of another branch"
        case "cycle":
            return str(entry["state"])
        case "verdict":
            gain = (
                "" if entry["delta"] is None else f", {100 * entry['delta']:+.1f} points on {entry['rows_used']} rows"
            )
            return f"{entry['verdict']}{gain}" + ("" if entry["sandbox"] == "on" else f", sandbox {entry['sandbox']}")
    digest = str(entry.get("digest", ""))[:12]
    subject = digest and (f"version {entry['version']} ({digest})" if "version" in entry else f"candidate {digest}")
    return ", ".join(map(str, filter(None, [subject, entry.get("ungated") and "ungated", entry.get("reason")])))


def _facts(headline: str, facts: Mapping[str, object]) -> str:
    shown = {name: fact for name, fact in facts.items() if fact}
    width = max(map(len, shown), default=0)
    return "\n".join([headline, *(f"  {name:{width}}  {fact}" for name, fact in shown.items())])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [header, *([" ".join(str("-" if cell is None else cell).split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _detectable(gain: float | None) -> str:
    if gain is None:
        return "no gain, with so few rows"
    return f"a gain of {100 * gain:.1f} points or more, four times in five, if a fifth of the rows differ"


def _spent(usage: changes.Usage) -> str:
    cached = f"{usage.cached:,} more from the cache"
    return f"{usage.calls:,} calls ({cached}), {usage.tokens:,} tokens, {dollars(usage.cost)}"
