"""What calls will cost, from the lengths of their texts."""

import re
from dataclasses import replace
from statistics import fmean

from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import Values, as_text, write_answer
from holdgate.artifact.version import Version, lines_of
from holdgate.execute.session import Session
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut
from holdgate.models import catalog
from holdgate.project.layout import TaskConfig
from holdgate.project.policy import CompilePolicy, ModelPolicy

_CHARACTERS_A_TOKEN, _TOKENS_AN_IMAGE, _SAMPLE = 4, 1000, 200


def tokens_a_call(task: TaskConfig, version: Version) -> tuple[float, float]:
    """Sent and answered. For a program, those of one of its calls."""
    rows = task.rows("train")[:_SAMPLE]
    texts = sum(len(line) + 16 for line in lines_of(version.texts)) / version.calls_a_row
    sent = texts + len(version.template) + len(version.frame) + fmean(_length_of(row.inputs) for row in rows)
    answered = fmean(len(write_answer(row.expected, row.expected)) for row in rows)
    return sent / _CHARACTERS_A_TOKEN, answered / _CHARACTERS_A_TOKEN


def _length_of(inputs: Values) -> int:
    """An image is billed by its size in pixels, and not by its bytes."""
    text, images = re.subn(r"data:image/[\w.+-]+;base64,[\w+/=]*", "", as_text(inputs))
    return len(text) + images * _TOKENS_AN_IMAGE * _CHARACTERS_A_TOKEN


def cost_a_call(task: TaskConfig, version: Version, model: ModelPolicy) -> float | None:
    return catalog.cost(catalog.price_of(model), *tokens_a_call(task, version))


def largest_candidate(task: TaskConfig, options: CompilePolicy) -> Version:
    """The prompt as written, with all the demos that a search may give it."""
    written, demos = as_written(task), [row.demo for row in task.rows("train")[: options.max_demos]]
    if options.optimizer == "none" or not demos or (isinstance(written, Chat) and not written.takes_demos):
        return written
    return written.with_texts({name: replace(text, demos=demos) for name, text in written.texts.items()})


def calls_a_side(heldout: HeldOut, version: Version) -> int:
    policy = heldout.task.policy
    return len(heldout.rows) * policy.gate.samples * (version.calls_a_row + policy.uses_judge)


def leaving_room_for_a_gate(heldout: HeldOut, options: CompilePolicy, session: Session) -> CompilePolicy:
    """A command's cap covers all its steps. The compile gets what a full gate should leave, and at least half."""
    if session.cost_left is None:
        return options
    task = heldout.task
    candidate = largest_candidate(task, options)
    # Twice the estimate, since replies and tokens that are not seen in the rows are billed too.
    gate = 2 * 2 * calls_a_side(heldout, candidate) * (cost_a_call(task, candidate, task.model) or 0)
    return options.model_copy(update={"max_cost": max(session.cost_left - gate, session.cost_left / 2)})
