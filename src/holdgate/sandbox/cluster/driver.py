"""The only process that joins Ray. Each connection from the owner becomes one child on a station."""

import asyncio
import json
import logging
import os
import socket
import sys
from contextlib import closing, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError, RayTaskError

from holdgate.sandbox.cluster.link import ENDED, LINE, LOST, READY, REFUSED
from holdgate.sandbox.cluster.station import Station, build
from holdgate.sandbox.process import MAX_MESSAGE_BYTES

MOST_BY_DEFAULT = 64


def _line(kind: bytes, content: object) -> bytes:
    return kind + json.dumps(content).encode() + b"\n"


def _cause(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1][:300].rstrip(".")


def _stations(address: str, count: int) -> list[Any]:
    parts = urlsplit(f"//{address.removeprefix('ray://')}")
    socket.create_connection((parts.hostname, parts.port or 0), 10).close()  # Ray would retry for minutes
    ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    count = count or max(1, min(MOST_BY_DEFAULT, int(ray.cluster_resources().get("CPU", 0))))
    actor = ray.remote(Station).options(num_cpus=1, max_restarts=-1, scheduling_strategy="SPREAD")
    return [actor.remote() for _ in range(count)]


async def _relay(stations: list[Any], mine: str, owner: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
    slot, order = json.loads(await owner.readline())
    station, key = stations[slot], os.urandom(8).hex()

    async def outward() -> None:
        while line := await owner.readline():
            await station.write.remote(key, line)

    async def inward() -> None:
        while line := await station.read.remote(key):
            back.write(LINE + line.rstrip(b"\n") + b"\n")
        back.write(_line(ENDED, await station.last_output.remote(key)))

    with closing(back):
        try:
            # With retries, this waits for a lost station to be started again, on any node.
            refusal = await station.open.options(max_task_retries=-1).remote(key, mine, **order)
            back.write(_line(REFUSED if refusal else READY, refusal))
            if not refusal:
                pumps = [asyncio.create_task(pump()) for pump in (outward, inward)]
                done, pending = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                for pump in pending:
                    pump.cancel()
                done.pop().result()
        except RayError as error:
            # A station that has been started again knows none of its earlier children.
            back.write(_line(LOST, "it was started again" if isinstance(error, RayTaskError) else _cause(error)))
    with suppress(RayError):
        await station.close.remote(key)


async def _serve(address: str, path: str, count: int) -> None:
    with os.fdopen(os.dup(1), "wb") as to_owner:
        os.dup2(2, 1)  # Ray prints
        try:
            stations = _stations(address, count)
        except Exception as error:  # Ray has no one kind of error for a wrong token, version or address
            to_owner.write(_line(REFUSED, _cause(error)))
            return
        await asyncio.start_unix_server(partial(_relay, stations, build()), path, limit=MAX_MESSAGE_BYTES)
        to_owner.write(_line(READY, len(stations)))
    await asyncio.to_thread(sys.stdin.read)  # until the owner has finished, or died
    if relays := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(relays, timeout=1)  # so that stations can remove their copies of the code


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], sys.argv[2], int(sys.argv[3])))
