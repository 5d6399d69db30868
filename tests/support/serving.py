"""Runs the real server."""

import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(team, **environment):
    command = [sys.executable, "-m", "holdgate", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=team.root, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]
