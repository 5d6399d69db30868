"""How far the sandbox holds on this system, for `doctor` and for verdicts."""

import sys

# From reading the Seatbelt profile that nono writes. Linux's rules close all of these.
GAPS = (
    "project code can look up host names, call system services, read other processes' arguments and perhaps their "
    "environment, use shared memory, and leave a process running"
)


def confinement(setting: str) -> str:
    """`on`, `off` or `partial`, given policy's `sandbox`."""
    return "partial" if setting == "on" and sys.platform != "linux" else setting
