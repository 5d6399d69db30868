"""The trusted steps. They run the default branch's code, policy, grader and data; a pull request is only read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from holdgate.api import Project
from holdgate.artifact.codec import load_draft
from holdgate.artifact.diff import diff_of
from holdgate.artifact.version import Version
from holdgate.ci import github
from holdgate.ci.changes import Change
from holdgate.ci.github import GitHub, Json
from holdgate.ci.preview import CANDIDATE, SUMMARY
from holdgate.ci.proposals import passed_for
from holdgate.ci.wording import ASK, ASK_ON_TRAFFIC, UNFINISHED, section
from holdgate.errors import HoldgateError, InputError, NotPassedError
from holdgate.execute.kinds import kind_of
from holdgate.execute.written import as_proposed, load_candidate
from holdgate.heldout.cases import HeldOut
from holdgate.project.layout import PROMPT_FILE, TaskConfig
from holdgate.project.prompt import write_text_of
from holdgate.publish.passes import propose, still_passes
from holdgate.publish.publisher import PAUSED
from holdgate.report import markdown
from holdgate.report.summary import facts_of, in_one_line, read_result
from holdgate.results.changes import Gated
from holdgate.results.ci import CommitState, Told
from holdgate.store.folder import Folder
from holdgate.store.git import git

_STATES: dict[str, CommitState] = {"pass": "success", "invalid": "error", "waiting": "pending"}
_NOT_ASKED = Told("success", "That comment is not a maintainer asking for the gate.")


class Steps:
    def __init__(self, project: Project) -> None:
        self._api, self._project = project, project.config
        self._github, self._event = GitHub(), github.event()

    def comment(self) -> Told:
        """After a preview. Its figures come from the pull request's own job; the diff is made here."""
        commit, ending = (self._event["workflow_run"].get(key) for key in ("head_sha", "conclusion"))
        pull = next((each for each in self._github.open_pulls() if each["head"]["sha"] == commit), None)
        if pull is None:
            return Told("success", "No open pull request ends at this commit any more.")
        with self._telling_errors(pull):
            change, handed_on = self._checked_change(pull), self._github.handed_on(commit)
            touched = [task for task in self._project.tasks() if change.of(task)]
            if ending in ("cancelled", "timed_out") and not all(passed_for(change, task) for task in touched):
                raise InputError(UNFINISHED)
            candidates = list(self._candidates(change, handed_on))
            if candidates and self._have_passed(change, candidates):
                self._github.set_status(pull, "success", "Passed the held-out gate already")
                return Told("success", "This change has passed the held-out gate already.")
            results = [self._previewed(task, candidate, handed_on) for task, candidate in candidates]
        if not results:
            self._github.set_status(pull, "success", "No prompt changes")
            return Told("success", "No prompt changes.")
        if any(each.verdict == "reject" and each.source == "checks" for each in results):
            return Told("success", self._tell(pull, "failure", "A free check failed", results).text)
        return self._tell(pull, "pending", f"Waiting for {ASK}", results)

    def gate(self) -> Told:
        if not self._is_asked():
            return _NOT_ASKED
        pull, results = self._github.pull(self._event["issue"]["number"]), []
        on_traffic = self._event["comment"]["body"].strip() == ASK_ON_TRAFFIC
        with self._telling_errors(pull):
            self._refuse_folder_store()
            change, commit = self._checked_change(pull), pull["head"]["sha"]
            for task, candidate in self._candidates(change, self._github.handed_on(commit)):
                written = self._written_in(change, task)
                results.append(self._api.task(task.name).propose(candidate, commit, written, traffic=on_traffic))
            if not results:
                raise InputError("This pull request has no candidate to judge.")
        return self._tell_verdicts(pull, results)

    def queue(self) -> Told:
        """A merge queue tests a commit of its own, which needs the status too. Nothing is graded for it."""
        group = self._event["merge_group"]
        if not (named := re.search(r"/pr-(\d+)-[0-9a-f]+$", group["head_ref"])):
            raise InputError(f"Expected the queue's branch to name a pull request, and found {group['head_ref']}.")
        try:
            change = self._checked_change(self._github.pull(int(named[1])))
            candidates = list(self._candidates(change, self._github.handed_on(change.head)))
            told = Told("success", "Every changed prompt has passed the held-out gate")
            if not self._have_passed(change, candidates):
                told = Told("failure", f"A prompt has no pass against what is served now. Comment {ASK}")
        except HoldgateError as error:
            told = Told("failure", str(error))
        self._github.set_status({"head": {"sha": group["head_sha"]}}, told.state, told.text)
        return told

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
        merged = (pull for pull in pulls if pull["merged_at"] and pull["base"]["ref"] == branch)
        told = [each for pull in merged for each in self._publish(pull)]
        text = "\n".join(each.text for each in told) or "Nothing to publish."
        return Told("failure" if any(each.state == "failure" for each in told) else "success", text)

    def improve(self) -> Told:
        """Compile each served task. Only a good preview is worth an attempt, and only a pass a pull request."""
        self._refuse_folder_store()
        waiting, lines = {pull["head"]["ref"].rpartition("/")[0] for pull in self._github.open_pulls()}, []
        for task in self._project.tasks():
            if f"holdgate/{task.name}" in waiting or not task.history().state.served:
                lines.append(f"{task.name}: skipped; nothing is served yet, or its last pull request is still open.")
                continue
            if not HeldOut.exists(task):
                lines.append(f"{task.name}: skipped; it has no {'held-out ' if task.has_rows else ''}rows yet.")
                continue
            result = self._api.task(task.name).improve()
            if result.passed:
                self._open_pull(task, load_candidate(task, None), result)
            else:
                github.add_to_job_summary(markdown.section(result))
            lines.append(in_one_line(result))
            if result.verdict == "invalid":
                return Told("error", "\n".join(lines))
        return Told("success", "\n".join(lines))

    def _is_asked(self) -> bool:
        comment = self._event["comment"]
        return comment["body"].strip() in (ASK, ASK_ON_TRAFFIC) and self._github.may_write(comment["user"]["login"])

    def _publish(self, pull: Json) -> list[Told]:
        change = self._change(pull)
        candidates = {task.name: passed_for(change, task) for task in self._project.tasks()}
        told = [self._promote(name, candidate) for name, candidate in candidates.items() if candidate]
        if text := "\n\n".join(each.text for each in told):
            self._github.comment(pull, text, keep=True)
            github.add_to_job_summary(text)
        return told

    def _promote(self, task: str, candidate: Version) -> Told:
        name = f"**{markdown.text(task)}**"
        if self._project.policy.paused:
            return Told("failure", f"{name} is not published. {PAUSED} After the pause, comment `{ASK}`.")
        try:
            done = self._api.task(task).promote(candidate)
        except (InputError, NotPassedError) as error:
            cause = markdown.text(str(error).partition(" Run `holdgate gate")[0])
            return Told("failure", f"{name} is not published. {cause} A new gate is needed: comment `{ASK}`.")
        what = "is now in shadow" if done.action == "shadow" else f"is published as version {done.version}"
        return Told("success", f"{name} {what}.")

    def _open_pull(self, task: TaskConfig, candidate: Version, result: Gated) -> None:
        root, branch = self._project.root, f"holdgate/{task.name}/{candidate.digest[:12]}"
        title, prompt = f"Improve the prompt of {task.name}", str(task.file(PROMPT_FILE))
        start = git(root, "rev-parse", "HEAD").decode().strip()
        write_text_of(candidate, task)
        git(root, "commit", "--quiet", "--allow-empty", "--no-verify", "-m", title, "--", prompt)
        commit = git(root, "rev-parse", "HEAD").decode().strip()
        git(root, "reset", "--quiet", "--keep", start)
        git(root, "push", "--quiet", "--force", "origin", f"{commit}:refs/heads/{branch}")
        propose(task.history(), candidate, commit)
        body = "The scheduled compile found this prompt, and it passed the held-out gate. Merging publishes it."
        pull = self._github.open_pull(branch, self._github.default_branch(), title, body)
        self._tell_verdicts(pull, [result])

    def _refuse_folder_store(self) -> None:
        if isinstance(self._project.store, Folder):
            raise InputError(
                "The store is a folder, so this job would forget the attempt. Run `holdgate ci setup` first."
            )

    def _have_passed(self, change: Change, candidates: list[tuple[TaskConfig, Version]]) -> bool:
        return all(passed_for(change, task) and still_passes(task, task.history(), each) for task, each in candidates)

    def _checked_change(self, pull: Json) -> Change:
        (change := self._change(pull)).refuse_mixing()
        return change

    def _change(self, pull: Json) -> Change:
        base, head = pull["base"]["sha"], pull["head"]["sha"]
        git(self._project.root, "fetch", "--quiet", "--no-tags", "origin", f"refs/pull/{int(pull['number'])}/head")
        if not re.fullmatch(r"[0-9a-f]{40,64}", head):
            raise InputError("The pull request's head is not a commit.")
        return Change(self._project, base, head)

    def _candidates(self, change: Change, handed_on: dict[str, bytes]) -> Iterator[tuple[TaskConfig, Version]]:
        for task in self._project.tasks():
            data, history = handed_on.get(CANDIDATE.format(task.name)), task.history()
            # What has passed for this change comes first: a later preview's bytes would cost another attempt.
            candidate = passed_for(change, task)
            if data and not candidate:
                candidate = load_draft(data, "The preview's candidate")
            if candidate and history.state.served:
                if candidate.task != task.name:
                    raise InputError(f"The candidate for {task.name} names another task.")
                if candidate.behaviour != history.version(history.served).behaviour:
                    yield task, candidate
            elif history.state.served and change.edits_prompt(task):
                raise InputError(
                    f"The preview handed on no candidate for {task.name}. See that job's log, or run it again."
                )

    def _written_in(self, change: Change, task: TaskConfig) -> Version | None:
        """What a person wrote in the pull request, which `freedom` measures a candidate against."""
        document = None if kind_of(task).has_code else change.file(f"compile/{task.name}/{PROMPT_FILE}", change.head)
        return as_proposed(task, document) if document else None

    def _previewed(self, task: TaskConfig, candidate: Version, handed_on: dict[str, bytes]) -> Gated:
        history = task.history()
        try:
            facts_of(result := read_result(handed_on.get(SUMMARY.format(task.name), b"")))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"The preview handed on no readable summary for {task.name}.") from None
        was_checked_only = result.source == "checks"
        may_be_shown = not (was_checked_only and result.verdict == "reject")
        diff = diff_of(history.version(history.served), candidate) if may_be_shown else ""
        # Whatever it says, it may not pose as the real gate.
        return replace(result, task=task.name, source="checks" if was_checked_only else "preview", diff=diff)

    def _tell_verdicts(self, pull: Json, results: list[Gated]) -> Told:
        worst = min(results, key=lambda each: (each.passed, each.verdict == "waiting"))
        return self._tell(pull, _STATES.get(worst.verdict, "failure"), worst.reason, results)

    def _tell(self, pull: Json, status: CommitState, description: str, results: list[Gated]) -> Told:
        room = 4 * markdown.MAX_DIFF // max(4, len(results))
        sections = [section(each, room) for each in results]
        body = "\n\n".join([*sections, f"<sub>For commit {pull['head']['sha'][:12]}.</sub>"])
        self._github.comment(pull, body)
        self._github.set_status(pull, status, description)
        github.add_to_job_summary(body)
        return Told(status, "\n".join(map(in_one_line, results)))

    @contextmanager
    def _telling_errors(self, pull: Json) -> Iterator[None]:
        try:
            yield
        except HoldgateError as error:
            self._github.comment(pull, f"### holdgate could not go on\n\n{markdown.text(str(error))}")
            self._github.set_status(pull, "failure", str(error))
            raise
