"""Inside the sandbox: takes a function's HTTP requests, tells whose row each is, and hands it to the gateway."""

import asyncio
import contextvars
import importlib
import importlib.util
import json
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

from holdgate.artifact.program import MAX_CALLS_A_ROW, NETWORK, OTHER_ROUTE
from holdgate.execute.inside import breaches
from holdgate.sandbox.child import Channel, Json

_PATHS = ("/chat/completions", "/responses")


class TooManyCallsError(BaseException):
    """Not an Exception, which a loop that retries for ever would catch."""


@dataclass(eq=False)
class Row:
    number: int
    calls: list[Future[Json]] = field(default_factory=list)
    is_over_the_cap: bool = False

    @property
    def had_a_bad_reply(self) -> bool:
        return not all(call.result().get("is_usable") for call in self.calls)


_row: contextvars.ContextVar[Row | None] = contextvars.ContextVar("row", default=None)


class Switchboard:
    def __init__(self, channel: Channel, address: str) -> None:
        self._channel, self._address = channel, address
        self._running: set[Row] = set()
        self._lock = threading.Lock()
        self.has_stray_calls = False  # from a thread or task that serves all rows, so they must take turns

    def connect(self) -> None:
        """Before the code is imported, as it may make clients and threads then."""
        for name in filter(importlib.util.find_spec, ("httpx", "httpx2")):  # which one depends on the SDK's version
            self._take_over(importlib.import_module(name))
        _pass_context_to_threads()

    @contextmanager
    def serving(self, number: int) -> Iterator[Row]:
        row = Row(number)
        with self._lock:
            self._running.add(row)
        token = _row.set(row)
        try:
            yield row
        finally:
            _row.reset(token)
            with self._lock:
                self._running.remove(row)
            wait(row.calls)  # those that the code gave up on are paid for all the same

    def _take_over(self, http: ModuleType) -> None:
        def respond(answer: Json) -> Any:
            if "problem" in answer:
                return http.Response(400, json={"error": {"message": answer["problem"]}})
            return http.Response(200, headers={"content-type": answer["type"]}, content=answer["body"].encode())

        def send(_: object, request: Any) -> Any:
            return respond(self._post(http, request, request.read()).result())

        async def send_async(_: object, request: Any) -> Any:
            call = self._post(http, request, await request.aread())
            return respond(await asyncio.shield(asyncio.wrap_future(call)))

        http.HTTPTransport.handle_request = send
        http.AsyncHTTPTransport.handle_async_request = send_async
        # Nothing is ever encrypted here, and reading the certificates would be most of the cost of a new client.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for transport in (http.HTTPTransport, http.AsyncHTTPTransport):
            transport.__init__ = _with_context(transport.__init__, context)

    def _post(self, http: ModuleType, request: Any, data: bytes) -> Future[Json]:
        path = next((each for each in _PATHS if request.url.path.endswith(each)), None)
        if request.method != "POST" or path is None:
            breaches.append(OTHER_ROUTE if str(request.url).startswith(self._address) else NETWORK)
            raise http.ConnectError(breaches[-1])
        asked, call = {"path": path, "body": json.loads(data)}, Future[Json]()
        with self._lock:
            if (row := self._whose()) is None:
                call.set_result({"problem": "a model may be called only while the function runs on a row"})
                return call
            if len(row.calls) >= MAX_CALLS_A_ROW:
                row.is_over_the_cap = True
                raise TooManyCallsError
            row.calls.append(call)
        self._channel.post({"row": row.number, "request": asked}, call.set_result)
        return call

    def _whose(self) -> Row | None:
        if (row := _row.get()) in self._running:
            return row
        self.has_stray_calls |= bool(self._running)
        # Any row will do if several are running, since they will all be run again, from the cache.
        return min(self._running, key=lambda each: len(each.calls), default=None)


def _with_context(initialise: Callable[..., None], context: ssl.SSLContext) -> Callable[..., None]:
    return lambda transport, *_, **__: initialise(transport, verify=context)


def _pass_context_to_threads() -> None:
    """A task of asyncio's knows which row started it. This makes a thread, and a job given to a pool, know too."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_in_context(thread: threading.Thread) -> None:
        vars(thread)["run"] = partial(contextvars.copy_context().run, thread.run)
        start(thread)

    def submit_in_context(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, contextvars.copy_context().run, partial(work, *args, **kwargs))

    threading.Thread.start = start_in_context  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_context  # type: ignore[method-assign,assignment]
