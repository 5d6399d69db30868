"""A plain prompt: how it is built from a task's files, and how it is run."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from holdgate.artifact.chat import Chat
from holdgate.artifact.outputs import ARRAYS, STRUCTURES, Values, as_text
from holdgate.artifact.version import PLAIN
from holdgate.errors import ParseError
from holdgate.execute.executors import Answered, Executor, Job, Means
from holdgate.models import catalog
from holdgate.models.cache import Request
from holdgate.models.reply import Reply
from holdgate.project.layout import TaskConfig
from holdgate.project.prompt import WrittenPrompt, read_prompt


def build(task: TaskConfig, /, **common: Any) -> Chat:
    return with_prompt(Chat(**common), task, read_prompt(task))


def with_prompt(version: Chat, task: TaskConfig, prompt: WrittenPrompt) -> Chat:
    text = prompt.texts[PLAIN]
    if prompt.body:
        version = replace(
            version, demos=text.demos, bank=text.bank, picks=text.picks, model_name=task.policy.model_name
        )
        return version.with_request(prompt.body, text.instructions)
    constraint = catalog.constraint_for(task.model, len(task.outputs), fits_a_schema=_fits_a_schema(task))
    plain = replace(version, template=prompt.template, constraint=constraint, body={}, tags=[], model_name="")
    return plain.with_texts(prompt.texts)


def _fits_a_schema(task: TaskConfig) -> bool:
    """The schema for several outputs allows only plain values in a list, so it would forbid any other answer."""
    if len(task.outputs) > 1 and any(output.type in STRUCTURES for output in task.outputs.values()):
        return False
    lists = [name for name, output in task.outputs.items() if output.type in ARRAYS and len(task.outputs) > 1]
    rows = task.visible_rows() if lists else []
    return all(
        isinstance(item, str | int | float) for row in rows for name in lists for item in row.expected[name] or ()
    )


@asynccontextmanager
async def start(version: Chat, means: Means) -> AsyncIterator[Executor]:
    yield _ChatExecutor(version, means)


@dataclass(frozen=True)
class _ChatExecutor:
    version: Chat
    means: Means

    async def run(self, jobs: Sequence[Job]) -> list[Answered]:
        texts = {id(job.texts): job.texts for job in jobs}
        versions = {key: self.version.with_texts(each) for key, each in texts.items()}
        # A row is rendered once for all its samples, and rows that want the same samples go in one batch.
        rows = [list(samples) for _, samples in groupby(jobs, lambda job: (id(job.texts), id(job.inputs)))]
        replies = []
        for samples, batch in groupby(rows, lambda row: [job.sample for job in row]):
            requests = [self._request(versions[id(row[0].texts)], row[0].inputs) for row in batch]
            replies += await self.means.complete(requests, samples)
        return [self._read(job, reply) for job, reply in zip(jobs, replies, strict=True)]

    def request_for(self, inputs: Values) -> Request:
        return self._request(self.version, inputs)

    def _request(self, version: Chat, inputs: Values) -> Request:
        return version.request(inputs, self.means.relatives.in_bank(version.bank, inputs))

    def _read(self, job: Job, reply: Reply) -> Answered:
        try:
            output, problem = reply.parsed_by(self.version), ""
        except ParseError as error:
            output, problem = None, str(error)
        if self.means.secret:
            return Answered(output, reply, [reply])
        steps = {PLAIN: self.version.step(job.inputs, output, reply.whole_message())} if output else {}
        return Answered(output, reply, [reply], _as_given(reply), problem, steps)


def _as_given(reply: Reply) -> str:
    if not reply.tool_calls:
        return reply.text
    calls = [call.get("function", call) if isinstance(call, dict) else call for call in reply.tool_calls]
    return f"{reply.text}\n{as_text(calls)}".strip()
