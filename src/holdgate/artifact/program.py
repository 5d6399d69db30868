"""What a version holds of a program, as plain data and never a pickle, and the rules that it runs by."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, get_args

from holdgate import files

Adapter = Literal["xml", "chat", "json"]
MAX_SOURCE_BYTES = 4 * 2**20
MAX_CALLS_A_ROW = 50
OWN_MODEL = (
    "The program uses a model of its own, and a version is graded and served with the task's model alone. "
    "Remove the dspy.LM, or vary its settings with `dspy.settings.lm.copy(...)`"
)
OWN_ADAPTER = (
    "The program gives a row's data to an adapter of its own, which would send an image or an object as text. "
    "Declare the types of `forward`'s parameters, or set `adapter` in holdgate.yaml instead"
)
NETWORK = (
    "The program or one of its tools tried to use the network, and the sandbox has none. "
    "Make the tool pure, or replay its answers with `holdgate.recorded`"
)
OTHER_ROUTE = (
    "The function called the provider at a route other than /chat/completions and /responses, such as for "
    "embeddings or files. Replay that step with `holdgate.recorded`"
)


def is_broken(crashed: int, answered: int, rows: int) -> bool:
    """A program that crashed on every row, leaving aside a few on which the model gave it nothing to work with."""
    return not answered and crashed > rows / 2


def source_digest(texts: dict[str, str]) -> str:
    return files.digest_of({name: files.digest(text.encode()) for name, text in texts.items()})


def validate_files(entry: str, texts: dict[str, str], source: str) -> None:
    if not all(isinstance(text, str) for text in (entry, *texts, *texts.values())):
        raise ValueError("the program's entry and files must be text")
    if any(PurePosixPath(name).is_absolute() or ".." in name.split("/") or "\0" in name for name in texts):
        raise ValueError("the program's files must lie inside its folder")
    if source != source_digest(texts):
        raise ValueError("the program's digest is wrong")


@dataclass(frozen=True)
class Program:
    """A DSPy program."""

    entry: str  # file.py:name
    source: str  # the digest of `files`
    adapter: Adapter
    dspy: str
    fields: dict[str, dict[str, list[str]]]  # each predictor's inputs and outputs
    files: dict[str, str]  # so that a served version can be run as the control after its code has changed

    def validate(self) -> None:
        validate_files(self.entry, self.files, self.source)
        if not isinstance(self.dspy, str) or self.adapter not in get_args(Adapter):
            raise ValueError("the program's dspy version or adapter is wrong")
        if any(each.keys() != {"inputs", "outputs"} for each in self.fields.values()):
            raise ValueError("each predictor must list its inputs and outputs")

    def field_names(self, predictor: str) -> list[str]:
        return [*self.fields[predictor]["inputs"], *self.fields[predictor]["outputs"]]
