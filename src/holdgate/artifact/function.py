"""A version that is a Python function: its code, and the named prompts that it is given."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from holdgate.artifact.format import Document
from holdgate.artifact.outputs import Values
from holdgate.artifact.program import validate_files
from holdgate.artifact.version import Text, Texts, Version

PROMPT_NAME = re.compile(r"\w[\w-]{0,79}")
# What code may fill in: by Jinja, `str.format`, `string.Template` or `%`. An example of JSON is none of these.
SLOT = re.compile(
    r"\{%.*?%\}|\{\{-?\s*[A-Za-z_][^{}\n]*\}\}|\$?\{(?:\w[\w.\[\]]*)?(?:![rsa])?(?::[^{}\s\"']*)?\}"
    r"|\$[A-Za-z_]\w*|%\(\w+\)[\d.]*[sdrf]|(?<![\w%])%[sd]\b"
)
_BY_POSITION = ("{}", "%s", "%d")


def slots_in(text: str) -> list[str]:
    """Each placeholder once, but for those that are filled by position."""
    counts = Counter(SLOT.findall(text))
    return sorted(slot for slot, count in counts.items() for _ in range(count if slot in _BY_POSITION else 1))


@dataclass(frozen=True, kw_only=True)
class Function(Version):
    noun = "Python function"
    text_noun = "prompt"

    prompts: dict[str, str]
    entry: str  # file.py:name
    source: str  # the digest of `files`
    files: dict[str, str]  # so that a served version can be run as the control after its code has changed

    @property
    def texts(self) -> Texts:
        return {name: Text(text) for name, text in self.prompts.items()}

    def _with_texts(self, texts: Texts) -> Self:
        if any(text.demos for text in texts.values()):
            raise ValueError("a function's prompts take no demos")
        return replace(self, prompts={name: texts[name].instructions for name in self.prompts})

    @property
    def editable(self) -> Document:
        return {"prompts": self.prompts}

    def texts_in(self, editable: Any) -> Texts:
        match editable:
            case {"prompts": dict(prompts)} if len(editable) == 1:
                return {name: Text(text) for name, text in prompts.items()}
        raise ValueError('expected only a text for each name under "prompts"')

    @property
    def takes_demos(self) -> bool:
        """Only the code knows where a prompt's words go in a request, or whether they are read as a template."""
        return False

    def demos_from(self, labelled: Values) -> dict[str, Values]:
        return {}

    @property
    def code(self) -> Mapping[str, str]:
        return self.files

    @property
    def slots(self) -> dict[str, list[str]]:
        return {name: slots_in(text) for name, text in self.prompts.items()}

    @property
    def interface(self) -> object:
        return super().interface, self.entry, self.prompts.keys()

    @property
    def shape(self) -> object:
        return super().shape, self.slots

    @property
    def lines(self) -> list[str]:
        return [f"function: {self.entry}", *super().lines]

    def _validate_own(self) -> None:
        validate_files(self.entry, self.files, self.source)
        if not self.prompts or not all(map(PROMPT_NAME.fullmatch, self.prompts)) or self.template:
            raise ValueError("a function has at least one prompt, each named with letters, digits, - and _")
        if self.entry.rpartition(":")[0] not in self.files:
            raise ValueError(f"the task's folder lacks the file of {self.entry}")
