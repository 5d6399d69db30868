"""What is known about a model without calling it: its price, and how its output can be constrained."""

import importlib.util
import json
import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from holdgate.artifact.calls import REPLY_LIMITS
from holdgate.artifact.native.messages import default_limit
from holdgate.artifact.version import Constraint
from holdgate.models.reply import Reply
from holdgate.project.policy import ModelPolicy, Price

_RATES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)
_LONG_PROMPT = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


class _ListedPrice(Price):
    """With litellm's other rates for the model, in dollars a token: by tier, length of prompt and use of the cache."""

    rates: dict[str, float]


@cache
def _catalog() -> dict[str, Any]:
    """OpenAI's and Anthropic's models need no litellm, so a copy of their part of its list comes with holdgate."""
    return litellms_list() or dict(json.loads(Path(__file__).with_name("catalog.json").read_bytes()))


def litellms_list() -> dict[str, Any]:
    """Empty if it is not installed. Read as a file, because importing litellm takes seconds."""
    package = importlib.util.find_spec("litellm")
    if package is None or package.origin is None:
        return {}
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
    rates = {name: rate for name, rate in listing.items() if "cost" in name and isinstance(rate, int | float)}
    sent, written = (_rate(rates, name, tier_of(model.params), 0) or 0.0 for name in _RATES[:2])
    return _ListedPrice(input=sent, output=written, rates=rates)


def tier_of(settings: dict[str, Any]) -> str:
    """The service tier that a request asks for."""
    return str((settings | settings.get("extra_body", {})).get("service_tier") or "")


def _rate(rates: dict[str, float], name: str, tier: str, input_tokens: int) -> float | None:
    """The most specific rate that is listed, for a million tokens."""
    steps = [int(found[1]) for each in rates if (found := _LONG_PROMPT.fullmatch(each))]
    passed = [step for step in steps if input_tokens > step * 1000]
    long = f"{name}_above_{max(passed)}k_tokens" if passed else name
    return next((rates[each] * 1e6 for each in (f"{long}_{tier}", long, f"{name}_{tier}", name) if each in rates), None)


def reply_limit(model: ModelPolicy, request: dict[str, Any]) -> int | None:
    """The most tokens that a reply can have, if anything bounds it."""
    given = request | request.get("extra_body", {})
    if asked := [given[name] for name in REPLY_LIMITS if isinstance(given.get(name), int)]:
        return int(max(asked))
    return default_limit(request) if model.api == "messages" else _listing(model.model).get("max_output_tokens")


def cost(price: Price | None, input_tokens: float, output_tokens: float) -> float | None:
    """At the list price, whatever happens to be in the provider's cache."""
    return None if price is None else (price.input * input_tokens + price.output * output_tokens) / 1e6


def listed(price: Price | None, reply: Reply) -> float:
    """The same for a row's reply. Infinite if it is unknown."""
    if reply.cost is not None:
        return reply.cost
    found = None if reply.lacks_usage else cost(price, reply.input_tokens, reply.output_tokens)
    return math.inf if found is None else found


def billed(price: Price | None, reply: Reply) -> float | None:
    """What the provider charges for one reply. Input with no rate of its own costs as any other input."""
    if reply.cost is not None:
        return reply.cost if math.isfinite(reply.cost) else None
    if price is None:
        return None
    rates: Sequence[float | None] = [price.input, price.output, price.cached_input, price.cache_write]
    if isinstance(price, _ListedPrice):
        rates = [_rate(price.rates, name, reply.tier, reply.input_tokens) for name in _RATES]
    read = min(max(reply.cache_read_tokens, 0), reply.input_tokens)
    stored = min(max(reply.cache_write_tokens, 0), reply.input_tokens - read)
    tokens = [reply.input_tokens - read - stored, reply.output_tokens, read, stored]
    usual = rates[0] or 0.0
    return sum(count * (usual if rate is None else rate) for count, rate in zip(tokens, rates, strict=True)) / 1e6


def constraint_for(model: ModelPolicy, output_count: int, *, fits_a_schema: bool) -> Constraint:
    if model.constrain != "auto":
        return model.constrain
    if not fits_a_schema:
        return "none"
    if model.is_embedded:
        return "grammar"
    return "schema" if output_count > 1 and _listing(model.model).get("supports_response_schema") else "none"
