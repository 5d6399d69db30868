"""Runs a DSPy program on one row inside the sandbox, with every model call going to the gateway."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dspy
from dspy import lm15
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError

from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.program import OWN_ADAPTER, OWN_MODEL
from holdgate.artifact.version import Version
from holdgate.client.dspy.apply import Served, Typing, language_model
from holdgate.client.dspy.engines import Shared, chosen_in
from holdgate.client.dspy.fields import typed_inputs
from holdgate.errors import ParseError
from holdgate.execute.dspy.load import as_demo, plain, takes_demos
from holdgate.execute.inside import Ran, breaches, stop_at_a_breach, traceback_of, watch_the_network

# Takes a request's messages and per-call settings. Gives the reply's text and tool calls, or raises ParseError.
Send = Callable[[dict[str, Any]], tuple[str, list[dict[str, Any]]]]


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


def run(tuned: Any, version: Dspy, code: Path, inputs: Values, send: Send) -> Ran:
    names = {id(predictor): name for name, predictor in tuned.named_predictors()}
    output, problem, crash = None, "", ""
    had_a_bad_reply = False

    def send_watching(request: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
        nonlocal had_a_bad_reply
        try:
            text, calls = send(request)
        except ParseError:
            had_a_bad_reply = True
            raise
        had_a_bad_reply |= not (text.strip() or calls)
        return text, calls

    served = Served(tuned, through(version.model, send_watching), version.program.adapter)
    with dspy.context(trace=[], disable_history=True):
        try:
            output = outputs_in(_whole(served(**inputs), version), version)
        except Exception as error:  # a program that fails on a row scores zero there, as it would in an app
            problem = f"{type(error).__name__}: {error}"
            if not (had_a_bad_reply or isinstance(error, AdapterParseError | ParseError)):
                crash = traceback_of(error, code, version.code)
        trace = dspy.settings.trace
    stop_at_a_breach()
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


def outputs_in(prediction: Any, version: Version) -> Values:
    return read_outputs(version.outputs, {name: plain(prediction.get(name)) for name in version.outputs})


class _Watch(BaseCallback):  # type: ignore[misc]
    def on_lm_start(self, call_id: str, instance: Any, inputs: Values) -> None:
        if getattr(instance, "granted", None) != instance.model or not isinstance(instance.engine, Engine):
            breaches.append(OWN_MODEL)

    def on_adapter_format_start(self, call_id: str, instance: Any, inputs: Values) -> None:
        if not isinstance(instance, Typing) and typed_inputs(inputs["signature"], inputs["inputs"]) != inputs["inputs"]:
            breaches.append(OWN_ADAPTER)


def watch_for_breaches() -> None:
    watch_the_network()
    dspy.configure(callbacks=[*dspy.settings.callbacks, _Watch()])
