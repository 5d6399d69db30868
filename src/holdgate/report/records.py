"""What people are told as a command goes on: runs in MLflow, the webhook, and the result that `report` will show."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

from holdgate import files
from holdgate.artifact.outputs import as_text
from holdgate.artifact.version import Version
from holdgate.errors import missing_extra
from holdgate.execute.session import Observer, Session
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import CompilePolicy
from holdgate.project.rules import bank_of
from holdgate.report import webhook
from holdgate.report.evaluation_files import runs_of
from holdgate.report.files import keep, page_for, size_of
from holdgate.report.tracking import Run, Served, Tracker
from holdgate.results.changes import Compiled, Gated, Published
from holdgate.results.evaluation import Evaluated

_USAGE = ("calls", "cached", "input_tokens", "output_tokens", "cost")


def _has_mlflow(project: ProjectConfig, progress: Progress) -> bool:
    """It is an extra. Only a team that has asked for it is told that it is missing."""
    if not project.policy.mlflow.enabled:
        return False
    if find_spec("mlflow"):
        return True
    if "mlflow" in project.policy.model_fields_set or os.environ.get("MLFLOW_TRACKING_URI"):
        progress.note(f"MLflow will not record this run. {missing_extra(ModuleNotFoundError(name='mlflow'))}")
    return False


@contextmanager
def recording(project: ProjectConfig, progress: Progress, *, is_long: bool = True) -> Iterator[Session]:
    """For a command that `is_long`, MLflow starts to load at once, so that it is ready by the end."""
    names = project.policy.mlflow.experiments or "", project.policy.mlflow.prompts or ""
    with closing(Tracker(project.root, _has_mlflow(project, progress), progress.note, names)) as tracker:
        if is_long:
            tracker.start()
        yield Session(progress, _Records(project, tracker, progress))


class _Records(Observer):
    def __init__(self, project: ProjectConfig, tracker: Tracker, progress: Progress) -> None:
        self._project, self._tracker, self._progress = project, tracker, progress

    def compiled(self, result: Compiled, candidate: Version, options: CompilePolicy, started: float) -> None:
        params = {"step": "compile", "candidate": result.digest, "model": candidate.model}
        run = Run(
            result.task,
            f"compile {result.digest[:12]}",
            params=params | {"started_from": result.started_from, "outcome": result.outcome} | options.model_dump(),
            metrics={name: getattr(result, name) for name in ("score", "start_score", "classifier_score", *_USAGE)},
            series={"leader_score": [(each.calls, each.score) for each in result.trajectory if each.score is not None]},
            texts={"candidate.json": candidate.data.decode(), "drafts.json": files.read_text(result.record)},
            started=started,
        )
        self._tracker.add(run)

    def evaluated(self, result: Evaluated) -> None:
        for run in runs_of(result) if self._tracker.is_on else ():
            self._tracker.add(run)

    def gated(self, task: TaskConfig, result: Gated, control: Version, candidate: Version) -> None:
        keep(task, result)
        if result.source != "stored" and self._tracker.is_on:
            self._tracker.add(_gate_run(task, result.for_the_record(), {"control": control, "candidate": candidate}))

    def published(self, result: Published, version: Version) -> None:
        request = as_text(version.export()) if version.frame and not bank_of(version) else ""
        self._tracker.add(Served(result.task, result.version, result.digest, version.outline, request))
        event = "rolled back" if result.action == "rollback" else "published"
        self._notify(event, result.task, f"{result.task} is {event}: it now serves version {result.version}.")

    def asked(self, task: str, digest: str) -> None:
        self._notify("waiting", task, f"A new prompt for {task} ({digest[:12]}) waits for a person.")

    def _notify(self, event: str, task: str, text: str) -> None:
        webhook.notify(self._project.policy.webhook_env, self._progress.note, event, task, text)


def _gate_run(task: TaskConfig, result: Gated, versions: dict[str, Version]) -> Run:
    """One run for the gate, and under it one for each side, with the same keys so that Compare lines them up."""
    step, (low, high) = "preview" if result.source == "preview" else "gate", result.interval or (None, None)
    figures = {"score": result.scores, "tokens_a_row": result.tokens_a_row, "cost_a_row": result.cost_a_row}
    known = {name: sides for name, sides in figures.items() if sides and None not in sides.values()}
    children = [
        Run(
            task.name,
            f"{side} {version.digest[:12]}",
            params={"side": side, "digest": version.digest, "model": version.model, "params": version.params},
            metrics={
                "gain": result.delta if side == "candidate" else 0,
                "characters": size_of(version),
                "demos": sum(len(text.demos) + text.picks for text in version.texts.values()),
                **{name: sides[side] for name, sides in known.items()},
            },
            texts={"version.json": version.data.decode()},
        )
        for side, version in versions.items()
        if result.delta is not None and result.source != "checks"
    ]
    metrics = {
        name: getattr(result, name) for name in ("delta", "rows_used", "calls", "tokens", "cost", "saving_a_million")
    }
    page = page_for(task, result)
    plot = {"quality-against-cost.svg": page.tradeoff.svg()} if page.tradeoff else {}
    return Run(
        task.name,
        f"{step} {result.digests['candidate'][:12]}",
        params={"step": step, "verdict": result.verdict, "sandbox": result.sandbox, **result.digests},
        metrics=metrics | {"interval_low": low, "interval_high": high},
        series={"gain_so_far": result.path or []},
        texts={"verdict.json": files.json_bytes(result.to_dict()).decode(), **plot},
        children=children,
        page=page,
    )
