"""Conditions on top of the paired test. Each names the rows it needs, so an early pass skips none."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from holdgate.artifact.outputs import BOOLEANS, as_text, is_blank
from holdgate.data.rows import Row
from holdgate.errors import InputError
from holdgate.execute.runner import Mark
from holdgate.models import catalog
from holdgate.project.policy import Floor, GatePolicy, Price

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Guard:
    name: str
    breach: str  # what to say when it fails: no figure and no row, which a candidate could be tuned on
    rows: Sequence[int]
    holds: Callable[[list[Mark]], bool]


def guards_for(policy: GatePolicy, rows: Sequence[Row], price: Price | None, *, strict: bool) -> list[Guard]:
    """With `strict`, a guard that no row could ever fail is an error."""
    guards = [*_critical(rows), *_limits(policy, range(len(rows)), price)]
    for number, floor in enumerate(policy.floors, 1):
        slices = _slices(floor, rows)
        if strict and not slices:
            raise InputError(f"Floor {number} in holdgate.yaml matches no held-out row. Check its column and value.")
        breach = f"{floor.description} is under its floor of {floor.min:g}"
        guards += [Guard("floors", breach, members, partial(_reaches, floor)) for members in slices]
    return guards


def _critical(rows: Sequence[Row]) -> Iterator[Guard]:
    critical = []
    for index, row in enumerate(rows):
        if not is_blank(flag := row.note("critical")):
            value = {**BOOLEANS, "1": True, "0": False}.get(as_text(flag).strip().casefold())
            if value is None:
                raise InputError(f"{row.place}: `critical` must be true, false or empty.")
            critical += [index] * value
    if critical:
        yield Guard(
            "critical", "it fails a critical row", critical, lambda marks: all(m.score.value == 1 for m in marks)
        )


def _slices(floor: Floor, rows: Sequence[Row]) -> list[list[int]]:
    def cell(row: Row, column: str) -> str:
        value = row.cells.get(column)
        return "" if value is None else as_text(value).strip().casefold()

    slices = defaultdict(list)
    for index, row in enumerate(rows):
        matches = all(cell(row, column) == value.casefold() for column, value in floor.where.items())
        if matches and (floor.per is None or cell(row, floor.per)):
            slices[floor.per and cell(row, floor.per)].append(index)
    return list(slices.values())


def _reaches(floor: Floor, marks: list[Mark]) -> bool:
    scores = (mark.score.parts.get(floor.part, 0) if floor.part else mark.score.value for mark in marks)
    return fmean(scores) >= floor.min - _ROUNDING


def _limits(policy: GatePolicy, everything: Sequence[int], price: Price | None) -> Iterator[Guard]:
    def tokens(marks: list[Mark]) -> float:
        # A provider that reports no usage must not look free.
        return fmean(mark.reply.input_tokens + mark.reply.output_tokens for mark in marks) or math.inf

    def cost(marks: list[Mark]) -> float:
        each = (catalog.listed(price, mark.reply) for mark in marks)
        return fmean(each) if math.isfinite(tokens(marks)) else math.inf

    def latency(marks: list[Mark]) -> float:
        return sorted(mark.reply.seconds for mark in marks)[math.ceil(0.95 * len(marks)) - 1]

    def within(limit: float, measure: Callable[[list[Mark]], float], marks: list[Mark]) -> bool:
        return measure(marks) <= limit * (1 + _ROUNDING)

    if policy.max_cost is not None and price is None:
        raise InputError("gate.max_cost needs the model's price, which is unknown. Set `price` on the model.")
    for name, limit, measure, what in (
        ("max_tokens", policy.max_tokens, tokens, "its mean tokens a row are unreported or"),
        ("max_cost", policy.max_cost, cost, "its mean cost a row is unreported or"),
        ("max_latency", policy.max_latency, latency, "its 95th-percentile latency is"),
    ):
        if limit is not None:
            yield Guard(name, f"{what} over {limit:g}", everything, partial(within, limit, measure))
