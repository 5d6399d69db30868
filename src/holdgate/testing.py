"""For teams that gate from their tests:

def test_the_prompt_is_better():
    holdgate.testing.assert_passes("support-intent")
"""

from pathlib import Path

from holdgate.api import Project
from holdgate.report.summary import facts_of, headline
from holdgate.results.verdict import Verdict


def assert_passes(task: str, *, root: str | Path = ".", heldout: bool = False) -> Verdict:
    """Judge prompt.yaml against the served version: on dev rows, or with `heldout`, at the price of an attempt.

    A prompt.yaml that nobody has edited since the served version was made has nothing to prove.
    """
    __tracebackhide__ = True
    found = Project(root, progress=False).task(task)
    if not found.is_edited():
        return Verdict("hold", "prompt.yaml has not been edited since the served version was made.")
    result = found.gate("prompt", preview=not heldout)
    if not result.passed:
        facts = (f"{name}: {fact}" for name, fact in facts_of(result).items())
        raise AssertionError("\n".join([f"{headline(result)}: {result.reason}", *facts]))
    return result
