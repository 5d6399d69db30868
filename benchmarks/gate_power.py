"""Error rates, power and cost of the gate's test, on simulated scores and on recorded ones.

python benchmarks/gate_power.py [--trials 10000] [--recorded FILE] [errors] [power] [intervals] [retries] [ties]
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats
from tables import table

from holdgate.gate.comparison import coarse
from holdgate.results.verdict import Verdict
from holdgate.stats.design import Design, level_for
from holdgate.stats.exact import at_least
from holdgate.stats.sequential import decide

ALPHA = 0.05
SIZES = (30, 100, 300, 1000, 10_000)
GAINS = (-0.05, 0, 0.02, 0.04, 0.06, 0.10, 0.15)


def binary(rng, count, gain):
    """A fifth of the rows differ between the two prompts."""
    draws = rng.random(count)
    return (draws < (0.2 + gain) / 2) * 1.0 - (draws > 1 - (0.2 - gain) / 2)


def graded(rng, count, gain):
    """Every row differs, by up to 0.77 either way: the variance of the 0/1 case."""
    return rng.uniform(-0.77, 0.77, count) + gain


def skewed(rng, count, gain):
    """Many small wins, and a total loss on 2% of the rows."""
    return np.where(rng.random(count) < 0.02, -1.0, (0.02 + gain) / 0.98)


KINDS = {binary: "binary", graded: "graded", skewed: "graded"}


def false_passes(scores, count, tries, trials, margin=0.0):
    """The share of trials in which the first try passes, and in which any does, at the null's very edge."""
    rng = np.random.default_rng([count, tries, len(scores.__name__), ord(scores.__name__[0])])
    designs = [
        Design(count, level_for(attempt, ALPHA), KINDS[scores], -margin, attempt=attempt)
        for attempt in range(1, tries + 1)
    ]
    first = ever = 0
    for _ in range(trials):
        passes = (decide(design, scores(rng, count, -margin), rng).decision == "pass" for design in designs)
        attempt = next((number for number, passed in enumerate(passes, 1) if passed), None)
        first, ever = first + (attempt == 1), ever + (attempt is not None)
    return first / trials, ever / trials


def climbs(count, share, trials, tries=50):
    """How often a person gets a pass who redraws a share of the rows at each try, and keeps what looks best.

    No candidate is really better. The person sees the rows read, which the bill shows, and the verdict's figures.
    """
    rng, passed = np.random.default_rng([count, round(100 * share)]), 0
    for _ in range(trials):
        best, best_seen = binary(rng, count, 0), ()
        for attempt in range(1, tries + 1):
            differences = np.where(rng.random(count) < share, binary(rng, count, 0), best)
            test = decide(Design(count, level_for(attempt, ALPHA), "binary", attempt=attempt), differences, rng)
            if test.decision == "pass":
                passed += 1
                break
            gain, read = test.differences.mean(), len(test.differences)
            shown = coarse(Verdict(test.decision, "", gain, (gain, gain), observations=read))
            if (seen := (read, shown.delta, shown.verdict == "hold")) > best_seen:
                best, best_seen = differences, seen
    return passed / trials


def looks_worse(scores, count, trials):
    rng, design = np.random.default_rng([3, count]), Design(count, level_for(1, ALPHA), KINDS[scores])
    return np.mean([decide(design, scores(rng, count, 0), rng).decision == "reject" for _ in range(trials)])


def ties_pass(margin, differing, count, trials):
    """How often an equal candidate passes as no worse, if so many of the rows differ."""
    rng, design = np.random.default_rng([4, count]), Design(count, level_for(1, ALPHA), "binary", -margin)
    draws = (rng.choice([1.0, -1, 0], count, p=[differing / 2, differing / 2, 1 - differing]) for _ in range(trials))
    return np.mean([decide(design, each, rng).decision == "pass" for each in draws])


def power(scores, gain, trials, count=1000):
    """The gate's chance of a pass, that of a fixed test on all rows, and the share of rows that the gate reads."""
    rng = np.random.default_rng([1, round(100 + 100 * gain)])
    design = Design(count, level_for(1, ALPHA), KINDS[scores])
    critical_t = stats.t.isf(design.level, count - 1)
    results = []
    for _ in range(trials):
        differences = scores(rng, count, gain)
        test = decide(design, differences, rng)
        if scores is binary:
            fixed = at_least(int((differences > 0).sum()), np.count_nonzero(differences)) <= design.level
        else:
            fixed = differences.mean() / differences.std(ddof=1) * count**0.5 >= critical_t
        results.append((test.decision == "pass", fixed, len(test.differences) / count))
    return np.mean(results, axis=0)


def coverage(scores, gain, trials, count=300):
    rng = np.random.default_rng([2, round(100 + 100 * gain)])
    design = Design(count, level_for(1, ALPHA), KINDS[scores])
    intervals = (decide(design, scores(rng, count, gain), rng).interval() for _ in range(trials))
    return np.mean([low <= gain <= high for low, high in intervals])


def show(header, rows):
    print(table(header, rows), flush=True)


def report_errors(pool, trials):
    cells = {cell: pool.submit(false_passes, *cell, 50, trials) for cell in product(KINDS, SIZES)}
    rows = [
        [scores.__name__, *("{:.2%} / {:.2%}".format(*cells[scores, count].result()) for count in SIZES)]
        for scores in KINDS
    ]
    show(["False passes, 1 try / 50 tries", *(f"{count:,} rows" for count in SIZES)], rows)


def report_retries(pool, trials):
    shares, counts = (0.05, 0.15, 0.4), (100, 300, 1000)
    cells = {cell: pool.submit(climbs, *cell, trials // 10) for cell in product(counts, shares)}
    rows = [[f"{count:,} rows", *(f"{cells[count, share].result():.1%}" for share in shares)] for count in counts]
    show(["A climber passes, redrawing", *(f"{share:.0%} of the rows" for share in shares)], rows)


def report_ties(pool, trials):
    cells = {cell: pool.submit(looks_worse, *cell, trials) for cell in product(KINDS, SIZES)}
    rows = [[scores.__name__, *(f"{cells[scores, count].result():.1%}" for count in SIZES)] for scores in KINDS]
    show(["An equal candidate looks worse", *(f"{count:,} rows" for count in SIZES)], rows)
    rows = []
    for margin, differing in product((0.02, 0.05), (0, 0.05, 0.2)):
        count = Design(0, level_for(1, ALPHA), "binary", -margin).observations_for(0, differing)
        rows.append(
            [
                f"{margin:g}",
                f"{differing:.0%}",
                f"{count:,}",
                f"{ties_pass(margin, differing, count, trials // 10):.0%}",
            ]
        )
    show(["Margin", "Rows that differ", "Observations", "An equal candidate passes"], rows)


def report_power(pool, trials):
    for scores, peer in ((binary, "exact McNemar"), (graded, "t-test")):
        gate, fixed, used = np.array(list(pool.map(power, [scores] * len(GAINS), GAINS, [trials] * len(GAINS)))).T
        rows = {f"Passes: {peer}, all rows": fixed, "Passes: holdgate": gate, "Rows read": used}
        show(
            [f"{scores.__name__}, true gain", *(f"{100 * gain:+.0f}" for gain in GAINS)],
            [[name, *(f"{each:.1%}" for each in row)] for name, row in rows.items()],
        )
        print(
            f"Least share of power kept: {min(gate[fixed > 0.5] / fixed[fixed > 0.5]):.1%}. "
            f"Rows read: {used.mean():.1%}. "
            f"Fewer calls: {1 / used.mean():.2f}x cold, {2 / used.mean():.2f}x with the control reused.\n"
        )


def report_intervals(pool, trials):
    gains = (-0.02, 0, 0.05, 0.15)
    cells = {cell: pool.submit(coverage, *cell, trials) for cell in product(KINDS, gains)}
    rows = [[scores.__name__, *(f"{cells[scores, gain].result():.1%}" for gain in gains)] for scores in KINDS]
    show(["Coverage of the 95% interval, true gain", *(f"{100 * gain:+.0f}" for gain in gains)], rows)


def report_recorded(path):
    """Real per-row scores, in their recorded order and in 1,000 shuffles of it."""
    recorded, rng, rows = json.loads(path.read_text()), np.random.default_rng(0), []
    for name, scores in recorded.items():
        control = f"{name.split('/')[0]}/naive"
        if name != control and control in recorded:
            differences = np.array(
                [mine - theirs for mine, theirs in zip(scores, recorded[control], strict=False)], float
            )
            design = Design(len(differences), level_for(1, ALPHA), "binary")
            test = decide(design, differences, rng)
            shuffled = [decide(design, rng.permutation(differences), rng) for _ in range(1000)]
            same = np.mean([each.decision == test.decision for each in shuffled])
            median = np.median([len(each.differences) for each in shuffled])
            rows.append(
                [
                    name,
                    f"{100 * differences.mean():+.1f}",
                    test.decision,
                    f"{len(test.differences)} of {design.total}",
                    f"{same:.0%}, {median:.0f}",
                ]
            )
    show(
        [
            "Against the one-line prompt",
            "Gain on all rows",
            "Verdict",
            "After rows",
            "Shuffled: same verdict, median rows",
        ],
        rows,
    )


if __name__ == "__main__":
    reports = {"errors": report_errors, "power": report_power, "intervals": report_intervals}
    reports |= {"retries": report_retries, "ties": report_ties}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(reports))
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument(
        "--recorded", type=Path, help='JSON of per-row 0/1 scores by "MODEL/PROMPT"; "MODEL/naive" is the control'
    )
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as workers:
        for part in arguments.parts:
            reports[part](workers, arguments.trials)
    if arguments.recorded:
        report_recorded(arguments.recorded)
