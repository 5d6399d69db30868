"""Small steps must not add up to a slide, so a pass within a margin has more than the served version to meet."""

from dataclasses import dataclass
from typing import Self

from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Side
from holdgate.gate.costs import lacking_price
from holdgate.project.layout import TaskConfig
from holdgate.store.events import Baseline, Promotion, Publication
from holdgate.store.history import History


def unbeaten(history: History) -> list[Publication]:
    """The versions before the served one, back to the last baseline, that the next one was no proved gain over."""
    found, each = [], history.numbered(history.served.version)
    while each.over and not isinstance(each, Baseline):
        was_beaten, each = isinstance(each, Promotion) and each.goal == "better", history.numbered(each.over)
        if not was_beaten:
            found.append(each)
    return found


@dataclass(frozen=True)
class Rivals:
    """The earlier versions that a pass within the margin must be within the margin of too."""

    sides: list[Side]
    no_saving: str | None = None  # why this candidate cannot pass as cheaper, whatever it scores

    @classmethod
    def of(cls, task: TaskConfig, history: History, evaluator: Evaluator, candidate: Side, control: Side) -> Self:
        policy = task.policy.gate
        if policy.margin is None:
            return cls([])
        if policy.passes_cheaper and (cause := lacking_price(candidate, control)):
            return cls([], cause)
        try:
            sides = [evaluator.published(each) for each in unbeaten(history)]
        except InputError as error:
            if not policy.passes_cheaper:
                raise
            # A model that is gone must not keep a better candidate out.
            return cls([], f"it must be compared with an earlier version too. {str(error).rstrip('.')}")
        return cls([each for each in sides if each.version.behaviour != candidate.version.behaviour])
