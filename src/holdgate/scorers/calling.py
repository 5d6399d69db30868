"""What surrounds a call into project code, which runs only in a sandboxed child."""

import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from holdgate.errors import ScorerError
from holdgate.scorers.advice import advice_on
from holdgate.scorers.score import Score


@contextmanager
def blaming(who: str, *, quote: bool = True) -> Iterator[None]:
    """Turn whatever project code raises into a ScorerError. Its message is repeated only with `quote`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((each for each in reversed(frames) if each.filename.startswith(sys.path[0])), None)
        place = f" at {Path(frame.filename).name}:{frame.lineno}" if frame else ""
        said = f"{who} raised {type(error).__name__}{place}{f': {error}' if quote else ''}"
        raise ScorerError(f"{said}. {advice}" if (advice := advice_on(error)) else said) from None


def checked(result: Any, who: str) -> Score:
    """A crash or a NaN is never taken for a score."""
    score = result if isinstance(result, Score) else Score(result)
    if not isinstance(score.parts, Mapping):
        raise ScorerError(f"{who} returned parts that are not a dict of names and scores")
    parts = {str(name): _unit(value, who) for name, value in score.parts.items()}
    return Score(_unit(score.value, who), str(score.feedback or ""), parts)


def _unit(value: Any, who: str) -> float:
    is_number = hasattr(value, "__float__") and not getattr(value, "ndim", 0) and not isinstance(value, str)
    if is_number and 0 <= float(value) <= 1:
        return float(value)
    found = value if is_number or value is None else f"a {type(value).__name__}"
    raise ScorerError(f"{who} returned {found}; expected a number from 0 to 1, a bool or a Score")
