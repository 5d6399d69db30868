"""Simulates the gate's test under `weights: balanced`: its false passes, and its power. No model is called.

    python benchmarks/weighted_gate.py [--trials N]

Each world has a common label and a rare one. Its rows are fixed, as held-out rows are, and come in a random order.
The weights, the design and the test are the gate's own.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from tables import table

from holdgate.data.rows import Row
from holdgate.gate.designs import design_for, weights_in
from holdgate.project.policy import TaskPolicy
from holdgate.stats.design import level_for
from holdgate.stats.sequential import decide


@dataclass(frozen=True)
class World:
    name: str
    rows: int
    rare: int
    common_rates: tuple[float, float]  # the shares of the label's rows that the candidate mends, and breaks
    rare_rates: tuple[float, float]
    group: int = 1  # rows that count as one, and score alike where they have one label
    margin: float | None = None


NO_BETTER = [
    World("Equal on both labels", 600, 60, (0.1, 0.1), (0.1, 0.1)),
    World("Gains 20 on the common label, loses 20 on the rare", 600, 60, (0.2, 0), (0, 0.2)),
    World("The same, with 5 rare rows", 600, 5, (0.2, 0), (0, 0.2)),
    World("The same, with 1 rare row", 600, 1, (0.2, 0), (0, 0.2)),
    World("Gains 90 and loses 90, with 12 rare rows", 600, 12, (0.9, 0), (0, 0.9)),
    World("Gains 5 and loses 5, on 3,000 rows", 3000, 300, (0.05, 0), (0, 0.05)),
    World("Loses 20 on the common label, gains 20 on the rare", 600, 60, (0, 0.2), (0.3, 0.1)),
    World("Gains 20 and loses 20, in groups of 4", 1200, 120, (0.2, 0), (0, 0.2), group=4),
    World("Equal on both labels, in groups of 4", 1200, 120, (0.2, 0.2), (0.2, 0.2), group=4),
    World("No-worse by 5: loses 10 on the rare label", 600, 60, (0, 0), (0, 0.1), margin=0.05),
]
BETTER = [
    World("Gains 30 on the rare label", 600, 60, (0.05, 0.05), (0.35, 0.05)),
    World("Gains 50 on the rare label, loses 10 on the common", 600, 60, (0, 0.1), (0.5, 0)),
    World("The same, with 24 rare rows", 600, 24, (0, 0.1), (0.5, 0)),
    World("Gains 15 on both", 600, 60, (0.2, 0.05), (0.2, 0.05)),
]


def passes(world, trials, tries=1, stop_early=True):
    """The share of trials in which one of the tries passes, the mean share of rows read, and the design."""
    gate = {"stop_early": stop_early} | ({"goal": "no-worse", "margin": world.margin} if world.margin else {})
    outputs = {"label": {"type": "enum", "values": ["common", "rare"]}}
    policy = TaskPolicy(inputs=["text"], outputs=outputs, weights="balanced", gate=gate)
    rng = np.random.default_rng(0)
    # In half of the groups that have a rare row, the other rows are common ones.
    is_rare = np.zeros(world.rows, bool)
    is_rare[: world.rare // 2] = True
    is_rare[world.rare + world.group * np.arange(world.rare - world.rare // 2)] = True
    groups = np.arange(world.rows).reshape(-1, world.group)
    rows = [Row("", {"text": ""}, {"label": "rare" if each else "common"}, {}) for each in is_rare]
    design = design_for(policy, rows, groups.tolist(), 1, is_builtin=True)
    designs = [replace(design, attempt=each, level=level_for(each, policy.gate.alpha)) for each in range(1, tries + 1)]
    weights = np.array(weights_in(policy, rows, groups.tolist()))
    mends, breaks = np.where(is_rare[:, None], world.rare_rates, world.common_rates).T
    passed, read = 0, []
    for _ in range(trials):
        order, decisions = rng.permutation(len(groups)), []
        for each in designs:
            luck = rng.random(len(groups)).repeat(world.group)
            changes = (luck < mends).astype(float) - (1 - luck < breaks)
            test = decide(each, (weights * changes)[groups].mean(axis=1)[order], rng)
            decisions.append(test.decision)
            read.append(len(test.differences) / len(groups))
        passed += "pass" in decisions
    return passed / trials, float(np.mean(read)), design


def main(trials):
    rows = [
        [
            each.name,
            each.rows,
            each.rare,
            f"{passes(each, trials)[0]:.1%}",
            f"{passes(each, trials // 4, 20)[0]:.1%}",
        ]
        for each in NO_BETTER
    ]
    print(f"Simulated, {trials:,} trials, and {trials // 4:,} for 20 tries.\n")
    print(
        table(["A candidate that is no better", "Rows", "Rare", "First try (limit 2.5%)", "20 tries (limit 5%)"], rows)
    )
    rows = []
    for each in BETTER:
        share, read, design = passes(each, trials)
        in_full = passes(each, trials, stop_early=False)[0]
        rows.append(
            [each.name, each.rare, f"{design.detectable_gain:.0%}", f"{share:.0%}", f"{read:.0%}", f"{in_full:.0%}"]
        )
    print(
        table(["A better one", "Rare of 600", "`plan` can detect", "Passes", "Rows read", "With no early stop"], rows)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    main(parser.parse_args().trials)
