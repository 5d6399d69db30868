"""An app goes on through a teammate's new key, many tasks in git, and a disk that takes nothing."""

import errno
import os
import shutil
import subprocess

import pytest
from support import routing
from support.team import TASK

from holdgate import Client, IntegrityError, Outcomes, Project
from holdgate.store import git


@pytest.fixture
def deployed(team, tmp_path, monkeypatch):
    """The apps' list of keys, from before a teammate joined."""
    shutil.copy(team.root / "holdgate.pub", tmp_path / "deployed.pub")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "teammate"))
    team("keys", "add", "--name", "teammate")
    return tmp_path / "deployed.pub"


def test_a_new_client_serves_the_last_version_that_it_can_verify(team, deployed, caplog):
    team.ship(routing.FULL_PROMPT)
    client = Client(team.root / "artifacts", deployed, cache=False)
    assert client.get(TASK).version == 1
    client.refresh()
    assert "holdgate.pub does not list" in str(client.status(TASK).error)
    assert caplog.text.count("Still serving version 1") == 1
    with pytest.raises(IntegrityError, match="does not list"):
        client.get(TASK, version=2)

    shutil.copy(team.root / "holdgate.pub", deployed)
    client.refresh()
    assert (client.get(TASK).version, client.status(TASK).error) == (2, None)


def test_entries_of_an_unlisted_key_must_still_link_the_log(team, deployed):
    team.ship(routing.FULL_PROMPT)
    log = team.root / "artifacts" / TASK / "log"
    shutil.copy(log / "000002.json", log / "000003.json")
    with pytest.raises(IntegrityError):
        Client(team.root / "artifacts", deployed, cache=False).get(TASK)


def test_a_git_store_is_asked_once_for_all_tasks(empty, tmp_path, monkeypatch):
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "remote"], check=True)
    empty.configure(store=(address := f"git+{tmp_path / 'remote'}"))
    body = {"model": "small", "messages": [{"role": "user", "content": "{{text}}"}]}
    *first, late = (Project(empty.root).add(name, request=body, outputs=["answer"]) for name in "abcd")
    for task in first:
        task.baseline()
    commands, run = [], git.git
    monkeypatch.setattr(git, "git", lambda *words, **more: commands.append(words[1]) or run(*words, **more))
    monkeypatch.setattr("holdgate.client.client._AT_THE_SAME_TIME", 600)
    client = Client(address, empty.root / "holdgate.pub", refresh_seconds=600)
    assert [client.get(name).version for name in "abc"] == [1, 1, 1]
    client.refresh()
    assert (commands.count("ls-remote"), commands.count("fetch")) == (2, 1)

    late.baseline()
    assert client.get("d").version == 1
    (tmp_path / "remote").rename(tmp_path / "gone")
    commands.clear()
    client.refresh()
    assert commands == ["ls-remote"]
    assert {client.status(name).error.code for name in "abcd"} == {"unavailable"}


def test_recording_never_raises_and_goes_on_when_it_can(team, tmp_path, monkeypatch, caplog):
    prompt, outcomes = team.served(), Outcomes(tmp_path / "outcomes")
    for code in (errno.ENOSPC, errno.EROFS):

        def refuse(*_, code=code):
            raise OSError(code, os.strerror(code))

        with monkeypatch.context() as patch:
            patch.setattr(os, "open", refuse)
            assert outcomes.record(prompt, text="lost")
    outcomes.record(prompt, text={("no", "JSON"): "key"})
    outcomes.record(prompt, text="deleted")
    shutil.rmtree(tmp_path / "outcomes")
    outcomes.record(prompt, text="lost")
    outcomes.record(prompt, text="kept")
    assert (outcomes.dropped, [line["inputs"]["text"] for line in outcomes.read(TASK)]) == (4, ["kept"])
    assert caplog.text.count("not being recorded") == 1
