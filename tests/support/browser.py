"""Chromium, for the review page. It contacts nothing by itself, and no name but this machine's resolves in it."""

import base64
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from support.shapes import PIXEL

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS) as browser:
        yield browser


@contextmanager
def reviewing(team, port=0):
    """The real command, as a process, and the address that it prints."""
    command = [sys.executable, "-m", "holdgate", "review", "--port", str(port), "--json"]
    with subprocess.Popen(command, cwd=team.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.kill()


def fits_a_phone(page):
    """Whether nothing has to be scrolled to sideways, at 390 pixels."""
    size = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.set_viewport_size(size)
    return fits


def picture(number):
    """A data URL of one pixel, with other bytes for each number."""
    start, _, pixel = PIXEL.partition(",")
    return f"{start},{base64.b64encode(base64.b64decode(pixel) + str(number).encode()).decode()}"
