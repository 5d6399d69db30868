"""A promptfoo config and the data files beside it. Nothing that it points to is run or fetched."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from holdgate import files
from holdgate.artifact.outputs import as_text, is_blank
from holdgate.data.paths import ABSENT, value_at
from holdgate.data.table import read_table
from holdgate.errors import InputError
from holdgate.project.strict_yaml import Document

FILE = "file://"
STRUCTURED, TEXT = (".yaml", ".yml", ".json"), (".txt", ".md", ".j2")
_SHEETS = (".csv", ".tsv", ".xlsx")
_TYPES = (
    r"i?contains(-\w+)?|equals|regex|starts-with|is-[\w-]+|llm-rubric|grade|javascript|fn|eval|python|ruby|webhook"
    r"|similar|factuality|model-graded-[\w-]+|answer-relevance|context-[\w-]+|g-eval|classifier|moderation|guardrails"
    r"|cost|latency|levenshtein|perplexity(-score)?|rouge-n|bleu|gleu|meteor|select-best|finish-reason|word-count"
)
_TYPED = re.compile(rf"(?s)(?P<type>(not-)?({_TYPES}))(\([\d.]+\))?(:(?P<value>.*))?")


class NotCarried(Exception):
    """Why something stays behind."""


@dataclass
class Config:
    path: Path
    left: Counter[str] = field(default_factory=Counter)  # all that is not carried over, and why

    def __post_init__(self) -> None:
        data = _merged(Document.read(self.path).data)
        self.data: dict[str, Any] = data if isinstance(data, dict) else {"tests": data}
        if "tests" not in self.data:
            raise InputError(f"{self.path}: expected a promptfoo config with `tests`, found {list(self.data)[:10]}.")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Its keys take many forms each, and any of them may hold a value of the wrong kind."""
        try:
            yield
        except (TypeError, AttributeError, ValueError, LookupError) as error:
            raise InputError(
                f"{self.path}: a prompt, provider or assertion is not of a form that promptfoo takes ({error}). "
                "Check it with `promptfoo validate`."
            ) from None

    def files(self, pointer: str, suffixes: tuple[str, ...]) -> list[Path]:
        """Data files under the config's folder. A config may be a stranger's, and its rows get committed."""
        name, folder = pointer.removeprefix(FILE), self.path.absolute().parent.resolve()
        if re.match(r"[\w+-]{2,}:", name):
            raise NotCarried("holdgate runs and fetches nothing that a config points to")
        if Path(name).suffix.lower() not in suffixes:
            raise NotCarried(f"holdgate runs no code, and here reads only {', '.join(suffixes)}")
        is_outside = Path(name).is_absolute() or ".." in Path(name).parts
        found = [] if is_outside else sorted(folder.glob(name)) if "*" in name else [folder / name]
        inside = [each.resolve().relative_to(folder) for each in found if each.resolve().is_relative_to(folder)]
        if is_outside or len(inside) < len(found) or any(x.startswith(".") for each in inside for x in each.parts):
            raise NotCarried("it is hidden, or outside the config's folder. Copy it under that folder")
        if not found:
            raise InputError(f"{self.path}: no file matches {pointer}.")
        return found

    def value(self, given: Any) -> Any:
        """With a `file://` or a `$ref` to another part of the config replaced by what is there."""
        if isinstance(given, dict) and "$ref" in given:
            steps = str(given["$ref"]).split("/")
            if steps[0] != "#" or (given := value_at(self.data, steps[1:])) is ABSENT:
                raise NotCarried("its $ref leads to nothing within the config")
        if not (isinstance(given, str) and given.startswith(FILE)):
            return given
        path = self.files(given, (*STRUCTURED, *TEXT))[0]
        return _structure(path) if path.suffix.lower() in STRUCTURED else text_of(path)

    def tests(self) -> Iterator[tuple[str, Any]]:
        """Each with its place."""
        for number, given in enumerate(listed(self.data["tests"]), 1):
            pointer = given.get("path") if isinstance(given, dict) else given
            if not isinstance(pointer, str):
                yield f"{self.path}, test {number}", given
                continue
            try:
                for path in self.files(pointer, (*STRUCTURED, *_SHEETS, ".jsonl")):
                    yield from _tests_in(path)
            except NotCarried as cause:
                self.left[f"the tests in {brief(pointer)}: {cause}"] += 1


def listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def brief(value: object) -> str:
    text = " ".join(as_text(value).split())
    return text if len(text) <= 70 else f"{text[:67]}..."


def text_of(path: Path) -> str:
    return files.read_text(path).replace("\r\n", "\n").strip()


def _structure(path: Path) -> Any:
    return _merged(Document.read(path).data)


def _merged(value: Any) -> Any:
    """With YAML's `<<` applied."""
    if isinstance(value, list):
        return list(map(_merged, value))
    if not isinstance(value, dict):
        return value
    own = {key: _merged(each) for key, each in value.items()}
    bases = [each for each in listed(own.pop("<<", None)) if isinstance(each, dict)]
    return {key: each for base in reversed(bases) for key, each in base.items()} | own


def _tests_in(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() in STRUCTURED:
        yield from ((f"{path}, test {number}", each) for number, each in enumerate(listed(_structure(path)), 1))
        return
    # A sheet's columns are the variables, whatever they are, so its header is the first row with an `__expected`.
    has_assertions = b"__expected" in files.read_bytes(path)[:10_000].lower()
    for record in read_table(path, ["vars", "__expected"], _no_assertions if has_assertions else lambda _: []):
        yield record.place, record.cells if "vars" in record.cells else _test_in(record.cells)


def _no_assertions(header: Collection[str]) -> list[str]:
    return [] if any(name.strip().casefold().startswith("__expected") for name in header) else ["__expected"]


def _test_in(cells: dict[str, Any]) -> dict[str, Any]:
    expected = [as_text(cell) for name, cell in cells.items() if name.startswith("__expected") and not is_blank(cell)]
    return {
        "vars": {name: cell for name, cell in cells.items() if not name.startswith("__")},
        "assert": list(map(_assertion_in, expected)),
        "options": {key: cells[f"__{key}"] for key in ("prefix", "suffix") if cells.get(f"__{key}")},
        "metadata": {name.partition(":")[2]: cell for name, cell in cells.items() if name.startswith("__metadata:")},
    }


def _assertion_in(cell: str) -> dict[str, Any]:
    if not (found := _TYPED.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell.strip()}
    kind, value = "llm-rubric" if found["type"] == "grade" else found["type"], (found["value"] or "").strip()
    is_a_list = kind.endswith(("-any", "-all"))
    return {"type": kind, "value": [each.strip() for each in value.split(",")] if is_a_list else value or None}
