"""A stand-in for a model provider, so that the docs can be followed with no key. Run it: python model.py [PORT]

It speaks OpenAI's chat API on this machine, but it is no language model. It picks the label or tool whose name,
description and demos share most words with the message. Asked for better instructions, it lists the words of the
messages that it got wrong, and those in RELATED. The model named `large` knows the first of those untold.
Its scores say nothing about what a real model would gain.
"""

import json
import re
import sys
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

LABEL = r"[a-z]+_[a-z]+"
ORDER_NUMBER = r"\b\d{5}\b"
COMMON = set(
    re.findall(
        r"\w+",
        "the and but for you your was are has have had been can could would will not its this that with from how what "
        "please need want get got just hello thanks any order orders ordered item about there they did does",
    )
)
RELATED = {
    "track_order": "where parcel package late arrive shipping courier status",
    "damaged_item": "broken cracked smashed scratched dented torn faulty leaking",
    "payment_problem": "card charged declined bank paid pay checkout",
    "account_access": "password log login sign locked reset",
    "return_item": "refund exchange back",
}


def words(text):
    return [word for word in re.findall(r"[a-z]{3,}", text.lower()) if word not in COMMON]


def stems(text):
    return {word[:4] for word in words(text)}


def nearest(message, cues):
    """`cues` has texts for each choice. A word that several choices have counts less. None if no word is shared."""
    counts = {choice: Counter(stem for text in texts for stem in stems(text)) for choice, texts in cues.items()}
    total = sum(counts.values(), Counter())
    shared = sorted(stems(message) & total.keys())
    if not shared:
        return None
    return max(counts, key=lambda choice: sum(counts[choice][stem] / total[stem] for stem in shared))


def demos(messages):
    for question, answer in pairwise(messages):
        if (question["role"], answer["role"]) == ("user", "assistant"):
            calls = answer.get("tool_calls")
            yield question["content"], calls[0]["function"]["name"] if calls else answer["content"]


def pick_label(request, message, labels):
    cues = {label: [label] for label in labels}
    for sentence in re.split(r"[.\n]", request["messages"][0]["content"]):
        if len(named := re.findall(LABEL, sentence)) == 1:
            cues[named[0]].append(sentence)
    known = [(text.split()[0], label) for label, text in RELATED.items() if request["model"] == "large"]
    for text, label in [*known, *demos(request["messages"])]:
        if label in cues:
            cues[label].append(text)
    return {"content": nearest(message, cues) or labels[-1]}


def pick_tool(request, message):
    cues = {None: []}
    for tool in request["tools"]:
        name = tool["function"]["name"]
        cues[name] = [name, tool["function"].get("description", "")]
    for text, name in demos(request["messages"]):
        cues[name if name in cues else None].append(text)
    name = nearest(message, cues)
    return call(name, message) if name else {"content": "How can I help?"}


def call(name, message):
    number = re.search(ORDER_NUMBER, message)
    arguments = json.dumps({"order": number[0]} if number else {})
    function = {"name": name, "arguments": arguments}
    return {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def reflect(question):
    instructions = question.split("```")[1].strip()
    tool = re.search(r"only the description of the tool `(\w+)`", question)
    missed = defaultdict(list)
    for message, feedback in re.findall(r"## Inputs\n### \w+\n([^\n]*).*?## Feedback\n([^\n]*)", question, re.DOTALL):
        if due := re.search(rf"should (?:be|call) \W*({LABEL})", feedback):
            for word in words(f"{message} {RELATED.get(due[1], '')}"):
                if word not in [*words(instructions), *missed[due[1]]]:
                    missed[due[1]].append(word)
    if tool:
        added = [f"Words: {', '.join(missed[tool[1]])}."] if missed[tool[1]] else []
    else:
        added = [f"{label}: {', '.join(new)}." for label, new in missed.items() if new]
    return {"content": "\n".join(["```", instructions, *added, "```"])}


def answer(request):
    messages = request["messages"]
    message = next(each["content"] for each in reversed(messages) if each["role"] == "user")
    if message.startswith("I provided an assistant"):
        return reflect(message)
    labels = list(dict.fromkeys(re.findall(LABEL, messages[0]["content"])))
    if not labels:
        return pick_tool(request, message) if request.get("tools") else {"content": "I am only a stand-in."}
    if request.get("tools") and messages[-1]["role"] == "user" and re.search(ORDER_NUMBER, message):
        return call(request["tools"][0]["function"]["name"], message)  # an agent looks the order up first
    return pick_label(request, message, labels)


def completion(request):
    message = {"role": "assistant", **answer(request)}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    read, written = len(json.dumps([request["messages"], request.get("tools")])) // 4, len(json.dumps(message)) // 4
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return {"id": "1", "object": "chat.completion", "model": request["model"], "choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/chat/completions"):
            status, reply = 200, completion(request)
        else:
            status, reply = 404, {"error": {"message": "The stand-in has only /chat/completions."}}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    with Server(int(sys.argv[1]) if sys.argv[1:] else 8099) as server:
        print(f"The stand-in model is at http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
