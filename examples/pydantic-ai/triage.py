"""Two agents on pydantic-ai. All that holdgate asks is that their instructions come from `prompts`."""

import os

from pydantic_ai import Agent

MODEL = "openai:gpt-4.1-mini"
ORDERS = {"A7": "delivered yesterday", "B2": "not yet shipped"}

os.environ["PYDANTIC_AI_NO_VERSION_CHECK"] = "1"  # it traces nothing unless it is instrumented
planner, router = Agent(MODEL), Agent(MODEL)


@planner.tool_plain
def look_up(order: str) -> str:
    """Give the state of an order."""
    return ORDERS.get(order, "no such order")


def answer(prompts, text):
    plan = planner.run_sync(text, instructions=prompts["plan"].format(shop="Kettle & Co"))
    reply = router.run_sync(f"{text}\n\n{plan.output}", instructions=prompts["reply"])
    return {"intent": reply.output}
