"""Puts the routes behind access checks, error handling and metrics, and runs them."""

import asyncio
import hmac
import html
import ipaddress
import json
import logging
import math
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from importlib.resources import files as package_files
from typing import Any

import yaml
from aiohttp import web
from aiohttp.http import HttpProcessingError
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from holdgate.artifact.inputs import IMAGES
from holdgate.client.client import Client
from holdgate.errors import HoldgateError, InputError, ParseError, UnavailableError
from holdgate.models.endpoint import Endpoints
from holdgate.models.pace import BusyError, RateLimitError
from holdgate.models.reply import ProviderError
from holdgate.project.layout import ProjectConfig
from holdgate.server.following import PolicyClient, model_at_start
from holdgate.server.routes import PROMPT, NotFoundError, Routes

TOKEN_VARIABLE = "HOLDGATE_SERVE_TOKEN"
MAX_REQUEST_BYTES, MAX_WITH_IMAGES = 4 * 2**20, 32 * 2**20
_SHUTDOWN_SECONDS = 30
_OPEN_PATHS = ("/healthz", "/readyz")
_STATUSES = {
    NotFoundError: 404,
    InputError: 400,
    ParseError: 502,
    ProviderError: 502,
    RateLimitError: 429,
    UnavailableError: 503,
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def serve(project: ProjectConfig, store: str | None, host: str, port: int, announce: Callable[[str], None]) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not _is_loopback(host):
        raise InputError(
            f"Anyone who can reach {host} could spend your model key. Set {TOKEN_VARIABLE} to serve there."
        )
    os.chdir(project.root)
    if store:  # which also says what model each task has moved to
        project = replace(project, policy=project.policy.model_copy(update={"store": store}))
    endpoints = Endpoints(project.root, announce)
    client = PolicyClient(project, endpoints)
    first = [endpoints.get(model_at_start(task)) for task in project.tasks()]  # a missing key is found now
    routes = Routes(project, client, endpoints)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port}: {error}. Choose another --port.") from None

    async def lifetime(app: web.Application) -> AsyncIterator[None]:
        async with endpoints.resources:
            for endpoint in first:
                endpoint.connect()
            await routes.load_tasks()
            loading = asyncio.create_task(routes.keep_loading())
            announce(
                f"Serving {', '.join(sorted(routes.loaded)) or 'nothing yet'} at http://{host}:{listener.getsockname()[1]}"
            )
            yield
            loading.cancel()

    takes_images = any(
        kind in (*IMAGES, "parts", "turns", "messages")
        for task in project.tasks()
        for kind in task.policy.input_types.values()
    )
    app = _application(routes, client, token, MAX_WITH_IMAGES if takes_images else MAX_REQUEST_BYTES)
    app.cleanup_ctx.append(lifetime)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    options: dict[str, Any] = {"access_log": None, "print": None, "shutdown_timeout": _SHUTDOWN_SECONDS}
    # A call whose caller has gone would still be paid for, and would keep others waiting.
    web.run_app(app, sock=listener, handler_cancellation=True, loop=_new_loop(), **options)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":  # for which there is no uvloop
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Malformed HTTP gets its 400, and is not worth a traceback that anyone could fill the log with."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _application(routes: Routes, client: Client, token: str, max_bytes: int) -> web.Application:
    registry = CollectorRegistry()
    registry.register(_State(routes, client))
    seconds = Histogram("holdgate_request_seconds", "Requests", ["route", "task", "status"], registry=registry)
    spec = yaml.safe_load((package_files("holdgate") / "templates" / "openapi.yaml").read_text())

    @web.middleware
    async def around(request: web.Request, handler: Handler) -> web.StreamResponse:
        started = time.perf_counter()
        try:
            _admit(request, token)
            response = await handler(request)
        except web.HTTPException as error:
            response = _error(error.status, "http", error.reason)
            response.headers.extend((name, error.headers[name]) for name in ("Allow",) if name in error.headers)
        except HoldgateError as error:
            status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
            if isinstance(error, ProviderError) and error.ending == "refused":
                status = 400  # so that the caller does not send it again
            response = _error(status, error.code, error.summary if isinstance(error, ProviderError) else str(error))
            if isinstance(error, BusyError):
                response.headers["Retry-After"] = str(math.ceil(error.retry_after))
        task = request[PROMPT].content.task if PROMPT in request else ""
        seconds.labels(request.match_info.route.name or "", task, response.status).observe(
            time.perf_counter() - started
        )
        return response

    async def name_the_version(request: web.Request, response: web.StreamResponse) -> None:
        if prompt := request.get(PROMPT):
            response.headers.update({"X-Holdgate-Version": str(prompt.version), "X-Holdgate-Digest": prompt.digest})

    def fixed(make: Callable[[], bytes], content_type: str) -> Handler:
        async def handler(request: web.Request) -> web.StreamResponse:
            return web.Response(body=make(), content_type=content_type, charset="utf-8")

        return handler

    page = f"<!doctype html><title>holdgate API</title><pre>{html.escape(yaml.safe_dump(spec, sort_keys=False))}</pre>"
    app = web.Application(middlewares=[around], client_max_size=max_bytes)
    app.on_response_prepare.append(name_the_version)
    app.add_routes(
        [
            web.post("/v1/chat/completions", routes.chat, name="chat"),
            web.get("/v1/models", routes.models, name="models"),
            web.get("/v1/tasks/{task}", routes.version, name="version"),
            web.post("/v1/tasks/{task}/render", routes.render, name="render"),
            web.post("/v1/tasks/{task}/run", routes.run, name="run"),
            web.post("/v1/tasks/{task}/outcomes", routes.outcome, name="outcomes"),
            web.get("/readyz", routes.ready, name="ready"),
            web.get("/healthz", fixed(lambda: b'{"ok": true}', "application/json"), name="health"),
            web.get("/metrics", fixed(lambda: generate_latest(registry), "text/plain"), name="metrics"),
            web.get("/openapi.json", fixed(json.dumps(spec).encode, "application/json"), name="openapi"),
            web.get("/docs", fixed(page.encode, "text/html"), name="docs"),
        ]
    )
    return app


def _admit(request: web.Request, token: str) -> None:
    if request.path in _OPEN_PATHS:
        return
    if token:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            raise web.HTTPUnauthorized(reason="Send the server's token as a bearer token")
    # With no token, a web page must not reach it by pointing a name of its own at loopback.
    elif not _is_loopback(request.host.rpartition(":")[0].strip("[]") or request.host):
        raise web.HTTPForbidden(reason="Without a token, the host must be a loopback address")


def _is_loopback(host: str) -> bool:
    try:
        return host in ("127.0.0.1", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _error(status: int, code: str, message: str) -> web.Response:
    return web.json_response({"error": {"code": code, "type": code, "message": message}}, status=status)


class _State(Collector):
    def __init__(self, routes: Routes, client: Client) -> None:
        self._routes, self._client = routes, client

    def collect(self) -> Iterator[Metric]:
        statuses, usage = {task: self._client.status(task) for task in self._routes.loaded}, self._routes.budget.usage
        gauges: dict[str, Callable[[Any], float]] = {
            "version": lambda status: status.version,
            "age_seconds": lambda status: status.age,
            "store_error": lambda status: status.error is not None,
        }
        for name, read in gauges.items():
            gauge = GaugeMetricFamily(f"holdgate_served_{name}", f"The served version's {name}", labels=["task"])
            for task, status in statuses.items():
                gauge.add_metric([task], read(status))
            yield gauge
        for name in ("calls", "input_tokens", "output_tokens"):
            yield CounterMetricFamily(f"holdgate_model_{name}", f"Model {name}", getattr(usage, name))
