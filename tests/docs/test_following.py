"""The tutorial and each job's page are run from their Markdown, against the stand-ins that they name."""

import os
import runpy
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import pytest
from pages import REPOSITORY, follow

DOCS = REPOSITORY / "docs"
EXAMPLES = REPOSITORY / "examples"


@pytest.fixture(scope="module")
def address():
    with runpy.run_path(str(EXAMPLES / "stand-ins/model.py"))["Server"](0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.mark.parametrize("page", [DOCS / "tutorial.md", *sorted(DOCS.glob("jobs/*.md"))], ids=lambda page: page.stem)
def test_a_page_can_be_followed_to_its_end(page, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])  # as for a script in the project
    settings = {"EXAMPLES": str(EXAMPLES), "HOME": str(tmp_path)}
    settings |= {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for role in ("AUTHOR", "COMMITTER"):
        settings |= {f"GIT_{role}_NAME": "reader", f"GIT_{role}_EMAIL": "reader@example.com"}
    with patch.dict(os.environ, settings):
        follow(page, address)
