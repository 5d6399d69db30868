"""Runs a DSPy program on one row inside the sandbox, with every model call going to the gateway."""

import asyncio
import json
import socket
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dspy
from dspy import lm15
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError

from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.program import NETWORK, OWN_ADAPTER, OWN_MODEL
from holdgate.artifact.version import Version
from holdgate.client.dspy.apply import Served, Typing, language_model
from holdgate.client.dspy.engines import Shared, chosen_in
from holdgate.client.dspy.fields import typed_inputs
from holdgate.errors import ParseError, ScorerError
from holdgate.execute.dspy.load import as_demo, plain, takes_demos

# Takes a request's messages and per-call settings. Gives the reply's text and tool calls, or raises ParseError.
Send = Callable[[dict[str, Any]], tuple[str, list[dict[str, Any]]]]

# The same, given also how often the row has made this very request before.
SendAgain = Callable[[dict[str, Any], int], tuple[str, list[dict[str, Any]]]]

_breaches: list[str] = []


class Engine(Shared):
    def __init__(self, send: Send) -> None:
        self._send = send

    def complete(self, request: Any) -> Any:
        text, calls = self._send(chosen_in(request))
        parts = [lm15.TextPart(text)] if text or not calls else []
        parts += [
            lm15.ToolCallPart(
                id=call["id"], name=call["function"]["name"], input=json.loads(call["function"]["arguments"])
            )
            for call in calls
        ]
        finish = "tool_call" if calls else "stop"
        return lm15.Response(None, request.model, lm15.Message.assistant(parts), finish, lm15.Usage())


class _AsyncEngine(Shared):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def complete(self, request: Any) -> Any:
        return await asyncio.to_thread(self._engine.complete, request)


def through(model: str, send: Send) -> Any:
    """A DSPy model that calls `send`. The owner adds the version's parameters, and does the retrying."""
    engine = Engine(send)
    lm = language_model(model, engine=engine, async_engine=_AsyncEngine(engine), num_retries=0)
    lm.granted = lm.model
    return lm


@dataclass(frozen=True)
class Ran:
    output: Values | None
    problem: str = ""
    steps: dict[str, Values] = field(default_factory=dict)  # each predictor's last inputs and outputs
    crash: str = ""  # a traceback, if the program is at fault and not the model


def run(tuned: Any, version: Dspy, inputs: Values, send: SendAgain) -> Ran:
    names = {id(predictor): name for name, predictor in tuned.named_predictors()}
    output, problem, crash = None, "", ""
    repeats: Counter[str] = Counter()
    had_a_bad_reply = False

    def send_anew(request: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
        """An app has no cache, so a program that asks twice gets two replies."""
        nonlocal had_a_bad_reply
        repeats[key := json.dumps(request)] += 1
        try:
            text, calls = send(request, repeats[key] - 1)
        except ParseError:
            had_a_bad_reply = True
            raise
        had_a_bad_reply |= not (text.strip() or calls)
        return text, calls

    served = Served(tuned, through(version.model, send_anew), version.program.adapter)
    with dspy.context(trace=[], disable_history=True):
        try:
            output = outputs_in(_whole(served(**inputs), version), version)
        except Exception as error:  # a program that fails on a row scores zero there, as it would in an app
            problem = f"{type(error).__name__}: {error}"
            if not (had_a_bad_reply or isinstance(error, AdapterParseError | ParseError)):
                crash = _traceback_of(error, version.program.files)
        trace = dspy.settings.trace
    if _breaches:
        raise ScorerError(_breaches[0])
    steps = {
        names[id(each)]: as_demo(each, {**given, **made}) if takes_demos(each) else {"step": str({**made})}
        for each, given, made in trace
        if id(each) in names
    }
    return Ran(output, problem, steps, crash)


def _whole(prediction: Any, version: Version) -> Any:
    is_named = isinstance(prediction, dspy.Prediction | dict)
    if not is_named or not any(name in prediction for name in version.outputs):
        found = f"the fields {list(prediction.keys())}" if is_named else f"a {type(prediction).__name__}"
        raise TypeError(f"expected a dspy.Prediction with {list(version.outputs)}, but the program returned {found}")
    return prediction


def _traceback_of(error: Exception, files: dict[str, str]) -> str:
    """With only the frames in the program's files, under the names that they have in its folder."""
    frames = [
        (name, frame.lineno or 0, frame.name, frame.line)
        for frame in traceback.extract_tb(error.__traceback__)
        for name in files
        if Path(frame.filename) == Path(sys.path[0], name)
    ]
    lines = [*traceback.StackSummary.from_list(frames[-8:]).format(), f"{type(error).__name__}: {error!s:.600}"]
    return "".join(["Traceback (most recent call last):\n", *lines])


def outputs_in(prediction: Any, version: Version) -> Values:
    return read_outputs(version.outputs, {name: plain(prediction.get(name)) for name in version.outputs})


class _Watch(BaseCallback):  # type: ignore[misc]
    def on_lm_start(self, call_id: str, instance: Any, inputs: Values) -> None:
        if getattr(instance, "granted", None) != instance.model or not isinstance(instance.engine, Engine):
            _breaches.append(OWN_MODEL)

    def on_adapter_format_start(self, call_id: str, instance: Any, inputs: Values) -> None:
        if not isinstance(instance, Typing) and typed_inputs(inputs["signature"], inputs["inputs"]) != inputs["inputs"]:
            _breaches.append(OWN_ADAPTER)


def watch_for_breaches() -> None:
    """A program may swallow errors, as ReAct does a tool's, so a blocked call would go unnoticed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" or (event == "socket.__new__" and arguments[1] == socket.AF_INET):
            _breaches.append(NETWORK)

    sys.addaudithook(hook)
    dspy.configure(callbacks=[*dspy.settings.callbacks, _Watch()])
