"""Serve gated prompts. Importing this package loads nothing from the pipeline."""

from holdgate.client.client import Client
from holdgate.client.outcomes import Outcomes
from holdgate.client.prompt import Prompt
from holdgate.errors import HoldgateError, InputError, IntegrityError, ParseError, UnavailableError
from holdgate.recording import recorded
from holdgate.scorers.score import Score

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
