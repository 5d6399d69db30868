from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime

from holdgate import clock
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.report.tracking import Run, Served, recorder
from holdgate.store.history import History


def recording(project: ProjectConfig, progress: Progress) -> AbstractContextManager[Callable[[Run | Served], None]]:
    return recorder(project.root, project.policy.mlflow == "on", progress.note)


def reuse_seconds(history: History, most: float) -> float:
    """How old a cached reply may be. A loss on live outcomes suggests that the model has changed behind its name."""
    losses = [datetime.fromisoformat(each.at) for each in history.of_kind("rollback") if "undoes" in each.body]
    return min([most, *((clock.now() - at).total_seconds() for at in losses)])
