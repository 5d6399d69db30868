"""Sets up a task's judge from a judge.yaml: the gate's under evals/heldout/, the optimizer's under compile/."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from holdgate import files
from holdgate.artifact.outputs import Output
from holdgate.artifact.version import Message
from holdgate.data.rows import Row
from holdgate.data.table import parse_json_lines
from holdgate.errors import InputError
from holdgate.models.endpoint import Endpoints
from holdgate.models.gateway import Gateway
from holdgate.models.relay import Route
from holdgate.project.layout import JUDGE_FILE, JUDGE_LABELS, TaskConfig
from holdgate.project.strict_yaml import Document, Strict
from holdgate.scorers.judge import Judge
from holdgate.scorers.scale import scale_of

_CONTROL_ROWS = 5


class _JudgeFile(Strict):
    model: str
    rubric: Annotated[str, Field(min_length=1)]


@dataclass(frozen=True)
class JudgeSetup:
    rubric: str
    route: Route

    @classmethod
    def read(cls, task: TaskConfig, path: Path, data: bytes | None, endpoints: Endpoints) -> "JudgeSetup":
        if data is None:
            raise InputError(f"The metric of {task.name} uses a judge, so {path} must give its `model` and `rubric`.")
        document = Document(path, files.decode(data, path))
        written = document.validate(_JudgeFile)
        model = task.project.policy.models.get(written.model)
        if model is None:
            raise document.error(["model"], f"holdgate.yaml has no entry named {written.model!r} under `models`")
        try:
            scale_of(written.rubric)
        except ValueError as error:
            raise document.error(["rubric"], str(error)) from None
        return cls(written.rubric, Route(endpoints.get(model), model.settings))

    def on(self, gateway: Gateway) -> Judge:
        async def complete(conversations: list[list[Message]]) -> list[str | None]:
            requests = [{**self.route.settings, "messages": messages} for messages in conversations]
            replies = await gateway.complete(self.route.endpoint, requests)
            return [reply.text if reply.ending == "complete" else None for reply in replies]

        return Judge(self.rubric, complete)


def shown(judge: Judge, rows: Sequence[Row]) -> Judge:
    """A judge that sees these rows' pictures."""
    images = {row.place: row.images for row in rows}
    return replace(judge, images_of=lambda answer: [image.url for image in images.get(answer.place, ())])


def gate_judge(task: TaskConfig, grader_files: dict[str, bytes], endpoints: Endpoints) -> JudgeSetup | None:
    if not task.policy.uses_judge:
        return None
    return JudgeSetup.read(task, task.cases_file.with_name(JUDGE_FILE), grader_files.get(JUDGE_FILE), endpoints)


async def examine(
    task: TaskConfig, judge: Judge, grader_files: dict[str, bytes], graded: Sequence[Row] = ()
) -> dict[str, float | None]:
    """Run the controls on dev rows and, if there are labelled answers, measure the judge against them."""
    tried = (task.rows_if_any("dev") or graded)[:_CONTROL_ROWS]  # `graded` is all that a task with no rows has
    controls = await shown(judge, tried).check([row.answered(row.expected) for row in tried])
    report: dict[str, float | None] = {"worst_control": max(controls.values())}
    if JUDGE_LABELS in grader_files:
        path, columns = task.cases_file.with_name(JUDGE_LABELS), [*task.policy.inputs, *task.outputs, "score"]
        records = parse_json_lines(grader_files[JUDGE_LABELS], path, columns)
        rows = task.fields.rows(records)
        labels = []
        for record in records:
            try:
                labels.append(float(Output("number").read(record.cells.get("score"))))
            except ValueError:
                labels.append(-1)
            if not 0 <= labels[-1] <= 1:
                raise InputError(f"{record.place}: `score` must be a number from 0 to 1.")
        answers = [replace(row.answered(row.expected), expected={}) for row in rows]
        report |= await shown(judge, rows).agreement(answers, labels)
    return report
