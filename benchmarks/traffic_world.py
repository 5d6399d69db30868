"""What the benchmarks of the gate on traffic share: a simulated provider in this process, and a simulated labeller.

The gate, its queue, its log and the `label` command's reader are the real ones. The grader's sandbox is left out,
since its start would take most of a trial's time.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from metered import completion

from holdgate import Project, Score
from holdgate.execute import evaluator
from holdgate.execute.grader import Grader
from holdgate.gate.traffic.gate import TrafficGate
from holdgate.models import endpoint
from holdgate.models.transports import OpenAICompatible


class _Exact:
    async def map(self, answers, _):
        return [Score(float(each.output == each.expected)) for each in answers]


@contextlib.contextmanager
def simulated(reply, rng):
    """A new project. `reply` takes the system message and the user's, and gives the model's text."""

    async def send(_, request):
        return completion(reply(*(message["content"] for message in request["messages"])))

    with (
        tempfile.TemporaryDirectory() as root,
        mock.patch.dict(os.environ, XDG_CONFIG_HOME=f"{root}/config"),
        mock.patch.object(OpenAICompatible, "send", send),
        mock.patch.object(endpoint, "FIRST_WAIT", 0),
        mock.patch.object(
            evaluator, "start_grader", lambda *_: contextlib.nullcontext(Grader("exact", True, _Exact()))
        ),
        mock.patch.object(TrafficGate, "_seed_for", lambda *_: f"{rng.getrandbits(128):x}"),  # so that a run repeats
        mock.patch.object(os, "fsync"),
    ):
        yield new_project(Path(root, "project"), model="openai/simulated", api_base="http://127.0.0.1:9/v1")


def new_project(root, **model):
    project = Project.init(root, progress=False, **model)
    policy = root / "holdgate.yaml"
    policy.write_text(f"mlflow: off\n{policy.read_text()}")
    return project


@contextlib.contextmanager
def forgotten(project):
    """Afterwards the project is as if nothing had been gated."""
    before = set(project.root.glob("artifacts/*/*/*"))
    yield
    for folder in (".holdgate", "outcomes"):
        shutil.rmtree(project.root / folder, ignore_errors=True)
    for path in set(project.root.glob("artifacts/*/*/*")) - before:
        path.unlink()


def request_with(instructions):
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": "{{text}}"}]
    return {"model": "simulated", "messages": messages}


def edit(task, old, new):
    file = task.root / "compile" / task.name / "prompt.yaml"
    file.write_text(file.read_text().replace(old, new))


def settle(task, rows, person, **options):
    """The verdict on prompt.yaml, and the round trips that it took. `person` fills in a row's empty columns."""
    result, trips = task.gate("prompt", traffic=rows, **options), 0
    while result.verdict == "waiting":
        task.label(data=[{"id": row.id, **person(row)} for row in task.queue().rows if row.given is None])
        result, trips = task.resume(), trips + 1
    return result, trips
