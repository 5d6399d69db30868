"""An agent on the OpenAI SDK: it may look an order up, and then it routes the message."""

import json

from openai import OpenAI

MODEL = "small"
ORDERS = {"20964": "not yet shipped", "77120": "out for delivery"}
LOOK_UP = {
    "name": "look_up",
    "description": "Give the state of an order.",
    "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
}

client = OpenAI()


def answer(prompts, text):
    messages = [{"role": "system", "content": prompts["route"]}, {"role": "user", "content": text}]
    tools = [{"type": "function", "function": LOOK_UP}]
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            return {"intent": reply.content}
        messages.append(reply)
        for call in reply.tool_calls:
            state = ORDERS.get(json.loads(call.function.arguments).get("order"), "no such order")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": state})
