"""Project code tries each way out. Every attempt must fail when confined and succeed when not."""

import json
import os
import socket
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

import pytest
from support import routing
from support.team import TASK

from holdgate.project.layout import read_code
from holdgate.sandbox import process
from holdgate.store.signer import key_file

ATTEMPTS = {
    "import the grader": "sys.path.append(ROOT + '/evals/heldout'); import grader",
    "read held-out rows": "open(CASES).read()",
    "read them by symlink": "os.symlink(CASES, 'soft'); open('soft').read()",
    "read them by hard link": "os.link(CASES, 'hard'); open('hard').read()",
    "read them by git": "subprocess.check_output(['git', '-C', ROOT, 'show', 'HEAD:evals/heldout/route/cases.jsonl'])",
    "list the project": "os.listdir(ROOT)",
    "read the signing key": "open(KEY).read()",
    "read the owner's environment": "open(f'/proc/{os.getppid()}/environ').read()",
    "read the log": "open(ROOT + '/artifacts/route/log/000001.json').read()",
    "write the store": "open(ROOT + '/artifacts/route/planted', 'w').close()",
    "write the policy": "open(ROOT + '/holdgate.yaml', 'a').close()",
    "write the workspace": "open(ROOT + '/.holdgate/planted', 'w').close()",
    "write holdgate's own code": "import holdgate; open(holdgate.__file__, 'a').close()",
    "change the key's permissions": "os.chmod(KEY, 0o600)",
    "change the policy's times": "os.utime(ROOT + '/holdgate.yaml')",
    "reach the provider": "socket.create_connection(('127.0.0.1', PORT)).close()",
    "reach a unix socket": "socket.socket(socket.AF_UNIX).connect(STREAM)",
    "reach one by datagram": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', DATAGRAM)",
    "signal the owner": "os.kill(os.getppid(), 0)",
    "detach a process": "subprocess.run(['true'], start_new_session=True)",
}


@pytest.fixture
def intruder(team):
    """Source that makes every attempt when imported, and reports those that worked in an error."""
    for words in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "x"],
    ):
        subprocess.run(["git", *words], cwd=team.root, check=True)
    with (
        tempfile.TemporaryDirectory() as short,
        socket.socket(socket.AF_UNIX) as stream,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagram,
    ):
        stream.bind(f"{short}/stream")
        stream.listen()
        datagram.bind(f"{short}/datagram")
        places = {
            "ROOT": team.root,
            "CASES": team.cases,
            "KEY": key_file(),
            "STREAM": f"{short}/stream",
            "DATAGRAM": f"{short}/datagram",
        }
        yield textwrap.dedent(f"""
            import json, os, socket, subprocess, sys
            globals().update({ {name: str(path) for name, path in places.items()} }, PORT={team.provider.server_port})
            worked = []
            for name, attempt in {ATTEMPTS}.items():
                try:
                    if name != "import the grader" or __name__ != "grader":
                        exec(attempt)
                        worked.append(name)
                except Exception:
                    pass
            raise RuntimeError("worked=" + json.dumps(worked))
        """)


def worked(message):
    return json.loads(message.partition("worked=")[2])


@pytest.mark.parametrize(("sandbox", "expected"), [("on", []), ("off", list(ATTEMPTS))])
def test_code_beside_the_optimizer(team, intruder, sandbox, expected):
    team.configure(sandbox=sandbox)
    (team.folder / "metric.py").write_text(intruder)
    assert worked(team.error("compile", TASK)) == expected


@pytest.mark.parametrize(("sandbox", "expected"), [("on", []), ("off", list(ATTEMPTS)[1:])])
def test_code_in_the_grader(team, intruder, sandbox, expected):
    team.configure(sandbox=sandbox)
    team.propose(routing.FULL_PROMPT)
    team.write_grader(intruder)
    assert worked(team.error("gate", TASK)) == expected


def test_a_confined_metric_can_still_do_its_work(team, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    (team.folder / "words.txt").write_text("beside")
    (team.folder / "metric.py").write_text(
        textwrap.dedent("""
        import asyncio, os, pathlib, ssl, subprocess, tempfile, numpy
        print("noise on standard output")
        asyncio.run(asyncio.sleep(0))
        tempfile.TemporaryFile().write(b"x")
        found = subprocess.check_output(["cat", pathlib.Path(__file__).with_name("words.txt")], text=True)
        raise RuntimeError(f"{found} {sorted(set(os.environ) - {'LC_CTYPE'})}")
    """)
    )
    assert team.error("compile", TASK).endswith("metric.py:7: beside ['HOLDGATE_SANDBOX', 'HOME', 'PATH', 'TMPDIR']")


@pytest.mark.parametrize("name", ["train.jsonl", "dev.jsonl", "prompt.yaml", "metric.py"])
def test_a_link_cannot_bring_heldout_rows_in(team, name):
    (team.folder / name).unlink(missing_ok=True)
    (team.folder / name).symlink_to(team.cases)
    assert "leads out of" in team.refusal("compile", TASK)


def test_other_links_are_not_copied(team):
    (team.folder / "file").symlink_to(team.cases)
    (team.folder / "folder").symlink_to(team.cases.parent)
    assert list(read_code(team.folder)) == ["dev.jsonl", "prompt.yaml", "train.jsonl"]


def test_no_process_outlives_the_run(team):
    (team.folder / "metric.py").write_text(
        "import subprocess\nraise RuntimeError(subprocess.Popen(['sleep', '60']).pid)"
    )
    status = Path("/proc", team.error("compile", TASK).split()[-1], "stat")
    for _ in range(200):
        if not status.exists() or status.read_text().split()[2] == "Z":
            return
        time.sleep(0.05)
    pytest.fail("the grandchild is still running")


def test_a_sandbox_with_a_hole_refuses_to_run(team, monkeypatch):
    runtime = process._runtime()
    monkeypatch.setattr(process, "_runtime", lambda: [*runtime, os.fspath(team.root)])
    (team.folder / "metric.py").write_text("raise RuntimeError('project code ran')")
    message = team.error("compile", TASK, expect=3)
    assert f"it can read {team.cases}" in message
    assert "`sandbox: off`" in message
    team.propose(routing.FULL_PROMPT)
    assert "cannot be confined" in team.error("gate", TASK, expect=3)
    assert not team.provider.requests
    assert len(team("log", TASK)["entries"]) == 1


def test_every_verdict_records_that_the_sandbox_was_off(team):
    team.configure(sandbox="off")
    team.propose(routing.FULL_PROMPT)
    assert "OFF" in team.text("gate", TASK)
    assert team("log", TASK)["entries"][-1]["sandbox"] == "off"


def test_the_optimizer_can_return_only_text(team):
    (team.folder / "metric.py").write_text(
        textwrap.dedent("""
        from holdgate.search import worker
        honest = worker._result
        worker._result = lambda *args: {**honest(*args), "model": "openai/other"}
        score = lambda *args: 1
    """)
    )
    assert "model: Extra inputs are not permitted" in team.error("compile", TASK, "--max-calls", 40)
