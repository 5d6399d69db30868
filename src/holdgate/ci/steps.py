"""The trusted steps. They run the default branch's code, policy, grader and data; a pull request is only read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pydantic import ValidationError

from holdgate.api.versions import diff_of
from holdgate.artifact.codec import load_draft
from holdgate.artifact.version import Texts, Version
from holdgate.ci import github
from holdgate.ci.changes import Change
from holdgate.ci.github import GitHub, Json
from holdgate.ci.proposing import CANDIDATE, SUMMARY
from holdgate.errors import HoldgateError, InputError, NotPassedError
from holdgate.execute.kinds import kind_of
from holdgate.execute.written import load_candidate
from holdgate.gate.gate import gate
from holdgate.progress import Progress
from holdgate.project.candidates import save_candidate
from holdgate.project.layout import PROMPT_FILE, ProjectConfig, TaskConfig
from holdgate.project.prompt import read_prompt, write_text_of
from holdgate.publish import promote as publishing
from holdgate.report import markdown
from holdgate.report.summary import Summary
from holdgate.search.compile import Compilation
from holdgate.store.folder import Folder
from holdgate.store.git import git

ASK = "/holdgate gate"
_ASK_NEXT = f"a maintainer comments `{ASK}` to judge it on the held-out set, which spends one attempt."
_NEXT = {
    "pass": "merge. These very bytes are then published, if the served version is still the one that they beat.",
    "hold": "push a better candidate, or bring more held-out rows. Each further attempt is held to a stricter level.",
    "reject": "push a fix. The next preview runs by itself.",
    "invalid": f"once the cause is mended, comment `{ASK}` again. It resumes as the same attempt.",
}
_STATES = {"pass": "success", "invalid": "error"}
_EXIT_CODES = {"success": 0, "pending": 0, "failure": 1, "error": 3}


@dataclass(frozen=True)
class Told:
    state: str
    text: str

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.state]


_NOT_ASKED = Told("success", "That comment is not a maintainer asking for the gate.")


def next_step(summary: Summary) -> str:
    if summary.source in ("preview", "checks"):
        return _NEXT["reject"] if summary.verdict.verdict == "reject" else _ASK_NEXT
    return _NEXT[summary.verdict.verdict]


class Steps:
    def __init__(self, project: ProjectConfig, progress: Progress) -> None:
        self._project, self._progress = project, progress
        self._github, self._event = GitHub(), github.event()

    def comment(self) -> Told:
        """After a preview. Its figures come from the pull request's own job; the diff is made here."""
        commit = self._event["workflow_run"]["head_sha"]
        pull = next((each for each in self._github.open_pulls() if each["head"]["sha"] == commit), None)
        if pull is None:
            return Told("success", "No open pull request ends at this commit any more.")
        with self._telling_errors(pull):
            change, handed_on = self._checked_change(pull), self._github.handed_on(commit)
            candidates = list(self._candidates(change, handed_on))
            if candidates and all(publishing.proposed(task.history(), commit) for task, _ in candidates):
                return Told("success", "This commit has passed the held-out gate already.")
            summaries = [self._previewed(task, candidate, handed_on) for task, candidate in candidates]
        if not summaries:
            self._github.set_status(pull, "success", "No prompt changes")
            return Told("success", "No prompt changes.")
        if any(each.verdict.verdict == "reject" and each.source == "checks" for each in summaries):
            return Told("success", self._tell(pull, "failure", "A free check failed", summaries).text)
        return self._tell(pull, "pending", f"Waiting for {ASK}", summaries)

    def gate(self) -> Told:
        if not self._is_asked():
            return _NOT_ASKED
        pull, summaries = self._github.pull(self._event["issue"]["number"]), []
        with self._telling_errors(pull):
            self._refuse_folder_store()
            change, commit = self._checked_change(pull), pull["head"]["sha"]
            for task, candidate in self._candidates(change, self._github.handed_on(commit)):
                written = self._written_in(change, task)
                summaries.append(gate(task, save_candidate(task, candidate), self._progress, written=written).summary)
                if summaries[-1].verdict.verdict == "pass":
                    publishing.propose(task, candidate, commit)
            if not summaries:
                raise InputError("This pull request has no candidate to judge.")
        return self._tell_verdicts(pull, summaries)

    def publish(self) -> Told:
        """Publish what passed for the pull requests that this push merged, without grading again."""
        if "issue" in self._event:  # a new gate, asked for after the merge
            if not self._is_asked():
                return _NOT_ASKED
            pulls = [self._github.pull(self._event["issue"]["number"])]
        else:
            commits = dict.fromkeys(
                [*(each["id"] for each in self._event.get("commits", ())), github.variable("GITHUB_SHA")]
            )
            pulls = list(
                {pull["number"]: pull for commit in commits for pull in self._github.pulls_of(commit)}.values()
            )
        branch = self._github.default_branch()
        told = [self._publish(pull) for pull in pulls if pull["merged_at"] and pull["base"]["ref"] == branch]
        failed = any(each.exit_code for each in told)
        return Told(
            "failure" if failed else "success",
            "\n".join(each.text for each in told if each.text) or "Nothing to publish.",
        )

    def improve(self) -> Told:
        """Compile each served task. Only a good preview is worth an attempt, and only a pass a pull request."""
        self._refuse_folder_store()
        waiting, lines = {pull["head"]["ref"].rpartition("/")[0] for pull in self._github.open_pulls()}, []
        for task in self._project.tasks():
            if f"holdgate/{task.name}" in waiting or not task.history().served:
                lines.append(f"{task.name}: skipped; nothing is served yet, or its last pull request is still open.")
                continue
            path = Compilation(task, task.policy.compile, self._progress).run().candidate
            summary = gate(task, path, self._progress, preview=True).summary
            if summary.verdict.verdict == "pass":
                summary = gate(task, path, self._progress).summary
            if summary.verdict.verdict == "pass":
                self._open_pull(task, load_candidate(task, path), summary)
            else:
                github.add_to_job_summary(markdown.section(summary))
            lines.append(summary.in_one_line)
            if summary.verdict.verdict == "invalid":
                return Told("error", "\n".join(lines))
        return Told("success", "\n".join(lines))

    def _is_asked(self) -> bool:
        comment = self._event["comment"]
        return comment["body"].strip() == ASK and self._github.may_write(comment["user"]["login"])

    def _publish(self, pull: Json) -> Told:
        lines, state_now = [], "success"
        for task in self._project.tasks():
            if candidate := publishing.proposed(task.history(), pull["head"]["sha"]):
                try:
                    done = publishing.promote(task, save_candidate(task, candidate), self._progress)
                    what = "is now in shadow" if done.action == "shadow" else f"is published as version {done.version}"
                    lines.append(f"**{markdown.text(task.name)}** {what}.")
                except (InputError, NotPassedError) as error:
                    state_now = "failure"
                    cause = markdown.text(str(error).partition(" Run `holdgate gate")[0])
                    lines.append(
                        f"**{markdown.text(task.name)}** is not published. {cause} "
                        f"A new gate is needed: comment `{ASK}`."
                    )
        if lines:
            self._github.comment(pull, "\n\n".join(lines), keep=True)
            github.add_to_job_summary("\n\n".join(lines))
        return Told(state_now, "\n".join(lines))

    def _open_pull(self, task: TaskConfig, candidate: Version, summary: Summary) -> None:
        root, branch = self._project.root, f"holdgate/{task.name}/{candidate.digest[:12]}"
        title, prompt = f"Improve the prompt of {task.name}", str(task.file(PROMPT_FILE))
        start = git(root, "rev-parse", "HEAD").decode().strip()
        write_text_of(candidate, task)
        git(root, "commit", "--quiet", "--allow-empty", "--no-verify", "-m", title, "--", prompt)
        commit = git(root, "rev-parse", "HEAD").decode().strip()
        git(root, "reset", "--quiet", "--keep", start)
        git(root, "push", "--quiet", "--force", "origin", f"{commit}:refs/heads/{branch}")
        publishing.propose(task, candidate, commit)
        body = "The scheduled compile found this prompt, and it passed the held-out gate. Merging publishes it."
        pull = self._github.open_pull(branch, self._github.default_branch(), title, body)
        self._tell_verdicts(pull, [summary])

    def _refuse_folder_store(self) -> None:
        if isinstance(self._project.store, Folder):
            raise InputError(
                "The store is a folder, so this job would forget the attempt. Run `holdgate ci setup` first."
            )

    def _checked_change(self, pull: Json) -> Change:
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        git(self._project.root, "fetch", "--quiet", "--no-tags", "origin", f"refs/pull/{int(pull['number'])}/head")
        if not re.fullmatch(r"[0-9a-f]{40,64}", head):
            raise InputError("The pull request's head is not a commit.")
        change = Change(self._project, base, head)
        change.refuse_mixing()
        return change

    def _candidates(self, change: Change, handed_on: dict[str, bytes]) -> Iterator[tuple[TaskConfig, Version]]:
        for task in self._project.tasks():
            data, history = handed_on.get(CANDIDATE.format(task.name)), task.history()
            # What has passed for this commit comes first: a later preview's bytes would cost another attempt.
            candidate = publishing.proposed(history, change.head)
            if data and not candidate:
                candidate = load_draft(data, "The preview's candidate")
            if candidate and history.served:
                if candidate.task != task.name:
                    raise InputError(f"The candidate for {task.name} names another task.")
                if candidate.behaviour != history.version(history.served).behaviour:
                    yield task, candidate
            elif history.served and change.edits_prompt(task):
                raise InputError(
                    f"The preview handed on no candidate for {task.name}. See that job's log, or run it again."
                )

    def _written_in(self, change: Change, task: TaskConfig) -> Texts | None:
        """What a person wrote in the pull request, which `freedom` measures a candidate against."""
        document = None if kind_of(task).has_code else change.file(f"compile/{task.name}/{PROMPT_FILE}", change.head)
        return read_prompt(task, document).texts if document else None

    def _previewed(self, task: TaskConfig, candidate: Version, handed_on: dict[str, bytes]) -> Summary:
        history = task.history()
        try:
            summary = Summary.model_validate_json(handed_on.get(SUMMARY.format(task.name), b""))
            _ = summary.facts
        except (ValidationError, KeyError, TypeError, ValueError):
            raise InputError(f"The preview handed on no readable summary for {task.name}.") from None
        made_here = {
            "task": task.name,
            "source": "checks" if summary.source == "checks" else "preview",  # it may not pose as the real gate
            "diff": diff_of(history.version(history.require_served()), candidate)
            if summary.verdict.verdict != "reject" or summary.source != "checks"
            else "",
        }
        return summary.model_copy(update=made_here)

    def _tell_verdicts(self, pull: Json, summaries: list[Summary]) -> Told:
        worst = next((each for each in summaries if each.verdict.verdict != "pass"), summaries[0])
        return self._tell(pull, _STATES.get(worst.verdict.verdict, "failure"), worst.verdict.reason, summaries)

    def _tell(self, pull: Json, status: str, description: str, summaries: list[Summary]) -> Told:
        room = 4 * markdown.MAX_DIFF // max(4, len(summaries))
        sections = [markdown.section(summary, next_step(summary), room) for summary in summaries]
        body = "\n\n".join([*sections, f"<sub>For commit {pull['head']['sha'][:12]}.</sub>"])
        self._github.comment(pull, body)
        self._github.set_status(pull, status, description)
        github.add_to_job_summary(body)
        return Told(status, "\n".join(each.in_one_line for each in summaries))

    @contextmanager
    def _telling_errors(self, pull: Json) -> Iterator[None]:
        try:
            yield
        except HoldgateError as error:
            self._github.comment(pull, f"### holdgate could not go on\n\n{markdown.text(str(error))}")
            self._github.set_status(pull, "failure", str(error))
            raise
