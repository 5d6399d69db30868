"""Labels that later rows bring, and that the task's settings must then list."""

from collections.abc import Sequence
from dataclasses import dataclass

from holdgate import files
from holdgate.artifact import body as bodies
from holdgate.artifact.outputs import as_text, is_blank, label_key
from holdgate.artifact.schemas import branches
from holdgate.data.infer import MAX_LABELS
from holdgate.data.rows import normalise
from holdgate.data.table import Record
from holdgate.errors import InputError
from holdgate.project.layout import PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.policy import read_policy
from holdgate.project.prompt import has_request, read_prompt
from holdgate.project.request import Request
from holdgate.project.strict_yaml import Document
from holdgate.project.yaml_edit import with_more_items


@dataclass(frozen=True)
class Widened:
    task: TaskConfig
    labels: dict[str, list[str]]  # the new ones, by output
    policy_text: str

    def write(self) -> None:
        if self.labels:
            files.write(self.task.project.policy_file, self.policy_text.encode())


def with_new_labels(task: TaskConfig, records: Sequence[Record]) -> Widened:
    found = {name: _new(task, name, records) for name, output in task.outputs.items() if output.type == "enum"}
    labels, document = {name: each for name, each in found.items() if each}, Document.read(task.project.policy_file)
    for name, values in labels.items():
        document = with_more_items(document, ("tasks", task.name, "outputs", name, "values"), values)
    widened = ProjectConfig(task.project.root, read_policy(document)).task(task.name)
    return Widened(widened, labels, document.text)


def _new(task: TaskConfig, name: str, records: Sequence[Record]) -> list[str]:
    values = task.outputs[name].values
    known, usual = set(map(label_key, values)), {normalise(label): label for label in values}
    new: list[str] = []
    allowed = _allowed_by_the_request(task, name)
    for record in records:
        if is_blank(cell := record.cells.get(name)) or label_key(label := as_text(cell).strip()) in known:
            continue
        if (key := normalise(label)) and usual.setdefault(key, label) != label:
            raise InputError(
                f"{record.place}: {name} is {label!r}, and elsewhere {usual[key]!r}. Write it one way or, if they "
                "differ, list it among the output's `values` in holdgate.yaml."
            )
        if len(new) == MAX_LABELS:
            raise InputError(
                f"{record.place}: {name} has over {MAX_LABELS} labels that the task lacks. If its answers are free "
                "text, give it `type: text` and no `values` in holdgate.yaml."
            )
        if allowed and label_key(label) not in allowed:
            raise InputError(
                f"{record.place}: {name} is {label!r}, which the request's schema does not allow. "
                f"Add it to that `enum` in {task.file(PROMPT_FILE)} first."
            )
        known.add(label_key(label))
        new.append(label)
    return sorted(new)


def _allowed_by_the_request(task: TaskConfig, name: str) -> set[str]:
    """Empty if any label is."""
    body = read_prompt(task).body if has_request(task) else None
    schema = (Request("", "", body, "").answer_schema if body else None) or {}
    offered = branches([bodies.properties_of(schema).get(name, {})], schema)
    return {label_key(as_text(value)) for each in offered for value in each.get("enum", ())}
