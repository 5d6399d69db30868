"""A search for a cheaper prompt, in words."""

from holdgate.results.changes import Compiled
from holdgate.results.cheaper import Offer

HEADER = ["MODEL", "SCORE", "AGAINST SERVED", "TOKENS", "A MILLION", "OF THE COST", "ROWS", "CHANCE OF A PASS", ""]


def headline(result: Compiled) -> str:
    if chosen := next((each for each in result.frontier if each.is_chosen), None):
        return (
            f"Found a prompt for {result.task} on {chosen.model}, at {chosen.share:.0%} of the served version's cost."
        )
    return (
        f"Found nothing for {result.task} that is within the margin and a fifth cheaper, so the served version stays."
    )


def advice(result: Compiled) -> str:
    chosen = next((each for each in result.frontier if each.is_chosen), None)
    if chosen is None:
        return "raise --max-calls, name other models, or widen `gate.margin`"
    if chosen.chance < 0.5:
        return "a pass is not likely yet: add rows, gate with --traffic, raise --max-calls, or widen `gate.margin`"
    return ""


def row_of(offer: Offer) -> list[str]:
    return [
        offer.model,
        f"{offer.score:.1%}",
        f"{100 * offer.gain:+.1f} points",
        f"{offer.tokens:,.0f}",
        f"${1e6 * offer.cost:,.2f}",
        f"{offer.share:.0%}",
        f"{offer.rows:,}",
        f"{offer.chance:.0%}",
        "chosen" if offer.is_chosen else " ",
    ]
