"""The owner's handle on a child. Whatever the child sends is data from project code, and is checked."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from holdgate.errors import ScorerError, UnavailableError
from holdgate.project.strict_yaml import Strict

Json = dict[str, Any]
Shape = TypeVar("Shape", bound=Strict)


class WorkerLostError(UnavailableError):
    """What a child ran on has gone, through no doing of the child's."""


class Pipe(Protocol):
    """Lines to and from a child, wherever it runs."""

    def write(self, line: bytes) -> None: ...

    async def read(self) -> bytes:
        """The next line, or nothing once the child has ended. Raises WorkerLostError if its host has."""

    async def last_output(self) -> str:
        """The end of what it printed."""


class Child:
    def __init__(self, name: str, pipe: Pipe, patience: float) -> None:
        self.name, self._pipe, self._patience = name, pipe, patience
        self.quote_output = True

    def checked(self, shape: type[Shape], data: object) -> Shape:
        try:
            return shape.model_validate(data)
        except ValidationError as failure:
            error = failure.errors()[0]
            detail = f": {'.'.join(map(str, error['loc']))}: {error['msg']}" if self.quote_output else ""
            raise ScorerError(f"The {self.name} sent something it may not{detail}") from None

    async def call(self, job: Mapping[str, Any], answer: Callable[[Any], Awaitable[Json]] | None = None) -> Any:
        """Send a job and give its result. Meanwhile `answer` takes the child's questions, several at a time."""
        self._send(job)
        answering: set[asyncio.Task[None]] = set()
        reading = asyncio.create_task(self._receive())
        try:
            while True:
                patience = None if answering else self._patience  # waiting for the owner is not silence
                done, _ = await asyncio.wait(
                    [reading, *answering], timeout=patience, return_when=asyncio.FIRST_COMPLETED
                )
                if not done:
                    raise ScorerError(f"The {self.name} was silent for {self._patience:g} s, and was stopped")
                for finished in answering & done:
                    answering.remove(finished)
                    finished.result()
                if reading in done:
                    message = reading.result()
                    if answer and "ask" in message:
                        answering.add(asyncio.create_task(self._answer(answer, message)))
                    elif "working" not in message:
                        return message.get("result")
                    reading = asyncio.create_task(self._receive())
        finally:
            for task in (reading, *answering):
                task.cancel()
            await asyncio.gather(reading, *answering, return_exceptions=True)

    def _send(self, message: Mapping[str, Any]) -> None:
        self._pipe.write(json.dumps(message).encode() + b"\n")

    async def _answer(self, answer: Callable[[Any], Awaitable[Json]], message: Json) -> None:
        self._send({**await answer(message["ask"]), "number": message.get("number")})

    async def _receive(self) -> Json:
        try:
            line = await self._pipe.read()
            message = json.loads(line) if line else {"error": await self._last_words()}
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise ScorerError(f"The {self.name} sent a malformed message")
        if "error" in message:
            raise ScorerError(str(message["error"])[:2000])
        return message

    async def _last_words(self) -> str:
        lines = (await self._pipe.last_output()).strip().splitlines() if self.quote_output else []
        return ": ".join([f"The {self.name} ended before it had finished", *lines[-1:]])
