"""holdgate beside stock GEPA and MIPROv2 on simulated tasks, through the same endpoint and budget.

    python benchmarks/compile_quality.py [--seeds 10] [--only quality|time]

Quality against calls, then wall time. Tables go to standard output and, with the plot, into docs/figures/.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from metered import Metered, completion
from optimizers import OPTIMIZERS, Job
from tables import table
from worlds import FIRST_PROMPT, WORLDS

from holdgate.artifact.chat import Chat

FIGURES = Path(__file__).parent.parent / "docs" / "figures"
FIRST_SEED = 3000  # the search was tuned on lower ones
BUDGETS = (200, 500, 1000, 2000)
LATENCY = {"task": 0.2, "reflection": 2.0}


def simulate(world_name, optimizer, budget, seed, latency=None):
    """True quality, calls, reflection calls and seconds."""
    seed += FIRST_SEED
    world = WORLDS[world_name](seed)
    rows = world.rows(250)
    start = Chat("task", "openai/task", ["text"], world.outputs, "{{text}}", FIRST_PROMPT)

    def complete(request):
        time.sleep(latency[request["model"]] if latency else 0)
        return completion(world.reply(request["messages"]))

    with Metered(complete) as endpoint:
        job = Job(start, rows[:150], rows[150:], world.metric, max_demos=0, concurrency=32 if latency else 16)
        best, seconds = OPTIMIZERS[optimizer](job, endpoint, budget, seed)
    return world.quality(best.instructions), endpoint.calls.total(), endpoint.calls["reflection"], seconds


def runs_of(pool, cells, seeds, latency=None):
    futures = {cell: [pool.submit(simulate, *cell, seed, latency) for seed in range(seeds)] for cell in cells}
    return {cell: np.array([future.result() for future in each]) for cell, each in futures.items()}


def quality_by_budget(seeds):
    with ProcessPoolExecutor() as pool:
        runs = runs_of(pool, product(WORLDS, OPTIMIZERS, BUDGETS), seeds)

    def cell(key):
        quality, calls, reflections, _ = runs[key].T
        error = quality.std(ddof=1) / seeds**0.5
        return f"{quality.mean():.3f} ±{error:.3f} ({calls.mean():.0f}, {reflections.mean():.0f})"

    rows = [
        [world, name, *(cell((world, name, budget)) for budget in BUDGETS)]
        for world, name in product(WORLDS, OPTIMIZERS)
    ]
    publish(
        "compile-simulated.md", table(["Simulated task", "Optimizer", *(f"Budget {each}" for each in BUDGETS)], rows)
    )
    plot(runs)


def time_to_quality(seeds):
    """With the smallest budget at which holdgate's mean quality reaches that of stock GEPA at the largest."""
    with ThreadPoolExecutor(40) as wide:  # these mostly sleep
        theirs = runs_of(wide, [(world, "GEPA", BUDGETS[-1]) for world in WORLDS], seeds, LATENCY)
    rows = []
    for world, peer in zip(WORLDS, (each.mean(axis=0) for each in theirs.values()), strict=True):
        for budget in BUDGETS:
            with ThreadPoolExecutor(4) as narrow:  # few at a time, since starting up takes the processor
                [runs] = runs_of(narrow, [(world, "holdgate", budget)], seeds, LATENCY).values()
            if (own := runs.mean(axis=0))[0] >= peer[0]:
                break
        reached = [f"{each[0]:.3f} in {each[3]:.1f} s" for each in (peer, own)]
        rows.append([world, *reached, budget, f"{peer[3] / own[3]:.1f}x" if own[0] >= peer[0] else "not reached"])
    publish("compile-time.md", table(["Simulated task", "GEPA", "holdgate", "holdgate's budget", "Less time"], rows))


def plot(runs):
    import matplotlib

    matplotlib.use("Agg")
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, len(WORLDS), figsize=(16, 3.4), layout="constrained")
    for axis, world in zip(axes, WORLDS, strict=True):
        for name in OPTIMIZERS:
            quality, calls, *_ = np.array([runs[world, name, budget].mean(axis=0) for budget in BUDGETS]).T
            axis.plot(calls, quality, marker="o", label=name, linewidth=2.5 if name == "holdgate" else 1.2)
        axis.set(title=f"{world} (simulated)", xlabel="model calls", xlim=(0, None))
    axes[0].set_ylabel("true quality")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(FIGURES / "compile-simulated.png", dpi=90)


def publish(name, text):
    print(text, flush=True)
    FIGURES.mkdir(parents=True, exist_ok=True)
    (FIGURES / name).write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", choices=["quality", "time"])
    options = parser.parse_args()
    if options.only != "time":
        quality_by_budget(options.seeds)
    if options.only != "quality":
        time_to_quality(options.seeds)
