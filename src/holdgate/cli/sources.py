"""In words: what `add --append` and `remove` did."""

from holdgate.results.setup import Appended, Removed


def appended(result: Appended) -> tuple[str, dict[str, object]]:
    """A headline, and the facts under it."""
    count, differing = sum(result.added.values()), result.labelled_otherwise
    kept = f", of which {differing:,} have another label here and keep their own" if differing else ""
    facts: dict[str, object] = {
        "added": count and ", ".join(f"{rows:,} {side}" for side, rows in result.added.items()),
        "rows": ", ".join(f"{rows:,} {side}" for side, rows in result.rows.items()),
        "already there": result.already_there and f"{result.already_there:,} rows{kept}",
        "left out": result.left_out and f"{result.left_out:,} rows that resemble retired ones, or ones on two sides",
        "new labels": "; ".join(f"{name}: {', '.join(labels)}" for name, labels in result.new_labels.items()),
    }
    if not count:
        return f"{result.task} gains no row.", facts
    return f"Added {count:,} rows to {result.task}. No row changed sides, and its attempts still count.", facts


def removed(result: Removed) -> str:
    return (
        f"Removed {result.task}. Its prompt, settings and training rows are kept in {result.kept_in}.\n"
        "Its log stays, so apps keep the version that they have, and adding it again renews no attempt."
    )
