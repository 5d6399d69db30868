"""Ten apps. Each has its request with variables in it, and its own code that builds the same request in Python."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from openai.lib._parsing import type_to_response_format_param
from pydantic import BaseModel, Field

from support.provider import completion

PIXEL = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
AWKWARD = ["{{shop}}", "{% if x %}", "{#", '"quoted"\n', "é 日本", "  ", "<b>&", "\\n", "}}"]


def said(number):
    """A message of its own for each row, with something in it that a careless renderer would change."""
    chance = random.Random(number)
    words = ("".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(5))
    return f"{' '.join(words)} {AWKWARD[number % len(AWKWARD)]}"


def tool(name, description, /, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(name, identifier="call_1", /, **arguments):
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls):
    reply = completion(None, "tool_calls")
    reply.body["choices"][0]["message"]["tool_calls"] = list(calls)
    return reply


def system(content, role="system"):
    return {"role": role, "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


class Item(BaseModel):
    """One line of an order."""

    sku: str = Field(description="The article's code")
    count: int


class Address(BaseModel):
    city: str
    description: str | None


class Order(BaseModel):
    reasoning: str = Field(description="Think first")
    intent: Literal["buy", "return", "other"]
    items: list[Item]
    address: Address


ORDER = type_to_response_format_param(Order)
TRACK = tool("track", "Find a parcel.", order={"type": "string", "description": "Its number"})
REFUND = tool("refund", "Pay back.", order={"type": "string"}, description={"type": "string"})
TRACKED = [{"name": "track", "arguments": {"order": "A7"}}]
ORDERED = {"intent": "buy", "items": [{"sku": "X1", "count": 2}], "address": {"city": "Oslo", "description": None}}
EARLIER = [
    user("Hello"),
    assistant(None, tool_calls=[call("track", order="B2")]),
    {"role": "tool", "tool_call_id": "call_1", "content": "lost"},
]
CACHED = {"cache_control": {"type": "ephemeral"}}


@dataclass
class Shape:
    app: Callable[..., dict]  # the keyword arguments that the app passes to the SDK
    inputs: Callable[[int], dict]
    label: dict
    reply: object
    written: dict | None = None  # where the app's code cannot simply be given "{{name}}" for each input

    @property
    def request(self):
        body = self.written or self.app(**{name: f"{{{{{name}}}}}" for name in self.inputs(0)})
        return {
            "model": "small",
            **{key: body[key] for key in body if key != "extra_body"},
            **body.get("extra_body", {}),
        }

    def rows(self, count=12):
        return [self.inputs(number) | self.label for number in range(count)]


def _answering(question, passages, is_vip):
    lines = "".join(f"{number}. {each['title'].upper()}: {each['text']}\n" for number, each in enumerate(passages, 1))
    return {"messages": [system(f"Answer from these:\n{lines}{'Be warm.' if is_vip else ''}\n"), user(question)]}


SHAPES = {
    "variables in the system message": Shape(
        lambda shop, message: {
            "temperature": 0.0,
            "stop": ["\n", "no"],
            "messages": [system(f'  You help customers of {shop}. Never say {{"a": {{"b": 1}}}}.\n'), user(message)],
        },
        lambda n: {"shop": ["Acme", "{{message}}"][n % 2], "message": said(n)},
        {"answer": "refund"},
        "refund",
    ),
    "fixed earlier turns and other parameters": Shape(
        lambda text: {
            "seed": 7,
            "max_completion_tokens": 5,
            "logit_bias": {"1734": -100},
            "user": "007",
            "metadata": {"on": "yes", "version": "1.10", "empty": ""},
            "top_p": None,
            "extra_body": {"top_k": 20, "chat_template_kwargs": {"enable_thinking": False}},
            "messages": [
                system("Rate it.\r\n", "developer"),
                {**user("Awful"), "name": "example"},
                assistant("1"),
                user(f"Review: {text}"),
                system("Digits only."),
            ],
        },
        lambda n: {"text": said(n)},
        {"stars": 4},
        "4",
    ),
    "a conversation with tool turns": Shape(
        lambda history, message: {
            "messages": [system("Use a tool."), *(history if isinstance(history, list) else [history]), user(message)],
            "tools": [TRACK, REFUND],
            "tool_choice": "auto",
            "parallel_tool_calls": False,
        },
        lambda n: {"history": EARLIER if n % 2 else [], "message": said(n)},
        {"calls": TRACKED},
        calling(call("track", order="A7")),
    ),
    "an image": Shape(
        lambda photo, note: {
            "messages": [
                user(
                    [
                        {"type": "text", "text": f"Is it damaged? {note}"},
                        {"type": "image_url", "image_url": {"url": photo, "detail": "low"}},
                    ]
                )
            ]
        },
        lambda n: {"photo": PIXEL if n == 1 else f"https://photos.example/{said(n + 99)[:7]}.png", "note": said(n)},
        {"damaged": True},
        "true",
    ),
    "a schema as pydantic writes it": Shape(
        lambda email: {"messages": [system("Read the order."), user(email)], "response_format": ORDER},
        lambda n: {"email": said(n)},
        ORDERED,
        json.dumps({"reasoning": "They want two.", **ORDERED}),
    ),
    "any JSON object, with a cached system part": Shape(
        lambda text: {
            "messages": [system([{"type": "text", "text": "Reply in JSON.", **CACHED}]), user(text)],
            "response_format": {"type": "json_object"},
        },
        lambda n: {"text": said(n)},
        {"mood": "calm"},
        '{"why": "No shouting.", "mood": "calm"}',
    ),
    "rows with their own tools and messages": Shape(
        lambda chat, tools: {"messages": chat, "tools": tools},
        lambda n: {"chat": [system(f"Desk {n}"), user(said(n))], "tools": [TRACK, tool(f"t{n}", said(n + 50))]},
        {"calls": TRACKED},
        calling(call("track", order="A7")),
    ),
    "loops and conditions": Shape(
        _answering,
        lambda n: {
            "question": said(n),
            "passages": [{"title": "faq", "text": said(n + 100 * k)} for k in range(1, n % 3 + 1)],
            "is_vip": n % 2 == 0,
        },
        {"answer": "Soon"},
        "Soon",
        {
            "messages": [
                system(
                    "Answer from these:\n{% for p in passages -%}\n{{ loop.index }}. {{ p.title | upper }}: "
                    "{{ p.text }}\n{% endfor %}{% if is_vip %}Be warm.{% endif %}{# a remark #}\n"
                ),
                user("{{ question }}"),
            ]
        },
    ),
    "a forced tool for extraction": Shape(
        lambda text, kinds: {
            "messages": [user(f"Extract: {text}")],
            "tools": [tool("Person", "Who it is.", name={"type": "string"}, kind={"type": "string", "enum": kinds})],
            "tool_choice": {"type": "function", "function": {"name": "Person"}},
        },
        lambda n: {"text": said(n), "kinds": ["buyer", f"kind {n}"]},
        {"name": "Ann"},
        calling(call("Person", name="Ann", kind="buyer")),
    ),
    "tools with a schema, after a tool's answer": Shape(
        lambda today, question, result: {
            "reasoning_effort": "low",
            "messages": [
                system("Finish the order."),
                user(question),
                assistant(None, tool_calls=[call("track", order="B2")]),
                {"role": "tool", "tool_call_id": "call_1", "content": result},
            ],
            "tools": [tool("track", f"Find a parcel. It is {today}.", order={"type": "string"})],
            "response_format": ORDER,
        },
        lambda n: {"today": "Monday", "question": said(n), "result": said(n + 40)},
        {"intent": "buy"},
        json.dumps({"reasoning": "They want two.", **ORDERED}),
    ),
}
