"""Sends a reply as server-sent events. The model is read at its own speed, so a slow caller holds none of its slots."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from aiohttp import web

from holdgate.models.reply import ProviderError

_MOST_UNSENT, _PIECE = 16 * 2**20, 2**16  # bytes
_PATIENCE = 30  # seconds for a caller to take one piece


async def send_events(
    request: web.Request, chunks: AsyncGenerator[bytes], headers: dict[str, str]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache", **headers})
    async with aclosing(chunks):
        backlog = _Backlog(await anext(chunks))  # until then, a failure can still be an HTTP status
        reading = asyncio.create_task(backlog.fill(chunks))
        try:
            await response.prepare(request)
            while data := await backlog.take():
                async with asyncio.timeout(_PATIENCE):
                    await response.write(data)
        except (TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()  # closing would wait for the caller to read
        finally:
            reading.cancel()
            with suppress(asyncio.CancelledError):
                await reading
    return response


class _Backlog:
    def __init__(self, first: bytes) -> None:
        self._unsent, self._has_ended, self._changed = bytearray(), False, asyncio.Event()
        self._add(first)

    async def fill(self, chunks: AsyncGenerator[bytes]) -> None:
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    self._add(chunk)
                    if len(self._unsent) > _MOST_UNSENT:
                        return self._fail("The reply was not read as fast as it came.")
        except ProviderError as error:
            self._fail(error.summary)
        finally:
            self._has_ended = True
            self._changed.set()

    async def take(self) -> bytes:
        """The next piece of what has come. Empty at the end."""
        if not (self._unsent or self._has_ended):
            self._changed.clear()
            await self._changed.wait()
        data = bytes(self._unsent[:_PIECE])
        del self._unsent[:_PIECE]
        return data

    def _add(self, chunk: bytes) -> None:
        self._unsent += b"data: %b\n\n" % chunk
        self._changed.set()

    def _fail(self, message: str) -> None:
        self._add(json.dumps({"error": {"message": message}}).encode())
