"""Runs the steps of scale.py, and keeps the processor time of each."""

import os
import re
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr
from io import StringIO

from holdgate import Project
from holdgate.cli import commands
from holdgate.cli.arguments import parser


def spent():
    """By this process, and by the children that have ended."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds_for(call, clock=spent):
    started = clock()
    call()
    return clock() - started


def milliseconds(call, clock=time.process_time):
    return f"{1000 * statistics.median(seconds_for(call, clock) for _ in range(21)):.3f} ms"


def process(*words):
    """Its seconds, and its peak memory in MB."""
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([sys.executable, *words], stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        output.seek(0)
        said = output.read()
        assert os.waitstatus_to_exitcode(status) in (0, 1) and b"Traceback" not in said, (words, said)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


class Stopwatch:
    def __init__(self, is_warm, choices):
        """A step is timed if each of `choices` has the first word of its name."""
        self.times, self._is_warm, self._choices = {}, is_warm, choices

    def wants(self, name):
        return all(re.split("[ ,:]", name)[0] in each for each in self._choices)

    def command(self, line, name=None, *, needed=False):
        """One that later steps have `needed` runs even if it is not timed."""
        words = shlex.split(line)
        if not self.wants(name := name or words[0]):
            if needed:
                _call(words)
        elif self._is_warm:
            self._keep(name, f"{_call(words):.3f} s")
        else:
            seconds, memory = process("-m", "holdgate", *words)
            self._keep(name, f"{seconds:.2f} s, {memory:,.0f} MB" if name == "add" else f"{seconds:.2f} s")

    def python(self, name, *words):
        if self.wants(name) and not self._is_warm:
            self._keep(name, f"{statistics.median(process(*words)[0] for _ in range(3)):.3f} s")

    def method(self, name, *arguments):
        """One that has no command."""
        if self.wants(name) and self._is_warm:
            method = getattr(Project(progress=False).task("intent"), name)
            self._keep(f"Task.{name}", f"{seconds_for(lambda: method(*arguments)):.3f} s")

    def _keep(self, name, figure):
        self.times[name] = figure
        print(f"  {name}: {figure}", file=sys.stderr)


def _call(words):
    """The seconds of the API method that these words stand for."""
    options = vars(parser().parse_args(words))
    del options["json"], options["version"]
    with redirect_stderr(StringIO()):
        return seconds_for(lambda: commands.call(**options))
