"""One processor of a cluster. It starts children exactly as the owner would, and passes their lines on unread."""

import socket
from contextlib import AsyncExitStack
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.errors import HoldgateError
from holdgate.sandbox.handle import Pipe
from holdgate.sandbox.process import Rules, confined


def build() -> str:
    """Names what decides a request and a score besides the project's own code."""
    package = Path(__file__).parents[2]
    source = {path.relative_to(package).as_posix(): files.digest(path.read_bytes()) for path in package.rglob("*.py")}
    dspy = next((each.version for each in distributions(name="dspy")), "none")
    return f"holdgate {files.digest_of(source)[:12]} with dspy {dspy}"


class Station:
    def __init__(self) -> None:
        self._pipes: dict[str, Pipe] = {}
        self._exits: dict[str, AsyncExitStack] = {}
        self._build = build()

    async def open(
        self, key: str, wanted: str, name: str, job: str, code: dict[str, str], rules: dict[str, Any]
    ) -> str | None:
        """Start a child, or say why not."""
        node = f"On the Ray node {socket.gethostname()}"
        if self._build != wanted:
            return f"{node} there is {self._build}, and here {wanted}. Install the same on both."
        self._exits[key] = AsyncExitStack()
        contents = {relative: text.encode("latin-1") for relative, text in code.items()}
        try:
            self._pipes[key] = await self._exits[key].enter_async_context(confined(name, job, contents, Rules(**rules)))
        except (HoldgateError, OSError) as error:
            return f"{node}: {error}"
        return None

    async def write(self, key: str, line: bytes) -> None:
        self._pipes[key].write(line)

    async def read(self, key: str) -> bytes:
        return await self._pipes[key].read()

    async def last_output(self, key: str) -> str:
        return await self._pipes[key].last_output()

    async def close(self, key: str) -> None:
        self._pipes.pop(key, None)
        await self._exits.pop(key, AsyncExitStack()).aclose()
