"""Asks the reflection model for new instructions, and discards malformed answers.

A model is asked in GEPA's own words. One that cannot follow those is asked for a sentence.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from holdgate.artifact.outputs import after_thinking
from holdgate.artifact.version import is_description
from holdgate.models.reply import Reply
from holdgate.search import context, sentences
from holdgate.search.candidate import Candidate, Result
from holdgate.search.examples import example
from holdgate.search.patterns import Pattern, pattern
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
    answered_by: Candidate | None = None  # an ancestor, if the parent has not been run on them

    @property
    def results(self) -> dict[int, Result]:
        return (self.answered_by or self.parent).results

    def mended_by(self, child: Candidate) -> float:
        """The share of the score that was lost on these rows, and that it wins back where it has been run."""
        rows = [row for row in self.rows if row in child.results]
        before, after = (sum(each[row].score for row in rows) for each in (self.results, child.results))
        return (after - before) / (len(rows) - before) if rows else 0.0


@dataclass(frozen=True)
class _Ask:
    parts: list[str]
    read: Callable[[Reply], str]  # gives the new instructions, or nothing
    also_shown: list[int]


class Reflector:
    def __init__(
        self,
        state: SearchState,
        move: str,
        advice: str,
        standing_rules: Sequence[str],
        train: Sequence[int] = (),
        *,
        is_brief: bool = False,
    ) -> None:
        """Without `train`, the rows among which to look for a pattern, it asks in GEPA's words and nothing more."""
        self._state, self._move, self._advice, self._train = state, move, advice, train
        self._rules = [f"The team's rule: {rule}" for rule in standing_rules]
        self.is_brief = self._is_always_brief = is_brief  # whether it asks for a sentence
        self._has_rewritten, self._malformed = False, 0
        self._asked: set[int] = set()
        self._is_wordy = False  # whether the task's model has been seen to say more than the answer

    def rewrite(self, minibatches: Sequence[Minibatch]) -> dict[Candidate, Minibatch]:
        """Reflect on all the minibatches at once. Gives each usable child, with the minibatch that it came from."""
        asks = [self._ask(each, number) for number, each in enumerate(minibatches)]
        requests = [{"messages": [{"role": "user", "content": "\n\n".join(ask.parts)}]} for ask in asks]
        replies = self._state.evaluator.reflect(requests)
        written = [ask.read(reply) for ask, (reply, _) in zip(asks, replies, strict=True)]
        self._choose_the_question(written)
        children = {}
        for minibatch, ask, instructions, (_, cost) in zip(minibatches, asks, written, replies, strict=True):
            if child := self._child(minibatch, instructions, ask.also_shown):
                children[child] = minibatch
            if (question := hash(tuple(ask.parts))) not in self._asked:  # or else its reply was not paid for again
                self._asked.add(question)
                (child or minibatch.parent).charge([cost])
        return children

    def _choose_the_question(self, written: Sequence[str]) -> None:
        """A model that has never given a usable rewrite is asked for sentences, and back if those are no better."""
        self._has_rewritten |= any(written) and not self.is_brief
        self._malformed = 0 if any(written) else self._malformed + len(written)
        if self._malformed >= 2 and self._train and not self._has_rewritten and not self._is_always_brief:
            self.is_brief, self._malformed = not self.is_brief, 0

    def terser(self, minibatch: Minibatch) -> Candidate | None:
        """Once, if a plain prompt's replies are wordy, a child that says so. That needs no reflection."""
        state = self._state
        is_plain = not (state.base.frame or state.base.code)
        if self._is_wordy or not is_plain or not sentences.is_wordy(state.evaluator.rows, self._results(minibatch)):
            return None
        self._is_wordy = True
        text = minibatch.parent.texts[minibatch.name].instructions
        return self._child(minibatch, self._with_form(text), ()) if text.strip() else None

    def _with_form(self, text: str) -> str:
        is_due = self._is_wordy and sentences.ANSWER_ALONE not in text
        return f"{text}\n{sentences.ANSWER_ALONE}" if is_due else text

    def _child(self, minibatch: Minibatch, instructions: str, also_shown: Sequence[int]) -> Candidate | None:
        parent, name = minibatch.parent, minibatch.name
        longest = max(LONGEST_DESCRIPTION, len(parent.texts[name].instructions))
        if not instructions or (is_description(name) and len(instructions) > longest):
            return None
        shown = parent.shown.union(minibatch.rows, also_shown)
        return self._state.add_rewrite(parent, name, instructions, self._move, shown)

    def _results(self, minibatch: Minibatch) -> dict[int, Result]:
        return {row: minibatch.results[row] for row in self._train if row in minibatch.results}

    def _ask(self, minibatch: Minibatch, number: int) -> _Ask:
        results = self._results(minibatch)
        found = pattern(self._state.evaluator, results, minibatch.rows) if results else Pattern([], [])
        if self.is_brief:
            return self._for_a_sentence(minibatch, found, number)
        return _Ask(self._for_a_rewrite(minibatch, found), _instructions_in, found.neighbours)

    def _for_a_sentence(self, minibatch: Minibatch, found: Pattern, number: int) -> _Ask:
        """Half of those that are asked at once guess the whole rule anew, in place of what the search has added."""
        rows, name = self._state.evaluator.rows, minibatch.name
        text, peoples = (each.texts[name].instructions for each in (minibatch.parent, self._state.start))
        pairs = [sentences.pair(rows[row], minibatch.results[row]) for row in minibatch.rows]
        can_guess = len(minibatch.parent.texts) == 1 and all(rows[row].is_labelled for row in minibatch.rows)
        if can_guess and (number % 2 == 0 or not text.strip()):
            pairs += [sentences.pair(rows[row], minibatch.results[row]) for row in found.neighbours]
            kept, parts = peoples, sentences.for_the_rule(pairs)
        else:
            kept, parts = text, sentences.for_one_more(text, pairs, found.notes)

        def read(reply: Reply) -> str:
            sentence = sentences.sentence_in(after_thinking(reply.text)) if reply.ending == "complete" else ""
            return "" if sentence in kept else self._with_form(f"{kept}\n{sentence}".strip())

        return _Ask([*parts[:-1], *self._rules, parts[-1]], read, found.neighbours)

    def _for_a_rewrite(self, minibatch: Minibatch, found: Pattern) -> list[str]:
        base, rows, name = self._state.base, self._state.evaluator.rows, minibatch.name
        texts, results = minibatch.parent.texts, minibatch.results
        examples = "\n\n".join(
            f"# Example {number}\n{example(base, texts, name, rows[row].inputs, results[row])}"
            for number, row in enumerate(minibatch.rows, 1)
        )
        shown = {"instructions": texts[name].instructions, "examples": examples}
        named = [*minibatch.beside, *(fault for row in minibatch.rows for fault in results[row].faults)]
        if is_description(name):
            opening, notes = _SHOWING, context.of_description(name, texts, named, minibatch.beside)
        else:
            opening, notes = _OPENING, context.of_prompt(name, texts, named)
        advice = _BE_SHORT if is_description(name) else self._advice
        tags = context.of_tags(tag_finder(base)(texts[name].instructions))
        return [opening.format(**shown), *found.notes, *notes, advice, *tags, *self._rules, _CLOSING]


def _instructions_in(reply: Reply) -> str:
    """What stands between the first fence and the last, without a language's name. Empty if there is none."""
    block = re.search(r"```(?:[^\s`]*\n)?(.*)```", after_thinking(reply.text), re.DOTALL)
    return block[1].strip() if block and reply.ending == "complete" else ""
