"""What a change touches, read from git as data, and whether it may touch those things together."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from holdgate import files
from holdgate.data.images import is_stored
from holdgate.errors import HoldgateError, InputError, UnavailableError
from holdgate.execute.kinds import kind_of
from holdgate.project.github_files import OWNERS_FILES
from holdgate.project.layout import NOT_SOURCE, POLICY_FILE, PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.strict_yaml import Document
from holdgate.store.git import git

PROTECTED = (POLICY_FILE, "holdgate.pub", "evals/", "artifacts/", "promote.py")
_PROTECTED_IN_REPOSITORY = (".github/", ".gitlab-ci.yml", ".gitlab/CODEOWNERS", *OWNERS_FILES)
_FOR_THE_OPTIMIZER = NOT_SOURCE - {PROMPT_FILE}


@dataclass(frozen=True)
class Change:
    project: ProjectConfig
    base: str
    head: str = "HEAD"
    is_direct: bool = False  # whether it is measured from `base` itself, and not from where the two parted

    @cached_property
    def paths(self) -> list[str]:
        """Those inside the project, from its root."""
        return self._touched("--relative")

    def _touched(self, scope: str) -> list[str]:
        """Without rename detection, so that moving a file away counts as touching it."""
        if self.base.startswith("-"):
            raise InputError(f"{self.base!r} is not a commit.")
        span = f"{self.base}{'..' if self.is_direct else '...'}{self.head}"
        names = git(self.project.root, "diff", "--name-only", "--no-renames", scope, "-z", span)
        return names.decode(errors="replace").split("\0")[:-1]

    def file(self, name: str, commit: str) -> Document | None:
        try:
            return Document(Path(name), files.decode(git(self.project.root, "show", f"{commit}:./{name}"), Path(name)))
        except UnavailableError:
            return None

    def of(self, task: TaskConfig) -> set[str]:
        return {
            path.removeprefix(f"compile/{task.name}/")
            for path in self.paths
            if path.startswith(f"compile/{task.name}/")
        }

    def edits_prompt(self, task: TaskConfig) -> bool:
        touched = {path for path in self.of(task) - _FOR_THE_OPTIMIZER if not is_stored(path)}
        return bool(touched) if kind_of(task).has_code else PROMPT_FILE in touched

    def refuse_mixing(self) -> None:
        """A task that the change adds or removes is exempt: nothing is gated for it, so there is no verdict to bend."""
        prompts = [
            path
            for path in self.paths
            if path.startswith("compile/")
            and path.rpartition("/")[2] not in _FOR_THE_OPTIMIZER
            and not is_stored(path)
            and all(self.file(f"{'/'.join(path.split('/')[:2])}/{PROMPT_FILE}", at) for at in (self.base, self.head))
        ]
        protected = [path for path in self.paths if path.startswith(PROTECTED)]
        protected += [path for path in self._touched("--no-relative") if path.startswith(_PROTECTED_IN_REPOSITORY)]
        protected += [f"the invariants in {path}" for path in prompts if self._drops_an_invariant(path)]
        if prompts and protected:
            raise InputError(
                f"This change touches a prompt ({prompts[0]}) together with what judges it "
                f"({', '.join(protected[:5])}). "
                "Split it: merge the change of rules first, and then propose the prompt."
            )

    def _drops_an_invariant(self, path: str) -> bool:
        """While also changing the text. Changing the invariants alone is a change of rules, for review."""
        try:
            before, after = (
                self.file(path, commit) if path.endswith(PROMPT_FILE) else None for commit in (self.base, self.head)
            )
            if before is None or after is None:
                return False
            old, new = dict(before.data), dict(after.data)
            return not set(old.pop("invariants", None) or ()) <= set(new.pop("invariants", None) or ()) and old != new
        except (HoldgateError, TypeError, ValueError):
            return False  # a malformed file is refused by whatever reads it
