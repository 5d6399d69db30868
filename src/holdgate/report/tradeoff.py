"""Quality against cost, as SVG for pages and as text for comments and terminals. It loads no plotting library."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from holdgate.project.policy import MOST_OF_THE_COST
from holdgate.results.cheaper import Offer
from holdgate.results.verdict import Verdict

CAPTION = "Quality against cost"
_BLUE, _GREY, _INK, _GREEN = "#2457c5", "#8a919c", "#1c2128", "#dafbe1"
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 420, 14, 222  # of the plot, in a picture of 440 by 262
_COLUMNS, _LINES = 48, 7


@dataclass(frozen=True)
class Tradeoff:
    """Costs are dollars for a million requests. Gains are over the served version, so it lies at zero."""

    served_cost: float
    cost: float
    gain: float
    interval: tuple[float, float]
    margin: float | None
    others: Sequence[Offer]  # that the search passed over

    @classmethod
    def of(cls, verdict: Verdict, frontier: Sequence[Offer] = ()) -> Self | None:
        """None for a verdict that shows no saving, such as a hold on held-out rows."""
        served, candidate = ((verdict.cost_a_row or {}).get(side) for side in ("control", "candidate"))
        if verdict.saving_a_million is None or verdict.delta is None or not verdict.interval:
            return None
        if not served or candidate is None:
            return None
        # A result from a pull request's own job may hold any numbers.
        gains = (verdict.delta, *verdict.interval, verdict.margin or 0)
        if not (all(abs(each) <= 1 for each in gains) and 0 < served < 1e6 and 0 <= candidate < 1e6):
            return None
        others = [each for each in frontier if not each.is_chosen]
        return cls(1e6 * served, 1e6 * candidate, verdict.delta, verdict.interval, verdict.margin, others)

    @property
    def saving(self) -> str:
        difference = self.served_cost - self.cost
        change = f"{_money(abs(difference))} {'less' if difference >= 0 else 'more'}"
        return f"{change}: {_money(self.cost)} in place of {_money(self.served_cost)}"

    def svg(self) -> str:
        def x(cost: float) -> float:
            return round(_LEFT + (_RIGHT - _LEFT) * self._across(cost), 1)

        def y(gain: float) -> float:
            return round(_TOP + (_BOTTOM - _TOP) * self._down(gain), 1)

        def point(cost: float, gain: float, name: str, colour: str) -> str:
            is_left = self._across(cost) > 0.7
            height = y(gain) + (12 if gain < 0 else -6)  # away from the line at zero
            label = _text(x(cost) + (-8 if is_left else 8), height, name, "end" if is_left else "start", colour)
            return f'<circle cx="{x(cost)}" cy="{y(gain)}" r="4.5" fill="{colour}"/>{label}'

        parts = []
        if self.margin:
            edge, floor = x(MOST_OF_THE_COST * self.served_cost), y(-self.margin)
            size = f'width="{edge - _LEFT:.1f}" height="{floor - _TOP:.1f}"'
            parts.append(f'<rect x="{_LEFT}" y="{_TOP}" {size} fill="{_GREEN}"/>')
            parts.append(_text(_LEFT + 5, _TOP + 12, "within the margin, and a fifth cheaper"))
        parts.append(
            f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}M{_LEFT} {y(0)}H{_RIGHT}" stroke="{_GREY}" fill="none"/>'
        )
        parts += [_text(x(cost), _BOTTOM + 15, _money(cost), "middle") for cost in _ticks(0, self._dearest)]
        parts += [_text(_LEFT - 6, y(gain) + 4, _points(gain), "end") for gain in _ticks(*self._gains)]
        parts.append(_text((_LEFT + _RIGHT) / 2, _BOTTOM + 33, "cost of a million requests", "middle"))
        upright = _text(-(_TOP + _BOTTOM) / 2, 12, "points over the served version", "middle")
        parts.append(f'<g transform="rotate(-90)">{upright}</g>')
        parts += [point(each.share * self.served_cost, each.gain, each.model[:30], _GREY) for each in self.others]
        whisker = f"M{x(self.cost)} {y(self.interval[0])}V{y(self.interval[1])}"
        parts.append(f'<path d="{whisker}" stroke="{_BLUE}" stroke-width="7" opacity="0.3"/>')
        parts += [point(self.served_cost, 0, "served", _INK), point(self.cost, self.gain, "candidate", _BLUE)]
        return (
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 440 262" role="img" font-size="11" '
            f'font-family="sans-serif"><title>{CAPTION}</title>{"".join(parts)}</svg>'
        )

    def text(self) -> str:
        """For a font of fixed width. It holds no user's words."""
        grid, labels = [[" "] * (_COLUMNS + 1) for _ in range(_LINES + 1)], {}

        def line(gain: float) -> int:
            return round(_LINES * self._down(gain))

        def column(cost: float) -> int:
            return round(_COLUMNS * self._across(cost))

        if self.margin:
            grid[line(-self.margin)], labels[line(-self.margin)] = ["."] * (_COLUMNS + 1), _points(-self.margin)
        labels |= {line(self.gain): _points(round(self.gain, 3)), line(0): "0"}
        for each in range(line(self.interval[1]), line(self.interval[0]) + 1):
            grid[each][column(self.cost)] = ":"
        grid[line(0)][column(self.served_cost)], grid[line(self.gain)][column(self.cost)] = "S", "C"
        return "\n".join(
            [
                "points over the served version",
                *(f"{labels.get(number, ''):>6} |{''.join(row)}".rstrip() for number, row in enumerate(grid)),
                f"{'':6} +{'-' * (_COLUMNS + 1)}",
                f"{'':6} $0{_money(self._dearest) + ' a million requests':>{_COLUMNS}}",
                f"S served   C candidate   : its interval{'   . the margin' if self.margin else ''}",
            ]
        )

    @property
    def _dearest(self) -> float:
        return max(self.cost, self.served_cost, *(each.share * self.served_cost for each in self.others))

    @property
    def _gains(self) -> tuple[float, float]:
        gains = [0, -(self.margin or 0), self.gain, *self.interval, *(each.gain for each in self.others)]
        room = (max(gains) - min(gains)) / 8 or 0.01
        return min(gains) - room, max(gains) + room

    def _across(self, cost: float) -> float:
        return cost / self._dearest

    def _down(self, gain: float) -> float:
        low, high = self._gains
        return (high - gain) / (high - low)


def _ticks(low: float, high: float) -> list[float]:
    """At most six round numbers."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * each for each in (1, 2, 5, 10, 20) if (high - low) / (unit * each) <= 5)
    return [step * each for each in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#57606a") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{html.escape(words)}</text>'


def _money(dollars: float) -> str:
    return f"${dollars:,.0f}" if dollars >= 100 or dollars == round(dollars) else f"${dollars:.2f}"


def _points(gain: float) -> str:
    return f"{100 * gain:+.3g}" if gain else "0"
