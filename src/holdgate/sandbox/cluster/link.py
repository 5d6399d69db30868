"""The owner's end of a cluster.

Ray runs in a driver process of its own, which is given no key. It unpickles what a cluster sends, and ends its
process when the cluster goes away; the owner must do neither.
"""

import asyncio
import importlib.util
import json
import os
import re
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path

from holdgate.errors import InputError, UnavailableError
from holdgate.sandbox.handle import Pipe, WorkerLostError
from holdgate.sandbox.process import MAX_MESSAGE_BYTES, Host, Rules, SandboxError

VARIABLE = "RAY_ADDRESS"
CONNECT_SECONDS = 60
# What begins each line from the driver: the child is ready, was refused, sent a line, ended, or its worker is gone.
READY, REFUSED, LINE, ENDED, LOST = b"+", b"-", b">", b".", b"?"
_ADDRESS = re.compile(r"(ray://)?[\w.:\[\]-]+:\d+")
_PASSED_ON = ("RAY_", "HOME", "PATH", "TMPDIR", "LD_LIBRARY_PATH")


@asynccontextmanager
async def cluster_hosts(count: int | None) -> AsyncIterator[list[Host]]:
    """So many of the cluster's processors or, by default, all of them."""
    if importlib.util.find_spec("ray") is None:
        raise ModuleNotFoundError(name="ray")
    # Ray's own `auto` would join whichever cluster last ran on this machine, and send it the held-out rows.
    if not _ADDRESS.fullmatch(address := os.environ.get(VARIABLE, "").strip()):
        raise InputError(f"`executor: ray` needs a running cluster. Set {VARIABLE} to HOST:PORT or ray://HOST:PORT.")
    environment = {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)}
    with tempfile.TemporaryDirectory(prefix="holdgate-") as private:
        path = Path(private, "driver")
        driver = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-m", "holdgate.sandbox.cluster.driver", address, path, str(count or 0)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            cwd="/",  # Ray puts this folder on each worker's import path, so it must not be the project
            env=environment | {"RAY_USAGE_STATS_ENABLED": "0"},
        )
        try:
            yield [partial(_remote, path, slot) for slot in range(await _joined(driver, address))]
        finally:
            assert driver.stdin
            driver.stdin.close()
            try:
                await asyncio.wait_for(driver.wait(), 5)
            except TimeoutError:
                driver.kill()
                await driver.wait()


async def _joined(driver: asyncio.subprocess.Process, address: str) -> int:
    assert driver.stdout
    try:
        said = await asyncio.wait_for(driver.stdout.readline(), CONNECT_SECONDS)
    except TimeoutError:
        said = b""
    if said.startswith(READY):
        return int(said[1:])
    cause = json.loads(said[1:]) if said else "it did not answer"
    raise UnavailableError(f"The Ray cluster at {address} could not be joined: {cause}")


@asynccontextmanager
async def _remote(
    driver: Path, slot: int, name: str, job: str, code: Mapping[str, bytes], rules: Rules
) -> AsyncIterator[Pipe]:
    try:
        reader, writer = await asyncio.open_unix_connection(driver, limit=MAX_MESSAGE_BYTES)
    except OSError:
        raise WorkerLostError("the cluster has gone away") from None
    order = {
        "name": name,
        "job": job,
        "code": {relative: data.decode("latin-1") for relative, data in code.items()},
        "rules": vars(rules) | {"secrets": [str(path) for path in rules.secrets]},
    }
    with closing(writer):
        pipe = _Relayed(reader, writer)
        pipe.write(json.dumps([slot, order]).encode() + b"\n")
        await pipe.read()
        yield pipe


class _Relayed:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._last_output = reader, writer, ""

    def write(self, line: bytes) -> None:
        self._writer.write(line)

    async def read(self) -> bytes:
        line = LOST + b'"the cluster has gone away"'
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            line = await self._reader.readuntil()
        kind, content = line[:1], line[1:]
        if kind in (REFUSED, LOST):
            raise (SandboxError if kind == REFUSED else WorkerLostError)(json.loads(content))
        if kind == ENDED:
            self._last_output = json.loads(content)
        return content if kind == LINE else b""

    async def last_output(self) -> str:
        return self._last_output
