"""A version that is a DSPy program: its code, and a text for each predictor. Nothing here imports DSPy."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from holdgate.artifact.format import PROGRAM_KEYS, Document, stored
from holdgate.artifact.outputs import Values
from holdgate.artifact.program import Program
from holdgate.artifact.version import Text, Texts, Version, stored_texts


@dataclass(frozen=True, kw_only=True)
class Dspy(Version):
    noun = "DSPy program"
    has_inner_steps = True

    predictors: dict[str, Text]
    program: Program

    @property
    def texts(self) -> Texts:
        return self.predictors

    def _with_texts(self, texts: Texts) -> Self:
        return replace(self, predictors={name: texts[name] for name in self.predictors})

    @property
    def editable(self) -> Document:
        return {"predictors": stored_texts(self.predictors)}

    def texts_in(self, editable: Any) -> Texts:
        match editable:
            case {"predictors": dict(predictors)} if len(editable) == 1:
                with suppress(TypeError):
                    return {name: Text(**text) for name, text in predictors.items()}
        raise ValueError('expected only {"instructions": ..., "demos": [...]} for each name under "predictors"')

    def demos_from(self, labelled: Values) -> dict[str, Values]:
        return {
            name: {field: labelled[field] for field in self.program.field_names(name) if field in labelled}
            for name, sides in self.program.fields.items()
            if all(labelled.keys() & set(side) for side in sides.values()) and "tools" not in sides["inputs"]
        }

    @property
    def code(self) -> Mapping[str, str]:
        return self.program.files

    @property
    def shape(self) -> object:
        return super().shape, self.program.fields

    @property
    def settings(self) -> dict[str, Any]:
        settings = dict(super().settings)
        if "max_tokens" in settings and self.model.startswith(("openai/", "local/")):
            settings["max_completion_tokens"] = settings.pop("max_tokens")  # as DSPy spells it in an app
        return settings

    @classmethod
    def from_document(cls, document: Document) -> Self:
        predictors = {name: Text(**text) for name, text in document["predictors"].items()}
        return super().from_document(document | {"predictors": predictors, "program": Program(**document["program"])})

    def _document(self) -> Document:
        return super()._document() | self.editable | {"program": stored(self.program, PROGRAM_KEYS)}

    def _validate_own(self) -> None:
        self.program.validate()
        if self.predictors.keys() != self.program.fields.keys() or self.template:
            raise ValueError("a program has one text for each predictor, and no other")
        for name, text in self.predictors.items():
            known = self.program.field_names(name)
            if not all(isinstance(demo, dict) and demo.keys() <= set(known) for demo in text.demos):
                raise ValueError(f"the demos of {name} may have only the fields {known}")
