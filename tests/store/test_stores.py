"""One contract, for every kind of store."""

import functools
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import threading
import urllib.request
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from moto.server import ThreadedMotoServer
from support import routing
from support.team import TASK, until

from holdgate import Client, InputError, UnavailableError, files
from holdgate.store.backends import open_store
from holdgate.store.git import git

# Each writer reads the log, waits for the others to have read it too, and then publishes.
WRITER = """
import sys
from pathlib import Path
from holdgate.errors import ConflictError
from holdgate.publish.publisher import Publisher
from holdgate.project.layout import ProjectConfig
from holdgate.execute.session import Session
task = ProjectConfig.read(Path.cwd()).task("route")
history = task.history()
print(flush=True), sys.stdin.readline()
try:
    Publisher(task, Session(), history).rollback(1, None)
except ConflictError:
    sys.exit(7)
"""


@pytest.fixture(params=["folder", "git", "s3"])
def address(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield str(tmp_path / "store")
    elif request.param == "git":
        git(tmp_path, "init", "--quiet", "--bare", "remote.git")
        yield f"git+{tmp_path / 'remote.git'}#store"
    else:
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        # moto checks that a key is absent and then writes it, in two steps. S3 itself does both at once.
        handle, one_at_a_time = server._server.app, threading.Lock()

        def atomic(*call):
            with one_at_a_time:
                return list(handle(*call))

        server._server.app = atomic
        endpoint = "http://{}:{}".format(*server.get_host_and_port())
        settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "REGION": "us-east-1", "ALLOW_HTTP": "true"}
        for name, value in (settings | {"ENDPOINT_URL": endpoint}).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/prompts", method="PUT")).close()
        yield f"s3://prompts/{tmp_path.name}"
        server.stop()


@pytest.fixture
def stored(empty, address):
    empty.configure(store=address)
    empty.add(routing.rows(120))
    empty("baseline", TASK)
    return empty


def test_files_are_created_once_and_seen_by_others(address):
    mine, theirs = open_store(address), open_store(address)
    assert (theirs.names("a/log"), theirs.read("a/log/1.json")) == ([], None)
    assert mine.create("a/log/1.json", b"first\r\n\xff") is True
    assert theirs.create("a/log/1.json", b"second") is False
    assert theirs.create("a/log/2.json", b"") is True
    mine.refresh()
    assert (mine.read("a/log/1.json"), mine.read("a/log/2.json")) == (b"first\r\n\xff", b"")
    assert (sorted(mine.names("a/log")), mine.names("")) == (["1.json", "2.json"], ["a"])


def test_sixteen_processes_publish_at_once_and_one_wins(stored):
    stored.ship(routing.FULL_PROMPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], cwd=stored.root, **pipes) for _ in range(16)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert sorted(writer.wait() for writer in writers) == [0] + [7] * 15
    assert stored("verify")["tasks"] == [{"task": TASK, "entries": 5, "versions": 2}]


def wait_for_version_2(client):
    until(lambda: client.get(TASK).version == 2, 20)


def test_a_client_follows_also_in_a_forked_worker(stored, address):
    client = Client(address, stored.root / "holdgate.pub", refresh_seconds=0.05)
    assert client.get(TASK).version == 1
    worker = multiprocessing.get_context("fork").Process(target=wait_for_version_2, args=(client,), daemon=True)
    worker.start()
    stored.ship(routing.FULL_PROMPT)
    wait_for_version_2(client)
    worker.join(25)
    assert worker.exitcode == 0
    client.close()


def test_a_snapshot_is_verified_and_a_static_host_will_do(stored, tmp_path):
    stored.ship(routing.prompt_knowing(6))
    assert stored("snapshot", tmp_path / "site")["served"] == {TASK: 2}
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}/artifacts"
        client = Client(url, tmp_path / "site/holdgate.pub", refresh_seconds=60)
        assert client.get(TASK).version == 2
        stored("rollback", TASK)
        stored("snapshot", tmp_path / "site")
        client.refresh()
        assert (client.get(TASK).version, client.status(TASK).error) == (1, None)
        host.shutdown()
    client.refresh()
    assert (client.get(TASK).version, type(client.status(TASK).error)) == (1, UnavailableError)
    with pytest.raises(InputError, match="can only be read"):
        open_store(url).create("a", b"")


def test_a_store_that_cannot_be_reached_is_exit_3_and_shows_no_password(team, provider):
    team.configure(store=f"git+{provider.address.replace('://', '://me:hunter2@')}#store")
    assert "hunter2" not in team.error("status", expect=3)


def test_the_git_store_reaches_its_remote_as_the_checkout_does(tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "remote.git")
    git(tmp_path, "init", "--quiet", "checkout")
    checkout, ssh = tmp_path / "checkout", tmp_path / "stand-in"
    ssh.write_text(
        '#!/bin/sh\n[ $1 = -G ] && exit 1\nshift\nexec sh -c "$*"'
    )  # a stand-in that runs the remote's command here
    ssh.chmod(0o700)
    git(checkout, "config", "core.sshCommand", str(ssh))
    git(checkout, "remote", "add", "origin", f"ssh://127.0.0.1{tmp_path}/remote.git")
    assert open_store("git+origin#store", checkout).create("a", b"1")

    git(tmp_path / "remote.git", "tag", "store", "store:a")  # a tag must not stand in for the branch
    shutil.rmtree(files.cache_folder())
    assert open_store("git+origin#store", checkout).read("a") == b"1"


def test_a_git_that_hangs_is_stopped_with_its_helpers(tmp_path, monkeypatch):
    monkeypatch.setattr("holdgate.store.git._PATIENCE", 1)
    monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(UnavailableError, match="did not finish"):
            git(tmp_path, "ls-remote", f"http://127.0.0.1:{silent.getsockname()[1]}/a.git")
        with silent.accept()[0] as connection:
            connection.settimeout(30)
            assert connection.makefile("rb").read().startswith(b"GET")  # to its end, so the helper has hung up


def test_a_static_host_is_told_who_asks_and_half_a_file_is_an_outage():
    class Host(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403 if "urllib" in self.headers["User-Agent"] else 200)
            self.send_header("Content-Length", 10)
            self.end_headers()
            self.wfile.write(b"half")

    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as host:
        threading.Thread(target=host.handle_request).start()
        with pytest.raises(UnavailableError, match="only part"):
            open_store(f"http://127.0.0.1:{host.server_port}").read("a")
