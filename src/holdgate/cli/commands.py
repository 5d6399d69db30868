"""From a command to a method. Most are the method of the same name, and their options are its keyword arguments."""

from pathlib import Path
from typing import Any

from holdgate.api import Project
from holdgate.cli import evaluation
from holdgate.errors import InputError

_METHODS = {"keys list": "keys", "keys add": "add_key", "keys revoke": "revoke_key"}
_FOR_ONE_TASK_OR_ALL = ("status", "log", "verify", "merge", "doctor", "audit")


def call(command: str, task: str | None = None, action: str | None = None, **options: Any) -> Any:
    if command == "init":
        return Project.init(**options).initialised
    project = Project()
    match command:
        case "add":
            options["prompt"] = _prompt(options["prompt"] or [], has_program=bool(options["program"]))
            return project.add(str(task), **options).added
        case "remove":
            return project.remove(str(task))
        case "run":
            tasks, is_all = options.pop("tasks"), options.pop("all")
            if len(tasks) == 1 and not is_all:
                return project.task(tasks[0]).run(**options)
            if options.pop("cheaper") is not False or options.pop("traffic"):
                raise InputError("--cheaper and --traffic take one task, named before them.")
            return project.run(*tasks, all=is_all, **options)
        case "eval":
            return project.task(str(task)).evaluate(*options.pop("which"), **options)
        case "correct":
            chosen = project.task(str(task))
            options["label"] = evaluation.label_in(options["label"], chosen.config.outputs)
            return chosen.correct(**options)
        case "serve":
            return _serve(project, **options)
        case "ci":
            from holdgate import ci

            return ci.step(project, str(action), **options)
        case _ if command in _FOR_ONE_TASK_OR_ALL:
            return getattr(project, command)(task, **options)
    name = f"{command} {action}" if action else command
    return getattr(project.task(task) if task else project, _METHODS.get(name, name))(**options)


def _prompt(given: list[str], *, has_program: bool) -> Path | dict[str, Path] | None:
    if has_program and given and all("=" in each for each in given):
        named = {name: Path(file) for name, _, file in (each.partition("=") for each in given)}
        if len(named) < len(given):
            raise InputError("--prompt gives one name twice.")
        return named
    if given and " " in given[0] and not Path(given[0][:200]).exists():
        raise InputError(f"--prompt takes a file, and there is none named {given[0][:60]!r}. Save the text in one.")
    if len(given) > 1:
        raise InputError("Several prompts are for a function: give --program, and each as --prompt NAME=FILE.")
    return Path(given[0]) if given else None


def _serve(project: Project, store: str | None, host: str, port: int) -> object:
    from holdgate.results.setup import Stopped
    from holdgate.server.app import serve

    if store and ":" not in store and "+" not in store:
        store = str(Path(store).absolute())
    serve(project.config, store, host, port, project.progress.note)
    return Stopped()
