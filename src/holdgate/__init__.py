"""`Client` serves gated prompts, and `Project` improves them. Importing this package loads only what serving needs."""

from typing import TYPE_CHECKING

from holdgate.client.client import Client
from holdgate.client.outcomes import Outcomes
from holdgate.client.prompt import Prompt
from holdgate.errors import HoldgateError, InputError, IntegrityError, ParseError, UnavailableError, missing_extra
from holdgate.recording import recorded
from holdgate.scorers.score import Score

if TYPE_CHECKING:
    from holdgate.api import Project as Project
    from holdgate.api import Task as Task

# Without Project and Task, so that `import *` works where only the client is installed.
__all__ = [
    "Client",
    "HoldgateError",
    "InputError",
    "IntegrityError",
    "Outcomes",
    "ParseError",
    "Prompt",
    "Score",
    "UnavailableError",
    "recorded",
]


def __getattr__(name: str) -> object:
    if name not in ("Project", "Task"):
        raise AttributeError(f"module 'holdgate' has no attribute {name!r}")
    try:
        from holdgate import api
    except ModuleNotFoundError as error:
        raise ImportError(str(missing_extra(error))) from None
    return getattr(api, name)
