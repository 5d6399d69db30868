"""How busy the allowed slots stay when some replies are slow.

    python benchmarks/in_flight.py [--before OTHER_PYTHON] [--jobs gate,eval] [--seeds 3]

Reply times are log-normal, and simulated, like the model. Time runs from a command's first request to its last reply.
With --before, the same commands also run on the holdgate that another Python has installed.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean

import yaml
from aiohttp import web
from overhead import rows
from tables import table
from worlds import FIRST_PROMPT, WORLDS

MEDIAN = 0.05  # seconds
GAINS = {"gate, a tie": 0.0, "gate, +15 points": 0.15}


@dataclass
class Provider:
    """`answer` takes a request's messages, and gives the reply's text."""

    answer: object
    seed: int
    sigma: float = 0.0
    calls: list = field(default_factory=list)  # each one's body, start and end

    async def reply(self, request):
        body, started = await request.text(), time.monotonic()
        if self.sigma:
            await asyncio.sleep(MEDIAN * random.Random(f"{self.seed}{body}").lognormvariate(0, self.sigma))
        self.calls.append((body, started, time.monotonic()))
        message = {"role": "assistant", "content": self.answer(json.loads(body)["messages"])}
        usage = {"prompt_tokens": 9, "completion_tokens": 1}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})

    def figures(self, concurrency):
        bodies, starts, ends = zip(*self.calls, strict=True)
        seconds = max(ends) - min(starts)
        busy = (sum(ends) - sum(starts)) / seconds / concurrency
        return {"seconds": seconds, "busy": busy, "calls": len(bodies), "twice": len(bodies) - len(set(bodies))}


@contextmanager
def listening(provider):
    loop, app = asyncio.new_event_loop(), web.Application()
    app.router.add_post("/v1/chat/completions", provider.reply)
    runner = web.AppRunner(app)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)


class Team:
    def __init__(self, python, root, address, concurrency):
        self.python, self.root = python, Path(root)
        self.run("init")
        model = {"model": "openai/slow", "api_base": address, "concurrency": concurrency}
        (self.root / "holdgate.yaml").write_text(f"mlflow: off\nmodels:\n  default: {json.dumps(model)}\n")

    def run(self, *words):
        environment = {**os.environ, "XDG_CONFIG_HOME": f"{self.root}/config"}
        command = [self.python, "-m", "holdgate", *words, "--json"]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return json.loads(done.stdout)

    def file(self, name, some_rows):
        (self.root / name).write_text("\n".join(map(json.dumps, some_rows)))
        return name


@contextmanager
def grading(python, job, concurrency, seed):
    """A task with 300 held-out rows, whose two prompts differ on a fifth. Gives the provider, and the command."""
    parts = {name: rows(count, f"{seed}{name}") for name, count in (("data", 400), ("heldout", 300), ("live", 500))}
    truth = {row["text"]: row["intent"] for part in parts.values() for row in part}
    gain = GAINS.get(job, 0.15)

    def answer(messages):
        text = next(line for line in messages[-1]["content"].splitlines() if line in truth)
        luck, is_new = random.Random(text).random(), "Another" in messages[0]["content"]
        is_right = luck > 0.4 or (luck < 0.2 and (luck < 0.1 + gain / 2) == is_new)
        return truth[text] if is_right else "other"

    provider = Provider(answer, seed)
    with listening(provider) as address, tempfile.TemporaryDirectory() as root:
        team = Team(python, root, address, concurrency)
        data, heldout, live = (team.file(f"{name}.jsonl", part) for name, part in parts.items())
        team.run("add", "intent", "--data", data, "--heldout", heldout, "--inputs", "text", "--outputs", "intent")
        team.run("baseline", "intent")
        (team.root / "compile/intent/prompt.yaml").write_text("instructions: Another prompt.")
        team.run("compile", "intent", "--optimizer", "none")
        if job == "watch":
            team.run("promote", "intent", "--override", "--reason", "to watch it")
            team.run("outcomes", "intent", "--data", live)
        words = [job.split(",")[0], "intent", *(["--on", "train"] if job == "eval" else [])]
        if job == "traffic":  # up to its first wait for labels
            words = ["gate", "intent", "--traffic", live]
        yield provider, lambda: team.run(*words)


@contextmanager
def compiling(python, job, concurrency, seed):
    """The default search with 1,000 calls, on one of the simulated tasks of worlds.py."""
    world = WORLDS[job.split(", ")[1]](seed)
    provider = Provider(world.reply, seed)
    with listening(provider) as address, tempfile.TemporaryDirectory() as root:
        team = Team(python, root, address, concurrency)
        (team.root / "prompt.txt").write_text(FIRST_PROMPT)
        fields = ["--inputs", "text", "--outputs", "answer", "--prompt", "prompt.txt"]
        team.run("add", "task", "--data", team.file("data.jsonl", world.rows(500)), *fields)
        policy = yaml.safe_load((team.root / "holdgate.yaml").read_text()) | {"mlflow": "off"}
        policy["tasks"]["task"] |= {"outputs": {"answer": {"type": "text"}}, "compile": {"max_demos": 0, "seed": seed}}
        (team.root / "holdgate.yaml").write_text(json.dumps(policy))
        yield provider, lambda: team.run("compile", "task")


JOBS = dict.fromkeys([*GAINS, "traffic", "watch", "eval"], grading)
JOBS |= dict.fromkeys(["compile, additive", "compile, interfering", "compile, thresholds"], compiling)


def measure(python, job, concurrency, sigma, seed):
    with JOBS[job](python, job, concurrency, seed) as (provider, command):
        provider.sigma, provider.calls = sigma, []
        command()
        return provider.figures(concurrency)


def means(futures):
    runs = [each.result() for each in futures]
    return {name: fmean(run[name] for run in runs) for name in runs[0]}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--before", help="a Python with an earlier holdgate")
    parser.add_argument("--jobs", default="gate,watch,eval,compile")
    parser.add_argument("--concurrency", default="16,64")
    parser.add_argument("--sigma", default="1,1.5")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--at-once", type=int, default=1, help="commands. A compile mostly waits, so several fit")
    options, lines = parser.parse_args(), []
    jobs = [each for each in JOBS if each.split(",")[0] in options.jobs.split(",")]
    cells = product(jobs, map(int, options.concurrency.split(",")), map(float, options.sigma.split(",")))
    with ProcessPoolExecutor(options.at_once) as pool:
        runs = {
            cell: [
                [pool.submit(measure, python, *cell, seed) for seed in range(options.seeds)]
                for python in filter(None, [sys.executable, options.before])
            ]
            for cell in cells
        }
        for (job, concurrency, sigma), by_python in runs.items():
            now, *before = map(means, by_python)
            line = [job, concurrency, f"{sigma:g}", f"{now['busy']:.0%}", f"{now['seconds']:.1f} s"]
            line += [f"{now['calls']:.0f}", f"{now['twice']:g}"]
            for old in before:
                line += [f"{old['busy']:.0%}", *(f"{now[name] / old[name]:.2f}" for name in ("seconds", "calls"))]
            print(line, file=sys.stderr, flush=True)
            lines.append(list(map(str, line)))
    heads = ["Command", "Concurrency", "Sigma", "Slots busy", "Time", "Calls", "Sent twice"]
    print(table(heads + (["Busy before", "Share of the time", "Share of the calls"] if options.before else []), lines))


if __name__ == "__main__":
    main()
