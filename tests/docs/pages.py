"""Reads the docs' Markdown, and follows a page as a reader would."""

import io
import os
import re
import shlex
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import yaml
from support.team import _merge

from holdgate.cli import main

REPOSITORY = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
STAND_IN = "http://127.0.0.1:8099/v1"
MOST_ROUNDS = 12


@dataclass(frozen=True)
class Block:
    language: str
    text: str

    @property
    def commands(self):
        return [line.strip() for line in self.text.replace("\\\n", " ").splitlines() if line.strip()]


def blocks_in(markdown):
    return [Block(*found) for found in FENCED.findall(markdown)]


def follow(page, address):
    """Does what each block says, in the working folder, with the stand-in model at `address`.

    `sh` and `python` are run, `yaml` is merged into the file that its first line names, and `text` is what the block
    before it must have printed. A `python` block that names a sample file must quote it.
    """
    blocks = blocks_in(page.read_text().replace(STAND_IN, address))
    for block, after in zip(blocks, [*blocks[1:], Block("", "")], strict=True):
        shown = after.text if after.language == "text" else ""
        match block.language:
            case "sh":
                printed = _run_block(block, shown)
            case "python":
                printed = _run_python(block.text)
            case "yaml":
                _edit(block.text)
                continue
            case _:
                assert block.language == "text", f"{page.name} has a block that no test reads:\n{block.text}"
                continue
        print(f"{block.text}\n{printed}")
        lines = [_outline(line) for line in printed.splitlines()]
        for line in shown.splitlines():
            start = _outline(line.removesuffix("..."))
            assert any(each.startswith(start) for each in lines), f"{page.name} shows what is not printed: {line}"


def _outline(line):
    """Without figures, digests and padding, which differ from run to run."""
    line = re.sub(r"\b[\da-f]{10,}\b|[+-]?\d[\d,.]*", "0", line)
    return " ".join(line.split())


def _run_block(block, shown):
    """A block that takes labels back is repeated while the gate waits, as its page says."""
    for _ in range(MOST_ROUNDS):
        printed = "".join(_run(command) for command in block.commands)
        if "WAITING" not in printed or "WAITING" in shown:
            break
    return printed


def _run(command):
    words = shlex.split(os.path.expandvars(command.replace(" ~/", " $HOME/")), comments=True)
    match words:
        case ["holdgate", *arguments]:
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(out):
                code = main(arguments)
            printed = out.getvalue()
            assert code == ("WAITING" in printed), f"{command}\n{printed}"
            if arguments[0] == "init":  # as under the `cli` extra, which lacks MLflow
                with Path(arguments[1], "holdgate.yaml").open("a") as policy:
                    policy.write("mlflow: off\n")
            return printed
        case ["cd", folder]:
            os.chdir(folder)
        case ["export", *settings]:
            os.environ.update(each.split("=", 1) for each in settings)
        case _:
            done = subprocess.run(["bash", "-ec", command], capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
            return done.stdout
    return ""


def _run_python(source):
    if sample := re.match(r"# (examples/\S+)\n", source):
        assert source[sample.end() :] in (REPOSITORY / sample[1]).read_text()
        return ""
    with redirect_stdout(io.StringIO()) as out:
        exec(source, {})
    return out.getvalue()


def _edit(text):
    path = Path(re.match(r"# (\S+)", text)[1])
    settings = _merge(yaml.safe_load(path.read_text()), yaml.safe_load(text))
    path.write_text(yaml.safe_dump(settings, sort_keys=False).replace("mlflow: false", "mlflow: off"))
