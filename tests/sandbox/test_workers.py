"""Runners and graders on several workers, here and on a Ray cluster of two nodes."""

import asyncio
import shutil
import socket
import threading
import time
from contextlib import suppress
from itertools import count

import psutil
import pytest
from support import routing, tagged
from support.cluster import two_nodes
from support.programs import TWO_STEPS, propose, start
from support.team import TASK, until

from holdgate.execute.grader import start_grader
from holdgate.execute.sandboxes import crew_of
from holdgate.project.layout import ProjectConfig
from holdgate.sandbox.cluster import station
from holdgate.scorers.metric import Answer

# It scores only where it is confined, so a verdict shows that every worker was.
CONFINED_GRADER = """
def score(expected, output, inputs):
    try:
        open({policy!r})
    except PermissionError:
        return expected == output
    raise RuntimeError("not confined")
"""
SPENDING = ("calls", "cached", "input_tokens", "output_tokens", "cost")


@pytest.fixture
def program(empty):
    """A program with a candidate that is ready for the gate."""
    empty.configure(models={"default": {"concurrency": 3}})
    start(empty, TWO_STEPS)
    empty.write_grader(CONFINED_GRADER.format(policy=str(empty.policy_file)))
    empty.configure_task(gate={"samples": 2, "stop_early": False})
    propose(empty, {"second": {"instructions": routing.prompt_knowing(8)}})
    shutil.copytree(empty.root, empty.root.with_name("ready"))
    return empty


def gate_afresh(team, **policy):
    """What was decided, and what it cost."""
    shutil.rmtree(team.root)
    shutil.copytree(team.root.with_name("ready"), team.root)
    team.configure(**policy)
    verdict = team("gate", TASK)
    return verdict, {name: verdict.pop(name, None) for name in SPENDING}


@pytest.fixture
def cluster(monkeypatch):
    with two_nodes() as (environment, client_address, nodes):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        yield client_address, [psutil.Process(each) for each in nodes]


def station_on(node):
    """The node's worker that holds a grader and two runners, once there is one."""
    until(lambda: any(len(each.children()) == 3 for each in node.children()), 60)
    return next(each for each in node.children() if len(each.children()) == 3)


def kill(process):
    """With all of Ray's processes under it, as when a machine goes. Sandboxed children must then end by themselves."""
    everything = [process, *process.children(recursive=True)]
    for each in everything:
        with suppress(psutil.NoSuchProcess):
            if "holdgate.sandbox.child" not in each.cmdline():
                each.kill()
    until(lambda: not any(map(is_alive, everything)), 60)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def with_model(team, on_call):
    numbers = count(1)
    team.provider.answer = lambda request: on_call(next(numbers)) or tagged.routing_model(request)


def test_a_cluster_gives_the_local_verdict_under_one_limit_also_when_workers_are_killed(program, cluster, monkeypatch):
    client_address, nodes = cluster
    local, spent = gate_afresh(program)
    assert (local["verdict"], local["rows_used"]) == ("pass", 72)

    in_flight, most = set(), [0]

    def watch(number):
        in_flight.add(number)
        time.sleep(0.02)
        most[0] = max(most[0], len(in_flight))
        in_flight.remove(number)

    with_model(program, watch)
    assert gate_afresh(program, executor="ray") == (local, spent)
    assert most == [3]

    victims, killing = {100: lambda: station_on(nodes[0]), 300: lambda: nodes[1]}, threading.Lock()

    def kill_a_worker_and_then_a_node(number):
        with killing:
            if number in victims:
                station_on(nodes[1])
                kill(victims.pop(number)())

    with_model(program, kill_a_worker_and_then_a_node)
    monkeypatch.setenv("RAY_ADDRESS", client_address)
    verdict, spent_again = gate_afresh(program, executor="ray")
    assert (verdict, victims) == (local, {})
    assert spent["calls"] <= spent_again["calls"] <= spent["calls"] + 2 * 3  # only calls in flight are paid twice


def test_rows_are_spread_over_every_node(team, cluster):
    source = b"import os, holdgate\ndef score(e, o, i): return holdgate.Score(1, '', {os.getppid(): 1})"
    team.configure(executor="ray")
    task, nodes = ProjectConfig.read(team.root).task(TASK), set()

    async def grade():
        async with crew_of(task.project) as crew, start_grader(task, {"grader/__init__.py": source}, crew) as grader:
            while len(nodes) < 2:
                scores = await grader.score([Answer("", {}, {}, {})] * 6, secret=True)
                nodes.update(psutil.Process(int(worker)).parent() for score in scores for worker in score.parts)

    asyncio.run(asyncio.wait_for(grade(), 60))
    assert nodes == set(cluster[1])


def test_faults_on_a_cluster_are_named_and_are_never_scores(team, cluster):
    team.propose(routing.FULL_PROMPT)
    team.configure(executor="ray", scorer_timeout=10)
    team.write_grader("import os, sys\ndef score(e, o, inputs):\n print(inputs, file=sys.stderr)\n os._exit(1)")
    for preview, words in (([], "finished. Nothing was decided"), (["--preview"], "finished: {'text'")):
        assert f"The grader ended before it had {words}" in team("gate", TASK, *preview, expect=3)["reason"]

    team.write_grader("")
    (_, nodes), killing = cluster, threading.Lock()

    def end_the_cluster(request):
        with killing:
            while nodes:
                kill(nodes.pop())
        return routing.answer(request)

    team.provider.answer = end_the_cluster
    verdict = team("gate", TASK, expect=3)
    assert (verdict["verdict"], "worker" in verdict["reason"]) == ("invalid", True)
    team.configure(executor="local")
    assert team("gate", TASK).items() >= {"verdict": "pass", "attempt": 1}.items()


@pytest.mark.parametrize("address", ["", "auto", "local"])
def test_only_a_cluster_that_is_named_is_joined(team, monkeypatch, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    team.configure(executor="ray")
    assert "Set RAY_ADDRESS to HOST:PORT" in team.refusal("run", TASK)


def test_a_cluster_that_is_down_costs_no_call(team, monkeypatch):
    team.configure(executor="ray")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{closed.getsockname()[1]}")
        assert "could not be joined: [Errno 111] Connection refused" in team.error("run", TASK, expect=3)
    assert not team.provider.requests


def test_a_node_with_another_build_starts_nothing():
    opening = station.Station().open("key", "holdgate 0123 with dspy 1.0", "grader", "job", {}, {})
    assert "and here holdgate 0123 with dspy 1.0. Install the same on both." in asyncio.run(opening)


def test_local_workers_give_the_same_verdict_for_the_same_calls(program):
    assert gate_afresh(program, workers=2) == gate_afresh(program)


def test_the_graders_time_limit_is_for_a_row(team):
    team.write_grader(
        "import time\ndef score(expected, output, inputs):\n time.sleep(0.25)\n return expected == output"
    )
    team.configure(scorer_timeout=3)
    team.propose(routing.FULL_PROMPT)
    assert team("gate", TASK)["rows_used"] * 0.25 > 3
