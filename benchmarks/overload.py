"""`holdgate serve` at three times its model's `requests_per_minute`, against a simulated provider on loopback.

    python benchmarks/overload.py [--seconds 60] [--rate 1200]

It loads a new server with each kind of caller, and then asks at half the allowed rate to see how soon all is normal.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiohttp import web
from overhead import make_project
from tables import table

CHAT = {"model": "intent", "messages": [{"role": "user", "content": "Where is my parcel?"}]}
REPLY_SECONDS, PATIENCE, AFTERWARDS = 0.05, 0.3, 4
NORMAL = REPLY_SECONDS + 0.1  # seconds; a later answer has stood in a queue
LONG_STREAM = b"".join(
    b"data: %b\n\n" % json.dumps({"choices": [{"index": 0, "delta": {"content": content}}]}).encode()
    for content in ["<think></think>", *["x" * 60_000] * 8]
)


class Answer(NamedTuple):
    sent: float
    status: int  # 0 if the caller gave up
    seconds: float


async def provider(request):
    body = await request.json()
    await asyncio.sleep(REPLY_SECONDS)
    if body.get("stream"):
        return web.Response(body=LONG_STREAM + b"data: [DONE]\n\n", content_type="text/event-stream")
    choice = {"message": {"role": "assistant", "content": "delivery"}, "finish_reason": "stop"}
    return web.json_response({"model": "instant", "choices": [choice]})


async def waits(session, unread):
    async with session.post("/v1/chat/completions", json=CHAT) as response:
        await response.read()
        return response.status


async def gives_up(session, unread):
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE):
            return await waits(session, unread)
    return 0


async def never_reads(session, unread):
    response = await session.post("/v1/chat/completions", json=CHAT | {"stream": True})
    if response.status == 200:
        unread.append(response)  # kept open until the end
    else:
        await response.read()
    return response.status


async def load(session, caller, a_second, seconds, unread):
    """On a fixed schedule, whatever becomes of earlier requests."""
    began = time.monotonic()

    async def timed():
        sent = time.monotonic()
        return Answer(sent, await caller(session, unread), time.monotonic() - sent)

    calls = []
    for number in range(round(a_second * seconds)):
        await asyncio.sleep(began + number / a_second - time.monotonic())
        calls.append(asyncio.create_task(timed()))
    return calls


@contextmanager
def server(root):
    command = [sys.executable, "-m", "holdgate", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=root, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.kill()


async def measure(address, caller, options):
    allowed, unread = options.rate / 60, []
    async with aiohttp.ClientSession(address, connector=aiohttp.TCPConnector(limit=0)) as session:
        await waits(session, unread)
        loading = await load(session, caller, 3 * allowed, options.seconds, unread)
        ended = time.monotonic()
        probes = await asyncio.gather(*await load(session, waits, allowed / 2, AFTERWARDS, unread))
        answers = await asyncio.gather(*loading)
        for response in unread:
            response.close()
    refusals = sorted(1000 * each.seconds for each in answers if each.status in (429, 503))
    troubled = [each.sent - ended for each in probes if each.status != 200 or each.seconds > NORMAL]
    is_back = probes[-1].status == 200 and probes[-1].seconds <= NORMAL
    return [
        len(answers),
        *(sum(each.status == status for each in answers) for status in (200, 0)),
        len(refusals),
        f"{statistics.median(refusals):.1f} / {refusals[-1]:.1f}" if refusals else "",
        f"{max(troubled, default=0):.1f}" if is_back else f"over {AFTERWARDS}",
    ]


async def main(options):
    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", provider)])
    await (runner := web.AppRunner(app, access_log=None, handler_cancellation=True)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    rows = []
    with tempfile.TemporaryDirectory() as root:
        make_project(root, f"http://127.0.0.1:{runner.addresses[0][1]}/v1", 30)
        policy = Path(root, "holdgate.yaml")
        policy.write_text(policy.read_text().replace("api_base:", f"requests_per_minute: {options.rate}, api_base:"))
        for name, caller in (("Wait", waits), (f"Give up after {PATIENCE} s", gives_up), ("Never read", never_reads)):
            with server(root) as address:
                rows.append([name, *await measure(address, caller, options)])
    await runner.cleanup()
    print(f"{3 * options.rate:,} requests a minute for {options.seconds:g} s, where {options.rate:,} are allowed.\n")
    header = [
        "Callers",
        "Sent",
        "Answered",
        "Gave up",
        "Refused",
        "Refused in, ms (median / slowest)",
        "Normal after, s",
    ]
    print(table(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=int, default=1200, help="the model's requests_per_minute")
    asyncio.run(main(parser.parse_args()))
