"""For `doctor`: has the model answer a task's own request once, with its schema, tools and code."""

from holdgate.artifact import body as bodies
from holdgate.artifact.inputs import SPLICED
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Version
from holdgate.errors import InputError
from holdgate.execute.executors import Job, Means
from holdgate.execute.kinds import executor_for
from holdgate.execute.relatives import Relatives
from holdgate.execute.sandboxes import crew_of
from holdgate.execute.written import as_written
from holdgate.models.budget import Budget
from holdgate.models.endpoint import Endpoints
from holdgate.models.gateway import Caching, open_gateway
from holdgate.models.line import Line
from holdgate.models.reply import ProviderError
from holdgate.progress import Progress
from holdgate.project.layout import TaskConfig

_EXAMPLES: dict[str | None, object] = {  # by input type
    **dict.fromkeys((None, "parts"), "Hello"),
    **{kind: [{"role": "user", "content": "Hello"}] for kind in SPLICED},
    "documents": ["Hello"],
}


async def try_request(task: TaskConfig, progress: Progress) -> str:
    version = as_written(task)
    inputs, source = _inputs(task)
    if inputs is None:
        return "not sent: it needs a row, for the inputs that are not text"
    endpoints = Endpoints(task.project.root, progress.note, task.project.policy.models.values())
    endpoint = endpoints.get(task.model.model_copy(update={"retries": 1}))
    async with (
        crew_of(task.project) as crew,
        open_gateway(endpoints, Caching(None, 0), Budget(), lambda: None) as gateway,
    ):
        means = Means(endpoint, Line(gateway, endpoint, task.name).complete, crew, secret=False, relatives=Relatives())
        try:
            async with executor_for(version, means) as executor:
                [answered] = await executor.run([Job(version.texts, inputs)])
        except ProviderError as error:
            if error.status not in (400, 422):
                raise
            raise ProviderError(f"{error}. It must take the task's parameters, schema and tools.") from None
    if answered.crash:
        raise InputError(f"On {source}, the task's code failed: {answered.problem}")
    if fault := answered.reply.fault:
        raise ProviderError(f"On {source}, {task.model.model} gave no answer", fault)
    if answered.output is not None:
        return f"the reply to {source} parses"
    if _has_a_schema(version):
        raise ProviderError(f"On {source}, {task.model.model} did not keep to the schema", answered.problem)
    return f"the model takes it, but its reply to {source} would score zero: {answered.problem}"


def _inputs(task: TaskConfig) -> tuple[Values | None, str]:
    """The longest row's, as the likeliest not to fit. No label is needed, and no held-out row is read."""
    if rows := task.visible_rows() if task.has_rows else []:
        row = max(rows, key=lambda each: len(each.text))
        return row.to_send(), row.place
    inputs = {name: _EXAMPLES.get(task.policy.input_types.get(name)) for name in task.policy.inputs}
    return None if None in inputs.values() else inputs, "a made-up row"


def _has_a_schema(version: Version) -> bool:
    """One that the reply must follow, which is not so if it may call a tool instead."""
    return bodies.response_schema(version.settings) is not None and "tools" not in version.settings
