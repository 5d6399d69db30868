"""Carries a candidate's edit over to a best candidate that took the lead while the edit was being made."""

from dataclasses import fields, replace

from holdgate.artifact.version import Text, Texts
from holdgate.search.candidate import Candidate
from holdgate.search.merge import merge


def rebased(candidate: Candidate, onto: Candidate) -> Texts:
    """Both their changes since the ancestor that they share. Where those clash, the candidate's stands."""
    base = next(each for each in candidate.lineage if each in onto.lineage)
    return {name: _joined(base.texts[name], text, onto.texts[name]) for name, text in candidate.texts.items()}


def _joined(base: Text, mine: Text, theirs: Text) -> Text:
    # Whatever a text holds beside its instructions is examples, and those were chosen as a whole.
    examples = [each.name for each in fields(base) if each.name != "instructions"]
    kept = theirs if all(getattr(mine, name) == getattr(base, name) for name in examples) else mine
    edits = [each.instructions for each in (mine, theirs) if each.instructions != base.instructions]
    return replace(kept, instructions=merge(base.instructions, edits) or (edits or [base.instructions])[0])
