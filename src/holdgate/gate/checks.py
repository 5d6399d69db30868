"""What can be said of a candidate without a call."""

from holdgate.artifact.version import Version
from holdgate.data.rows import text_of
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.project.rules import Breach, TextRules, new_demos, prose_of, words_in
from holdgate.results.verdict import Verdict

# A candidate that breaks one of these must not have its text repeated in a comment or a record.
RULES_ON_PASTED_TEXT = {"secret", "e-mail", "personal", "pasted-row", "heldout-row"}


def breaches_of(task: TaskConfig, candidate: Version, control: Version, written: Version | None = None) -> list[Breach]:
    """`written` stands in for prompt.yaml, for a candidate whose prompt.yaml is in a pull request."""
    return TextRules(written or as_written(task), control, task.policy.freedom, task.visible_rows()).breaches(candidate)


def free_checks(
    task: TaskConfig, candidate: Version, control: Version, written: Version | None = None
) -> Verdict | None:
    """A verdict that needs no call, if there is one."""
    if breaches := breaches_of(task, candidate, control, written):
        reason = " ".join(f"The candidate breaks the rule `{each.rule}`: {each.message}." for each in breaches)
        return Verdict("reject", f"{reason} No attempt was spent.", rules=[each.rule for each in breaches])
    if candidate.behaviour == control.behaviour:
        return Verdict("hold", "The candidate is the served prompt, so there is nothing to judge.", delta=0.0)
    return None


def holds_heldout_rows(candidate: Version, control: Version, heldout: HeldOut) -> bool:
    demos = {text_of({name: demo.get(name) for name in candidate.inputs}) for demo in new_demos(candidate, control)}
    if any(row.text in demos for row in heldout.rows):
        return True
    rules = TextRules(control, control, "free", heldout.rows, deep=bool(candidate.frame))
    if rules.pastes_a_row(prose_of(candidate)):
        return True
    if not candidate.frame or not (shown := new_demos(candidate, control)):
        return False
    # Such a demo has more places for text than its inputs. What a visible row holds as well gives nothing away.
    visible = words_in([row.cells for row in heldout.task.visible_rows()])
    return rules.pastes_a_row(words_in(shown), but_for=visible)
