"""Starts the review server on a thread of its own, so that a notebook goes on working beside it."""

import asyncio
import html
import logging
import socket
import threading
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import TYPE_CHECKING, Self

from aiohttp import web

from holdgate.errors import HoldgateError, InputError
from holdgate.review.access import HEADERS, Access
from holdgate.review.jobs import UNEXPECTED
from holdgate.review.labelling import RefusedError
from holdgate.review.routes import Routes

if TYPE_CHECKING:
    from holdgate.api import Project

# A browser keeps unsent answers by port, so the same port after a crash finds them again.
USUAL_PORT = 8642
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Review:
    """A running review page. `url` opens it, until `close` or the end of the process."""

    def __init__(self, project: "Project", task: str | None, port: int | None) -> None:
        self._routes = Routes(project, project.task(task).name if task else None)
        listener = _listen(port)
        access = Access(listener.getsockname()[1])
        self.url = access.url
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        serving = self._serve(_application(self._routes, access), listener)
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=(serving,), name="holdgate-review", daemon=True
        )
        self._thread.start()

    def __repr__(self) -> str:
        return f"Review({self.url!r})"

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank" rel="noreferrer">Open the review page</a>'

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops any run that the page started. Every label is saved already."""
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
            self._loop.close()
            self._routes.close()

    async def _serve(self, app: web.Application, listener: socket.socket) -> None:
        runner = web.AppRunner(app, access_log=None)  # a log would hold the token
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._closing.wait()
        await runner.cleanup()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise InputError(f"Cannot listen on 127.0.0.1:{port}: {error}. Choose another --port.") from None


def _application(routes: Routes, access: Access) -> web.Application:
    page = {each.name: each.read_bytes() for each in (files(__package__) / "page").iterdir()}

    async def file(request: web.Request) -> web.Response:
        if (name := request.match_info.get("name", "index.html")) not in page:
            raise web.HTTPNotFound
        return web.Response(body=page[name], content_type=_MEDIA_TYPES[name.rpartition(".")[2]], charset="utf-8")

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.admit(request)
            response = await handler(request)
        except web.HTTPException as error:
            response = web.Response(status=error.status, text=error.text)
        except (HoldgateError, OSError) as error:
            status = 409 if isinstance(error, RefusedError) else 400 if isinstance(error, InputError) else 503
            response = web.Response(status=status, text=str(error).encode(errors="replace").decode())
        except Exception:
            logging.getLogger(__name__).exception("A request of the review page failed")
            response = web.Response(status=500, text=UNEXPECTED)
        response.headers.update(HEADERS)
        access.remember(request, response)
        return response

    app = web.Application(middlewares=[guarded])
    app.add_routes([web.get("/", file, name="page"), web.get("/{name}", file, name="file"), *routes.table()])
    return app
