"""How often a design would pass candidates of known worth, on scores like a task's own."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from holdgate.results.inspection import Rates
from holdgate.stats.betting import Differences
from holdgate.stats.design import Design, level_for
from holdgate.stats.sequential import PairedTest

GAINS = (0.02, 0.05, 0.10)
TRIES = 20
_AT_ONCE = 1000


def _distribution(sizes: Mapping[float, int], gain: float) -> tuple[Differences, Differences]:
    """Differences of the recorded sizes and the chance of each, signed so that their mean is `gain`."""
    values, weights = np.array(list(sizes)), np.array(list(sizes.values())) / sum(sizes.values())
    reach = float(values @ weights)
    if abs(gain) < reach:
        wins = (1 + gain / reach) / 2
        return np.concatenate([values, -values]), np.concatenate([wins * weights, (1 - wins) * weights])
    # So large a gain needs more disagreement than was seen: some rows become outright wins.
    outright = (abs(gain) - reach) / (1 - reach)
    return np.copysign(np.append(values, 1.0), gain), np.append((1 - outright) * weights, outright)


def _try(
    design: Design, values: Differences, chances: Differences, rng: np.random.Generator
) -> tuple[PairedTest, float]:
    """A finished test, and the gain over all rows. Those far beyond its last look are counted, not drawn."""
    test, drawn = PairedTest(design, rng), np.zeros(0)
    for look in design.looks:
        if look > len(drawn):
            more = min(max(look, len(drawn) + _AT_ONCE), design.total) - len(drawn)
            drawn = np.append(drawn, rng.choice(values, more, p=chances))
        if test.read(drawn[:look]):
            break
    return test, float(drawn.sum() + rng.multinomial(design.total - len(drawn), chances) @ values) / design.total


def calibrate(
    sizes: Mapping[float, int], design: Design, attempt: int, alpha: float, min_gain: float | None, trials: int
) -> list[Rates]:
    """`sizes` counts the absolute differences seen between two prompts; `attempt` is the next one's number."""
    rng = np.random.default_rng(0)
    designs = [replace(design, level=level_for(each, alpha), attempt=each) for each in range(attempt, attempt + TRIES)]

    def rates(gain: float, tries: int, repeats: int) -> Rates:
        passed = higher = rows = 0
        values, chances = _distribution(sizes, gain)
        for _ in range(repeats):
            tried = [_try(each, values, chances, rng) for each in designs[:tries]]
            passed += any(test.decision == "pass" and (min_gain is None or mean >= min_gain) for test, mean in tried)
            higher += any(mean > 1e-12 for _, mean in tried)
            rows += sum(len(test.differences) for test, _ in tried)
        return Rates(gain, tries, passed / repeats, higher / repeats, rows / (repeats * tries * design.total))

    gains = dict.fromkeys([0.0, *GAINS] if design.null else GAINS)
    no_better = [rates(design.null, 1, trials), rates(design.null, TRIES, max(1, trials // 4))]
    return no_better + [rates(gain, 1, trials) for gain in gains]
