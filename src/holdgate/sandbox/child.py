"""The child's side: confine itself, prove it, and only then start the job."""

import gc
import importlib
import json
import os
import resource
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from holdgate.errors import HoldgateError, missing_extra
from holdgate.sandbox.confine import confine
from holdgate.sandbox.selftest import find_holes

Json = dict[str, Any]


class Channel:
    """JSON lines to and from the owner, on descriptors that a stray `print` cannot reach."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._writing, self._numbers = threading.Lock(), count(1)
        self._jobs: SimpleQueue[Json] = SimpleQueue()
        self._waiting: dict[int, Callable[[Json], object]] = {}
        self.launch: Json = json.loads(self._incoming.readline())

    def listen(self) -> None:
        """Only after confinement, which holds for threads made later and not for those made before."""
        threading.Thread(target=self._sort_mail, daemon=True).start()

    def send(self, message: Json) -> None:
        line = json.dumps(message).encode() + b"\n"
        with self._writing:
            self._outgoing.write(line)
            self._outgoing.flush()

    def receive(self) -> Json:
        return self._jobs.get()

    def ask(self, question: Json) -> Json:
        """Put a question to the owner and wait for its answer. Any number of threads may do so at once."""
        inbox: SimpleQueue[Json] = SimpleQueue()
        self.post(question, inbox.put)
        return inbox.get()

    def post(self, question: Json, deliver: Callable[[Json], object]) -> None:
        """The same with no waiting. `deliver` gets the answer on another thread, and must not block."""
        number = next(self._numbers)
        self._waiting[number] = deliver
        self.send({"ask": question, "number": number})

    def _sort_mail(self) -> None:
        for line in self._incoming:
            message = json.loads(line)
            number = message.pop("number", 0)
            (self._waiting.pop(number) if number else self._jobs.put)(message)
        os._exit(0)


def main() -> None:
    channel = Channel()
    launch, holes = channel.launch, []
    if launch["confined"]:
        try:
            confine(launch["readable"], launch["writable"], launch["port"])
            holes = [f"it can {hole}" for hole in find_holes(Path(launch["canary"]), map(Path, launch["secrets"]))]
        except (OSError, RuntimeError, ImportError) as error:
            holes = [str(error)]
    channel.send({"result": {"holes": holes}})
    if holes:
        return
    with suppress(ValueError):  # a lower limit is in force already, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (launch["memory"], launch["memory"]))
    channel.listen()
    try:
        gc.disable()  # searching DSPy's modules for garbage is slow, and finds none
        job = importlib.import_module(launch["job"])
        gc.freeze()
        gc.enable()
        sys.path.insert(0, launch["code"])
        job.main(channel, Path(launch["code"]))
    except HoldgateError as error:
        channel.send({"error": str(error)})
    except ModuleNotFoundError as error:
        channel.send({"error": str(missing_extra(error))})


if __name__ == "__main__":
    main()
