"""Drives the real command line in a temporary project."""

import base64
import io
import json
import re
import time
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from holdgate import Client, files
from holdgate.cli import main
from holdgate.store.envelope import seal
from holdgate.store.signer import Signer
from support import routing

TASK = "route"


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def _merge(settings, changes):
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            _merge(settings[key], value)
        else:
            settings[key] = value
    return settings


class Team:
    def __init__(self, root: Path, provider):
        self.root, self.provider = root, provider
        self.policy_file = root / "holdgate.yaml"
        self.folder = root / "compile" / TASK
        self.cases = root / "evals/heldout" / TASK / "cases.jsonl"
        root.mkdir()
        self("init")
        self.configure(mlflow="off", models={"default": {"model": "openai/small", "api_base": provider.address}})

    def text(self, *words, expect=0):
        """Standard output. `expect` is the exit code that the command must give."""
        out, err = io.StringIO(), io.StringIO()
        with chdir(self.root), redirect_stdout(out), redirect_stderr(err):
            code = main([str(word) for word in words])
        self.stderr = err.getvalue()
        assert code == expect, f"exit {code}: {out.getvalue()} {self.stderr}"
        return out.getvalue()

    def __call__(self, *words, expect=0):
        return json.loads(self.text(*words, "--json", expect=expect))

    def error(self, *words, expect=2):
        return self(*words, expect=expect)["error"]["message"]

    def refusal(self, *words):
        """The message of a command that must exit with 2, having called no model and written nothing."""
        before = self.files(), len(self.provider.requests)
        message = self.error(*words)
        assert (self.files(), len(self.provider.requests)) == before
        return message

    def files(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def configure(self, **changes):
        policy = _merge(yaml.safe_load(self.policy_file.read_text()), changes)
        policy["tasks"] = policy.pop("tasks")  # last, as `init` has it
        self.policy_file.write_text(yaml.safe_dump(policy, sort_keys=False))

    def configure_task(self, **changes):
        self.configure(tasks={TASK: changes})

    def add(self, rows, *options, inputs="text", outputs="intent", prompt=routing.FIRST_PROMPT, pick_demos=False):
        """Without `pick_demos` it is like a task from before they could be picked, so fixed demos must do."""
        data = write_rows(self.root.parent / "data.jsonl", rows)
        (self.root.parent / "prompt.txt").write_text(prompt)
        added = self(
            "add", TASK, "--data", data, "--inputs", inputs, "--outputs", outputs, "--prompt", "../prompt.txt", *options
        )
        if not pick_demos:
            self.policy_file.write_bytes(
                re.sub(rb" +compile:\s+pick_demos: true\s*?\n", b"", self.policy_file.read_bytes())
            )
        return added

    def write_prompt(self, instructions, **rest):
        (self.folder / "prompt.yaml").write_text(yaml.safe_dump({"instructions": instructions, **rest}))

    def propose(self, instructions, **rest):
        """Make a person's edit the latest candidate."""
        self.write_prompt(instructions, **rest)
        return Path(self("compile", TASK, "--optimizer", "none")["candidate"])

    def ship(self, instructions):
        self.propose(instructions)
        self("gate", TASK)
        return self("promote", TASK)

    def write_grader(self, source, module="__init__"):
        (self.root / f"evals/heldout/grader/{module}.py").write_text(source)
        self("freeze", TASK)

    def forge(self, kind, body, **more):
        """Sign any entry with the user's key, past all of holdgate's own checks, as another release might."""
        newest = max((self.root / "artifacts" / TASK / "log").iterdir())
        record = json.loads(base64.b64decode(json.loads(newest.read_text())["payload"]))
        position = record["position"] + 1
        record |= {"position": position, "previous": files.digest(newest.read_bytes()), "kind": kind, "body": body}
        record |= {"latest": record["latest"] | {kind: position}, "serves": False, **more}
        newest.with_name(f"{position:06}.json").write_bytes(seal(json.dumps(record).encode(), Signer.find().key))

    def client(self, **options):
        return Client(self.root / "artifacts", public_key=self.root / "holdgate.pub", **options)

    def served(self):
        return self.client(cache=False).get(TASK)

    def served_instructions(self):
        return self.served().messages(text="")[0]["content"]
