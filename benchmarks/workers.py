"""A gate with a heavy grader: on one worker, on two, and on a Ray cluster of two nodes on loopback.

python benchmarks/workers.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from overhead import holdgate, instant_endpoint, make_project
from tables import table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.cluster import two_nodes

GRADER = """import time

def score(expected, output, inputs):
    until = time.process_time() + 0.05
    while time.process_time() < until:
        pass
    return expected == output
"""


def gate(address, setting):
    with tempfile.TemporaryDirectory() as root:
        make_project(root, address, 300)
        policy = Path(root, "holdgate.yaml")
        policy.write_text(f"{setting}\n{policy.read_text()}")
        Path(root, "evals/heldout/grader/__init__.py").write_text(GRADER)
        Path(root, "compile/intent/prompt.yaml").write_text("instructions: Other words.")
        holdgate(root, "freeze", "intent")
        holdgate(root, "compile", "intent", "--optimizer", "none")
        started = time.perf_counter()
        verdict = holdgate(root, "gate", "intent")
        return [f"`{setting}`", verdict["verdict"], verdict["calls"], f"{time.perf_counter() - started:.1f} s"]


if __name__ == "__main__":
    with instant_endpoint() as address, two_nodes() as (environment, _, _):
        os.environ.update(environment)
        results = [gate(address, setting) for setting in ("workers: 1", "workers: 2", "executor: ray")]
    print(table(["Setting", "Verdict", "Calls", "Time"], results))
