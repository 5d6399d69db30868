"""The size and time of an install, and the main job run from it outside the checkout, against a simulated model.

    python benchmarks/install.py [--extra cli]

It installs the last commit. With `uv` and `pipx` on the PATH it tries those too, and resolves the extras for other
systems. No download is cached.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import table

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from support import routing  # noqa: E402
from support.provider import Provider  # noqa: E402

OTHER_SYSTEMS = [("serve", "x86_64-pc-windows-msvc"), ("all", "x86_64-apple-darwin"), ("all", "aarch64-apple-darwin")]


def run(*words, cwd=None, **variables):
    quiet = {"UV_PYTHON_DOWNLOADS": "never", "UV_PYTHON": sys.executable, "PIP_NO_CACHE_DIR": "1"}
    environment = os.environ | quiet | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_pip(requirement, folder):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", requirement)
    return [folder / "bin/holdgate"], {}


def with_uvx(requirement, folder):
    command, variables = ["uvx", "--from", requirement, "holdgate"], {"UV_CACHE_DIR": folder}
    run(*command, "--version", **variables)
    return command, variables


def with_pipx(requirement, folder):
    run("pipx", "install", requirement, PIPX_HOME=folder, PIPX_BIN_DIR=folder / "bin", PIPX_MAN_DIR=folder / "man")
    return [folder / "bin/holdgate"], {}


def main_job(command, variables, project):
    project.mkdir()
    (project / "rows.jsonl").write_text("\n".join(map(json.dumps, routing.rows(240))))
    (project / "prompt.txt").write_text(routing.FIRST_PROMPT)

    def holdgate(words):
        return json.loads(run(*command, *words.split(), "--json", cwd=project, XDG_CONFIG_HOME=project, **variables))

    with Provider(routing.answer) as provider:
        holdgate(f"init --model openai/small --api-base {provider.address}")
        holdgate("add intent --data rows.jsonl --inputs text --outputs intent --prompt prompt.txt")
        for words in ("doctor", "plan intent", "run intent --max-calls 400", "eval intent", "report intent", "verify"):
            holdgate(words)
    return f"version {holdgate('status intent')['tasks'][0]['version']} served"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--extra", default="cli")
    name, lines = f"holdgate[{parser.parse_args().extra}]", []
    with tempfile.TemporaryDirectory() as temporary:
        scratch, from_git = Path(temporary), f"{name} @ git+{ROOT.as_uri()}"
        run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", scratch, cwd=ROOT)
        ways = [("pip, from a wheel", with_pip, f"{name} @ {next(scratch.glob('*.whl')).as_uri()}")]
        ways += [("pipx, from git", with_pipx, from_git)] if shutil.which("pipx") else []
        ways += [("uvx, from git", with_uvx, from_git)] if shutil.which("uvx") else []
        for number, (way, install, requirement) in enumerate(ways):
            folder, started = scratch / f"install{number}", time.monotonic()
            command, variables = install(requirement, folder)
            seconds, size = time.monotonic() - started, run("du", "-sm", folder).split()[0]
            lines.append([way, f"{size} MB", f"{seconds:.0f} s", main_job(command, variables, scratch / str(number))])
    print(table(["Install", "Size", "Time", "The main job"], lines))
    for extra, system in OTHER_SYSTEMS if shutil.which("uv") else []:
        options = ["--python-platform", system, "--only-binary", ":all:", "--extra", extra, "--no-annotate"]
        pins = run("uv", "pip", "compile", *options, "pyproject.toml", cwd=ROOT, MACOSX_DEPLOYMENT_TARGET="14.0")
        print(f"`{extra}` resolves to {pins.count('==')} wheels on {system}.")


if __name__ == "__main__":
    main()
