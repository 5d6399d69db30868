"""How each kind of version is built from a task's files, and started."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from holdgate.artifact.chat import Chat
from holdgate.artifact.dspy import Dspy
from holdgate.artifact.function import Function
from holdgate.artifact.version import Version
from holdgate.execute import chat
from holdgate.execute.executors import Executor, Means
from holdgate.project.layout import TaskConfig


@dataclass(frozen=True)
class Kind:
    build: Callable[..., Version]  # from a task's files, given as keywords the fields that all kinds fill alike
    start: Callable[[Any, Means], AbstractAsyncContextManager[Executor]]
    has_code: bool  # whether the other files in its task's folder are its source


def _chat() -> Kind:
    return Kind(chat.build, chat.start, has_code=False)


def _dspy() -> Kind:
    from holdgate.execute.dspy import description, executor

    return Kind(description.build, executor.start, has_code=True)


def _function() -> Kind:
    from holdgate.execute.function import description, executor

    return Kind(description.build, executor.start, has_code=True)


# Each is loaded when it is met, since the kinds with code bring a sandbox and a server with them.
_KINDS: dict[type[Version], Callable[[], Kind]] = {Chat: _chat, Dspy: _dspy, Function: _function}


def kind_of(task: TaskConfig) -> Kind:
    if task.policy.function:
        return _KINDS[Function]()
    return _KINDS[Dspy if task.policy.program else Chat]()


def executor_for(version: Version, means: Means) -> AbstractAsyncContextManager[Executor]:
    return _KINDS[type(version)]().start(version, means)
