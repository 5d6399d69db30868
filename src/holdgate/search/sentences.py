"""Reflection for a small model, which cannot rewrite a prompt but can put a rule into one sentence.

It is shown right answers only, and is not asked for a fenced block, as it would fill that with code. With nothing to
go on but pairs, the question is that of instruction induction (Honovich et al. 2022, arXiv:2205.10782).
"""

from collections.abc import Mapping, Sequence

from holdgate.artifact.outputs import write_answer
from holdgate.data.rows import Row
from holdgate.search.candidate import Result
from holdgate.search.examples import in_a_line, shortened

ANSWER_ALONE = "Reply with the answer alone, and no other words."
LONGEST = 400  # characters
_ONE_SENTENCE = "Reply with it alone, as one plain sentence in the imperative, with no code and no example."
_OWN_WORDS = 1200  # characters of the instructions, since such a model reads slowly


def pair(row: Row, result: Result) -> str:
    if row.is_labelled:
        return f"Input: {in_a_line(row.inputs)}\nOutput: {in_a_line(row.answered({}).expected)}"
    return f"Input: {in_a_line(row.inputs)}\nWhat was wrong with its output: {shortened(result.feedback, LONGEST)}"


def for_the_rule(pairs: Sequence[str]) -> list[str]:
    opening = "I provided an assistant with an instruction and some inputs. It wrote the right output for every input."
    return [opening, *pairs, f"What was the instruction? {_ONE_SENTENCE}"]


def for_one_more(instructions: str, pairs: Sequence[str], notes: Sequence[str]) -> list[str]:
    return [
        f"I provided an assistant with these instructions:\n```\n{shortened(instructions, _OWN_WORDS)}\n```",
        "It got these inputs wrong. Each is followed by the output that I wanted.",
        *pairs,
        *notes,
        f"Which rule do the instructions lack? {_ONE_SENTENCE}",
    ]


def sentence_in(text: str) -> str:
    """Its first line that is no heading. Empty if it is code, or too long for a sentence."""
    lines = (line.strip().strip('"*').strip() for line in text.split("\n"))
    first = next((line for line in lines if line and not line.endswith(":")), "")
    return "" if "```" in text or len(first) > LONGEST else first


def is_wordy(rows: Sequence[Row], results: Mapping[int, Result]) -> bool:
    """Whether most wrong replies are far longer than the right answers."""
    failures = [(rows[row], result) for row, result in results.items() if result.score < 1 and rows[row].is_labelled]
    wordy = sum(len(result.reply) > 2 * len(write_answer(row.expected, row.expected)) + 20 for row, result in failures)
    return 2 * wordy > len(failures) > 1
