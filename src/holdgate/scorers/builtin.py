"""The scorers that `metric:` can name. Each says what was wrong, since reflection learns from that."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from holdgate.artifact.outputs import STRUCTURES, Output, Values, as_text
from holdgate.scorers.sameness import canonical, holds, is_same, words
from holdgate.scorers.score import Score
from holdgate.scorers.structure import match

Schemas = Mapping[str, dict[str, Any]]


def field_accuracy(expected: Values, output: Values, types: Mapping[str, Any], schemas: Schemas | None = None) -> Score:
    """The share of output fields that are right. An object or a list of calls may be right in part."""
    parts, mistakes = {}, []
    for name, label in expected.items():
        kind, found = types[name], output[name]
        if kind in STRUCTURES:
            matched = match(name, Output(kind, json_schema=(schemas or {}).get(name)), label, found)
            parts[name] = matched.score
            mistakes += [matched.feedback] if matched.mistakes else []
        else:
            parts[name] = float(is_same(kind, label, found))
            mistakes += [] if parts[name] else [f"{name} should be {in_words(kind, label)}, not {as_text(found)}."]
    return Score(sum(parts.values()) / len(parts), " ".join(mistakes) or "Correct.", parts)


def exact(expected: Values, output: Values, types: Mapping[str, Any], schemas: Schemas | None = None) -> Score:
    """1 when every output field is right."""
    score = field_accuracy(expected, output, types, schemas)
    return Score(float(score.value == 1), score.feedback, score.parts)


def in_words(kind: str, expected: Any) -> str:
    return " or ".join(expected) if kind == "any-of" and expected else as_text(expected)


def _verdict(is_right: bool, complaint: str) -> Score:
    return Score(float(is_right), "Correct." if is_right else complaint)


def contains(expected: Any, found: Any, text: str | None = None) -> Score:
    if text is not None:
        return _verdict(holds(as_text(found), text), f"It should contain {text!r}.")
    wanted, given = (each if isinstance(each, list) else [each] for each in (expected, found))
    texts = [canonical(each) for each in given]
    missing = [as_text(each) for each in wanted if not any(holds(text, canonical(each)) for text in texts)]
    return _verdict(not missing, f"It should contain {', '.join(map(repr, missing))}.")


def regex(expected: Any, found: Any, pattern: str) -> Score:
    return _verdict(bool(re.search(pattern, as_text(found))), f"It should match the pattern {pattern}.")


def number(expected: Any, found: Any, tolerance: float = 0, relative: float = 0) -> Score:
    is_close = math.isclose(found, expected, rel_tol=relative + 1e-12, abs_tol=tolerance + 1e-12)
    return _verdict(is_close, f"It should be {expected}; {found} is too {'high' if found > expected else 'low'}.")


def json_schema(expected: Any, found: Any, schema: dict[str, Any]) -> Score:
    from jsonschema import exceptions, validators
    from referencing import Registry

    try:
        value = json.loads(found) if isinstance(found, str) else found
    except (ValueError, RecursionError):
        return Score(0, "It should be JSON, and nothing else.")
    validator = validators.validator_for(schema)(schema, registry=Registry())  # an empty one fetches no $ref
    error = exceptions.best_match(validator.iter_errors(value))
    return _verdict(error is None, f"At {error.json_path}: {error.message}." if error else "")


def _f1(wanted: Counter[str], given: Counter[str]) -> Score:
    size = wanted.total() + given.total()
    differences = {"Missing": wanted - given, "Not wanted": given - wanted}
    feedback = " ".join(f"{kind}: {', '.join(list(items)[:30])}." for kind, items in differences.items() if items)
    return Score(2 * (wanted & given).total() / size if size else 1, feedback or "Correct.")


def token_f1(expected: Any, found: Any) -> Score:
    texts = canonical(expected), canonical(found)
    return _f1(*(Counter(words(text) or [text]) for text in texts))


def set_f1(expected: Any, found: Any) -> Score:
    return _f1(*(Counter(sorted(set(map(canonical, each)))) for each in (expected, found)))


def fuzzy(expected: Any, found: Any) -> Score:
    from rapidfuzz.distance import Indel

    likeness = Indel.normalized_similarity(canonical(expected), canonical(found))
    return Score(
        likeness, "Correct." if likeness == 1 else f"It is {likeness:.0%} like the answer, {as_text(expected)}."
    )


OF_ALL_FIELDS: dict[str, Callable[..., Score]] = {"exact": exact, "field_accuracy": field_accuracy}
OF_ONE_FIELD: dict[str, Callable[..., Score]] = {
    "contains": contains,
    "regex": regex,
    "number": number,
    "json_schema": json_schema,
    "token_f1": token_f1,
    "set_f1": set_f1,
    "fuzzy": fuzzy,
}
BUILTIN = [*OF_ALL_FIELDS, *OF_ONE_FIELD, "judge"]
BINARY = {"exact", "contains", "regex", "number", "json_schema"}  # those that give only 0 or 1
