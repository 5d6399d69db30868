"""Asks the reflection model for new instructions, in GEPA's own words, and discards malformed answers."""

import re
from collections.abc import Sequence

from holdgate.artifact.outputs import after_thinking, as_text
from holdgate.models.reply import Reply
from holdgate.search.candidate import Candidate
from holdgate.search.state import SearchState

Minibatch = tuple[Candidate, list[int]]  # a parent, and the rows whose results one reflection is shown

_EXCERPT = 4000
# From gepa's InstructionProposalSignature (MIT licence, (c) 2025 Lakshya A Agrawal and the GEPA contributors).
# Importing any part of gepa loads its whole engine, so the words are kept here, and a test compares the two.
_OPENING = """I provided an assistant with the following instructions to perform a task for me:
```
{instructions}
```

The following are examples of different task inputs provided to the assistant along with the assistant's response \
for each of them, and some feedback on how the assistant's response could be better:
```
{examples}
```

Your task is to write a new instruction for the assistant.

Read the inputs carefully and identify the input format and infer detailed task description about the task I wish \
to solve with the assistant.

Read all the assistant responses and the corresponding feedback. Identify all niche and domain specific factual \
information about the task and include it in the instruction, as a lot of it may not be available to the assistant \
in the future. The assistant may have utilized a generalizable strategy to solve the task, if so, include that in \
the instruction as well."""
_CLOSING = "Provide the new instructions within ``` blocks."
COPY_NOTHING = "Copy no example's input, and no e-mail address or secret."  # the gate would reject it


class Reflector:
    def __init__(self, state: SearchState, move: str, advice: str, standing_rules: Sequence[str]) -> None:
        self._state, self._move = state, move
        self._notes = [advice, *(f"The team's rule: {rule}" for rule in standing_rules)]

    def rewrite(self, name: str, minibatches: Sequence[Minibatch]) -> dict[Candidate, Minibatch]:
        """Reflect on all the minibatches at once. Gives each usable child, with the minibatch that it came from."""
        requests = [{"messages": [{"role": "user", "content": self._question(name, *each)}]} for each in minibatches]
        replies = self._state.evaluator.owner.complete("reflection", requests)
        children = {}
        for (parent, rows), (reply, cost) in zip(minibatches, replies, strict=True):
            instructions = _instructions_in(reply)
            if not instructions:
                continue
            if child := self._state.add_rewrite(parent, name, instructions, self._move, parent.shown.union(rows)):
                child.charge([cost])
                children[child] = (parent, rows)
        return children

    def _question(self, name: str, parent: Candidate, rows: list[int]) -> str:
        examples = [f"# Example {number}\n{self._example(name, parent, row)}" for number, row in enumerate(rows, 1)]
        opening = _OPENING.format(instructions=parent.texts[name].instructions, examples="\n\n".join(examples))
        return "\n\n".join([opening, *self._notes, _CLOSING])

    def _example(self, name: str, parent: Candidate, row: int) -> str:
        result, inputs = parent.results[row], self._state.evaluator.rows[row].inputs
        sections = {f"### {field}": as_text(value) for field, value in inputs.items()}
        if len(parent.texts) > 1 and name in result.steps:
            sections["## This step of the program"] = as_text(result.steps[name])
        sections |= {"## Generated Outputs": result.reply, "## Feedback": result.feedback}
        return "## Inputs\n" + "".join(f"{title}\n{text[:_EXCERPT].strip()}\n\n" for title, text in sections.items())


def _instructions_in(reply: Reply) -> str:
    """What stands between the first fence and the last, without a language's name. Empty if there is none."""
    block = re.search(r"```(?:[^\s`]*\n)?(.*)```", after_thinking(reply.text), re.DOTALL)
    return block[1].strip() if block and reply.ending == "complete" else ""
