"""Every command and option. It imports nothing heavy, so that --help is instant."""

import argparse
from pathlib import Path
from typing import NoReturn

from holdgate.errors import InputError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


class _ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"holdgate {version('holdgate')}")
        parser.exit()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _types(text: str) -> dict[str, str]:
    return dict(each.rpartition("=")[::2] for each in _names(text))


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="holdgate",
        description="Improve prompts automatically, and ship only what is really better.",
        epilog="Exit codes: 0 done or pass; 1 hold, reject or waiting; 2 bad input or integrity; 3 could not decide.",
        allow_abbrev=False,
    )
    root.add_argument("--version", action=_ShowVersion, nargs=0, help="print holdgate's version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, task: str | None = "one") -> argparse.ArgumentParser:
        new = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if task:
            new.add_argument("task", metavar="TASK", nargs=None if task == "one" else "?")
        new.add_argument("--json", action="store_true", help="print one JSON object, errors included")
        return new

    init = command("init", "write an empty project", None)
    init.add_argument("folder", metavar="DIR", type=Path, nargs="?", default=Path())
    init.add_argument("--model", metavar="NAME", help="such as openai/gpt-4.1-mini; by default a small embedded one")
    init.add_argument("--api-base", metavar="URL", help="its endpoint, if not the provider's own")
    init.add_argument("--api-key-env", metavar="VARIABLE", help="the variable that holds its key")

    add = command("add", "split a file of labelled rows into a frozen task")
    add.add_argument("--data", type=Path, metavar="FILE", help="a table, a log, an export or a promptfoo config")
    add.add_argument("--request", type=Path, metavar="FILE", help="the app's own chat request, as JSON with variables")
    add.add_argument(
        "--inputs", type=_names, default=[], metavar="A,B", help="columns that it reads, as NAME or NAME=PATH"
    )
    add.add_argument("--outputs", type=_names, default=[], metavar="C,D", help="columns that it must give")
    add.add_argument(
        "--prompt", action="append", metavar="[NAME=]FILE", help="the present prompt; for a function, each by name"
    )
    add.add_argument(
        "--program", metavar="FILE.py:NAME", help="a DSPy program or a function, to tune and serve as it is"
    )
    add.add_argument("--from-dspy", metavar="FILE.py:NAME", help="a one-predictor DSPy program, to make a plain prompt")
    add.add_argument("--rubric", type=Path, metavar="FILE", help="score with a judge; outputs then need no column")
    add.add_argument("--heldout", type=Path, metavar="FILE", help="held-out rows, in place of a split")
    add.add_argument(
        "--types",
        type=_types,
        metavar="C=TYPE",
        help="text, enum, number, boolean, list, set, any-of, object or calls; image for a function's input",
    )
    add.add_argument("--seed", type=int, default=0, help="for the split")
    add.add_argument("--group", metavar="COLUMN", help="rows with one value there count as one; `none` for no groups")
    add.add_argument("--append", action="store_true", help="add rows to a task that exists; no row changes sides")
    command("remove", "take a task out of the project; its history stays")

    command("freeze", "lock the held-out rows and the grader by digest")

    rotate = command("rotate", "replace the held-out rows with fresh ones, which renews their budget")
    rotate.add_argument("--data", type=Path, required=True, metavar="FILE", help="in the task's columns")
    plan = command("plan", "calls, cost and the smallest detectable gain; calls no model")
    calibrate = command("calibrate", "how often this policy would pass candidates of known worth")
    calibrate.add_argument("--trials", type=int, default=1000, metavar="N", help="simulated gates for each figure")

    baseline = command("baseline", "publish the prompt as written, marked ungated")
    baseline.add_argument("--replace", action="store_true", help="even though a version is served")
    baseline.add_argument("--reason", help="why; kept in the log")

    compile_one = command("compile", "write a candidate")
    run = command("run", "baseline if needed, compile, gate, promote", None)
    run.add_argument("tasks", metavar="TASK", nargs="*", help="several share the caps, and unchanged ones are skipped")
    run.add_argument("--all", action="store_true", help="every task")
    for compiling in (plan, compile_one, run):
        compiling.add_argument(
            "--optimizer",
            metavar="NAME",
            help="gepa, gepa.optimize, dspy.MIPROv2 and others, command, or none for prompt.yaml as written",
        )
        compiling.add_argument("--max-calls", type=int, metavar="N", help="task and reflection calls together")
        compiling.add_argument("--max-cost", type=float, metavar="USD", help="for the whole command")
        compiling.add_argument("--max-seconds", type=float, metavar="N")
        compiling.add_argument("--seed", type=int, metavar="N")

    for each in (compile_one, run):
        each.add_argument(
            "--cheaper",
            nargs="?",
            const=True,
            default=False,
            metavar="NAME,NAME",
            help="seek the cheapest prompt within gate.margin: on these entries of `models`, or a shorter one",
        )
        each.add_argument(
            "--traffic", type=Path, metavar="FILE", help="with --cheaper: inputs for the served version to teach with"
        )

    gate = command("gate", "judge a candidate against the served version")
    promote = command("promote", "publish a candidate that passed")
    for each in (gate, promote):
        each.add_argument(
            "--candidate", type=Path, metavar="FILE", help="by default the latest; `prompt` is prompt.yaml"
        )

    gate.add_argument("--preview", action="store_true", help="use dev rows, and spend no attempt")
    gate.add_argument(
        "--traffic",
        type=Path,
        nargs="?",
        const=True,
        metavar="FILE",
        help="use unlabelled inputs, by default the recorded requests, and ask for labels only where the two differ",
    )
    gate.add_argument("--max-labels", type=int, metavar="N", help="with --traffic: the most to ask for in all")
    promote.add_argument("--override", action="store_true", help="publish without a pass; marked in the log for good")
    promote.add_argument("--reason", help="why, for an override")

    label = command("label", "hand out the rows that a gate on traffic waits for, and take their labels back")
    label.add_argument("--export", type=Path, metavar="FILE", help="write them, as .csv, .xlsx or .jsonl")
    label.add_argument("--data", type=Path, metavar="FILE", help="take that file back, filled in")
    label.add_argument("--learn", action="store_true", help="make training rows of the labels that gates have used")

    rollback = command("rollback", "serve an earlier version again")
    rollback.add_argument("--to", type=int, metavar="N", help="by default the one that the served version replaced")
    rollback.add_argument("--reason", help="why; kept in the log")

    command("pull", "write the served text into prompt.yaml, to edit from there")

    keys = command("keys", "who may gate, publish and approve", None).add_subparsers(dest="action", required=True)
    keys.add_parser("list", help="show the listed keys, and yours")
    adding = keys.add_parser("add", help="list a key in holdgate.pub")
    adding.add_argument("public", metavar="PUBLIC_KEY", nargs="?", help="by default your own, made if need be")
    adding.add_argument("--name", help="whose it is")
    adding.add_argument("--roles", type=_names, default=["gate", "publish", "approve"], metavar="A,B")
    keys.add_parser("revoke", help="stop a key from signing").add_argument("key", metavar="NAME_OR_ID")

    evaluate = command("eval", "see what fails: score versions on dev or training rows, and find suspect labels")
    evaluate.add_argument("which", nargs="*", help="version numbers, served, candidate, prompt, or files")
    evaluate.add_argument("--on", choices=["dev", "train"], default="dev")
    evaluate.add_argument("--models", type=_names, default=[], metavar="A,B", help="run on these entries of `models`")
    evaluate.add_argument("--out", type=Path, metavar="FILE", help="ending in .csv for every row, or .html for a page")
    correct = command("correct", "give training or dev rows other labels")
    correct.add_argument("row", metavar="ID", nargs="?", help="as `eval` shows it")
    correct.add_argument("label", metavar="[OUTPUT=]LABEL", nargs="*")
    correct.add_argument(
        "--data", type=Path, metavar="FILE", help="ids and new labels, as in the CSV that `eval` writes"
    )

    review = command("review", "a page on this machine: label, see what fails, compare versions, history", "any")
    review.add_argument("--port", type=int, metavar="N", help="by default 8642, or a free one if that is taken")

    command("status", "what is served", "any")
    log = command("log", "a task's signed history", "any")
    log.add_argument("--all", action="store_true", help="not only the last 100 entries")
    diff = command("diff", "compare two prompts")
    for name in ("old", "new"):
        diff.add_argument(name, nargs="?", help="a version number, served, candidate, prompt, or a file")
    export = command("export", "print a version as an OpenAI request, with its variables in it")
    export.add_argument("which", nargs="?", default="served", help="a version number, served, candidate or prompt")
    report = command("report", "write the last gate or preview as a page")
    report.add_argument("--out", type=Path, metavar="FILE", help="ending in .html, .md, or .xml for JUnit")
    command("doctor", "try the sandbox, models, key, store, lock and grader", "any")

    serve = command("serve", "the HTTP server", None)
    serve.add_argument("--host", default="127.0.0.1", help="any but loopback needs HOLDGATE_SERVE_TOKEN")
    serve.add_argument("--port", type=int, default=8000, help="0 takes a free one")
    serve.add_argument("--store", metavar="ADDRESS", help="by default the project's")
    snapshot = command("snapshot", "copy what is served, verified, for an image or a static host", None)
    snapshot.add_argument("out", type=Path, metavar="DIR")

    outcomes = command("outcomes", "take in labelled rows from live traffic")
    outcomes.add_argument("--data", type=Path, required=True, metavar="FILE", help="in the task's columns")
    outcomes.add_argument("--kind", choices=["sampled", "correction"], default="sampled", help="where no column says")
    command("watch", "judge the served version and any shadow on later outcomes; roll back a real loss")
    command("cycle", "one unattended turn: learn, watch, compile, gate, ask, publish", "any")
    approve, decline = command("approve", "sign for the waiting candidate"), command("decline", "turn it down")
    decline.add_argument("--reason", required=True, help="becomes a standing rule for later compiles")
    for each in (approve, decline):
        each.add_argument("digest", nargs="?", help="the start of the digest that you were shown")
    command("audit", "whether promotions have held up better than chance", "any")

    steps = command("ci", "steps for pull requests", None).add_subparsers(dest="action", required=True)
    setup = steps.add_parser("setup", help="seal the held-out rows; make the store branch and CI's keys")
    setup.add_argument("--backup", type=Path, required=True, metavar="FILE", help="a new file for the secret keys")
    steps.add_parser("update", help="bring the workflows up to date, and keep your edits")
    steps.add_parser("requirements", help="print the requirement for holdgate, with the extras that this project needs")
    protect = steps.add_parser("protect", help="fail if a change touches a prompt together with what judges it")
    preview = steps.add_parser("preview", help="take a change's edits or compile, and preview on dev rows")
    preview.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the candidates")
    for each in (protect, preview):
        each.add_argument("--base", required=True, metavar="COMMIT", help="what the change is to be merged into")
    steps.add_parser("comment", help="on GitHub: post a preview's result")
    steps.add_parser("gate", help="on GitHub: judge a pull request's candidate on the held-out set")
    steps.add_parser("queue", help="on GitHub: give a merge queue's commit its status")
    steps.add_parser("publish", help="on GitHub: publish what passed, once it is merged")
    steps.add_parser("improve", help="on GitHub: compile, and open a pull request on a pass")

    command("merge", "join the logs that two clones wrote to a folder store", "any")
    command("verify", "check every signature, version and lock", "any")
    return root
