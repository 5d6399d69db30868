"""Two agents on the OpenAI Agents SDK. All that holdgate asks is that their instructions come from `prompts`."""

from agents import Agent, Runner, function_tool, set_tracing_disabled

MODEL = "gpt-4.1-mini"
ORDERS = {"A7": "delivered yesterday", "B2": "not yet shipped"}

set_tracing_disabled(True)


@function_tool
def look_up(order: str) -> str:
    """Give the state of an order."""
    return ORDERS.get(order, "no such order")


async def answer(prompts, text):
    planner = Agent(name="plan", instructions=prompts["plan"].format(shop="Kettle & Co"), tools=[look_up], model=MODEL)
    plan = await Runner.run(planner, text)
    router = Agent(name="reply", instructions=prompts["reply"], model=MODEL)
    reply = await Runner.run(router, f"{text}\n\n{plan.final_output}")
    return {"intent": reply.final_output}
