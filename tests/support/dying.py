"""Runs a command in a process that is killed. Its imports are loaded beforehand, so a kill lands in the work."""

import itertools
import multiprocessing
import os
import signal
import sys
import time

from holdgate.cli import main

_PRELOADED = ["holdgate.cli.commands", "holdgate.ci", "holdgate.live.cycle", "support.dying"]
_PRELOADED += ["holdgate.api.run_many", "holdgate.api.rotate", "holdgate.stats.exact"]
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(_PRELOADED)


def run(folder, words, *, after_seconds=None, after_writes=None):
    """The exit code, which is negative after a kill, and the seconds that the command had."""
    seconds = _processes.Value("d", lock=False)
    process = _processes.Process(
        target=_main, args=(folder, [*map(str, words)], dict(os.environ), seconds, after_seconds, after_writes)
    )
    process.start()
    process.join()
    return process.exitcode, seconds.value


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _main(folder, words, environment, seconds, after_seconds, after_writes):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    writes = itertools.count(1)

    def counted(publish):
        return lambda *paths: publish(*paths) or (next(writes) == after_writes and _die())

    os.link, os.replace = counted(os.link), counted(os.replace)
    if after_seconds:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the kernel ends the process, wherever it is, with no clean-up
        signal.setitimer(signal.ITIMER_REAL, after_seconds)
    started = time.monotonic()
    code = main(words)
    seconds.value = time.monotonic() - started
    signal.setitimer(signal.ITIMER_REAL, 0)
    sys.exit(code)
