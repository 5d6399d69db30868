"""Simulated tasks with many texts, of which few are at fault.

The simulated reflection always changes the text that it is given. That helps only where the text is at fault, and only
for the words in the examples shown. `noise` is the share of calls that go wrong whatever the texts say.
"""

import json
import random
import re
import string
import zlib
from dataclasses import dataclass
from pathlib import Path

from holdgate.artifact.codec import load_version
from support import routing
from support.provider import completion
from support.team import TASK, write_rows

SYSTEM = "You help customers of {{shop}}.\nBe brief."


def current_text(question):
    return question.split("```")[1].strip()


def words_shown(question):
    return " ".join(re.findall(r"### text\n(.*)", question)).split()


def changed_texts(team, compiled):
    """By name, each text whose words differ from the served version's."""
    path = Path(compiled["candidate"])
    start = load_version(team.first_version, "start").texts
    texts = load_version(path.read_bytes(), path).texts
    return {name: text.instructions for name, text in texts.items() if text.instructions != start[name].instructions}


def calling(name, arguments):
    reply = completion(None, finish="tool_calls")
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    reply.body["choices"][0]["message"]["tool_calls"] = [call]
    return reply


def described(kind, description, **rest):
    return {"type": kind, "description": description, **rest}


def closed(**properties):
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


@dataclass
class World:
    seed: int = 0
    noise: float = 0.0
    count: int = 240

    def start(self, team):
        """Add the task to an empty project, and serve it."""
        team.provider.answer = self.answer
        data = write_rows(team.root.parent / "data.jsonl", self.rows())
        team("add", TASK, "--data", data, *self.options(team.root.parent))
        team("baseline", TASK)
        team.first_version = Path(team("compile", TASK, "--optimizer", "none")["candidate"]).read_bytes()
        return team

    def options(self, folder):
        (folder / "request.json").write_text(json.dumps(self.request()))
        return ["--request", folder / "request.json"]

    def request(self, **rest):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "{{text}}"}]
        return {"model": "small", "messages": messages, **rest}

    def rows(self):
        rng = random.Random(self.seed)
        return [self.row(index, "".join(rng.choices(string.ascii_lowercase, k=9)), rng) for index in range(self.count)]

    def answer(self, request):
        last = request["messages"][-1]["content"]
        if isinstance(last, str) and routing.is_reflection(request):
            text = current_text(last)
            return f"```\n{self.mend(text, last) or f'{text} Take care ({zlib.crc32(last.encode()) % 1000}).'}\n```"
        text = last if isinstance(last, str) else last[0]["text"]
        slips = random.Random(f"{self.seed} {request}").random() < self.noise
        return self.reply(request, text, slips)


CUES = {
    "track": ["parcel", "courier", "doorstep"],
    "refund": ["money", "voucher", "overcharge"],
    "exchange": ["swap", "size", "colour"],
    "invoice": ["receipt", "tax", "bill"],
    "cancel": ["stop", "withdraw", "mistake"],
    "address": ["moved", "street", "postcode"],
    "warranty": ["broken", "repair", "guarantee"],
    "gift": ["wrap", "card", "ribbon"],
}
VAGUE = {"refund": "Handles anything about an order.", "exchange": "Deals with anything about a purchase."}


class ConfusedTools(World):
    """Two of eight tools claim everything. The model tosses a coin between them until both descriptions are mended."""

    at_fault = frozenset(f"tool:{name}" for name in VAGUE)

    def request(self):
        return super().request(tools=[self.tool(name) for name in CUES])

    def tool(self, name):
        arguments = {"order": described("string", f"The order to {name}."), "note": described("string", f"Why {name}.")}
        function = {
            "name": name,
            "description": VAGUE.get(name, f"Use for: {' '.join(CUES[name])}"),
            "parameters": {"type": "object", "properties": arguments, "required": ["order"]},
        }
        return {"type": "function", "function": function}

    def row(self, index, word, rng):
        name = list(CUES)[index % len(CUES)]
        calls = [{"name": name, "arguments": {"order": word}}]
        return {"shop": "Acme", "text": f"{word} {rng.choice(CUES[name])}", "calls": calls}

    def reply(self, request, text, slips):
        order, cue = text.split()
        says = {each["function"]["name"]: each["function"]["description"] for each in request["tools"]}
        name = next(name for name, cues in CUES.items() if cue in cues)
        if slips:
            name = random.Random(str(request)).choice(list(CUES))
        elif cue not in says[name] or (name in VAGUE and any("anything" in says[each] for each in VAGUE)):
            name = random.Random(text).choice(list(VAGUE))
        return calling(name, {"order": order})

    def mend(self, text, question):
        for name, other in (list(VAGUE), reversed(VAGUE)):
            opening = f"Only to {name}:"
            sees_the_other = VAGUE[other] in question or f"Only to {other}:" in question
            if (text == VAGUE[name] or text.startswith(opening)) and sees_the_other:
                known = [*text.split(), *words_shown(question)]
                return " ".join([opening, *(cue for cue in CUES[name] if cue in known)])
        return None


UNITS = {"pairs": 2, "dozen": 12, "score": 20, "single": 1}


class VagueField(World):
    """Deep in a schema, one description does not say that quantities are counted in pieces."""

    at_fault = frozenset({"field:items.quantity"})

    def request(self):
        item = closed(sku=described("string", "The article's code."), quantity=described("integer", "How many."))
        customer = closed(name=described("string", "Who orders."), city=described("string", "Where they live."))
        schema = closed(
            reasoning=described("string", "Think first."),
            customer=described("object", "The buyer.", **customer),
            items=described("array", "What is ordered.", items={"type": "object", **item}),
        )
        named = {"name": "order", "strict": True, "schema": {"type": "object", **schema}}
        return super().request(response_format={"type": "json_schema", "json_schema": named})

    def row(self, index, word, rng):
        text = (
            f"{word} {rng.choice(['Oslo', 'Lima'])} {rng.randint(1, 9)} {list(UNITS)[index % 4]} A{rng.randrange(99)}"
        )
        return {"shop": "Acme", "text": text, **self.order(text, UNITS)}

    def order(self, text, known):
        name, city, number, unit, sku = text.split()
        quantity = int(number) * (UNITS[unit] if unit in known else 1)
        return {"customer": {"name": name, "city": city}, "items": [{"sku": sku, "quantity": quantity}]}

    def reply(self, request, text, slips):
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        order = self.order(text, fields["items"]["items"]["properties"]["quantity"]["description"])
        if slips:
            order["customer"][random.Random(text).choice(["name", "city"])] = "unknown"
        return json.dumps({"reasoning": f"I read {text}.", **order})

    def mend(self, text, question):
        if text.startswith("How many."):
            known = [*text.split(), *words_shown(question)]
            return " ".join(["How many. In pieces:", *(f"{unit} {UNITS[unit]}" for unit in UNITS if unit in known)])
        return None


TWO_PROMPTS = """
from openai import OpenAI

client = OpenAI()

def ask(prompt, text):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="small", messages=messages).choices[0].message.content

def answer(prompts, text):
    return {"intent": ask(prompts["decide"], ask(prompts["spot"], text))}
"""
JOBS = {"spot": "Spot the topic.", "decide": "Decide the intent."}


@dataclass
class TwoPrompts(World):
    """One call spots a message's topic and the next gives its intent. The `weak` prompts know a third of the topics."""

    weak: tuple = ("spot",)

    @property
    def at_fault(self):
        return frozenset(self.weak)

    def options(self, folder):
        (folder / "app.py").write_text(TWO_PROMPTS)
        options = ["--program", f"{folder / 'app.py'}:answer", "--inputs", "text", "--outputs", "intent"]
        for name, job in JOBS.items():
            (folder / name).write_text("\n".join([job, *list(routing.TOPICS)[:: 3 if name in self.weak else 1]]))
            options += ["--prompt", f"{name}={folder / name}"]
        return options

    def rows(self):
        return routing.rows(self.count, self.seed)

    def reply(self, request, text, slips):
        prompt, topic = request["messages"][0]["content"], routing.topic_of(text)
        if slips or topic not in prompt.split():
            return "unsure"
        return topic if JOBS["spot"] in prompt else routing.TOPICS[topic]

    def mend(self, text, question):
        new = [word for word in words_shown(question) if word in routing.TOPICS and word not in text.split()]
        return "\n".join([text, *dict.fromkeys(new)]) if new else None
