"""The owner's side of running a function."""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from holdgate.artifact.function import Function
from holdgate.execute.executors import Answered, Executor, Job, Means
from holdgate.execute.function.steps import steps_of
from holdgate.execute.programs import Call, ProgramExecutor, RowResult, runners
from holdgate.models import catalog
from holdgate.models.admission import admitted
from holdgate.models.cache import Request
from holdgate.models.keys import OPENAI
from holdgate.models.reply import Reply
from holdgate.models.verbatim import ApiPath, Verbatim, is_stream
from holdgate.project.strict_yaml import Strict
from holdgate.sandbox.handle import Child

WORKER = "holdgate.execute.function.worker"


@asynccontextmanager
async def start(version: Function, means: Means) -> AsyncIterator[Executor]:
    # Frameworks shape a request by where it is bound, so the code is told the address that the app would use.
    address = means.endpoint.model.api_base or OPENAI
    async with runners(WORKER, version, means, entry=version.entry, address=address) as pool:
        executor = _FunctionExecutor(version, means.endpoint, means.complete, pool, means.secret)
        yield await executor.after_trial(means.trial)


class _Sent(Strict):
    path: ApiPath
    body: dict[str, Any]


class _FunctionExecutor(ProgramExecutor):
    def request(self, child: Child, asked: dict[str, Any], job: Job) -> Request:
        sent = child.checked(_Sent, asked)
        return admitted(self.endpoint, sent.path, sent.body, job.inputs)

    def told(self, reply: Reply) -> Mapping[str, Any]:
        if not reply.raw:
            return {"problem": f"the request was {reply.ending.replace('_', ' ')}"}
        kind = "text/event-stream" if is_stream(reply.raw) else "application/json"
        return {"body": reply.raw, "type": kind, "is_usable": reply.ending == "complete" and not reply.is_blank}

    def answered(self, job: Job, row: RowResult, calls: list[Call]) -> Answered:
        made = [(request, replace(reply, raw="")) for request, reply in calls if isinstance(request, Verbatim)]
        answered = super().answered(job, row, [*made])
        if any(request.endpoint is not self.endpoint for request, _ in made):
            prices = [(request.endpoint.price, reply) for request, reply in made]
            listed = sum(catalog.listed(price, reply) for price, reply in prices)
            billed = [replace(reply, cost=_known(catalog.billed(price, reply))) for price, reply in prices]
            answered = replace(answered, reply=replace(answered.reply, cost=listed), calls=billed)
        if self.secret:
            return answered
        return replace(answered, steps=steps_of(job.texts, [(request.body, reply) for request, reply in made]))


def _known(cost: float | None) -> float:
    return math.inf if cost is None else cost
