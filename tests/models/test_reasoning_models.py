"""Models that think before they answer."""

import asyncio

from support import routing
from support.provider import Raw, completion
from support.team import TASK

from holdgate.scorers.judge import Judge
from holdgate.scorers.metric import Answer

THOUGHTS = "<think>It wants ``` blocks, or {JSON}.</think>\n"


def test_thoughts_before_an_answer_are_no_part_of_it(team, provider):
    provider.answer = lambda request: THOUGHTS + routing.answer(request)
    team.configure_task(compile={"max_demos": 0})
    assert team("run", TASK)["verdict"] == "pass"
    assert "think" not in team.served_instructions()
    assert team.served().parse(THOUGHTS + "refund") == {"intent": "refund"}


def test_nor_of_a_judgement():
    async def complete(conversations):
        return [THOUGHTS + '{"reason": "Fine", "score": 8}'] * len(conversations)

    assert asyncio.run(Judge("Be fair.", complete).score([Answer("", {}, {}, {})])) == [(0.8, "Fine")]


def test_a_limit_that_thinking_uses_up_is_named(team, provider):
    provider.answer = lambda request: completion("", "length")
    assert "raise the model's limit on tokens" in team.text("doctor", expect=3)
    assert "raise the model's limit on tokens" in team.error("compile", TASK, expect=3)
    team.propose(routing.FULL_PROMPT)
    assert "Neither prompt gave one usable reply" in team("gate", TASK, expect=1)["reason"]

    team.write_prompt(routing.FIRST_PROMPT)
    team.configure_task(compile={"max_demos": 0})
    team.configure(models={"default": {"params": {"max_tokens": 9}}})
    provider.answer = lambda request: completion("<think>So", "length") if routing.is_reflection(request) else "refund"
    assert "No reflection call" in team.error("compile", TASK, expect=3)


def test_doctor_repeats_why_every_call_is_refused(team, provider):
    provider.answer = lambda request: Raw(400, "Our policy forbids that parameter")
    assert "Our policy forbids that parameter" in team.text("doctor", expect=3)
