"""Processor time of every command, API method and route, on small and large projects against an instant endpoint.

    python benchmarks/scale.py [PROJECT ...] [--only COMMAND,COMMAND]

Child processes count, and the endpoint does not. Load on the machine changes such a time far less than the clock's.
"""

import argparse
import json
import os
import random
import shlex
import string
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from overhead import instant_endpoint
from scale_calls import client_calls, review_routes, server_routes
from stopwatch import Stopwatch
from tables import table

from holdgate import Project
from holdgate.data.rows import ids_of
from holdgate.project.layout import ProjectConfig
from holdgate.store.events import Cycle
from holdgate.store.signer import Signer


@dataclass(frozen=True)
class Size:
    rows: int = 600
    words: int = 20  # in a row
    entries: int = 10  # in the log
    tasks: int = 1
    mlflow: str = "off"
    is_warm: bool = False  # each command is its API method, in this process
    only: str = ""  # the commands on which this size bears, if not all


PROJECTS = {
    "small": Size(),
    "API": Size(is_warm=True),
    "MLflow": Size(mlflow="on", only="baseline,eval,compile,gate,promote,rollback"),
    "rows": Size(rows=20_000),
    "long-rows": Size(rows=100, words=30_000, only="add,freeze,eval,compile,gate,label,watch,rotate,client,serve"),
    "log": Size(entries=5_000, only="client,eval,gate,promote,status,log,verify,snapshot,cycle,review"),
    "tasks": Size(tasks=50, only="add,status,log,verify,doctor,audit,snapshot,gate,remove"),
}
START_UP = "import holdgate; holdgate.Client('artifacts', 'holdgate.pub').get({!r}).request(text='hello')"
COLUMNS = "--inputs text --outputs intent"


def rows_for(name, count, words, *, says_label=True):
    """Words as unevenly frequent as a language's. The endpoint repeats the first marker that it is sent."""
    rng = random.Random(name)
    vocabulary = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 10))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    for _ in range(count):
        number, text = rng.randint(1, 8), rng.choices(vocabulary, cum_weights=weights, k=words)
        clue = [f"marker-{number}"] if says_label else [letter * 8 for letter in string.ascii_lowercase[number::9]]
        yield {"text": " ".join([*clue, *text]), "intent": f"marker-{number}"}


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def as_logged(row):
    messages = [{"role": "system", "content": "Route the message."}, {"role": "user", "content": row["text"]}]
    reply = {"role": "assistant", "content": row["intent"]}
    return {"request": {"model": "x", "messages": messages}, "response": {"choices": [{"message": reply}]}}


def edit(instructions):
    Path("compile/intent/prompt.yaml").write_text(f"instructions: {instructions}")


def git(line):
    person = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run(["git", *person, *shlex.split(line)], check=True, capture_output=True)


def first_version(watch, size, address):
    write("data.jsonl", rows_for("data", size.rows, size.words))
    watch.python("--help", "-m", "holdgate", "--help")
    watch.command("init", needed=True)
    models = {
        entry: {"model": f"openai/{name}", "api_base": address, "price": {"input": price, "output": price}}
        for entry, name, price in (("default", "x", 1), ("small", "y", 0.1))
    }
    Path("holdgate.yaml").write_text(f"mlflow: {size.mlflow}\nmodels: {json.dumps(models)}\n")
    for number in range(1, size.tasks):
        rows = list(rows_for("other", 100, 20))
        Project(progress=False).add(f"other{number}", rows, inputs="text", outputs="intent").baseline()
    watch.command(f"add intent --data data.jsonl {COLUMNS}", needed=True)
    edit("Say marker-0.")
    watch.command("baseline intent", needed=True)
    history = ProjectConfig.read(Path.cwd()).task("intent").history()
    while len(history.entries) < size.entries:
        history.append(Cycle(inputs="", state="idle", candidate=None))
    watch.python("client start-up, nothing published since entry 1", "-c", START_UP.format("intent"))


def second_version(watch):
    for line in ("freeze intent", "doctor", "plan intent", "eval intent", "compile intent --max-calls 200"):
        watch.command(line)
    edit("Repeat the marker.")
    watch.command("compile intent --optimizer none", "compile --optimizer none", needed=True)
    watch.command("eval intent served candidate --out eval.html", "eval, two versions as a page")
    watch.method("check")
    watch.command("gate intent --preview", "gate --preview")
    watch.command("gate intent", needed=True)
    watch.command("promote intent", needed=True)
    watch.python("client start-up", "-c", START_UP.format("intent"))


def looking(watch):
    for line in ("calibrate intent", "report intent", "diff intent", "export intent", "pull intent"):
        watch.command(line)
    for line in ("status", "log", "verify", "audit", "merge", "snapshot image"):
        watch.command(line)
    watch.command("keys list", "keys list")
    watch.command(f"keys add {Signer.make().public} --name other", "keys add")
    watch.command("keys revoke other", "keys revoke")
    for name in ("served", "is_edited"):
        watch.method(name)


def live_loop(watch, size):
    write("later.jsonl", rows_for("later", max(30, size.rows // 10), size.words))
    watch.command("outcomes intent --data later.jsonl", needed=watch.wants("watch") or watch.wants("cycle"))
    watch.command("watch intent")
    watch.command("cycle intent")
    watch.command("cycle intent", "cycle, unchanged")
    policy = (path := Path("holdgate.yaml")).read_text()
    path.write_text(policy.replace("  intent:\n", "  intent:\n    gate: {margin: 0.05}\n", 1))
    watch.command("compile intent --cheaper small --max-calls 200", "compile --cheaper")
    path.write_text(policy)
    watch.command("rollback intent", needed=True)


def on_traffic(watch, size):
    if not any(map(watch.wants, ("gate", "label", "review"))):
        return
    rows = list(rows_for("traffic", size.rows, size.words))
    write("traffic.jsonl", ({"text": row["text"]} for row in rows))
    edit("Say the marker.")
    watch.command("gate intent --candidate prompt --traffic traffic.jsonl", "gate --traffic", needed=True)
    watch.command("label intent --export sheet.xlsx", "label --export")
    labels = {row["text"]: {"intent": row["intent"]} for row in rows}
    asked = Project(progress=False).task("intent").queue().rows
    watch.method("queue")
    watch.method("give", asked[0].id, None)
    if watch.wants("review"):
        watch.times |= review_routes(asked[0].id, labels[asked[0].inputs["text"]])
    write("sheet.jsonl", ({"id": row.id, **row.inputs, **labels[row.inputs["text"]]} for row in asked))
    watch.command("label intent --data sheet.jsonl", "label --data", needed=True)
    watch.command("gate intent --traffic", "gate --traffic, with labels", needed=True)
    watch.command("label intent --learn", "label --learn")


def changing_rows(watch, size):
    if watch.wants("correct"):
        row = ids_of(ProjectConfig.read(Path.cwd()).task("intent").rows("dev"), "dev")[0]
        watch.command(f"correct intent {row} marker-2")
    write("more.jsonl", rows_for("more", max(30, size.rows // 10), size.words))
    watch.command("add intent --append --data more.jsonl", "add --append")
    write("fresh.jsonl", rows_for("fresh", int(0.4 * size.rows), size.words))
    watch.command("rotate intent --data fresh.jsonl")
    watch.command("run intent --optimizer none")
    write("log.jsonl", map(as_logged, rows_for("log", size.rows, size.words)))
    watch.command("add logged --data log.jsonl", "add, from a log", needed=watch.wants("remove"))
    watch.command("remove logged")


def with_a_bank(watch, size):
    """Only a like row's demo tells the endpoint the label, so a bank wins."""
    if not watch.wants("bank"):
        return
    project = Project(progress=False)
    rows = list(rows_for("picked", size.rows, size.words, says_label=False))
    task = project.add("picked", rows, inputs="text", outputs="intent", types={"intent": "text"})
    task.baseline()
    watch.command("compile picked --max-calls 400", "bank: compile")
    watch.command("gate picked --preview", "bank: gate --preview")
    watch.command("cycle picked", "bank: cycle, until it asks")
    watch.command("approve picked", "bank: approve")
    watch.command("cycle picked", "bank: cycle, which publishes")
    assert len(task.served().messages(text="hello")) > 2
    watch.python("bank: client start-up", "-c", START_UP.format("picked"))
    watch.times |= client_calls("bank: client", "picked", rows[0]["text"])


def in_a_pull_request(watch):
    if not watch.wants("ci"):
        return
    for path in Path().glob("*.jsonl"):
        path.unlink()
    for line in ("init --bare ../origin", "init -b main", f"remote add origin {Path('../origin').resolve()}"):
        git(line)
    watch.command("ci update", "ci update")
    for line in ("add .", "commit -m base", "switch -c edit"):
        git(line)
    edit("Give the marker.")
    git("commit -a -m edit")
    watch.command("ci protect --base main", "ci protect")
    watch.command("ci preview --base main --out candidates", "ci preview")
    watch.command("ci setup --backup ../backup", "ci setup")


def times_on(size, address, only):
    watch = Stopwatch(size.is_warm, [each.split(",") for each in (size.only, only) if each])
    first_version(watch, size, address)
    second_version(watch)
    looking(watch)
    text = next(rows_for("data", 1, size.words))["text"]
    if watch.wants("client"):
        watch.times |= client_calls("client", "intent", text)
    if watch.wants("serve"):
        watch.times |= server_routes(text)
    live_loop(watch, size)
    on_traffic(watch, size)
    changing_rows(watch, size)
    with_a_bank(watch, size)
    in_a_pull_request(watch)
    return watch.times


def in_a_new_folder(size, address, only):
    with tempfile.TemporaryDirectory() as root, chdir(tempfile.mkdtemp(dir=root)):
        os.environ.update(XDG_CONFIG_HOME=f"{root}/config", XDG_CACHE_HOME=f"{root}/cache")
        return times_on(size, address, only)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help=", ".join(PROJECTS))
    parser.add_argument("--only", metavar="A,B", help="commands, or client, bank, serve, review")
    options = parser.parse_args()
    columns = {}
    with instant_endpoint() as endpoint:
        for name in options.projects or PROJECTS:
            print(name, file=sys.stderr)
            if PROJECTS[name].is_warm:
                in_a_new_folder(PROJECTS[name], endpoint, options.only)  # to load what the methods import
            columns[name] = in_a_new_folder(PROJECTS[name], endpoint, options.only)
    steps = dict.fromkeys(step for times in columns.values() for step in times)
    print("Processor time, with child processes. A client call or a `serve` route is the median of 21.\n")
    print(
        table(["", *columns], [[f"`{step}`", *(times.get(step, "") for times in columns.values())] for step in steps])
    )
