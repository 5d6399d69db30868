"""What later outcomes have shown of one version against another, as it is kept in the log."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from holdgate.project.layout import TaskConfig
from holdgate.stats.anytime import AT_THE_START, Wealth
from holdgate.stats.design import level_for
from holdgate.stats.mix import are_alike, gain_range
from holdgate.store.events import Attempt, Event, Shadow, Watch
from holdgate.store.history import History

LASTING = 7  # periods of arrivals, after which an unusual mix of labels is the traffic's own
_SHOWS_ITS_MIX = 50  # outcomes
_SIDES = ("ahead", "behind")


@dataclass(frozen=True)
class Scored:
    period: int  # in which it was served
    label: str
    difference: float


@dataclass(frozen=True)
class Batch:
    """Outcomes that are judged as one, in no order. It stays open while more of the same file may be coming."""

    arrivals: list[int] = field(default_factory=list)  # the periods in which they came
    counts: dict[str, float] = field(default_factory=dict)  # by label
    totals: dict[str, float] = field(default_factory=dict)
    ahead: Wealth = field(default_factory=Wealth)
    behind: Wealth = field(default_factory=Wealth)

    @property
    def size(self) -> int:
        return int(sum(self.counts.values()))

    @property
    def has_lasted(self) -> bool:
        return len(self.arrivals) >= LASTING


@dataclass(frozen=True)
class Evidence:
    subject: int  # the position of the entry that served the version, or admitted it to shadow
    left_out: int = 0
    periods: dict[str, list[float]] = field(default_factory=dict)  # each one's count and sum of differences
    ahead: Wealth = field(default_factory=Wealth)  # these two are from the closed batches
    behind: Wealth = field(default_factory=Wealth)
    usual: dict[str, float] = field(default_factory=dict)  # the labels of the task's rows and of the closed batches
    margin: float = 0.0  # only a loss beyond it counts as one
    batch: Batch = field(default_factory=Batch)

    @classmethod
    def about(cls, history: History, subject: Event) -> "Evidence":
        last = next((each for each in reversed(history.all(Watch)) if each.subject == subject.position), None)
        if last is None:
            return cls(subject.position)
        ahead, behind = Wealth(last.ahead["logs"]), Wealth(last.behind["logs"])
        stored = last.batch or asdict(Batch())
        batch = Batch(
            stored["arrivals"], stored["counts"], stored["totals"], *(Wealth(**stored[each]) for each in _SIDES)
        )
        return cls(last.subject, last.left_out, last.periods, ahead, behind, last.usual, last.margin, batch)

    def as_event(self, read: str) -> Watch:
        return Watch(**asdict(self), read=read)

    @property
    def count(self) -> int:
        return int(sum(count for count, _ in self.periods.values()))

    @property
    def gain(self) -> float | None:
        return sum(total for _, total in self.periods.values()) / self.count if self.count else None

    @property
    def log_odds_ahead(self) -> float:
        """The open batch can always weaken a case. It strengthens one only if its mix of labels is not the cause."""
        odds = self._closed().ahead.log
        return odds if self._gain_range()[0] > -self.margin else min(odds, self.ahead.log)

    def has_lost(self, alpha: float) -> bool:
        is_borne_out = self._gain_range()[1] < -self.margin or _sounds_the_alarm(self.behind, alpha)
        return is_borne_out and self.seems_to_lose(alpha)

    def seems_to_lose(self, alpha: float) -> bool:
        """On the outcomes as they came, whatever their mix of labels."""
        return _sounds_the_alarm(self._closed().behind, alpha)

    def expecting(self, labels: Sequence[str]) -> "Evidence":
        """Ready for outcomes with these labels: they begin a new batch, unless they may be the rest of the open one."""
        batch, coming = self.batch, Counter(labels)
        # Two pieces of a sorted file have at most one label in common.
        is_steady = len(coming.keys() & batch.counts.keys()) > 1
        is_whole = batch.size >= _SHOWS_ITS_MIX and are_alike(batch.counts, self.usual)
        if batch.has_lasted or ((is_steady or is_whole) and are_alike(coming, batch.counts)):
            return replace(self._closed(), usual=_sum(self.usual, batch.counts))
        return self

    def with_replay(self, replay: Callable[[], Sequence[Scored]], arrival: int, alpha: float) -> "Evidence":
        """A replay that would sound the alarm is done anew, since a provider's trouble passes and a real loss stays."""
        more = self.with_more(replay(), arrival)
        return (
            self.with_more(replay(), arrival) if more.seems_to_lose(alpha) and not self.seems_to_lose(alpha) else more
        )

    def with_more(self, scored: Sequence[Scored], arrival: int) -> "Evidence":
        batch, periods = self.batch, dict(self.periods)
        counts, totals = dict(batch.counts), dict(batch.totals)
        for each in scored:
            count, total = periods.get(str(each.period), (0, 0.0))
            periods[str(each.period)] = [count + 1, total + each.difference]
            counts[each.label] = counts.get(each.label, 0) + 1
            totals[each.label] = totals.get(each.label, 0) + each.difference
        differences = np.array([each.difference for each in scored])
        ahead = batch.ahead.times(Wealth.won_on(differences, -self.margin))
        behind = batch.behind.times(Wealth.won_on(-differences, self.margin))
        arrivals = sorted({*batch.arrivals, arrival}) if scored else batch.arrivals
        return replace(self, periods=periods, batch=Batch(arrivals, counts, totals, ahead, behind))

    def _closed(self) -> "Evidence":
        ahead, behind = self.ahead, self.behind.topped_up(self.batch.size)
        return replace(self, ahead=ahead.times(self.batch.ahead), behind=behind.times(self.batch.behind), batch=Batch())

    def _gain_range(self) -> tuple[float, float]:
        batch = self.batch
        return gain_range(batch.counts, batch.totals, batch.counts if batch.has_lasted else self.usual)


def _sounds_the_alarm(behind: Wealth, alpha: float) -> bool:
    return behind.log >= -math.log(alpha * AT_THE_START)


def _sum(one: Mapping[str, float], other: Mapping[str, float]) -> dict[str, float]:
    return {label: one.get(label, 0) + other.get(label, 0) for label in {**one, **other}}


def is_ready(task: TaskConfig, history: History, shadow: Shadow) -> bool:
    evidence, level = Evidence.about(history, shadow), level_for(_number_of(history, shadow), task.policy.gate.alpha)
    return evidence.log_odds_ahead >= -math.log(level) and len(evidence.periods) >= task.policy.shadow.periods


def _number_of(history: History, shadow: Shadow) -> int:
    """Shadows share alpha, as attempts do, and their count begins again only when that of attempts does."""
    attempts = [each for each in history.all(Attempt) if each.position < shadow.verdict]
    renewal = max((each.position for each in attempts if each.attempt == 1), default=0)
    # Attempts that were made under another name of the task may each have had a shadow.
    inherited = 0 if renewal else attempts[0].attempt - 1
    return inherited + sum(each.position > renewal or each.control == shadow.control for each in history.all(Shadow))
