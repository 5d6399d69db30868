"""The owner's side: start a confined child, talk to it over pipes, and leave nothing of it behind."""

import asyncio
import os
import signal
import site
import socket
import sys
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from holdgate.errors import ScorerError, UnavailableError
from holdgate.sandbox.handle import Child, Pipe

MAX_MESSAGE_BYTES = 2**30
_SYSTEM = (
    *("/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/bin", "/bin", "/etc/ld.so.cache", "/System/Library"),
    *("/usr/share/zoneinfo", "/etc/ssl/certs", "/usr/share/ca-certificates", "/etc/mime.types", "/dev/urandom"),
)


class SandboxError(UnavailableError):
    code = "sandbox"


@dataclass(frozen=True)
class Rules:
    confined: bool
    secrets: Sequence[Path]  # files that the child must prove it cannot open
    patience: float  # seconds of silence before the child counts as hung
    memory: int  # bytes
    readable: Sequence[str] = ()  # beyond Python and the child's own code
    listener: socket.socket | None = None  # a loopback socket for the child to serve on; its port is all it can reach


# Starts a child as `confined` does, here or elsewhere.
Host = Callable[[str, str, Mapping[str, bytes], Rules], AbstractAsyncContextManager[Pipe]]


@asynccontextmanager
async def confined(name: str, job: str, code: Mapping[str, bytes], rules: Rules) -> AsyncIterator[Pipe]:
    """Run the module `job` beside a fresh, read-only copy of `code`, with an empty folder to write in."""
    with tempfile.TemporaryDirectory(prefix="holdgate-", ignore_cleanup_errors=True) as temporary:
        root = Path(temporary).resolve()
        copy, scratch, canary = root / "code", root / "scratch", root / "canary"
        for folder in (copy, scratch):
            folder.mkdir()
        canary.touch()
        for relative, data in code.items():
            (copy / relative).parent.mkdir(parents=True, exist_ok=True)
            (copy / relative).write_bytes(data)
        path = os.pathsep.join([str(Path(sys.executable).parent), *rules.readable, "/usr/bin", "/bin"])
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-B", "-X", "utf8", "-m", "holdgate.sandbox.child"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=scratch,
            env={"HOME": str(scratch), "TMPDIR": str(scratch), "PATH": path, "HOLDGATE_SANDBOX": "1"},
            pass_fds=[rules.listener.fileno()] if rules.listener else [],
            start_new_session=True,
            limit=MAX_MESSAGE_BYTES,
        )
        pipe = _Process(process)
        try:
            await _confirm(
                Child(name, pipe, rules.patience),
                {
                    "job": job,
                    "code": str(copy),
                    "confined": rules.confined,
                    "memory": rules.memory,
                    "readable": [*_runtime(), *rules.readable, str(copy)],
                    "port": rules.listener and rules.listener.getsockname()[1],
                    "listener": rules.listener and rules.listener.fileno(),
                    "writable": [str(scratch), os.devnull],
                    "canary": str(canary),
                    "secrets": [str(path) for path in rules.secrets],
                },
            )
            yield pipe
        finally:
            await pipe.stop()


@asynccontextmanager
async def launch(
    name: str, job: str, code: Mapping[str, bytes], rules: Rules, host: Host = confined
) -> AsyncIterator[Child]:
    async with host(name, job, code, rules) as pipe:
        yield Child(name, pipe, rules.patience)


class _Process:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._last_output = b""
        self._draining = asyncio.create_task(self._drain(process.stderr))

    def write(self, line: bytes) -> None:
        self._stdin.write(line)

    async def read(self) -> bytes:
        return await self._stdout.readline()

    async def last_output(self) -> str:
        await asyncio.wait([self._draining], timeout=1)
        return self._last_output.decode(errors="replace")

    async def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._stdin.close()
        # An unconfined child's detached descendants can hold its pipes open.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(self._draining, self._process.wait()), 2)

    async def _drain(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(2**16):
            self._last_output = (self._last_output + chunk)[-1000:]


async def _confirm(child: Child, launch: dict[str, Any]) -> None:
    try:
        holes = (await child.call(launch))["holes"]
    except ScorerError as error:
        holes = [str(error)]
    if holes:
        raise SandboxError(
            f"The {child.name} cannot be confined here, so it was not run: {'; '.join(holes)}. The sandbox needs "
            "Linux with Landlock and libseccomp, and a project and key that lie outside Python's own folders. "
            "To run without it, put `sandbox: off` in holdgate.yaml; every verdict will then say so."
        )


def _runtime() -> list[str]:
    """Python and its libraries, folder by folder: a prefix such as `.venv/..` could hold the project."""
    prefixes = {Path(sys.prefix), Path(sys.base_prefix)}
    paths: list[str | Path] = [
        *_SYSTEM,
        *site.getsitepackages(),
        sysconfig.get_path("stdlib"),
        Path(__file__).parents[1],
        Path(sys.executable).resolve(),
        *(prefix / name for prefix in prefixes for name in ("lib", "pyvenv.cfg")),
    ]
    return [str(path) for path in paths if Path(path).exists()]
