"""One function for each command. Each imports what it needs, so that the light ones start quickly."""

import json
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from holdgate.artifact.outputs import OutputType
from holdgate.cli import views
from holdgate.cli.output import Output, Terminal
from holdgate.errors import InputError
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import CompilePolicy


def _project() -> ProjectConfig:
    return ProjectConfig.find(Path.cwd())


def _task(arguments: Namespace) -> TaskConfig:
    return _project().task(arguments.task)


def _given(arguments: Namespace) -> dict[str, Any]:
    names = ("optimizer", "max_calls", "max_cost", "max_seconds", "seed")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _compile_options(task: TaskConfig, arguments: Namespace) -> CompilePolicy:
    try:
        return CompilePolicy.model_validate(task.policy.compile.model_dump() | _given(arguments))
    except ValidationError as failure:
        error = failure.errors()[0]
        if not error["loc"]:
            raise InputError(f"{str(error['ctx']['error']).capitalize()}.") from None
        option = str(error["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} {error['msg'].removeprefix('Input ')}, not {error['input']!r}.") from None


def init(arguments: Namespace) -> Output:
    from holdgate.project.scaffold import init

    root = arguments.folder.resolve()
    text = f"Started a project in {root}.\nNext: holdgate add TASK --data FILE --inputs COLUMN --outputs COLUMN"
    return Output({"project": root, "files": init(root)}, text)


def add(arguments: Namespace) -> Output:
    from holdgate.api.add import Source, add

    types: dict[str, Any] = dict(each.rpartition("=")[::2] for each in arguments.types)
    if not set(types.values()) <= set(get_args(OutputType)):
        raise InputError(f"--types takes COLUMN=TYPE, where TYPE is one of {', '.join(get_args(OutputType))}.")
    given = {each.name: getattr(arguments, each.name) for each in fields(Source)}
    given["types"] = types
    return views.added(add(_project(), arguments.task, Source(**given), Terminal()))


def freeze(arguments: Namespace) -> Output:
    from holdgate.api.add import freeze

    frozen = freeze(_task(arguments))
    return Output(frozen, f"Froze {frozen['rows']:,} held-out rows and the grader of {frozen['task']}.")


def rotate(arguments: Namespace) -> Output:
    from holdgate.api.rotate import rotate

    return views.rotated(rotate(_task(arguments), arguments.data, Terminal()))


def plan(arguments: Namespace) -> Output:
    from holdgate.api.plan import plan

    task = _task(arguments)
    return views.planned(plan(task, _compile_options(task, arguments)))


def calibrate(arguments: Namespace) -> Output:
    from holdgate.api.plan import calibrate

    return views.calibrated(calibrate(_task(arguments), arguments.trials))


def baseline(arguments: Namespace) -> Output:
    from holdgate.publish.promote import baseline

    return views.published(baseline(_task(arguments), Terminal(), replace=arguments.replace, reason=arguments.reason))


def compile(arguments: Namespace) -> Output:
    from holdgate.search.compile import Compilation

    task = _task(arguments)
    return views.compiled(Compilation(task, _compile_options(task, arguments), Terminal()).run())


def gate(arguments: Namespace) -> Output:
    from holdgate.gate.gate import gate

    return views.gated(gate(_task(arguments), arguments.candidate, Terminal(), preview=arguments.preview))


def promote(arguments: Namespace) -> Output:
    from holdgate.publish.promote import override, promote

    if arguments.override:
        return views.published(override(_task(arguments), arguments.candidate, arguments.reason, Terminal()))
    if arguments.reason:
        raise InputError("--reason goes with --override.")
    return views.published(promote(_task(arguments), arguments.candidate, Terminal()))


def run(arguments: Namespace) -> Output:
    from holdgate.api.run import run
    from holdgate.api.run_many import sweep

    if arguments.all == bool(arguments.tasks):
        raise InputError("Name one or more tasks, or give --all. See `holdgate run --help`.")
    project = _project()
    tasks = [project.task(name) for name in dict.fromkeys(arguments.tasks or project.policy.tasks)]
    options = [_compile_options(task, arguments) for task in tasks]
    if len(arguments.tasks) == 1:
        return views.ran(run(tasks[0], options[0], Terminal()))
    return views.swept(sweep(project, tasks, _given(arguments), Terminal()))


def rollback(arguments: Namespace) -> Output:
    from holdgate.publish.promote import rollback

    return views.published(rollback(_task(arguments), arguments.to, arguments.reason, Terminal()))


def pull(arguments: Namespace) -> Output:
    from holdgate.api.versions import pull

    pulled = pull(_task(arguments))
    kept = f" Its unpublished text is kept in {pulled['backup']}." if pulled["backup"] else ""
    return Output(pulled, f"Wrote version {pulled['version']} into {pulled['file']}.{kept}")


def keys(arguments: Namespace) -> Output:
    from holdgate.api import keys

    project = _project()
    if arguments.action == "add":
        keys.add(project, arguments.public, arguments.name, arguments.roles)
    elif arguments.action == "revoke":
        keys.revoke(project, arguments.key)
    return views.keys(keys.listing(project))


def status(arguments: Namespace) -> Output:
    from holdgate.api.status import status

    return views.status([status(task) for task in _project().tasks(arguments.task)])


def log(arguments: Namespace) -> Output:
    from holdgate.api.status import log

    return views.log(
        [entry for task in _project().tasks(arguments.task) for entry in log(task, None if arguments.all else 100)]
    )


def diff(arguments: Namespace) -> Output:
    from holdgate.api.versions import diff

    changes = diff(_task(arguments), arguments.old, arguments.new)
    return Output(changes, changes["diff"] or f"No difference between {changes['from']} and {changes['to']}.")


def export(arguments: Namespace) -> Output:
    from holdgate.api.versions import export

    request = export(_task(arguments), arguments.which)
    return Output(request, json.dumps(request, indent=2))


def report(arguments: Namespace) -> Output:
    from holdgate.report.records import report

    path = report(_task(arguments), arguments.out)
    return Output({"task": arguments.task, "report": path}, f"Wrote {path}")


def doctor(arguments: Namespace) -> Output:
    from holdgate.api.doctor import doctor

    return views.diagnosed(doctor(_project(), arguments.task, Terminal()))


def serve(arguments: Namespace) -> Output:
    from holdgate.server.app import serve

    store = arguments.store and (
        arguments.store if ":" in arguments.store or "+" in arguments.store else str(Path(arguments.store).absolute())
    )
    serve(_project(), store, arguments.host, arguments.port, Terminal().note)
    return Output({"stopped": True})


def snapshot(arguments: Namespace) -> Output:
    from holdgate.api.snapshot import snapshot

    served = snapshot(_project(), arguments.out)
    lines = [f"{arguments.out} serves version {version} of {task}." for task, version in served.items()]
    return Output({"folder": arguments.out, "served": served}, "\n".join(lines) or "Nothing is served yet.")


def outcomes(arguments: Namespace) -> Output:
    from holdgate.live.outcomes import Book

    counts = Book(_task(arguments)).take_in(arguments.data, arguments.kind)
    words = "Took in {sampled} sampled outcomes and {correction} corrections, of which {unusable} do not fit the task."
    text = f"{words} {{repeated}} were known already.".format(**counts)
    first = [f"The first that does not fit is {counts['first_unusable']}"] * bool(counts["unusable"])
    return Output({"task": arguments.task, **counts}, "\n".join([text, *first]))


def watch(arguments: Namespace) -> Output:
    from holdgate.live.watch import Watch

    return views.watched(Watch(_task(arguments), Terminal()).run())


def cycle(arguments: Namespace) -> Output:
    from holdgate.live.cycle import cycle_all

    project = _project()
    return views.cycled(cycle_all(project, project.tasks(arguments.task), Terminal()), alone=bool(arguments.task))


def approve(arguments: Namespace) -> Output:
    from holdgate.live.approval import approve

    done = approve(_task(arguments), arguments.digest)
    return Output(done, f"{done['by']} approved {done['digest'][:12]}. The next cycle publishes it.")


def decline(arguments: Namespace) -> Output:
    from holdgate.live.approval import decline

    done = decline(_task(arguments), arguments.digest, arguments.reason)
    return Output(
        done, f"{done['by']} declined {done['digest'][:12]}. Commit {done['rules']}, which now holds the reason."
    )


def audit(arguments: Namespace) -> Output:
    from holdgate.live.audit import audit

    found = audit([task.history() for task in _project().tasks(arguments.task)])
    words = "{answer}: of {promotions} promotions, {judged} can be judged, and {held} held in two later windows. "
    words += "By chance, at most {by_chance:g} would."
    if not found["judged"]:
        words = "{answer}: none of {promotions} promotions has been watched on enough later outcomes to be judged."
    return Output(found, words.format(**found))


def ci(arguments: Namespace) -> Output:
    from holdgate.cli import ci_commands

    return ci_commands.run(_project(), arguments)


def verify(arguments: Namespace) -> Output:
    from holdgate.api.versions import verify

    tasks = verify(_project(), arguments.task)
    lines = [
        f"{each['task']}: {each['entries']} log entries, {each['versions']} versions and the lock are sound."
        for each in tasks
    ]
    return Output({"ok": True, "tasks": tasks}, "\n".join(lines) or "No tasks to verify.")
