"""A project and its tasks: their policy, and where each file lives."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

from holdgate import files
from holdgate.artifact.outputs import Output
from holdgate.data import images
from holdgate.data.rows import Fields, Row
from holdgate.data.table import parse_json_lines
from holdgate.errors import InputError
from holdgate.labels.weights import check_weighed_tools
from holdgate.project.policy import ModelPolicy, Policy, TaskPolicy, read_policy
from holdgate.project.strict_yaml import Document
from holdgate.store.backends import Store, open_store
from holdgate.store.events import Serving
from holdgate.store.history import History, Recent

POLICY_FILE, PROMPT_FILE = "holdgate.yaml", "prompt.yaml"
JUDGE_FILE, JUDGE_LABELS, RULES_FILE = "judge.yaml", "judge-labels.jsonl", "rules.txt"
METRIC_FILE = "metric.py"
MODEL_LABELLED = "model-labelled"  # a set of rows, as train and dev are
NOT_SOURCE = {PROMPT_FILE, JUDGE_FILE, "train.jsonl", "dev.jsonl", f"{MODEL_LABELLED}.jsonl", METRIC_FILE, RULES_FILE}

_last_read: dict[str, tuple[object, list[Row]]] = {}


@lru_cache(maxsize=4)
def _policy_in(path: Path, text: str) -> Policy:
    """Each step of a command reads the file anew, and YAML is slow to parse."""
    return read_policy(Document(path, text))


@dataclass(frozen=True)
class ProjectConfig:
    root: Path
    policy: Policy

    @classmethod
    def read(cls, root: Path) -> Self:
        return cls(root, _policy_in(path := root / POLICY_FILE, files.read_text(path)))

    @staticmethod
    def root_above(start: Path) -> Path:
        start = start.resolve()
        for folder in (start, *start.parents):
            if (folder / POLICY_FILE).exists():
                return folder
        raise InputError(f"No {POLICY_FILE} in {start} or above it. Run `holdgate init` to start a project.")

    def task(self, name: str) -> "TaskConfig":
        if name not in self.policy.tasks:
            known = ", ".join(self.policy.tasks) or "none; make one with `holdgate add`"
            raise InputError(f"{POLICY_FILE} has no task {name!r}. Its tasks: {known}.")
        return TaskConfig(self, name, self.policy.tasks[name])

    def tasks(self, only: str | None = None) -> list["TaskConfig"]:
        return [self.task(name) for name in ([only] if only else self.policy.tasks)]

    @property
    def policy_file(self) -> Path:
        return self.root / POLICY_FILE

    @property
    def trust_file(self) -> Path:
        return self.root / "holdgate.pub"

    @cached_property
    def store(self) -> Store:
        return open_store(self.policy.store, self.root)

    @property
    def heldout(self) -> Path:
        return self.root / "evals" / "heldout"

    @property
    def grader(self) -> Path:
        return self.heldout / "grader"

    @property
    def workspace(self) -> Path:
        """Caches and candidates: private to this checkout, and safe to delete."""
        return self.root / ".holdgate"

    def open_workspace(self) -> Path:
        if not (self.workspace / ".gitignore").exists():
            self.workspace.mkdir(exist_ok=True)
            self.workspace.chmod(0o700)
            files.write(self.workspace / ".gitignore", b"*\n")
        return self.workspace


@dataclass(frozen=True)
class TaskConfig:
    project: ProjectConfig
    name: str
    policy: TaskPolicy

    @cached_property
    def outputs(self) -> dict[str, Output]:
        return {name: spec.output for name, spec in self.policy.outputs.items()}

    @cached_property
    def fields(self) -> Fields:
        policy = self.policy
        return Fields(
            policy.inputs, self.outputs, policy.input_types, policy.needs_references, self.shelf, policy.columns
        )

    @property
    def shelf(self) -> images.Folder:
        """The pictures of the training and dev rows."""
        return images.Folder(self.folder / images.FOLDER)

    @property
    def model(self) -> ModelPolicy:
        return self.project.policy.models[self.model_entry]

    @cached_property
    def model_entry(self) -> str:
        """The one that policy names, unless a promotion has moved the task off it, and policy still names the same."""
        models = self.project.policy.models
        if len(models) == 1:
            return self.policy.model
        served = (recent := self.recent()).last(Serving)
        if served is None or served.instead_of != self.named_model_digest:
            return self.policy.model
        version = recent.version(served)
        return next((name for name, model in models.items() if model.runs(version)), self.policy.model)

    @property
    def named_model(self) -> ModelPolicy:
        return self.project.policy.models[self.policy.model]

    @property
    def named_model_digest(self) -> str:
        return files.digest_of([self.policy.model, self.named_model.settings])

    @property
    def reflection_model(self) -> ModelPolicy:
        return self.project.policy.models.get(self.policy.reflection_model or "reflection", self.model)

    @property
    def folder(self) -> Path:
        """All that the optimizer may see."""
        return self.project.root / "compile" / self.name

    def file(self, name: str) -> Path:
        """A file of `folder`. A link out of it could hand the optimizer held-out rows or a key."""
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder):
            raise InputError(f"{path} is a link that leads out of {self.folder}. Put a real file there.")
        if name in (METRIC_FILE, JUDGE_FILE):
            refuse_link(path)
        return path

    @property
    def cases_file(self) -> Path:
        return self.project.heldout / self.name / "cases.jsonl"

    @property
    def lock_file(self) -> Path:
        return self.cases_file.with_name("lock.json")

    @property
    def removal_mark(self) -> Path:
        """It is there from a `remove` until the next `rotate`, and carries the count of attempts over a new `add`."""
        return self.cases_file.with_name("removed") / "not-renewed"

    @property
    def workspace(self) -> Path:
        return self.project.workspace / "tasks" / self.name

    @property
    def last_cycle_file(self) -> Path:
        return self.workspace / "last-cycle.json"

    def history(self) -> History:
        return History(self.project.store, self.name, self.project.trust_file, self.workspace)

    def recent(self) -> Recent:
        return Recent(self.project.store, self.name, self.project.trust_file, self.workspace)

    @property
    def has_rows(self) -> bool:
        """Not if it was added from its request alone."""
        return any(self.cases_file.parent.glob("*.json*")) or (self.folder / "train.jsonl").exists()

    def require_rows(self) -> None:
        if not self.has_rows:
            raise InputError(
                f"{self.name} has no rows yet. Run `holdgate add {self.name} --data FILE`, or gate it with --traffic."
            )

    def rows(self, side: str) -> list[Row]:
        """The `train` or `dev` rows. Each step of a command asks anew, so they are parsed again only if changed."""
        path = self.file(f"{side}.jsonl")
        if not path.exists():
            self.require_rows()
        data = files.read_bytes(path)
        known, rows = _last_read.get(side, (None, []))  # read once, since another thread may ask for another task's
        if known != (key := (path, files.digest(data), self.fields)):
            rows = self.fields.rows(parse_json_lines(data, path, self.fields.required))
            _last_read[side] = key, rows
        return rows

    def visible_rows(self) -> list[Row]:
        """All that a search may have seen, and so no gate may take as evidence."""
        return self.rows_if_any("train") + self.rows_if_any("dev") + self.model_labelled_rows()

    def model_labelled_rows(self) -> list[Row]:
        """Inputs from traffic with the served version's answers, which only `--cheaper` learns from."""
        return self.rows(MODEL_LABELLED) if self.file(f"{MODEL_LABELLED}.jsonl").exists() else []

    def rows_if_any(self, side: str) -> list[Row]:
        """For what a task with no labelled row can do too."""
        return self.rows(side) if self.has_rows else []

    def check_weights(self) -> None:
        if self.policy.weights:
            check_weighed_tools(self.policy.weights, self.outputs, self.visible_rows())

    def standing_rules(self) -> list[str]:
        path = self.file(RULES_FILE)
        return [line.strip() for line in files.read_text(path).splitlines() if line.strip()] if path.exists() else []


def retired_in(folder: Path) -> list[Path]:
    """The earlier sets in a task's held-out folder, by the names that they have when not sealed."""
    return sorted({path.with_name(path.name.removesuffix(".age")) for path in folder.glob("retired/[!.]*.jsonl*")})


def refuse_link(path: Path) -> None:
    """For what decides a score. Left out, it would quietly give way to another scorer."""
    if path.is_symlink():
        raise InputError(f"{path} is a symbolic link, to {path.readlink()}. Put a copy there in its place.")


def read_code(folder: Path, *, refuse_links: bool = False) -> dict[str, bytes]:
    """A folder's files by relative name. Links are left out or refused, since one could lead anywhere."""
    code = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        for path in (Path(parent, name) for name in (*folders, *names) if not name.startswith(".")):
            if refuse_links:
                refuse_link(path)
            if path.is_file() and not path.is_symlink() and not images.is_stored(path.as_posix()):
                code[path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(code.items()))
