"""Processor time a row through the gate, and the client's start, for a function beside a plain task.

    python benchmarks/function_overhead.py

The function makes one call a row with the OpenAI SDK, against an instant endpoint. A runner is killed when it is done,
which loses its time to `getrusage`, so every process of the command is read as it runs.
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
from overhead import holdgate, instant_endpoint, make_project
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


def add_function(root):
    Path(root, "app.py").write_text(APP)
    Path(root, "reply.txt").write_text("Route it.")
    words = "--program app.py:answer --prompt reply=reply.txt --data data.jsonl --heldout heldout.jsonl"
    holdgate(root, "add", "function", *words.split(), "--outputs", "intent")
    policy = Path(root, "holdgate.yaml")
    policy.write_text(policy.read_text() + "    gate: {stop_early: false}\n")
    holdgate(root, "baseline", "function")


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
        lines = [
            ["Plain task", f"{1000 * plain[0]:.2f} ms", f"{1000 * plain[1]:.0f} ms"],
            ["Function", f"{1000 * function:.2f} ms", f"{1000 * start:.0f} ms"],
            ["The function alone, with no holdgate", f"{1000 * time_sdk(folder, endpoint):.2f} ms", ""],
        ]
    print(table(["Kind", "Processor time a row", "Client's start"], lines))
