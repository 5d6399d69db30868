"""Processor time a row through the gate, and the client's start, for each kind of task.

    python benchmarks/kind_overhead.py

Each makes one call a row to an instant endpoint, and the function does so with the OpenAI SDK. A runner is killed
when it is done, which loses its time to `getrusage`, so every process of the command is read as it runs.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from overhead import holdgate, instant_endpoint, make_project, rows
from tables import table

ROWS, STARTS = 4000, 15
APP = """
from openai import OpenAI

client = OpenAI(api_key="none")

def answer(prompts, text):
    messages = [{"role": "system", "content": prompts["reply"]}, {"role": "user", "content": text}]
    return client.chat.completions.create(model="instant", messages=messages).choices[0].message.content
"""
START = """
import time
began = time.process_time()
from holdgate import Client
Client("artifacts", public_key="holdgate.pub", cache=False).get({task!r}).{use}
print(time.process_time() - began)
"""


def an_object(**properties):
    return {"type": "object", "properties": properties}


def request(user="{{text}}", **more):
    messages = [{"role": "system", "content": "Route it."}, {"role": "user", "content": user}]
    return {"model": "instant", "messages": messages, **more}


TEXT = {"type": "string", "description": "As the customer wrote it."}
TOOLS = [
    {
        "type": "function",
        "function": {"name": name, "description": "For orders.", "parameters": an_object(order=TEXT)},
    }
    for name in ("refund", "delivery")
]
SCHEMA = an_object(intent=an_object(name=TEXT, items={"type": "array", "items": an_object(sku=TEXT)}))
REQUESTS = {  # each with the label that it gives a row's intent
    "A request with two tools": (request(tools=TOOLS), lambda name: [{"name": name, "arguments": {"order": "A7"}}]),
    "A request with a nested schema": (
        request(response_format={"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}),
        lambda name: {"name": name, "items": [{"sku": "B2"}, {"sku": "A7"}]},
    ),
    "A request with a condition": (request("{% if text %}Customer: {{ text }}{% endif %}"), str),
}


def add(root, task, *words):
    holdgate(root, "add", task, *words, "--data", "data.jsonl", "--heldout", "heldout.jsonl", "--outputs", "intent")
    policy = Path(root, "holdgate.yaml")
    policy.write_text(policy.read_text() + "    gate: {stop_early: false}\n")
    holdgate(root, "baseline", task)


def time_request(root, task, body, label):
    for name, part in (("data", rows(100, 0)), ("heldout", rows(ROWS // 2, 1))):
        labelled = (row | {"intent": label(row["intent"])} for row in part)
        Path(root, f"{name}.jsonl").write_text("\n".join(map(json.dumps, labelled)))
    Path(root, "request.json").write_text(json.dumps(body))
    add(root, task, "--request", "request.json")
    edited = yaml.safe_load(Path(root, "compile", task, "prompt.yaml").read_text()) | {"instructions": "Another."}
    return time_gate(root, task, json.dumps(edited)), time_start(root, task, "request(text='')")


def add_function(root):
    Path(root, "app.py").write_text(APP)
    Path(root, "reply.txt").write_text("Route it.")
    add(root, "function", "--program", "app.py:answer", "--prompt", "reply=reply.txt")


def time_gate(root, task, prompt):
    Path(root, "compile", task, "prompt.yaml").write_text(prompt)
    command = [sys.executable, "-m", "holdgate", "gate", task, "--candidate", "prompt", "--json"]
    environment, seconds = {**os.environ, "XDG_CONFIG_HOME": f"{root}/config"}, {}
    with psutil.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE) as gate:
        while gate.poll() is None:
            with suppress(psutil.Error):
                seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in (gate, *gate.children(recursive=True))}
            time.sleep(0.02)
        assert json.load(gate.stdout)["calls"] >= ROWS
    return sum(seconds.values()) / ROWS


def time_start(root, task, use, before=""):
    command = [sys.executable, "-c", before + START.format(task=task, use=use)]
    return min(float(subprocess.check_output(command, cwd=root)) for _ in range(STARTS))


def time_sdk(root, address):
    """The same function with no holdgate at all."""
    loop = f"for _ in range({ROWS // 4}): answer({{'reply': 'Route it.'}}, 'text')"
    code = f"import time\nfrom app import answer\nt = time.process_time()\n{loop}\nprint(time.process_time() - t)"
    environment = {**os.environ, "OPENAI_BASE_URL": address}
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=root, env=environment)) / (ROWS // 4)


if __name__ == "__main__":
    with instant_endpoint() as endpoint, tempfile.TemporaryDirectory() as folder:
        make_project(folder, endpoint, ROWS // 2)  # candidate and control each answer every row
        add_function(folder)
        plain = time_gate(folder, "intent", "instructions: Another."), time_start(folder, "intent", "request(text='')")
        function = time_gate(folder, "function", "prompts: {reply: Another.}")
        Path(folder, "stub").mkdir()  # the SDK's import is the app's own, and would load much that holdgate needs
        Path(folder, "stub/openai.py").write_text("OpenAI = dict")
        stubbed = "import sys; sys.path.insert(0, 'stub'); from app import answer"
        start = time_start(folder, "function", "apply(answer)", stubbed)
        times = {"Plain task": plain}
        times |= {name: time_request(folder, f"request{n}", *REQUESTS[name]) for n, name in enumerate(REQUESTS)}
        times["Function"] = function, start
        lines = [[name, f"{1000 * row:.2f} ms", f"{1000 * begin:.0f} ms"] for name, (row, begin) in times.items()]
        lines.append(["The function alone, with no holdgate", f"{1000 * time_sdk(folder, endpoint):.2f} ms", ""])
    print(table(["Kind", "Processor time a row", "Client's start"], lines))
