"""Runs a DSPy program on one row inside the sandbox, with every model call going to the gateway."""

import json
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import dspy
from dspy import lm15
from dspy.clients.lm15_boundary import request_kwargs

from holdgate.artifact.outputs import Values, read_outputs
from holdgate.artifact.version import Version
from holdgate.errors import ScorerError
from holdgate.programs.applying import Served, language_model
from holdgate.programs.loading import as_demo, plain, takes_demos

# Takes a request's messages and per-call settings. Gives the reply's text and tool calls, or raises ParseError.
Send = Callable[[dict[str, Any]], tuple[str, list[dict[str, Any]]]]

_network_attempts: list[str] = []


class Engine:
    def __init__(self, send: Send) -> None:
        self._send = send

    def __deepcopy__(self, memo: object) -> "Engine":
        return self

    def complete(self, request: Any) -> Any:
        text, calls = self._send(request_kwargs(request, "chat"))
        parts = [lm15.TextPart(text)] if text or not calls else []
        parts += [
            lm15.ToolCallPart(
                id=call["id"], name=call["function"]["name"], input=json.loads(call["function"]["arguments"])
            )
            for call in calls
        ]
        finish = "tool_call" if calls else "stop"
        return lm15.Response(None, request.model, lm15.Message.assistant(parts), finish, lm15.Usage())


def through(model: str, send: Send) -> Any:
    """A DSPy model that calls `send`. The owner adds the version's parameters, and does the retrying."""
    return language_model(model, {}, engine=Engine(send), num_retries=0)


@dataclass(frozen=True)
class Ran:
    output: Values | None
    problem: str = ""
    steps: dict[str, Values] = field(default_factory=dict)  # each predictor's last inputs and outputs


def run(tuned: Any, version: Version, inputs: Values, send: Send) -> Ran:
    assert version.program
    names = {id(predictor): name for name, predictor in tuned.named_predictors()}
    output, problem = None, ""
    with dspy.context(trace=[], disable_history=True):
        try:
            output = outputs_in(Served(tuned, through(version.model, send), version.program.adapter)(**inputs), version)
        except Exception as error:  # a program that fails on a row scores zero there, as it would in an app
            problem = f"{type(error).__name__}: {error}"
        trace = dspy.settings.trace
    check_network()
    steps = {
        names[id(each)]: as_demo(each, {**given, **made}) if takes_demos(each) else {"step": str({**made})}
        for each, given, made in trace
        if id(each) in names
    }
    return Ran(output, problem, steps)


def outputs_in(prediction: Any, version: Version) -> Values:
    return read_outputs(version.outputs, {name: plain(prediction.get(name)) for name in version.outputs})


def watch_network() -> None:
    """ReAct turns a tool's error into an observation, so a blocked connection would go unnoticed."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" or (event == "socket.__new__" and arguments[1] == socket.AF_INET):
            _network_attempts.append(event)

    sys.addaudithook(hook)


def check_network() -> None:
    if _network_attempts:
        raise ScorerError(
            "The program or one of its tools tried to use the network, and the sandbox has none. "
            "Make the tool pure, or replay its answers with `holdgate.recorded`"
        )
