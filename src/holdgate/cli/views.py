"""Each result as JSON and as words. Every figure is copied from the result."""

from __future__ import annotations

from dataclasses import asdict, replace
from textwrap import indent
from typing import TYPE_CHECKING, Any

from holdgate.cli.output import Output, table
from holdgate.report.summary import dollars

if TYPE_CHECKING:
    from holdgate.api.add import Added
    from holdgate.api.doctor import Finding
    from holdgate.api.run import Ran
    from holdgate.api.run_many import Swept
    from holdgate.gate.gate import Gated
    from holdgate.live.cycle import Cycled
    from holdgate.live.watch import Watched
    from holdgate.models.budget import Usage
    from holdgate.publish.promote import Published
    from holdgate.search.compile import Compiled

_EXIT_CODES = {"pass": 0, "hold": 1, "reject": 1, "invalid": 3}
_SOURCES = {
    "stored": "this is the stored verdict for the same candidate, control, data and policy",
    "preview": "a preview on dev rows, which flatter a candidate that was compiled on them; it cannot be promoted",
}
_SKIPPED = "Skipped, as nothing has changed since it last ran. Name it alone to run it anyway."
_OUTCOMES = {
    "converged": "converged: the prompt already solves every row that was tried",
    "improved": "improved",
    "plateau": "plateau: nothing was clearly better, so that is the candidate",
}


def _facts(headline: str, facts: dict[str, object]) -> str:
    shown = {name: fact for name, fact in facts.items() if fact}
    width = max(map(len, shown), default=0)
    return "\n".join([headline, *(f"  {name:{width}}  {fact}" for name, fact in shown.items())])


def _detectable(gain: float | None) -> str:
    if gain is None:
        return "no gain, with so few rows"
    return f"a gain of {100 * gain:.1f} points or more, four times in five, if a fifth of the rows differ"


def _spent(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    return f"{usage.calls:,} calls ({usage.cached:,} more from the cache), {tokens:,} tokens, {dollars(usage.cost)}"


def added(result: Added) -> Output:
    facts: dict[str, object] = {
        "rows": ", ".join(f"{count:,} {side}" for side, count in result.rows.items()),
        "left out": result.left_out and f"{result.left_out} rows that duplicate a held-out row",
        "outputs": ", ".join(f"{name} ({spec['type']})" for name, spec in result.outputs.items()),
        "metric": result.metric,
        "can detect": _detectable(result.detectable_gain),
        "next": f"holdgate run {result.task}",
    }
    return Output(asdict(result), _facts(f"Added and froze {result.task}.", facts))


def rotated(result: dict[str, Any]) -> Output:
    facts: dict[str, object] = {
        "left out": result["left_out"] and f"{result['left_out']} rows that were not fresh",
        "can detect": _detectable(result["detectable_gain"]),
        "uses left": result["uses_left"],
        "old rows": result["retired"],
    }
    return Output(result, _facts(f"{result['task']} now holds out {result['rows']:,} fresh rows.", facts))


def planned(plan: dict[str, Any]) -> Output:
    facts: dict[str, object] = {
        step: f"at most {plan[step]['calls']:,} calls, {dollars(plan[step]['cost'])}" for step in ("compile", "gate")
    }
    facts |= {
        "held out": f"{plan['rows']:,} rows in {plan['observations']:,} observations, {plan['uses_left']} uses left",
        "attempt": f"{plan['attempt']}, tested at {plan['level']:.2g}",
        "can detect": _detectable(plan["detectable_gain"]),
    }
    return Output(plan, _facts(f"The next run of {plan['task']}, with costs estimated from text lengths:", facts))


def calibrated(result: dict[str, Any]) -> Output:
    rows = [
        [f"{100 * each['gain']:+g} points", each["tries"]]
        + [f"{each[name]:.1%}" for name in ("gate", "any_higher_score", "rows_used")]
        for each in result["rates"]
    ]
    heading = (
        f"Simulated from {result['recorded']:,} recorded pairs of scores, of which {result['disagreement']:.0%} "
        f"differ: {result['observations']:,} observations, from attempt {result['attempt']}."
    )
    header = ["TRUE GAIN", "TRIES", "THIS POLICY PASSES", "ANY HIGHER SCORE PASSES", "ROWS READ"]
    return Output(result, f"{heading}\n{table(header, rows)}")


def compiled(result: Compiled) -> Output:
    search = result.search
    leaders = sorted((each for each in search.drafts if each.led_at is not None), key=lambda each: each.led_at or 0)
    trajectory = [{"calls": each.led_at, "move": each.move, "score": each.score, "size": each.size} for each in leaders]
    data = {
        **{name: value for name, value in vars(result).items() if name not in ("search", "usage")},
        **search.model_dump(include={"outcome", "score", "start_score", "scored_rows", "reflections"}),
        **asdict(result.usage),
        "trajectory": trajectory,
    }
    if result.optimizer == "none":
        return Output(data, _facts(f"Took {result.task} as written.", {"candidate": result.candidate}))
    facts: dict[str, object] = {
        "score": search.score is not None
        and f"{search.score:.1%}, from {search.start_score:.1%}, on {search.scored_rows} unseen dev rows",
        "path": search.outcome == "improved"
        and " > ".join(f"{each.move} at {each.led_at} calls" for each in leaders[1:]),
        "spent": _spent(result.usage),
        "candidate": result.candidate,
        "to get further": search.outcome == "plateau" and "raise --max-calls, or name a stronger `reflection` model",
    }
    return Output(
        data,
        _facts(f"Compiled {result.task} from {result.started_from}: {_OUTCOMES[search.outcome]}.", facts),
    )


def gated(result: Gated) -> Output:
    summary, verdict = result.summary, result.verdict
    facts: dict[str, object] = {name.lower(): fact for name, fact in summary.facts.items()}
    data = {**summary.model_dump(include={"task", "source", "uses_left"}), **asdict(verdict), **asdict(result.usage)}
    text = _facts(f"{verdict.verdict.upper()}: {verdict.reason}", facts | {"note": _SOURCES.get(summary.source)})
    return Output(data, text, _EXIT_CODES[verdict.verdict])


def diagnosed(findings: list[Finding]) -> Output:
    text = table(
        ["CHECK", "RESULT", "DETAIL"], [[each.check, "ok" if each.ok else "FAILED", each.detail] for each in findings]
    )
    data = {"ok": all(each.ok for each in findings), "checks": [asdict(each) for each in findings]}
    return Output(data, text, next((each.exit_code for each in findings if not each.ok), 0))


def published(result: Published) -> Output:
    if result.action == "shadow":
        return Output(
            asdict(result), f"{result.digest[:12]} is in shadow; {result.task} still serves version {result.version}."
        )
    now = "now serves" if result.changed else "already serves"
    note = {"baseline": ", ungated", "override": ", by override"}.get(result.action, "")
    return Output(asdict(result), f"{result.task} {now} version {result.version} ({result.digest[:12]}{note}).")


def ran(result: Ran) -> Output:
    first, last = (published(each) if each else None for each in (result.baseline, result.promoted))
    compiling, gating = compiled(result.compiled), gated(result.gated)
    steps = {"baseline": first, "compile": compiling, "gate": gating, "promote": last}
    data = {
        **{name: compiling.data[name] for name in ("task", "candidate", "outcome")},
        **{name: gating.data[name] for name in ("verdict", "delta", "interval", "rows_used")},
        "calls": compiling.data["calls"] + gating.data["calls"],
        "version": result.promoted.version if result.promoted and result.promoted.action == "promote" else None,
        **{name: step.data if step else None for name, step in steps.items()},
    }
    return Output(data, "\n".join(step.text for step in steps.values() if step), gating.exit_code)


def swept(results: list[Swept]) -> Output:
    outputs = {}
    for each in results:
        if each.error:
            state, output = "failed", replace(Output.of(each.error), text=f"FAILED: {each.error}")
        elif each.ran:
            state, output = "ran", ran(each.ran)
        else:
            state, output = "skipped", Output({}, _SKIPPED)
        outputs[each.task.name] = replace(output, data={"state": state, **output.data})
    return Output(
        {"tasks": [{"task": name, **output.data} for name, output in outputs.items()]},
        "\n\n".join(f"{name}\n{indent(output.text, '  ')}" for name, output in outputs.items()),
        max((output.exit_code for output in outputs.values()), default=0),
    )


def watched(result: Watched) -> Output:
    lines = [
        f"{each.state.upper()}: {each.words}"
        + (f" Its gain is {100 * each.gain:+.1f} points on {each.outcomes} outcomes." if each.gain is not None else "")
        + (f" {each.left_out} could not be replayed." if each.left_out else "")
        for each in filter(None, (result.served, result.shadow))
    ]
    return Output(asdict(result) | {"state": result.served.state}, "\n".join(lines))


def cycled(results: list[Cycled], *, alone: bool) -> Output:
    lines = []
    for each in results:
        lines += [f"{each.task}: {each.state.upper()}. {each.reason}", *filter(None, [each.question])]
        if each.watch and each.watch["served"]["state"] == "rolled back":
            lines.append(f"{each.task}: rolled back. {each.watch['served']['words']}")
    data = asdict(results[0]) if alone else {"tasks": [asdict(each) for each in results]}
    return Output(data, "\n".join(lines), max((each.exit_code for each in results), default=0))


def _loop(task: dict[str, Any]) -> list[str]:
    """What the loop last read and produced, so that one which runs green and learns nothing shows."""
    ran, learned, lines = task["last_cycle"], task["last_learned"], []
    if ran:
        lines.append(f"{task['task']}: the last cycle here, at {ran['at'][:16]}, ended {ran['state']}. {ran['reason']}")
    if learned:
        read = "{corrections} corrections, {failures} failures and {successes} repeated successes".format(**learned)
        made = f"candidate {learned['candidate'][:12]}" if learned["candidate"] else "no candidate"
        lines.append(
            f"{task['task']}: it last had something new at {learned['at'][:16]}: {read}; {made}, {learned['state']}."
        )
    return lines


def keys(listing: dict[str, Any]) -> Output:
    rows = [
        [key["name"], key["id"], "revoked" if key["revoked"] else ",".join(key["roles"]), key["public"]]
        for key in listing["keys"]
    ]
    yours = f"Your key: {listing['yours']}" if listing["yours"] else "You have no key. `holdgate keys add` makes one."
    return Output(listing, f"{table(['NAME', 'ID', 'ROLES', 'PUBLIC KEY'], rows)}\n{yours}")


def status(tasks: list[dict[str, Any]]) -> Output:
    rows = [
        [
            each["task"],
            each["version"] and f"version {each['version']}{'' if each['gated'] else ' (ungated)'}",
            each["model"],
            each["heldout"],
            each["uses_left"],
            each["attempts"],
            each["last_verdict"],
        ]
        for each in tasks
    ]
    text = table(["TASK", "SERVED", "MODEL", "HELD-OUT SET", "USES LEFT", "ATTEMPTS", "LAST VERDICT"], rows)
    text = "\n".join([text, *(line for task in tasks for line in _loop(task))])
    text += "\nUnattended promotion is paused." * any(task["paused"] for task in tasks)
    return Output({"tasks": tasks}, text if tasks else "No tasks yet. Make one with `holdgate add`.")


def log(entries: list[dict[str, Any]]) -> Output:
    rows = [
        [each["task"], each["position"], each["at"][:19], each["signer"], each["kind"], _event(each)]
        for each in entries
    ]
    return Output({"entries": entries}, table(["TASK", "#", "WHEN", "WHO", "WHAT", "DETAIL"], rows))


def _event(entry: dict[str, Any]) -> str:
    if entry["kind"] == "attempt":
        return f"attempt {entry['attempt']}, candidate {entry['digests']['candidate'][:12]}"
    if entry["kind"] == "watch":
        return f"{sum(count for count, _ in entry['periods'].values()):g} outcomes since entry {entry['subject']}"
    if entry["kind"] == "cycle":
        return str(entry["state"])
    if entry["kind"] == "verdict":
        gain = "" if entry["delta"] is None else f", {100 * entry['delta']:+.1f} points on {entry['rows_used']} rows"
        return f"{entry['verdict']}{gain}{', sandbox off' if entry['sandbox'] == 'off' else ''}"
    notes = [
        f"version {entry['version']} ({entry['digest'][:12]})"
        if "version" in entry
        else f"candidate {entry['digest'][:12]}",
        entry.get("ungated") and "ungated",
        entry.get("reason"),
    ]
    return ", ".join(filter(None, notes))
