"""Asks the reflection model for new instructions, in GEPA's own words, and discards malformed answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from holdgate.artifact.outputs import after_thinking
from holdgate.artifact.version import is_description
from holdgate.models.reply import Reply
from holdgate.search import context
from holdgate.search.candidate import Candidate
from holdgate.search.examples import example
from holdgate.search.repair import tag_finder
from holdgate.search.state import SearchState

# From gepa's InstructionProposalSignature (MIT licence, (c) 2025 Lakshya A Agrawal and the GEPA contributors).
# Importing any part of gepa loads its whole engine, so the words are kept here, and a test compares the two.
_SHOWING = """I provided an assistant with the following instructions to perform a task for me:
```
{instructions}
```

The following are examples of different task inputs provided to the assistant along with the assistant's response \
for each of them, and some feedback on how the assistant's response could be better:
```
{examples}
```"""
_OPENING = (
    _SHOWING
    + """

Your task is to write a new instruction for the assistant.

Read the inputs carefully and identify the input format and infer detailed task description about the task I wish \
to solve with the assistant.

Read all the assistant responses and the corresponding feedback. Identify all niche and domain specific factual \
information about the task and include it in the instruction, as a lot of it may not be available to the assistant \
in the future. The assistant may have utilized a generalizable strategy to solve the task, if so, include that in \
the instruction as well."""
)
_CLOSING = "Provide the new instructions within ``` blocks."
COPY_NOTHING = "Copy no example's input, and no e-mail address or secret."  # the gate would reject it
LONGEST_DESCRIPTION = 1024  # characters. Some providers take no more.
_BE_SHORT = (
    "Your task is to write a new description, and nothing else. Keep it short: one to three plain sentences, under "
    f"400 characters. Keep what is true in it, and state general rules. {COPY_NOTHING}"
)


@dataclass(frozen=True)
class Minibatch:
    """What one reflection is given."""

    parent: Candidate
    name: str  # of the text to rewrite
    rows: list[int]  # whose results it is shown
    beside: Sequence[str] = ()  # texts that other reflections are rewriting for the same rows


class Reflector:
    def __init__(self, state: SearchState, move: str, advice: str, standing_rules: Sequence[str]) -> None:
        self._state, self._move, self._advice = state, move, advice
        self._rules = [f"The team's rule: {rule}" for rule in standing_rules]

    def rewrite(self, minibatches: Sequence[Minibatch]) -> dict[Candidate, Minibatch]:
        """Reflect on all the minibatches at once. Gives each usable child, with the minibatch that it came from."""
        requests = [{"messages": [{"role": "user", "content": self._question(each)}]} for each in minibatches]
        replies = self._state.evaluator.owner.complete("reflection", requests)
        children = {}
        for minibatch, (reply, cost) in zip(minibatches, replies, strict=True):
            if child := self._child(minibatch, _instructions_in(reply)):
                child.charge([cost])
                children[child] = minibatch
        return children

    def _child(self, minibatch: Minibatch, instructions: str) -> Candidate | None:
        parent, name = minibatch.parent, minibatch.name
        longest = max(LONGEST_DESCRIPTION, len(parent.texts[name].instructions))
        if not instructions or (is_description(name) and len(instructions) > longest):
            return None
        return self._state.add_rewrite(parent, name, instructions, self._move, parent.shown.union(minibatch.rows))

    def _question(self, minibatch: Minibatch) -> str:
        base, rows, name = self._state.base, self._state.evaluator.rows, minibatch.name
        texts, results = minibatch.parent.texts, minibatch.parent.results
        examples = "\n\n".join(
            f"# Example {number}\n{example(base, texts, name, rows[row].inputs, results[row])}"
            for number, row in enumerate(minibatch.rows, 1)
        )
        shown = {"instructions": texts[name].instructions, "examples": examples}
        named = [*minibatch.beside, *(fault for row in minibatch.rows for fault in results[row].faults)]
        if is_description(name):
            parts = [_SHOWING.format(**shown), *context.of_description(name, texts, named, minibatch.beside), _BE_SHORT]
        else:
            parts = [_OPENING.format(**shown), *context.of_prompt(name, texts, named), self._advice]
        tags = context.of_tags(tag_finder(base)(texts[name].instructions))
        return "\n\n".join([*parts, *tags, *self._rules, _CLOSING])


def _instructions_in(reply: Reply) -> str:
    """What stands between the first fence and the last, without a language's name. Empty if there is none."""
    block = re.search(r"```(?:[^\s`]*\n)?(.*)```", after_thinking(reply.text), re.DOTALL)
    return block[1].strip() if block and reply.ending == "complete" else ""
