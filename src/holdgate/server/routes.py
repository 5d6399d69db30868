"""What each route does. A request takes its version once, so no response mixes two."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiohttp import web

from holdgate.artifact.outputs import Values
from holdgate.artifact.reading import answer_start
from holdgate.client.client import Client
from holdgate.client.prompt import Prompt
from holdgate.errors import HoldgateError, InputError, ParseError, UnavailableError
from holdgate.live.outcomes import outcomes_of
from holdgate.models.budget import Budget
from holdgate.models.choice import model_for_published
from holdgate.models.endpoint import Endpoint, Endpoints
from holdgate.models.reply import completion_of
from holdgate.project.layout import ProjectConfig
from holdgate.server.requests import member, read_chat
from holdgate.server.streams import send_events
from holdgate.server.thoughts import Thoughts

PROMPT = web.RequestKey("prompt", Prompt)
_RETRY_SECONDS = 2


class NotFoundError(InputError):
    code = "not_found"


class Routes:
    def __init__(self, project: ProjectConfig, client: Client, endpoints: Endpoints) -> None:
        self._project, self._client, self._endpoints = project, client, endpoints
        self.budget = Budget()
        self.loaded: set[str] = set()
        self._endpoint_of: dict[str, Endpoint] = {}
        self._thoughts = Thoughts()
        self._outcomes = outcomes_of(project) if project.policy.outcomes.record else None

    async def load_tasks(self) -> None:
        """The store is read on a thread, and never on the request path."""
        for task in self._project.policy.tasks.keys() - self.loaded:
            with suppress(HoldgateError):
                await asyncio.to_thread(self._client.get, task)
                self.loaded.add(task)

    async def keep_loading(self) -> None:
        while self._project.policy.tasks.keys() - self.loaded:
            await asyncio.sleep(_RETRY_SECONDS)
            await self.load_tasks()

    async def version(self, request: web.Request) -> web.StreamResponse:
        prompt = self._prompt(request, request.match_info["task"])
        tag = f'"{prompt.version}-{prompt.digest}"'
        headers = {"ETag": tag, "Cache-Control": "no-cache"}
        if tag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        return _named(prompt, {"content": json.loads(prompt.content.data)}, headers)

    async def render(self, request: web.Request) -> web.StreamResponse:
        prompt = self._prompt(request, request.match_info["task"])
        return _named(prompt, {"request": prompt.request(**member(await _body(request), "inputs", dict))})

    async def run(self, request: web.Request) -> web.StreamResponse:
        prompt, inputs = self._prompt(request, request.match_info["task"]), member(await _body(request), "inputs", dict)
        upstream, endpoint = prompt.content.request(inputs), await self._endpoint(prompt)
        endpoint.pace.refuse_if_behind()
        reply = await endpoint.call(upstream, self.budget)
        identifier = self._outcomes and self._outcomes.record(prompt, **inputs)
        return _named(prompt, {"output": reply.parsed_by(prompt.content), "id": identifier})

    async def chat(self, request: web.Request) -> web.StreamResponse:
        body = await _body(request)
        prompt = self._prompt(request, member(body, "model", str))
        call, headers = read_chat(prompt.content, body), {}
        upstream, endpoint = call.request, await self._endpoint(prompt)
        endpoint.pace.refuse_if_behind()
        if self._outcomes and not call.is_follow_up:  # whose inputs were recorded with the first request
            headers["X-Holdgate-Id"] = self._outcomes.record(prompt, **call.inputs)
        if body.get("stream"):
            options = {"stream_options": {"include_usage": True}} if body.get("stream_options") else {}
            chunks = self._thoughts.left_out(prompt.content, endpoint.stream(upstream | options, self.budget))
            return await send_events(request, chunks, headers)
        reply = await endpoint.call(upstream, self.budget)
        if reply.ending == "unparseable":
            raise ParseError("The provider could not read what the model wrote.")
        completion = completion_of(replace(reply, text=reply.text[answer_start(reply.text) :]))
        return web.json_response(
            completion | {"holdgate": {"version": prompt.version, "digest": prompt.digest}}, headers=headers
        )

    async def outcome(self, request: web.Request) -> web.StreamResponse:
        prompt, body = self._prompt(request, request.match_info["task"]), await _body(request)
        if self._outcomes is None:
            raise NotFoundError("Recording is off. Turn it on with `outcomes: {record: true}` in holdgate.yaml.")
        identifier, expected = member(body, "id", str), member(body, "expected", dict)
        try:
            self._outcomes.answer(prompt.content.task, identifier, expected, kind=body.get("kind", "correction"))
        except OSError as error:
            raise UnavailableError(f"The answer could not be written: {error.strerror or 'no space'}.") from None
        return _named(prompt, {"id": identifier})

    async def models(self, request: web.Request) -> web.StreamResponse:
        tasks = [{"id": task, "object": "model", "created": 0, "owned_by": "holdgate"} for task in sorted(self.loaded)]
        return web.json_response({"object": "list", "data": tasks})

    async def ready(self, request: web.Request) -> web.StreamResponse:
        """A broken store leaves it ready, since the last good version still serves."""
        statuses = {task: self._client.status(task) for task in self.loaded}
        tasks = {
            task: {"version": each.version, "age": round(each.age, 1), "error": each.error and each.error.code}
            for task, each in statuses.items()
        }
        return web.json_response({"ready": bool(tasks), "tasks": tasks}, status=200 if tasks else 503)

    def _prompt(self, request: web.Request, task: str) -> Prompt:
        if task not in self.loaded:
            raise NotFoundError(
                f"No task of that name is served. These are: {', '.join(sorted(self.loaded)) or 'none'}."
            )
        request[PROMPT] = self._client.get(task)
        return request[PROMPT]

    async def _endpoint(self, prompt: Prompt) -> Endpoint:
        if prompt.digest not in self._endpoint_of:
            task = self._project.task(prompt.content.task)
            try:
                model = model_for_published(task, prompt.content, prompt.endpoint)
                self._endpoint_of[prompt.digest] = await asyncio.to_thread(self._endpoints.get, model)
            except InputError as error:  # the server's configuration is at fault, not the caller
                raise UnavailableError(str(error)) from None
        return self._endpoint_of[prompt.digest]


async def _body(request: web.Request) -> Values:
    # A web page can post a form to loopback unasked, but not JSON.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(reason="Send Content-Type: application/json")
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object.")
    return body


def _named(prompt: Prompt, body: dict[str, Any], headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response(
        {"task": prompt.content.task, "version": prompt.version, "digest": prompt.digest, **body}, headers=headers
    )
