"""What can be said of a candidate without a call."""

from collections.abc import Iterator

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.data.rows import Row
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import TaskConfig
from holdgate.project.live_rows import barred_from_banks
from holdgate.project.rules import Breach, TextRules, bank_of, new_bank_rows, new_demos, prose_of, words_in
from holdgate.results.verdict import Verdict

# A candidate that breaks one of these must not have its text repeated in a comment or a record.
RULES_ON_PASTED_TEXT = {"secret", "e-mail", "personal", "pasted-row", "heldout-row", "bank", "live-row"}


def breaches_of(task: TaskConfig, candidate: Version, control: Version, written: Version | None = None) -> list[Breach]:
    """`written` stands in for prompt.yaml, for a candidate whose prompt.yaml is in a pull request."""
    rows = task.visible_rows()
    rules = TextRules(written or as_written(task), control, task.policy.freedom, rows)
    return [*rules.breaches(candidate), *_of_bank(task, candidate, control, rows)]


def _of_bank(task: TaskConfig, candidate: Version, control: Version, rows: list[Row]) -> Iterator[Breach]:
    """Only policy, which is protected, can allow rows to be published or have every app fetch a model."""
    bank, served, policy = bank_of(candidate), bank_of(control), task.policy.compile
    if bank is None or bank == served:
        return
    if not policy.pick_demos:
        yield Breach("bank", "it has a bank of rows, which needs `compile.pick_demos: true` in holdgate.yaml")
    is_named = policy.embedding_model and bank.embedding.startswith(f"{policy.embedding_model.partition('@')[0]}@")
    if bank.embedding not in ("", served and served.embedding) and not is_named:
        yield Breach("bank", "its bank has an embedding model other than `compile.embedding_model` in holdgate.yaml")
    barred = barred_from_banks(task, rows)
    if any(_as_row(row, candidate).text in barred for row in new_bank_rows(candidate, control)):
        yield Breach("live-row", "its bank has rows from live traffic, which needs `compile.pick_live_rows: true`")


def _as_row(demo: Values, version: Version) -> Row:
    return Row("", {name: demo.get(name) for name in version.inputs}, {}, {})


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
    demos = {_as_row(demo, candidate).text for demo in new_demos(candidate, control)}
    if any(row.text in demos for row in heldout.rows) or _has_their_relatives(candidate, control, heldout):
        return True
    rules = TextRules(control, control, "free", heldout.rows, deep=bool(candidate.frame))
    if rules.pastes_a_row(prose_of(candidate)):
        return True
    if not candidate.frame or not (shown := new_demos(candidate, control)):
        return False
    # Such a demo has more places for text than its inputs. What a visible row holds as well gives nothing away.
    visible = words_in([row.cells for row in heldout.task.visible_rows()])
    return rules.pastes_a_row(words_in(shown), but_for=visible)


def _has_their_relatives(candidate: Version, control: Version, heldout: HeldOut) -> bool:
    """Among the bank's rows that people wrote. The split has kept the task's own apart from the held-out ones."""
    if not (rows := [_as_row(row, candidate) for row in new_bank_rows(candidate, control)]):
        return False
    from holdgate.data.split import apart_from  # it loads numpy, which publishing seldom needs

    visible = {row.text for row in heldout.task.visible_rows()}
    written = [row for row in rows if row.text not in visible]
    return bool(written) and len(apart_from(written, heldout.rows)) < len(written)
