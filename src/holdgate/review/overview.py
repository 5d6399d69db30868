"""What the page must know of a task to show its rows and take its labels."""

from dataclasses import dataclass
from typing import Any

from holdgate.artifact.body import functions_of
from holdgate.artifact.chat import Chat
from holdgate.artifact.inputs import IMAGES
from holdgate.project.candidates import latest_candidate
from holdgate.project.layout import TaskConfig
from holdgate.results.base import Result
from holdgate.store.events import Publication, Serving

_EXAMPLES = 30
_NESTED = ("object", "list", "set")


@dataclass(frozen=True)
class OutputForm(Result):
    name: str
    type: str
    values: tuple[str, ...]
    optional: bool
    json_schema: dict[str, Any] | None
    examples: list[object]  # from dev rows, to give the form its shape where no schema does


@dataclass(frozen=True)
class Overview(Result):
    name: str
    outputs: list[OutputForm]
    tools: dict[str, object]  # the schema of each one's arguments
    pictures: list[str]  # the inputs that are one
    has_rows: bool
    version: int | None  # the served one
    replaced: int | None  # the one that it replaced
    versions: int
    has_candidate: bool  # that is not what is served


def overview(task: TaskConfig) -> Overview:
    recent = task.recent()
    serving, newest = recent.last(Serving), recent.last(Publication)
    served = recent.version(serving) if serving else None
    functions = functions_of(served.body) if isinstance(served, Chat) else []
    candidate = latest_candidate(task)
    return Overview(
        name=task.name,
        outputs=[
            OutputForm(name, each.type, each.values, each.optional, each.json_schema, _examples(task, name))
            for name, each in task.outputs.items()
        ],
        tools={each["name"]: each.get("parameters") for each in functions},
        pictures=[name for name, kind in task.policy.input_types.items() if kind in IMAGES],
        has_rows=task.has_rows,
        version=serving.version if serving else None,
        replaced=serving.over if isinstance(serving, Publication) else None,
        versions=newest.version if newest else 0,
        has_candidate=bool(candidate and not (serving and serving.digest.startswith(candidate.stem))),
    )


def _examples(task: TaskConfig, name: str) -> list[object]:
    if task.outputs[name].type not in _NESTED or not task.has_rows:
        return []
    return [row.demo[name] for row in task.rows("dev")[:_EXAMPLES]]
