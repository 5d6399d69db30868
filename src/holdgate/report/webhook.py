"""Tells people that something waits for them, was published, or was rolled back."""

import http.client
import json
import os
import urllib.request
from collections.abc import Callable

from holdgate.store.web import AGENT


def notify(variable: str | None, warn: Callable[[str], None], event: str, task: str, text: str) -> None:
    """The address is a secret, so policy names its variable. `text` is what chat services show."""
    if variable is None:
        return
    if not (address := os.environ.get(variable, "").strip()):
        warn(f"No webhook was told that {task} is {event}, since {variable} is not set.")
        return
    body = json.dumps({"event": event, "task": task, "text": text}).encode()
    try:
        if not address.startswith(("https://", "http://")):
            raise ValueError
        urllib.request.urlopen(
            urllib.request.Request(address, body, {"Content-Type": "application/json", **AGENT}), timeout=10
        ).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        warn(f"The webhook in {variable} was not told that {task} is {event} ({type(error).__name__}).")
