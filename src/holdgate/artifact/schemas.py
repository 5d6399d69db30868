"""What a JSON Schema says of one place in an answer. Nothing is validated here, and no $ref is fetched."""

from collections.abc import Iterable
from typing import Any

Schema = dict[str, Any]


def branches(schemas: Iterable[object], root: Schema) -> list[Schema]:
    """These schemas, and all that they offer through $ref, anyOf, oneOf and allOf."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        if isinstance(schema := waiting.pop(), dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(_referred_to(schema.get("$ref"), root))
            for key in ("anyOf", "oneOf", "allOf"):
                waiting += schema[key] if isinstance(schema.get(key), list) else []
    return list(found.values())


def _referred_to(reference: object, root: Schema) -> object:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    place: object = root
    for key in reference.split("/")[1:]:
        place = place.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(place, dict) else None
    return place


def allows_a_plain_value(schema: Schema) -> bool:
    """Whether an answer may be a text, number or boolean, rather than an object or array."""
    offered = branches([schema], schema)
    if any("enum" in each or "const" in each for each in offered):
        return True
    named = [each["type"] for each in offered if "type" in each]
    types = {str(kind) for each in named for kind in (each if isinstance(each, list) else [each])}
    return not types or not types <= {"object", "array", "null"}
