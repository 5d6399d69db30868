"""What is known about a model without calling it: its price, and how its output can be constrained."""

import importlib.util
import json
from functools import cache
from pathlib import Path
from typing import Any

from holdgate.artifact.version import Constraint
from holdgate.project.policy import ModelPolicy, Price

REPLY_LIMITS = {"max_tokens", "max_completion_tokens"}


@cache
def _catalog() -> dict[str, Any]:
    # Read as a file, because importing litellm takes seconds.
    package = importlib.util.find_spec("litellm")
    if package is None or package.origin is None:
        return {}  # as under the `serve` extra, where no price is needed
    path = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    return dict(json.loads(path.read_bytes()))


def _listing(model: str) -> dict[str, Any]:
    provider, _, name = model.partition("/")
    bare = _catalog().get(name, {})
    is_theirs = bare.get("litellm_provider", "").startswith(provider)  # as in bedrock_converse
    listing = _catalog().get(model) or (bare if is_theirs else {})
    return dict(_catalog().get(listing.get("alias_of", ""), {}) | listing)


def price_of(model: ModelPolicy) -> Price | None:
    """None when unknown. An unknown price is never taken for zero."""
    if model.price:
        return model.price
    if model.is_embedded:
        return Price(input=0, output=0)
    listing = _listing(model.model)
    if "input_cost_per_token" not in listing or "output_cost_per_token" not in listing:
        return None
    return Price(input=listing["input_cost_per_token"] * 1e6, output=listing["output_cost_per_token"] * 1e6)


def reply_limit(model: ModelPolicy, request: dict[str, Any]) -> int | None:
    """The most tokens that a reply can have, if anything bounds it."""
    asked = [request[name] for name in REPLY_LIMITS if isinstance(request.get(name), int)]
    return max(asked) if asked else _listing(model.model).get("max_output_tokens")


def cost(price: Price | None, input_tokens: float, output_tokens: float) -> float | None:
    return None if price is None else (price.input * input_tokens + price.output * output_tokens) / 1e6


def constraint_for(model: ModelPolicy, output_count: int, *, fits_a_schema: bool) -> Constraint:
    if model.constrain != "auto":
        return model.constrain
    if not fits_a_schema:
        return "none"
    if model.is_embedded:
        return "grammar"
    return "schema" if output_count > 1 and _listing(model.model).get("supports_response_schema") else "none"
