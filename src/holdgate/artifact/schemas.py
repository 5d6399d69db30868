"""What a JSON Schema says of one place in an answer. Nothing is validated here, and no $ref is fetched."""

from collections.abc import Iterable
from functools import cached_property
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


class Shape:
    """All that a schema offers at one place. Each step from it is worked out once."""

    def __init__(self, schemas: Iterable[object], root: Schema) -> None:
        self._offered, self._root = branches(schemas, root), root
        named = (each.get("properties") for each in self._offered)
        self._properties = [each for each in named if isinstance(each, dict)]
        self._under: dict[str, Shape] = {}

    @classmethod
    def of(cls, schema: Schema | None) -> "Shape":
        return cls([schema], schema or {})

    def asks_for(self, key: str) -> bool:
        return any(key in each for each in self._properties)

    def is_filled_by(self, value: object) -> bool:
        """Whether each object in it has all the keys of one of its schemas. A label may lack its `reasoning`."""
        if isinstance(value, list):
            return all(map(self.item.is_filled_by, value))
        if not isinstance(value, dict):
            return True
        has_all = not self._properties or any(each.keys() <= value.keys() for each in self._properties)
        return has_all and all(self.under(key).is_filled_by(each) for key, each in value.items())

    def under(self, key: str) -> "Shape":
        if not self._offered:
            return self
        if key not in self._under:
            named = [each[key] for each in self._properties if key in each]
            others = [each.get("additionalProperties") for each in self._offered]
            self._under[key] = Shape(named or others, self._root)
        return self._under[key]

    @cached_property
    def item(self) -> "Shape":
        given = [each.get(key) for each in self._offered for key in ("items", "prefixItems")]
        return Shape([one for each in given for one in (each if isinstance(each, list) else [each])], self._root)
