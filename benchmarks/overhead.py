"""Processor time for each graded row against an instant endpoint: `holdgate gate` beside dspy.Evaluate.

    python benchmarks/overhead.py

holdgate is timed as a whole command: start-up, lock, sandbox, reply cache, statistics and log.
dspy.Evaluate is timed after its import, with its cache off.
"""

import asyncio
import json
import multiprocessing
import os
import random
import re
import resource
import socket
import string
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tables import table

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


def _respond(listener):
    @cache
    def response(text, is_stream, is_call):
        if is_stream:
            event = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': text}}]})}\n\ndata: [DONE]\n\n"
            return f"HTTP/1.1 200 OK\r\nContent-Length: {len(event)}\r\n\r\n{event}".encode()
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        if is_call:
            call = {"id": "1", "type": "function", "function": {"name": text, "arguments": '{"order": "A7"}'}}
            choice["message"] |= {"content": None, "tool_calls": [call]}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        body = json.dumps(
            {
                "id": "1",
                "object": "chat.completion",
                "created": 0,
                "model": "instant",
                "choices": [choice],
                "usage": usage,
            }
        )
        return (
            f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )

    async def serve(reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                marker = re.search(rb"marker-\d+", body)
                text = marker[0].decode() if marker else "<intent>refund</intent>" if b"<intent>" in body else "refund"
                if b'"json_schema"' in body:
                    text = '{"intent": {"name": "refund", "items": [{"sku": "A7"}, {"sku": "B2"}]}}'
                writer.write(response(text, b'"stream": true' in body, b'"tools"' in body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def main():
        await (await asyncio.start_server(serve, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(main())


@contextmanager
def instant_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.Process(target=_respond, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()


def rows(count, seed):
    rng = random.Random(seed)
    texts = (" ".join("".join(rng.choices(string.ascii_lowercase, k=6)) for _ in range(12)) for _ in range(count))
    return [{"text": text, "intent": rng.choice(["refund", "delivery"])} for text in texts]


def holdgate(root, *words):
    environment = {**os.environ, "XDG_CONFIG_HOME": f"{root}/config"}
    done = subprocess.run(
        [sys.executable, "-m", "holdgate", *words, "--json"], cwd=root, env=environment, capture_output=True
    )
    assert done.returncode in (0, 1), done.stdout
    return json.loads(done.stdout)


def make_project(root, address, heldout_rows):
    """A project whose task `intent` serves its first prompt."""
    holdgate(root, "init")
    policy = Path(root, "holdgate.yaml")
    policy.write_text(f"mlflow: off\nmodels:\n  default: {{model: openai/instant, api_base: '{address}'}}\n")
    for name, part in (("data", rows(100, 0)), ("heldout", rows(heldout_rows, 1))):
        Path(root, f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    holdgate(
        root,
        *[
            "add",
            "intent",
            "--data",
            "data.jsonl",
            "--heldout",
            "heldout.jsonl",
            "--inputs",
            "text",
            "--outputs",
            "intent",
        ],
    )
    policy.write_text(policy.read_text() + "    gate: {stop_early: false}\n")
    holdgate(root, "baseline", "intent")


def time_gate(address, count):
    with tempfile.TemporaryDirectory() as root:
        make_project(root, address, count // 2)  # candidate and control each answer every row
        Path(root, "compile/intent/prompt.yaml").write_text("instructions: Another prompt.")
        holdgate(root, "compile", "intent", "--optimizer", "none")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assert holdgate(root, "gate", "intent")["calls"] == count
        return (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / count


def time_evaluate(address, count):
    import dspy

    dspy.configure(lm=dspy.LM("openai/instant", model_type="chat", api_base=address, api_key="none", cache=False))
    examples = [dspy.Example(**row).with_inputs("text") for row in rows(count, 1)]
    program = dspy.Predict("text -> intent")
    program(text="warm up")
    started = time.process_time()
    result = dspy.Evaluate(devset=examples, metric=lambda a, b: a.intent == b.intent, num_threads=16)(program)
    assert 45 < result.score < 55
    return (time.process_time() - started) / count


if __name__ == "__main__":
    with instant_endpoint() as endpoint:
        peer = time_evaluate(endpoint, 10_000)
        results = [("dspy.Evaluate", 10_000, peer)]
        results += [("holdgate gate", count, time_gate(endpoint, count)) for count in (10_000, 100_000)]
    lines = [[name, f"{count:,}", f"{1000 * each:.3f} ms", f"{each / peer:.2f}"] for name, count, each in results]
    print(table(["Grader", "Rows graded", "Processor time a row", "Share of dspy.Evaluate's"], lines))
