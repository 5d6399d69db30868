"""Grades the improver itself: do its promotions hold up later more often than coin tosses would?"""

import math

import numpy as np

from holdgate.publish.evidence import Evidence
from holdgate.results.live import Audit
from holdgate.store.events import Promotion, Rollback
from holdgate.store.history import History

CHANCE, HOPED = 0.25, 0.75  # of being ahead in two windows, for a promotion that is no better and for a real one
ODDS, ENOUGH, LEAST_IN_A_WINDOW = 20, 12, 20


def audit(histories: list[History]) -> Audit:
    """`real` needs two things: promotions that mostly held, and a test that is valid however often it is asked."""
    promotions = [(history, entry) for history in histories for entry in _promotions(history)]
    results = [result for history, entry in promotions if (result := _held(history, entry)) is not None]
    held, failed = sum(results), len(results) - sum(results)
    odds = (HOPED / CHANCE) ** held * ((1 - HOPED) / (1 - CHANCE)) ** failed
    if odds >= ODDS:
        answer = "real" if _log_odds_of_a_gain(histories) >= math.log(ODDS) else "accruing"
    else:
        answer = "no better than chance" if odds <= 1 / ODDS or len(results) >= ENOUGH else "accruing"
    return Audit(answer, len(promotions), len(results), held, CHANCE * len(results))


def _promotions(history: History) -> list[Promotion]:
    return [each for each in history.all(Promotion) if each.goal == "better"]


def _log_odds_of_a_gain(histories: list[History]) -> float:
    """A gambler stakes half of their wealth on each promotion of a task in turn, and so cannot gain on null ones.

    Tasks may share their traffic, so their gamblers are averaged and not multiplied.
    """
    by_task = [
        sum(
            np.logaddexp(0, Evidence.about(history, each).log_odds_ahead) - math.log(2) for each in _promotions(history)
        )
        for history in histories
    ]
    return float(np.logaddexp.reduce(by_task)) - math.log(len(by_task))


def _held(history: History, promotion: Promotion) -> bool | None:
    """Whether it was ahead of its control in both halves of its watched periods. None while those are too thin."""
    if any(each.undoes == promotion.position for each in history.all(Rollback)):
        return False
    periods = [
        totals
        for _, totals in sorted(Evidence.about(history, promotion).periods.items(), key=lambda item: int(item[0]))
    ]
    windows = periods[: len(periods) // 2], periods[len(periods) // 2 :]
    if any(sum(count for count, _ in window) < LEAST_IN_A_WINDOW for window in windows):
        return None
    return all(sum(total for _, total in window) > 0 for window in windows)
