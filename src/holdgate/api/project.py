"""`Project`: the commands that are not about one task."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, cast

from holdgate.api.options import CompileOptions
from holdgate.api.task import Task
from holdgate.artifact.outputs import OutputType
from holdgate.data.table import Table
from holdgate.errors import InputError
from holdgate.progress import Progress, Terminal
from holdgate.project.layout import ProjectConfig
from holdgate.results.changes import RanMany
from holdgate.results.inspection import Log, Snapshot, Status, Verified
from holdgate.results.live import Audit, CycledMany
from holdgate.results.setup import Diagnosis, Initialised, Keys, Removed
from holdgate.results.upkeep import Merged
from holdgate.store.trust import ROLES

if TYPE_CHECKING:
    from holdgate.review.app import Review


class Project:
    """A folder with a holdgate.yaml, found from `folder` upwards. Its files are read anew at each call.

    With `progress=False`, nothing is written to standard error.
    """

    initialised: Initialised | None = None  # what `init` wrote, if it made this object

    def __init__(self, folder: str | os.PathLike[str] = ".", *, progress: bool | Progress = True) -> None:
        self.root = ProjectConfig.root_above(Path(folder))
        self.progress = progress if isinstance(progress, Progress) else Terminal() if progress else Progress()

    def __repr__(self) -> str:
        return f"Project({str(self.root)!r})"

    @classmethod
    def init(
        cls,
        folder: str | os.PathLike[str] = ".",
        *,
        model: str | None = None,
        api_base: str | None = None,
        api_key_env: str | None = None,
        progress: bool | Progress = True,
    ) -> Self:
        """Write an empty project. Without `model`, the small embedded one answers."""
        from holdgate.project.scaffold import init

        root, entry = Path(folder).resolve(), {"model": model, "api_base": api_base, "api_key_env": api_key_env}
        written = init(root, {name: value for name, value in entry.items() if value is not None})
        project = cls(root, progress=progress)
        project.initialised = Initialised(root, written)
        return project

    @property
    def config(self) -> ProjectConfig:
        return ProjectConfig.read(self.root)

    @property
    def tasks(self) -> list[Task]:
        return [self._task(name) for name in self.config.policy.tasks]

    def task(self, name: str) -> Task:
        return self._task(self.config.task(name).name)

    def add(
        self,
        task: str,
        data: Table | None = None,
        *,
        inputs: str | Sequence[str] = (),
        outputs: str | Sequence[str] = (),
        prompt: str | Path | Mapping[str, str | Path] | None = None,
        request: Mapping[str, Any] | str | Path | None = None,
        rubric: str | Path | None = None,
        program: str | None = None,
        from_dspy: str | None = None,
        heldout: Table | None = None,
        types: Mapping[str, OutputType | Literal["image"]] | None = None,
        seed: int = 0,
        group: str | None = None,
        append: bool = False,
    ) -> Task:
        """Split labelled rows into a frozen task. `prompt` and `rubric` are the text itself, or a Path to it.

        With a `prompt` for each of several names, `program` is a function that takes them.
        `request` is the body of the app's own chat request, with variables in it, or the path of a JSON file with one.
        A nested column is named as `text=request.message`. With `append`, the rows join a task that exists.
        """
        from holdgate.api.add import add
        from holdgate.api.add.source import Source

        inputs, outputs = ([each] if isinstance(each, str) else list(each) for each in (inputs, outputs))
        kinds = cast("Mapping[str, OutputType]", types or {})  # `add` takes out those of images first
        source = Source(data, inputs, outputs, prompt, heldout, rubric, program, from_dspy, kinds, seed, request, group)
        added = self._task(task)
        added.added = add(self.root, task, source, self.progress, appends=append)
        return added

    def remove(self, task: str) -> Removed:
        """Take a task out of the project. Its log stays, and so apps keep what is served."""
        return self._task(task).remove()

    def run(self, *tasks: str, all: bool = False, **options: Unpack[CompileOptions]) -> RanMany:
        """Run several tasks under one set of caps, and skip those that have not changed."""
        from holdgate.api.run_many import run_many
        from holdgate.report.records import recording

        if all == bool(tasks):
            raise InputError("Name one or more tasks, or give --all. See `holdgate run --help`.")
        config = self.config
        chosen = [config.task(name) for name in dict.fromkeys(tasks)] or [
            each for each in config.tasks() if each.has_rows
        ]
        with recording(config, self.progress) as session:
            return run_many(chosen, options, session)

    def cycle(self) -> CycledMany:
        """One unattended turn for each task, one after another, so that together they keep to each model's limits."""
        from holdgate.live.cycle import cycle
        from holdgate.report.records import recording

        with recording(config := self.config, self.progress) as session:
            return CycledMany([cycle(task, session) for task in config.tasks()])

    def status(self, task: str | None = None) -> Status:
        """What is served, held-out uses left, and what the loop last read and produced."""
        from holdgate.api.status import status

        return Status([status(each) for each in self.config.tasks(task)])

    def log(self, task: str | None = None, *, all: bool = False) -> Log:
        """The last 100 entries of each signed log, or all."""
        from holdgate.api.status import log

        return log(self.config.tasks(task), all)

    def verify(self, task: str | None = None) -> Verified:
        """Check every signature, link, version and lock, and raise at the first fault."""
        from holdgate.api.verify import verify

        return Verified(True, [verify(each) for each in self.config.tasks(task)])

    def merge(self, task: str | None = None) -> Merged:
        """Make one log of what two clones wrote to a folder store, keeping the attempts of both."""
        from holdgate.api.merge import merge

        return Merged([merge(each) for each in self.config.tasks(task)])

    def doctor(self, task: str | None = None) -> Diagnosis:
        """Try the sandbox, each model, the key, the store, the lock and the grader."""
        from holdgate.api.doctor import doctor

        return doctor(self.config, task, self.progress)

    def audit(self, task: str | None = None) -> Audit:
        """Whether promotions have held up better than chance."""
        from holdgate.live.audit import audit

        return audit([each.history() for each in self.config.tasks(task)])

    def snapshot(self, out: str | os.PathLike[str]) -> Snapshot:
        """Copy what is served, verified, for an image or a static host."""
        from holdgate.api.snapshot import snapshot

        return snapshot(self.config, Path(out))

    def review(self, task: str | None = None, *, port: int | None = None) -> "Review":
        """Start the review page on loopback, and return at once. It runs until it is closed, or the process ends."""
        from holdgate.review.app import Review

        return Review(self, task, port)

    def keys(self) -> Keys:
        """Who may gate, publish and approve."""
        from holdgate.api import keys

        return keys.listing(self.config)

    def add_key(self, public: str | None = None, *, name: str | None = None, roles: Sequence[str] = ROLES) -> Keys:
        """List a key: your own, made now if need be, unless another is given."""
        from holdgate.api import keys

        keys.add(self.config, public, name, roles)
        return self.keys()

    def revoke_key(self, key: str) -> Keys:
        """Stop a key from signing. What it has signed so far still verifies."""
        from holdgate.api import keys

        keys.revoke(self.config, key)
        return self.keys()

    def _task(self, name: str) -> Task:
        return Task(self.root, name, self.progress)
