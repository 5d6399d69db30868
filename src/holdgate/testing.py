"""For teams that gate from their tests:

def test_the_prompt_is_better():
    holdgate.testing.assert_passes("support-intent")
"""

from pathlib import Path

from holdgate.gate.gate import gate
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig
from holdgate.results.verdict import Verdict
from holdgate.search.compile import Compilation


def assert_passes(task: str, *, root: str | Path = ".", heldout: bool = False) -> Verdict:
    """Judge prompt.yaml against the served version: on dev rows, or with `heldout`, at the price of an attempt.

    A prompt.yaml that nobody has edited since the served version was made has nothing to prove.
    """
    __tracebackhide__ = True
    found, progress = ProjectConfig.find(Path(root)).task(task), Progress()
    compilation = Compilation(found, found.policy.compile.model_copy(update={"optimizer": "none"}), progress)
    if not compilation.is_edited:
        return Verdict("hold", "prompt.yaml has not been edited since the served version was made.")
    summary = gate(found, compilation.run().candidate, progress, preview=not heldout).summary
    if summary.verdict.verdict != "pass":
        facts = (f"{name}: {fact}" for name, fact in summary.facts.items())
        raise AssertionError("\n".join([f"{summary.headline}: {summary.verdict.reason}", *facts]))
    return summary.verdict
