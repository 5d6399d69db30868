"""`doctor`: tries each thing that a run depends on, for real, and names the fix for each failure."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from holdgate.api.add.unlabelled import was_gated_without_rows
from holdgate.api.trial import try_request
from holdgate.artifact.outputs import Output, Values
from holdgate.blocking import wait_for
from holdgate.errors import HoldgateError, ScorerError
from holdgate.execute.grader import start_grader
from holdgate.execute.judge import examine, gate_judge
from holdgate.execute.sandboxes import crew_of, sandbox_rules
from holdgate.execute.written import as_written
from holdgate.heldout.cases import HeldOut, read_grader
from holdgate.models.budget import Budget
from holdgate.models.endpoint import Endpoints
from holdgate.models.gateway import Caching, open_gateway
from holdgate.models.reply import ProviderError
from holdgate.progress import Progress
from holdgate.project.layout import ProjectConfig, TaskConfig
from holdgate.project.policy import ModelPolicy
from holdgate.results.setup import Check, Diagnosis
from holdgate.sandbox.process import launch
from holdgate.sandbox.reach import GAPS, confinement
from holdgate.store.signer import trusted_signer
from holdgate.store.trust import Trust


def doctor(project: ProjectConfig, only: str | None, progress: Progress) -> Diagnosis:
    findings: list[Check] = []
    for name, check in _checks(project, only, progress, findings):
        try:
            findings.append(Check(name, True, check()))
        except HoldgateError as error:
            findings.append(Check(name, False, str(error), error.exit_code))
    return Diagnosis(all(each.ok for each in findings), findings)


def _checks(
    project: ProjectConfig, only: str | None, progress: Progress, so_far: list[Check]
) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "sandbox", partial(_sandbox, project)
    yield "signing key", partial(_key, project)
    for name, model in project.policy.models.items():
        yield f"model {name}", lambda model=model: wait_for(_model(project, model, progress))  # type: ignore[misc]
    for task in project.tasks(only):
        yield f"{task.name}: store", partial(_store, task)
        yield f"{task.name}: prompt and data", partial(_data, task)
        needed = (f"model {task.policy.model}", f"{task.name}: prompt and data")
        if all(each.ok for each in so_far if each.check in needed):  # or it would only say the same again
            yield f"{task.name}: request", lambda task=task: wait_for(try_request(task, progress))  # type: ignore[misc]
        if task.has_rows:
            yield f"{task.name}: lock", partial(_lock, task)
            yield f"{task.name}: grader", lambda task=task: wait_for(_grader(task, progress))  # type: ignore[misc]


def _sandbox(project: ProjectConfig) -> str:
    async def start() -> None:
        async with launch("test process", "holdgate.execute.grader_worker", {}, sandbox_rules(project)):
            pass

    wait_for(start())
    partly = f"confines files and connections, but on this system {GAPS}. Gate on Linux what you do not trust"
    return {"on": "confines", "off": "switched off in holdgate.yaml"}.get(confinement(project.policy.sandbox), partly)


def _key(project: ProjectConfig) -> str:
    if not Trust.read(project.trust_file).keys:
        return "none is listed yet; the first to sign lists itself"
    trusted_signer(project.trust_file)
    return "listed in holdgate.pub"


async def _model(project: ProjectConfig, model: ModelPolicy, progress: Progress) -> str:
    endpoints = Endpoints(project.root, progress.note)
    request = {**model.settings, "messages": [{"role": "user", "content": "Reply with OK."}]}
    async with endpoints.resources:
        try:
            reply = await endpoints.get(model.model_copy(update={"retries": 1})).call(request, Budget())
        except ProviderError as error:
            fix = {401: "key", 403: "key", 404: "`model` and `api_base`", 400: "`params`"}.get(
                error.status, "`api_base`"
            )
            raise ProviderError(f"{error}. Check its {fix}.") from None
    if reply.fault:
        raise ProviderError(f"{model.model} gave no answer", reply.fault)
    is_uncached = model.provider == "anthropic" and not model.api
    advice = "; with `api: messages`, Anthropic would cache the start of each prompt" if is_uncached else ""
    return f"{reply.model} answered in {reply.seconds:.2f} s{advice}"


def _store(task: TaskConfig) -> str:
    history = task.history()
    if history.state.served:
        history.version(history.served)
    return f"{len(history.entries)} entries verify in {history.store}"


def _data(task: TaskConfig) -> str:
    as_written(task)
    if not task.has_rows:
        return f"no rows yet; `holdgate add {task.name} --data FILE` brings them"
    return f"{len(task.visible_rows()):,} training and dev rows"


def _lock(task: TaskConfig) -> str:
    if not HeldOut.exists(task) and was_gated_without_rows(task):
        return "no held-out rows yet; it has been gated on traffic"
    return f"rows {HeldOut.locked(task).digests['heldout'][:12]} and the grader are as frozen"


async def _grader(task: TaskConfig, progress: Progress) -> str:
    grader_files, endpoints = read_grader(task), Endpoints(task.project.root, progress.note)
    row = next((row for row in [*task.rows("dev"), *task.rows("train")] if row.is_labelled), None)
    async with crew_of(task.project) as crew, start_grader(task, grader_files, crew) as grader:
        if setup := gate_judge(task, grader_files, endpoints):
            with tempfile.TemporaryDirectory() as scratch:
                async with open_gateway(
                    endpoints, Caching(Path(scratch, "cache"), 0), Budget(), lambda: None
                ) as gateway:
                    await examine(task, setup.on(gateway), grader_files)
            return "the judge scores all of its controls low"
        if row is None:
            return f"{grader.scorer} starts; no row has an answer to try it on"
        wrong: Values = {name: _other(output, row.demo[name]) for name, output in task.outputs.items()}
        good, bad = await grader.score([row.answered(row.expected), row.answered(wrong)], secret=False)
    words = f"{grader.scorer} gives a right answer {good.value:g} and a wrong one {bad.value:g}"
    if good.value <= bad.value:
        raise ScorerError(f"On {row.place}, {words}. Mend the scorer, then run `holdgate freeze {task.name}`.")
    return words


def _spoilt(right: object) -> object:
    """With the same keys and types, which a project's own scorer may rely on, and every value wrong."""
    if isinstance(right, dict):
        return {key: _spoilt(each) for key, each in right.items()}
    if isinstance(right, list):
        return [_spoilt(each) for each in right]
    if isinstance(right, bool):
        return not right
    if isinstance(right, int | float):
        return -987654321
    return None if right is None else "\u2049"


def _other(output: Output, right: object) -> object:
    wrong: dict[str, list[object]] = {
        "number": [-987654321],
        "boolean": [True, False],
        "list": [["\u2049"]],
        "set": [["\u2049"]],
        "enum": [*output.values],
        "calls": [[{"name": "\u2049", "arguments": {}}]],
        "object": [_spoilt(right), ["\u2049"] if isinstance(right, list) else {"\u2049": "\u2049"}],
    }
    return next((each for each in wrong.get(output.type, ["\u2049"]) if each != right), None)
