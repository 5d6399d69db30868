"""How likely the gate is to pass a candidate within the margin, from a few rows. It steers, and decides nothing."""

import math
from dataclasses import dataclass

from holdgate.gate.attempts import running_totals
from holdgate.gate.rivals import unbeaten
from holdgate.heldout.cases import HeldOut
from holdgate.stats.betting import Differences
from holdgate.stats.design import NORMAL, Design, level_for
from holdgate.store.events import Decision, Promotion
from holdgate.store.history import History

_BETTING_TOLL = 1.2  # how much more evidence a betting test needs than a normal curve would


@dataclass(frozen=True)
class Odds:
    design: Design  # of the gate's next attempt

    @classmethod
    def of_next_gate(cls, heldout: HeldOut, history: History, margin: float, observations: int) -> "Odds":
        control = history.version(history.served).behaviour if history.state.served else ""
        attempt = 1 + (running_totals(history, heldout, control) or (0, 0))[1]
        level, null = level_for(attempt, heldout.task.policy.gate.alpha), _given_up(history) - margin
        return cls(Design(max(1, observations), level, "graded", null, attempt=attempt))

    def chance(self, differences: Differences) -> float:
        """As if one more row had been lost, so that a few rows that agree do not look certain."""
        count, total = len(differences), self.design.total
        gain, spread = (differences.sum() - 1) / (count + 1), _spread(differences)
        needed = max(
            _BETTING_TOLL * self.design.critical_z * spread / math.sqrt(total), -math.log(self.design.level) / total
        )
        return NORMAL.cdf((gain - self.design.null - needed) / (spread * math.sqrt(1 / count + 1 / total)))

    def shortfall(self, differences: Differences, errors: float = 0) -> float:
        """How far outside the margin it is, if its mean is so many standard errors too low. Negative within."""
        return float(
            self.design.null - differences.mean() - errors * _spread(differences) / math.sqrt(len(differences))
        )


def _spread(differences: Differences) -> float:
    return math.sqrt((differences.var() * len(differences) + 1) / len(differences))


def _given_up(history: History) -> float:
    """The part of the margin that earlier steps have used, since a candidate must stay within reach of those too."""
    if not history.state.served:
        return 0.0
    gains = {each.position: each.verdict.delta or 0 for each in history.all(Decision)}
    rivals, step, behind, most = unbeaten(history), history.numbered(history.served.version), 0.0, 0.0
    while step.over:
        behind -= gains[step.verdict] if isinstance(step, Promotion) else 0
        step = history.numbered(step.over)
        most = max(most, behind) if step in rivals else most
    return most
