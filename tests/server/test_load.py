"""The server refuses what it cannot keep up with, and no caller leaves a debt or holds a slot."""

import asyncio
import json
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from support.provider import streamed
from support.serving import serving
from support.team import TASK, until

from holdgate.models import pace
from holdgate.models.pace import BusyError, Pace, RateLimitError

CHAT = {"model": TASK, "messages": [{"role": "user", "content": "Where is my parcel?"}]}


def test_the_excess_gets_a_429_and_is_never_sent(team, provider):
    team.configure(models={"default": {"requests_per_minute": 0.5}})
    with serving(team) as server:
        assert server("/v1/chat/completions", CHAT)[0] == 200
        run = f"/v1/tasks/{TASK}/run", {"inputs": {"text": "Hi"}}
        for path, body in (run, ("/v1/chat/completions", CHAT), ("/v1/chat/completions", CHAT | {"stream": True})):
            status, answer = server(path, body)
            assert (status, answer["error"]["code"]) == (429, "rate_limited")
            assert 0 < int(server.headers["Retry-After"]) <= 120
    assert len(provider.requests) == 1


def test_a_caller_that_never_reads_holds_no_slot(team, provider):
    team.configure(models={"default": {"concurrency": 1}})
    provider.answer = lambda request: (
        streamed(["<think></think>", *["x" * 50_000] * 200]) if "stream" in request else "ok"
    )
    body = json.dumps(CHAT | {"stream": True})
    with serving(team) as server, socket.socket() as deaf:
        deaf.settimeout(20)
        deaf.connect(("127.0.0.1", urlsplit(server.address).port))
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        deaf.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        until(lambda: provider.requests)
        assert server("/v1/chat/completions", CHAT)[0] == 200
        # It was not cut off to make room: its reply is still there, whole.
        with deaf.makefile("rb") as reply:
            assert b"data: [DONE]\n" in reply


async def waiting_in(queue, count):
    async def call():
        async with queue.turn():
            await asyncio.Event().wait()

    callers = [asyncio.create_task(call()) for _ in range(count)]
    await asyncio.sleep(0)
    return callers


async def give_up(callers):
    for each in callers:
        each.cancel()
    await asyncio.gather(*callers, return_exceptions=True)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(pace, "time", clock)
    return clock


def test_callers_that_give_up_leave_no_debt_and_shorten_the_queue(clock):
    async def run():
        queue = Pace("callers that give up", 16, requests_per_minute=600)
        callers = await waiting_in(queue, 100)
        with pytest.raises(RateLimitError):
            queue.refuse_if_behind()
        clock.now = 0.4
        await give_up(callers)
        queue.refuse_if_behind()
        callers = await waiting_in(queue, 4)
        with pytest.raises(RateLimitError):
            queue.refuse_if_behind()
        await give_up(callers)
        clock.now = 60
        callers = await waiting_in(queue, 4)
        queue.refuse_if_behind()
        await give_up(callers)

    asyncio.run(run())


def test_a_queue_that_has_stalled_takes_no_more(clock):
    async def run():
        queue = Pace("a slow model", 1, None)
        callers = await waiting_in(queue, 100)
        queue.refuse_if_behind()  # a burst is no overload
        clock.now = 2
        with pytest.raises(BusyError, match="concurrency"):
            queue.refuse_if_behind()
        await give_up(callers)
        queue.refuse_if_behind()

    asyncio.run(run())
