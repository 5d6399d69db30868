"""The owner's side of running a DSPy program."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from holdgate.artifact.dspy import Dspy
from holdgate.execute.executors import Executor, Job, Means
from holdgate.execute.programs import ProgramExecutor, runners
from holdgate.models.cache import Request
from holdgate.models.relay import Chosen, Route
from holdgate.models.reply import Reply
from holdgate.sandbox.handle import Child


@asynccontextmanager
async def start(version: Dspy, means: Means) -> AsyncIterator[Executor]:
    async with runners("holdgate.execute.dspy.worker", version, means, entry=version.program.entry) as pool:
        yield await _DspyExecutor(version, means.endpoint, means.complete, pool, means.secret).after_trial(means.trial)


class _DspyExecutor(ProgramExecutor):
    def request(self, child: Child, asked: dict[str, Any], job: Job) -> Request:
        return Route(self.endpoint, self.version.settings).request(child.checked(Chosen, asked))

    def told(self, reply: Reply) -> Mapping[str, Any]:
        return vars(reply) if reply.ending == "complete" else {"problem": reply.ending}
