"""The `metric:` setting of a task."""

import inspect
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from holdgate.artifact.outputs import ARRAYS, STRUCTURES, Outputs
from holdgate.project.strict_yaml import Strict, typed
from holdgate.scorers.builtin import OF_ONE_FIELD

_OWN_KEYS = ("scorer", "field", "name", "weight")
_FIELD_TYPES = {"number": ("number",), "set_f1": ARRAYS}


class _Options(Strict):
    text: str | None = None
    pattern: str | None = None
    tolerance: Annotated[float, Field(ge=0)] | None = None
    relative: Annotated[float, Field(ge=0)] | None = None
    json_schema: Annotated[dict[str, Any] | None, BeforeValidator(typed)] = Field(default=None, alias="schema")


class MetricPart(_Options):
    scorer: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]
    field: str | None = None
    name: str | None = None
    weight: Annotated[float, Field(gt=0)] = 1

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(_OWN_KEYS), exclude_none=True, by_alias=True)

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        try:
            inspect.signature(OF_ONE_FIELD.get(self.scorer, lambda expected, found: None)).bind(
                None, None, **self.options
            )
            re.compile(self.pattern or "")
        except (TypeError, re.error) as error:
            raise ValueError(f"the scorer {self.scorer}: {error}") from None
        if self.json_schema is not None:
            from jsonschema import SchemaError, validators

            try:
                validators.validator_for(self.json_schema).check_schema(self.json_schema)
            except SchemaError as error:
                raise ValueError(f"not a JSON Schema: {error.message}") from None
        return self

    def spec(self, outputs: Outputs) -> dict[str, Any]:
        """As a sandboxed child gets it. Raises ValueError if it does not fit the task's outputs."""
        field, output_types = self.field, {name: output.type for name, output in outputs.items()}
        if self.scorer in OF_ONE_FIELD and field is None and len(output_types) == 1:
            [field] = output_types
        if (field or self.scorer in OF_ONE_FIELD) and field not in output_types:
            raise ValueError(f"the scorer {self.scorer} needs `field`, one of {list(output_types)}")
        if (needed := _FIELD_TYPES.get(self.scorer)) and output_types[str(field)] not in needed:
            raise ValueError(f"the scorer {self.scorer} needs an output of type {' or '.join(needed)}")
        name = self.name or self.field or self.scorer
        part = {"scorer": self.scorer, "field": field, "name": name, "weight": self.weight, "options": self.options}
        schemas = {name: output.json_schema for name, output in outputs.items() if output.json_schema}
        return part | {"types": output_types} | ({"schemas": schemas} if schemas else {})


def default_metric(outputs: Outputs) -> str:
    """With partial credit, wherever an answer has parts."""
    has_parts = len(outputs) > 1 or any(output.type in STRUCTURES for output in outputs.values())
    return "field_accuracy" if has_parts else "exact"


def _as_parts(metric: Any) -> Any:
    parts = metric if isinstance(metric, list) else [metric]
    return [{"scorer": part} if isinstance(part, str) else part for part in parts]


MetricParts = Annotated[list[MetricPart], BeforeValidator(_as_parts), Field(min_length=1)]
