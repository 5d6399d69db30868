"""A command pays for a slow library only if it uses it."""

import subprocess
import sys

from support.team import TASK

_RUN = """
import sys
from holdgate.cli import main

for line in sys.argv[1:]:
    assert main(line.split()) == 0, line
print("loaded:", *sorted({"numpy", "scipy", "aiohttp"} & sys.modules.keys()))
"""


def test_reading_and_publishing_a_plain_prompt_load_no_slow_library(team):
    team.write_prompt("Route the message to its team.")
    lines = [
        "status",
        f"diff {TASK}",
        f"export {TASK}",
        f"baseline {TASK} --replace --reason edited",
        f"rollback {TASK}",
    ]
    printed = subprocess.check_output([sys.executable, "-c", _RUN, *lines], cwd=team.root, text=True)
    assert printed.splitlines()[-1] == "loaded:"
