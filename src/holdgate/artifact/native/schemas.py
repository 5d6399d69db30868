"""A JSON Schema in the form that Anthropic can hold a reply to."""

from typing import Any

_BY_NAME = ("properties", "$defs", "definitions")
_INNER = ("items", "prefixItems", "anyOf", "allOf", "oneOf")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


def closed(schema: Any) -> Any:
    """An object must forbid other properties, and a bound can only be asked for in words."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    bounds = []
    for key, value in schema.items():
        if key in _BY_NAME:
            kept[key] = {name: closed(each) for name, each in value.items()}
        elif key in _INNER:
            kept["anyOf" if key == "oneOf" else key] = closed(value)
        elif key in _BOUNDS and (key, value) not in (("minItems", 0), ("minItems", 1)):
            bounds.append(f"{key}: {value}")
        else:
            kept[key] = value
    if bounds:
        kept["description"] = f"{kept.get('description', '')} ({', '.join(bounds)})".lstrip()
    if "properties" in kept:
        kept.setdefault("additionalProperties", False)
    return kept
