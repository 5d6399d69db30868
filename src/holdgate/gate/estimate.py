"""What calls will cost, from the lengths of their texts."""

from dataclasses import replace
from statistics import fmean

from holdgate.artifact.outputs import as_text, write_answer
from holdgate.artifact.version import Version, lines_of, without_banks
from holdgate.data.rows import Row
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut
from holdgate.models import catalog
from holdgate.models.media import USUAL_TOKENS
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy, ModelPolicy

_CHARACTERS_A_TOKEN, _SAMPLE = 4, 200


def tokens_a_call(task: TaskConfig, version: Version) -> tuple[float, float]:
    """Sent and answered. For a program, those of one of its calls."""
    rows = task.rows("train")[:_SAMPLE]
    texts = sum(len(line) + 16 for line in lines_of(version.texts)) / version.calls_a_row
    texts += sum(text.picked_length + 16 * text.picks for text in version.texts.values())
    sent = texts + len(version.template) + len(version.frame) + fmean(map(_length_of, rows))
    answered = fmean(len(write_answer(row.expected, row.expected)) for row in rows)
    return sent / _CHARACTERS_A_TOKEN, answered / _CHARACTERS_A_TOKEN


def _length_of(row: Row) -> int:
    """An image is billed by its size in pixels, and not by its bytes."""
    return len(as_text(row.inputs)) + len(row.images) * USUAL_TOKENS * _CHARACTERS_A_TOKEN


def cost_a_call(task: TaskConfig, version: Version, model: ModelPolicy) -> float | None:
    return catalog.cost(catalog.price_of(model), *tokens_a_call(task, version))


def largest_candidate(task: TaskConfig, options: CompilePolicy) -> Version:
    """The prompt as written, with all the demos that a search may give it."""
    rows = [row for row in task.rows("train") if not any(image.read for image in row.images)]
    written, demos = as_written(task), [row.demo for row in rows[: options.max_demos]]
    if options.optimizer == "none" or not demos or not written.takes_demos:
        return written
    return written.with_texts({name: replace(text, demos=demos) for name, text in without_banks(written.texts).items()})


def calls_a_side(heldout: HeldOut, version: Version) -> int:
    policy = heldout.task.policy
    return len(heldout.rows) * policy.gate.samples * (version.calls_a_row + policy.uses_judge)


def leaving_room_for_a_gate(heldout: HeldOut, options: CompilePolicy, session: Session) -> CompilePolicy:
    """A command's cap covers all its steps. The compile gets what a full gate should leave, and at least half."""
    if session.cost_left is None:
        return options
    if not heldout.rows:  # how much a gate on traffic will read is not known
        return options.model_copy(update={"max_cost": session.cost_left / 2})
    task = heldout.task
    candidate = largest_candidate(task, options)
    # Twice the estimate, since replies and tokens that are not seen in the rows are billed too.
    gate = 2 * 2 * calls_a_side(heldout, candidate) * (cost_a_call(task, candidate, task.model) or 0)
    return options.model_copy(update={"max_cost": max(session.cost_left - gate, session.cost_left / 2)})
