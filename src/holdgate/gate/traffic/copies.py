"""Near-copies of one request that are so many that the draw took their text for boilerplate.

By its text, such a set is like different requests on one form. But those are won and lost singly, and copies together.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.stats.betting import Differences

_ON_EVERY_ROW = 0.98  # of the rows share text that is a form whoever wins them
_TOGETHER = 0.75


def look_alikes(rows: Sequence[Row]) -> list[list[int]]:
    return [each for each in families(rows, common=int(_ON_EVERY_ROW * len(rows))) if len(each) > 1]


def repeated_wins(alike: list[list[int]], differences: Differences, label_of: Callable[[int], object]) -> list[int]:
    """All but the first, where the candidate wins nearly all of a set, and with one label. Losses all count."""
    repeated = []
    for members in alike:
        read, wins = [number for number in members if number < len(differences)], defaultdict(list)
        for number in read:
            if differences[number] > 0:
                wins[repr(label_of(number))].append(number)
        repeated += [number for each in wins.values() if len(each) > _TOGETHER * len(read) for number in each[1:]]
    return repeated
