"""Runs asynchronous work from plain code, also where an event loop is running already, as in a notebook."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")


def wait_for(work: Coroutine[Any, Any, Outcome]) -> Outcome:
    """An interrupt cancels the work, and waits until it has ended its children."""
    if not _has_a_loop():
        return asyncio.run(work)
    cancel: Future[Callable[[], object]] = Future()

    async def cancellable() -> Outcome:
        task = asyncio.create_task(work)
        cancel.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, task.cancel))
        return await task

    with ThreadPoolExecutor(1, "holdgate") as thread:
        try:
            return thread.submit(asyncio.run, cancellable()).result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # it has just finished
                cancel.result()()
            raise


def _has_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
