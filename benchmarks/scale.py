"""Every command, and each client and server call, on small and large projects against an instant endpoint.

python benchmarks/scale.py [PROJECT ...]
"""

import http.client
import json
import os
import random
import shlex
import statistics
import string
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from itertools import accumulate
from pathlib import Path

from overhead import instant_endpoint
from tables import table

from holdgate import Client, Outcomes
from holdgate.project.layout import ProjectConfig
from holdgate.store.events import Cycle

# Rows, words in a row, log entries, and whether MLflow records.
PROJECTS = {
    "small": (600, 20, 10, "off"),
    "small, with MLflow": (600, 20, 10, "on"),
    "10,000 log entries": (600, 20, 10_000, "off"),
    "200,000 rows": (200_000, 20, 10, "off"),
    "100 rows of 1 MB": (100, 150_000, 10, "off"),
}
START_UP = "import holdgate; holdgate.Client('artifacts', 'holdgate.pub').get('intent')"


def write_rows(name, count, words):
    """Words as unevenly frequent as a language's. The endpoint repeats the first marker that it is sent."""
    rng = random.Random(name)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 10))) for _ in range(50_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    with Path(name).open("w") as file:
        for _ in range(count):
            label, text = f"marker-{rng.randint(1, 8)}", rng.choices(vocabulary, cum_weights=weights, k=words)
            print(json.dumps({"text": " ".join([label, *text]), "intent": label}), file=file)


def process(*words):
    """Its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([sys.executable, *words], stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        said = output.read()
        assert os.waitstatus_to_exitcode(status) in (0, 1) and b"Traceback" not in said, said
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def start_up():
    return f"{statistics.median(process('-c', START_UP)[0] for _ in range(5)):.3f} s"


def grow_log(length):
    history = ProjectConfig.read(Path.cwd()).task("intent").history()
    while len(history.entries) < length:
        history.append(Cycle(inputs="", state="idle", candidate=None))


def commands(address, rows, words, entries, mlflow):
    times = {}

    def run(line, repeats=1, name=None):
        results = [process("-m", "holdgate", *shlex.split(line)) for _ in range(repeats)]
        seconds, memory = statistics.median(each for each, _ in results), results[0][1]
        times[name or line.split()[0]] = f"{seconds:.2f} s" + f", {memory:,.0f} MB" * line.startswith("add")

    def edit(instructions):
        Path("compile/intent/prompt.yaml").write_text(f"instructions: {instructions}")

    for name, count in (("data", rows), ("later", max(30, rows // 10)), ("fresh", int(0.4 * rows))):
        write_rows(f"{name}.jsonl", count, words)
    run("--help", 5)
    run("init")
    Path("holdgate.yaml").write_text(
        f"mlflow: {mlflow}\nmodels: {{default: {{model: openai/x, api_base: '{address}'}}}}"
    )
    run("add intent --data data.jsonl --inputs text --outputs intent")
    edit("Say marker-0.")
    run("baseline intent")
    grow_log(entries)
    times["client start-up, nothing published since entry 1"] = start_up()
    for line in ("freeze intent", "doctor", "plan intent", "compile intent --max-calls 200"):
        run(line)
    edit("Repeat the marker.")
    run("compile intent --optimizer none", name="compile --optimizer none")
    run("gate intent --preview", name="gate --preview")
    for line in ("gate intent", "promote intent", "calibrate intent", "report intent", "diff intent", "export intent"):
        run(line)
    run("status", 5)
    run("log", 5)
    times["client start-up"] = start_up()
    for line in ("pull intent", "verify", "keys list", "snapshot image", "outcomes intent --data later.jsonl"):
        run(line)
    run("watch intent")
    run("cycle intent")
    run("cycle intent", name="cycle, unchanged")
    for line in ("audit", "rollback intent", "rotate intent --data fresh.jsonl", "run intent --optimizer none"):
        run(line)
    return times | calls(json.loads(Path("data.jsonl").read_text().partition("\n")[0])["text"])


def milliseconds(call):
    samples = []
    for _ in range(21):
        started = time.perf_counter()
        call()
        samples.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(samples):.3f} ms"


@contextmanager
def server():
    with subprocess.Popen(
        [sys.executable, "-m", "holdgate", "serve", "--port", "0"], stderr=subprocess.PIPE
    ) as running:
        try:
            yield http.client.HTTPConnection("127.0.0.1", int(running.stderr.readline().rpartition(b":")[2]))
        finally:
            running.terminate()


def calls(text):
    client, outcomes = Client("artifacts", "holdgate.pub"), Outcomes("recorded")
    prompt = client.get("intent")
    times = {
        "client: get, request and parse": milliseconds(
            lambda: client.get("intent").request(text=text) and prompt.parse("marker-1")
        ),
        "client: refresh": milliseconds(client.refresh),
        "client: record an outcome": milliseconds(lambda: outcomes.record(prompt, text=text)),
    }
    body = json.dumps({"model": "intent", "inputs": {"text": text}}).encode()
    with server() as connection:

        def ask(path, data):
            connection.request("POST" if data else "GET", path, data, {"Content-Type": "application/json"})
            assert (response := connection.getresponse()).status == 200 and response.read()

        for path in ("/v1/tasks/intent", "/metrics"):
            times[f"GET {path}"] = milliseconds(lambda path=path: ask(path, None))
        for path in ("/v1/tasks/intent/render", "/v1/tasks/intent/run", "/v1/chat/completions"):
            times[f"POST {path}"] = milliseconds(lambda path=path: ask(path, body))
    return times


if __name__ == "__main__":
    columns = {}
    with instant_endpoint() as address:
        for name in sys.argv[1:] or PROJECTS:
            with tempfile.TemporaryDirectory() as root, chdir(root):
                os.environ.update(XDG_CONFIG_HOME=f"{root}/config", XDG_CACHE_HOME=f"{root}/cache")
                columns[name] = commands(address, *PROJECTS[name])
    steps = next(iter(columns.values()))
    print(table(["", *columns], [[f"`{step}`", *(times[step] for times in columns.values())] for step in steps]))
