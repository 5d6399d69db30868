"""`review`: says where the page is, and serves it until an interrupt."""

import json
import threading
from contextlib import suppress

from holdgate.api import Project


def review(task: str | None, port: int | None, *, as_json: bool) -> None:
    with Project().review(task, port=port) as page, suppress(KeyboardInterrupt):
        words = f"The review page is at {page.url}\nOpen it in a browser on this machine. Ctrl-C stops it."
        print(json.dumps({"url": page.url}) if as_json else words, flush=True)
        threading.Event().wait()
