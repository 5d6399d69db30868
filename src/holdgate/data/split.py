"""Splits rows so that no side learns anything about another's."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from holdgate.artifact.outputs import Output, Outputs, as_text
from holdgate.data.rows import Row
from holdgate.data.similar import signatures, similar_pairs
from holdgate.scorers.structure import tools_due

RETIRED = "retired"  # the side of rows that were held out before a rotation
Sides = dict[str, list[Row]]
Tally = dict[str, float]


def families(rows: Sequence[Row], among: Sequence[Row] = (), common: int | None = None) -> list[list[int]]:
    """The indices of rows that belong together: duplicates, near-duplicates, and those of one `group` or picture.

    `among` holds the rest of the rows that these were split from, since those too decided what is boilerplate.
    """
    parent = list(range(len(rows)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = index = parent[parent[index]]
        return index

    def join(pairs: Iterable[tuple[int, int]]) -> None:
        for left, right in pairs:
            parent[root(left)] = root(right)

    for keys in ([row.text for row in rows], [row.group for row in rows]):
        first: dict[str, int] = {}
        join((index, first.setdefault(key, index)) for index, key in enumerate(keys) if key is not None)
    first = {}
    join((index, first.setdefault(name, index)) for index, row in enumerate(rows) for name in row.image_names)
    marks = signatures([row.likeness for row in rows], [row.likeness for row in among], common)
    for left, right in similar_pairs(marks):
        join(zip(left.tolist(), right.tolist(), strict=True))

    members = defaultdict(list)
    for index in range(len(rows)):
        members[root(index)].append(index)
    return list(members.values())


def apart_from(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """The rows that have no relative among `others`."""
    kept = {i for family in families([*rows, *others]) if family[-1] < len(rows) for i in family}
    return [row for index, row in enumerate(rows) if index in kept]


def split(
    rows: Sequence[Row],
    outputs: Outputs,
    shares: Mapping[str, float],
    seed: int,
    *,
    placed: Sides | None = None,
    to: Sides | None = None,
    planned: Mapping[str, str] | None = None,
) -> Sides:
    """Deal whole families to the sides, each to the side that is furthest behind on the family's label.

    A family with a row in `placed` goes to that row's side. It is left out if that is none of `shares`, or if it has
    both held-out rows and visible ones. The rows of `to` count towards the shares. `planned` has
    sides by fingerprint, for the families that are free.
    """
    rows = sorted(rows, key=lambda row: hashlib.sha256(f"{seed} {row.text}".encode()).digest())
    earlier = [(side, row) for side, part in (placed or {}).items() for row in part]
    counted = [(side, row) for side in shares for row in (to or {}).get(side, ())]
    everything = [*rows, *(row for _, row in counted)]
    labelled = [
        name
        for name, output in outputs.items()
        if output.type in ("enum", "boolean", "calls") or len({as_text(row.expected[name]) for row in everything}) <= 20
    ]

    def label_of(row: Row) -> tuple[str, ...]:
        return tuple(_label(outputs[name], row.expected[name]) for name in labelled)

    dealt: dict[tuple[str, ...], Tally] = defaultdict(lambda: dict.fromkeys(shares, 0.0))
    totals: Tally = dict.fromkeys(shares, 0.0)
    for side, row in counted:
        dealt[label_of(row)][side] += 1
        totals[side] += 1
    for counts in (*dealt.values(), totals):
        # Rows that come one at a time must even out, but sides that people made uneven must not take them all.
        counts.update({side: min(1, max(-1, counts[side] - shares[side] * sum(counts.values()))) for side in shares})

    side_of: dict[int, str] = {}
    found = families([*rows, *(row for _, row in earlier)])
    for family in sorted(found, key=lambda family: (family[-1] >= len(rows), len(family)), reverse=True):
        if family[0] >= len(rows):
            continue
        counts = dealt[label_of(rows[family[0]])]
        if family[-1] >= len(rows):
            side = _side_among({earlier[index - len(rows)][0] for index in family if index >= len(rows)})
            family = [index for index in family if index < len(rows)]
        elif not (planned and (side := planned.get(rows[family[0]].fingerprint, "")) in shares):
            # Counting the totals a little keeps rare labels from all landing on the first side.
            side = max(shares, key=lambda side: _behind(side, counts, shares) + _behind(side, totals, shares) / 8)
        if side in shares:
            counts[side] += len(family)
            totals[side] += len(family)
            side_of.update(dict.fromkeys(family, side))
    return {side: [row for index, row in enumerate(rows) if side_of.get(index) == side] for side in shares}


def _side_among(sides: set[str]) -> str:
    """The side for a relative of rows on these, or none."""
    if sides <= {"train", "dev"}:
        return max(sides)
    return "heldout" if sides - {RETIRED} == {"heldout"} else ""


def _label(output: Output, expected: object) -> str:
    return as_text(sorted(tools_due(expected)) if output.type == "calls" else expected)


def _behind(side: str, counts: Tally, shares: Mapping[str, float]) -> float:
    return shares[side] * (sum(counts.values()) + 1) - counts[side]
