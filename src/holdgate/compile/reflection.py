"""Asks the reflection model for new instructions, in gepa's own words, and discards malformed answers."""

from collections.abc import Sequence

from gepa.strategies.instruction_proposal import InstructionProposalSignature

from holdgate.artifact.outputs import after_thinking, as_text
from holdgate.artifact.version import Message
from holdgate.compile.drafts import Draft
from holdgate.data.rows import Row
from holdgate.models.reply import Reply

_EXCERPT = 4000
_ADVICE = (
    "Keep the lines that already work word for word, and add or change only what these examples call for. "
    "State general rules briefly. Copy no example's input, and no e-mail address or secret."
)


def example(draft: Draft, name: str, index: int, row: Row) -> dict[str, object]:
    result = draft.results[index]
    shown: dict[str, object] = {"Inputs": {field: as_text(value)[:_EXCERPT] for field, value in row.inputs.items()}}
    if len(draft.texts) > 1 and name in result.steps:
        shown["This step of the program"] = as_text(result.steps[name])[:_EXCERPT]
    return shown | {"Generated Outputs": result.reply[:_EXCERPT], "Feedback": result.feedback[:_EXCERPT]}


def question(instructions: str, examples: Sequence[object], standing_rules: Sequence[str]) -> list[Message]:
    body, _, closing = InstructionProposalSignature.default_prompt_template.rpartition("\n\n")
    prompt = InstructionProposalSignature.prompt_renderer(
        {"current_instruction_doc": instructions, "dataset_with_feedback": examples, "prompt_template": body}
    )
    rules = [f"The team's rule: {rule}" for rule in standing_rules]
    return [{"role": "user", "content": "\n\n".join([str(prompt), _ADVICE, *rules, closing])}]


def instructions_in(reply: Reply) -> str | None:
    text = after_thinking(reply.text)
    if reply.ending != "complete" or text.count("```") < 2:
        return None
    return InstructionProposalSignature.output_extractor(text)["new_instruction"] or None
