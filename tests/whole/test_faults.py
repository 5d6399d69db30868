"""A full disk and a provider that misbehaves. Afterwards all is whole, and the next run finishes."""

import errno
import os
import random
import tempfile
import time
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from support import routing
from support.provider import Raw
from support.team import TASK, Team

from holdgate.store.signer import key_file


@pytest.fixture
def proposed(team):
    team.write_prompt(routing.FULL_PROMPT)
    return team


def is_whole_and_can_finish(team):
    assert team("verify")["ok"]
    if team.served().version == 1:
        assert team.served_instructions() == routing.FIRST_PROMPT
        team("run", TASK, "--optimizer", "none")
    assert (team.served_instructions(), team("status")["tasks"][0]["uses_left"]) == (routing.FULL_PROMPT, 49)
    return True


@pytest.mark.parametrize("room", [0, 4, 6, 11, 13])
def test_a_disk_that_fills_up(proposed, monkeypatch, room):
    writes, fsync = count(), os.fsync

    def filling(descriptor):
        if next(writes) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", filling)
        assert "No space left" in proposed.error("run", TASK, "--optimizer", "none", expect=3)
    assert not list(proposed.root.rglob("*.tmp"))
    assert is_whole_and_can_finish(proposed)


def test_a_provider_that_resets_hangs_and_sends_broken_json(proposed, provider):
    rng = random.Random(0)
    faults = [lambda: 1 / 0, lambda: time.sleep(1.5), lambda: Raw(200, '{"choices": [{"mess')]  # a crash drops the line
    provider.answer = lambda request: (rng.random() < 0.2 and rng.choice(faults)()) or routing.answer(request)
    proposed.configure(models={"default": {"timeout": 1, "retries": 12}})
    verdict = proposed("run", TASK, "--optimizer", "none")["gate"]
    assert (verdict["scores"], verdict["calls"] > 2 * verdict["rows_used"]) == ({"candidate": 1, "control": 0}, True)


def test_no_key_is_written_anywhere(proposed, provider, monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", "provider-key-123456")
    proposed.configure(mlflow="on", models={"default": {"api_key_env": "MY_KEY"}})
    provider.answer = lambda request: Raw(401, "Not provider-key-123456")
    proposed.propose(routing.FULL_PROMPT)
    printed = proposed.text("gate", TASK, "--preview", expect=3) + proposed.text("report", TASK) + proposed.stderr
    provider.answer = routing.answer
    printed += proposed.text("run", TASK, "--optimizer", "none") + proposed.text("log", "--json")
    written = b"".join([printed.encode(), *proposed.files().values()])
    assert b"provider-key-123456" not in written
    assert key_file().read_bytes().strip().rpartition(b":")[2] not in written


def test_the_log_as_a_state_machine(provider, tmp_path):
    class Publishing(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.team = Team(Path(tempfile.mkdtemp(dir=tmp_path)) / "project", provider)
            self.team.add(routing.rows(30))
            self.team("baseline", TASK)
            self.client = self.team.client(refresh_seconds=600)
            self.texts, self.replaced, self.served, self.stored = {1: routing.FIRST_PROMPT}, {}, 1, {}

        @rule(text=st.sampled_from(["One.", "Two.", "Three."]))
        def publish(self, text):
            self.team.write_prompt(text)
            number = self.team("baseline", TASK, "--replace", "--reason", "test")["version"]
            assert number == len(self.texts) + 1
            self.texts[number], self.replaced[number], self.served = text, self.served, number

        @precondition(lambda self: self.served in self.replaced)
        @rule()
        def roll_back(self):
            self.team("rollback", TASK)
            self.served = self.replaced[self.served]

        @rule(number=st.integers(0, 5))
        def roll_back_to(self, number):
            self.team("rollback", TASK, "--to", number, expect=0 if number in self.texts else 2)
            self.served = number if number in self.texts else self.served

        @invariant()
        def history_only_grows_and_apps_follow(self):
            stored = {path: data for path, data in self.team.files().items() if "artifacts" in path.parts}
            assert self.stored.items() <= stored.items()
            self.stored = stored
            self.client.refresh()
            prompt = self.client.get(TASK)
            assert (prompt.version, prompt.content.instructions) == (self.served, self.texts[self.served])

    run_state_machine_as_test(Publishing, settings=settings(max_examples=10, stateful_step_count=12))
