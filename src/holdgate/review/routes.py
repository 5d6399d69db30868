"""What the page can ask. A GET only reads; whatever calls a model or writes is a POST, which takes a click."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from aiohttp import web
from pydantic import Field, TypeAdapter, ValidationError

from holdgate import files
from holdgate.artifact.outputs import Values
from holdgate.data.images import image_in
from holdgate.errors import HoldgateError, InputError
from holdgate.review import labelling
from holdgate.review.desk import Desk, Run
from holdgate.review.diff import compared
from holdgate.review.history import timeline
from holdgate.review.listing import Filter
from holdgate.review.overview import overview

if TYPE_CHECKING:
    from holdgate.api import Project

Asked = dict[str, Any]
Shape = TypeVar("Shape")


@dataclass(frozen=True)
class _Correction:
    row: str
    label: Values
    was: Values


@dataclass(frozen=True)
class _Promotion:
    candidate: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Routes:
    def __init__(self, project: "Project", first: str | None) -> None:
        self._project, self._first = project, first
        self._desks: dict[str, Desk] = {}

    def table(self) -> list[web.RouteDef]:
        reading = {
            "": _overview,
            "/queue": lambda desk, _: labelling.this_round(desk.task).to_dict(),
            "/history": lambda desk, _: timeline(desk.task.config).to_dict(),
            "/diff": _diff,
            "/evaluation": lambda desk, asked: desk.offer(_read(Run, asked)).to_dict(),
            "/rows": lambda desk, asked: desk.page(_read(Run, asked), _read(Filter, asked)).to_dict(),
            "/picture": _picture,
            "/job": lambda desk, _: desk.job and desk.job.state.to_dict(),
        }
        doing = {
            "/give": _give,
            "/gate": _gate,
            "/promote": _promote,
            "/evaluate": lambda desk, asked: desk.evaluate(_read(Run, asked), str(asked.get("view"))).to_dict(),
            "/correct": lambda desk, asked: desk.correct(**vars(_read(_Correction, asked))).to_dict(),
            "/job/stop": lambda desk, _: desk.job and desk.job.stop(),
        }
        return [
            web.get("/api/project", self._about),
            *(self._route("GET", path, answer) for path, answer in reading.items()),
            *(self._route("POST", path, answer) for path, answer in doing.items()),
        ]

    def close(self) -> None:
        for job in (desk.job for desk in self._desks.values() if desk.job):
            job.stop()
            job.wait()

    async def _about(self, _: web.Request) -> web.Response:
        names = [task.name for task in self._project.tasks]
        first = self._first if self._first in names else next(iter(names), None)
        return web.json_response({"id": files.digest_of(str(self._project.root))[:16], "tasks": names, "first": first})

    def _route(self, method: str, path: str, answer: Callable[[Desk, Asked], object]) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            name = request.match_info["task"]
            if name not in self._desks:
                self._desks[name] = Desk(self._project.task(name))
            asked = _read(Asked, await request.read()) if method == "POST" else dict(request.query)
            return web.json_response(await asyncio.to_thread(answer, self._desks[name], asked))

        return web.route(method, "/api/tasks/{task}" + path, handle)


def _read(shape: type[Shape], asked: Asked | bytes) -> Shape:
    adapter = TypeAdapter(shape)
    try:
        return adapter.validate_json(asked) if isinstance(asked, bytes) else adapter.validate_python(asked)
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(f"{'.'.join(map(str, error['loc'])) or 'The request'}: {error['msg']}.") from None


def _overview(desk: Desk, _: Asked) -> object:
    try:
        queue = labelling.this_round(desk.task)
        waiting = sum(row.given is None for row in queue.rows)
        needs_a_person = queue.state != "empty" or bool(queue.last and queue.last.can_publish)
    except HoldgateError:  # the Label view says why, and the others still work
        waiting, needs_a_person = 0, True
    found = overview(desk.task.config)
    first_view = "rows" if found.has_rows and not needs_a_person else "label"
    return found.to_dict() | {"waiting": waiting, "first_view": first_view}


def _diff(desk: Desk, asked: Asked) -> object:
    versions = desk.versions(_read(Run, asked))
    return [pair.to_dict() for pair in compared(versions[0], versions[-1])]


def _picture(desk: Desk, asked: Asked) -> object:
    """Only from the shelf of the training and dev rows."""
    try:
        return {"url": image_in(asked.get("name"), desk.task.config.shelf).url}
    except ValueError:
        raise InputError("Expected the name of a training or dev row's picture.") from None


def _give(desk: Desk, asked: Asked) -> object:
    with desk.writing:
        return {"given": labelling.give(desk.task, _read(labelling.Answer, asked)).given}


def _gate(desk: Desk, _: Asked) -> object:
    return desk.start("label", lambda task: labelling.go_on(task, desk.task.progress)).to_dict()


def _promote(desk: Desk, asked: Asked) -> object:
    """The candidate whose verdict the person saw, whatever has been compiled since."""
    return desk.task.promote(desk.candidate(_read(_Promotion, asked).candidate)).to_dict()
