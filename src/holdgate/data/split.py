"""Splits rows so that no side learns anything about another's."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from holdgate.artifact.outputs import Output, Outputs, as_text
from holdgate.data.rows import Row
from holdgate.data.similar import signatures, similar_pairs
from holdgate.scorers.structure import tools_due


def families(rows: Sequence[Row], among: Sequence[Row] = ()) -> list[list[int]]:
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
    for left, right in similar_pairs(signatures([row.likeness for row in rows], [row.likeness for row in among])):
        join(zip(left.tolist(), right.tolist(), strict=True))

    members = defaultdict(list)
    for index in range(len(rows)):
        members[root(index)].append(index)
    return list(members.values())


def apart_from(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """The rows that have no relative among `others`."""
    kept = {i for family in families([*rows, *others]) if family[-1] < len(rows) for i in family}
    return [row for index, row in enumerate(rows) if index in kept]


def split(rows: Sequence[Row], outputs: Outputs, shares: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Deal whole families to the sides, each to the side that is furthest behind on the family's label."""
    rows = sorted(rows, key=lambda row: hashlib.sha256(f"{seed} {row.text}".encode()).digest())
    labelled = [
        name
        for name, output in outputs.items()
        if output.type in ("enum", "boolean", "calls") or len({as_text(row.expected[name]) for row in rows}) <= 20
    ]
    dealt: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    totals: Counter[str] = Counter()
    side_of = {}
    for family in sorted(families(rows), key=len, reverse=True):
        counts = dealt[tuple(_label(outputs[name], rows[family[0]].expected[name]) for name in labelled)]
        # Counting the totals a little keeps rare labels from all landing on the first side.
        side = max(shares, key=lambda side: _behind(side, counts, shares) + _behind(side, totals, shares) / 8)
        counts[side] += len(family)
        totals[side] += len(family)
        side_of.update(dict.fromkeys(family, side))
    return {side: [row for index, row in enumerate(rows) if side_of[index] == side] for side in shares}


def _label(output: Output, expected: object) -> str:
    return as_text(sorted(tools_due(expected)) if output.type == "calls" else expected)


def _behind(side: str, counts: Counter[str], shares: Mapping[str, float]) -> float:
    return shares[side] * (counts.total() + 1) - counts[side]
