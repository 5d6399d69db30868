"""Quality against cost, for a verdict that shows a saving."""

import base64
from dataclasses import dataclass

from holdgate.project.layout import TaskConfig
from holdgate.report.files import frontier_of
from holdgate.report.tradeoff import Tradeoff
from holdgate.results.base import Result
from holdgate.results.verdict import Verdict


@dataclass(frozen=True)
class Saving(Result):
    words: str  # for a million requests
    picture: str  # a data URL, since nothing in a picture can run


def saving_of(task: TaskConfig, verdict: Verdict) -> Saving | None:
    if not (tradeoff := Tradeoff.of(verdict, frontier_of(task, verdict))):
        return None
    picture = base64.b64encode(tradeoff.svg().encode()).decode()
    return Saving(tradeoff.saving, f"data:image/svg+xml;base64,{picture}")
