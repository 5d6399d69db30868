"""What the real gate and its preview share: the two sides, the free checks, and one graded comparison."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from holdgate import files
from holdgate.artifact.version import Texts, Version
from holdgate.data.rows import Row
from holdgate.data.split import families
from holdgate.errors import InputError, ScorerError, UnavailableError
from holdgate.execute.evaluator import Bench
from holdgate.execute.runner import Runner, Side
from holdgate.execute.written import as_written
from holdgate.gate.attempts import last_proved
from holdgate.gate.comparison import Comparison
from holdgate.gate.designs import design_for
from holdgate.gate.guards import guards_for
from holdgate.gate.pairing import Pairing
from holdgate.models.choice import model_for_candidate
from holdgate.models.reply import ProviderError
from holdgate.project.layout import TaskConfig
from holdgate.project.rules import TextRules
from holdgate.results.verdict import Verdict
from holdgate.store.history import History
from holdgate.store.log import Entry


def opponents(task: TaskConfig, history: History) -> list[Entry]:
    """The served version's entry and, for `no-worse`, those of earlier versions that nothing has beaten."""
    entries = [history.numbered(history.require_served().body["version"])]
    entry = entries[0]
    while task.policy.gate.goal == "no-worse" and entry.kind != "baseline":
        was_beaten, entry = entry.body.get("goal") == "better", history.numbered(entry.body["over"])
        entries += [] if was_beaten else [entry]
    return entries


def free_checks(
    task: TaskConfig, candidate: Version, control: Version, visible: Sequence[Row], written: Texts | None = None
) -> Verdict | None:
    """A verdict that needs no call, if there is one."""
    here = as_written(task)
    rules = TextRules(here.with_texts(written) if written else here, control, task.policy.freedom, visible)
    if breaches := rules.breaches(candidate):
        reason = " ".join(f"The candidate breaks the rule `{each.rule}`: {each.message}." for each in breaches)
        return Verdict("reject", f"{reason} No attempt was spent.", rules=[each.rule for each in breaches])
    if candidate.behaviour == control.behaviour:
        return Verdict("hold", "The candidate is the served prompt, so there is nothing to judge.", delta=0.0)
    return None


class Contest:
    """Making one checks all that can be checked without the grader. It calls and writes nothing."""

    def __init__(
        self, task: TaskConfig, history: History, candidate: Version, rows: Sequence[Row], bench: Bench
    ) -> None:
        self._task, self._rows, self._bench = task, rows, bench
        control, *rivals = (bench.side_of(entry) for entry in opponents(task, history))
        endpoint = bench.endpoints.get(model_for_candidate(task, candidate))
        self._rivals = [each for each in rivals if each.version.behaviour != candidate.behaviour]
        self.sides = [Side("the candidate", candidate, endpoint), control, *self._rivals]
        self._guards = guards_for(task.policy.gate, rows, endpoint.price, strict=bench.secret)
        self._last_proved = self._side_to_renew_against(history) if bench.secret else None

    def _side_to_renew_against(self, history: History) -> Side | None:
        if self._task.policy.gate.goal != "better":
            return None
        try:
            side = self._bench.side_of(last_proved(history))
        except InputError:  # its model or its fields are gone, so only fresh rows can renew the count
            return None
        if side.version.behaviour != self.sides[1].version.behaviour:
            self.sides.append(side)
        return side

    def judge(self, begin: Callable[[], int | Verdict]) -> Verdict:
        """`begin` is called once all is ready and before any row is used. It gives the attempt's number."""
        return asyncio.run(self._run(begin))

    async def _run(self, begin: Callable[[], int | Verdict]) -> Verdict:
        async with self._bench.runner("Gating", self.sides, self._rows, self._task.policy.gate.samples) as runner:
            attempt = begin()
            if isinstance(attempt, Verdict):
                return attempt
            try:
                verdict = await self._compare(runner, attempt)
            except (UnavailableError, ScorerError) as error:
                cause = error.summary if isinstance(error, ProviderError) and runner.secret else str(error)
                hint = " `holdgate doctor` may show more." * (isinstance(error, ScorerError) and runner.secret)
                verdict = Verdict("invalid", f"{cause.rstrip('.')}. Nothing was decided; gating again resumes.{hint}")
        return replace(verdict, scorer=runner.grader.scorer, judge=self._bench.judge_report)

    async def _compare(self, runner: Runner, attempt: int) -> Verdict:
        task, (candidate, control, *_) = self._task, self.sides
        others = task.visible_rows() if runner.secret else task.rows("train")
        observations = families(self._rows, others)
        design = design_for(task.policy, self._rows, attempt, len(observations), is_builtin=runner.grader.is_builtin)
        comparison = Comparison(Pairing(runner, candidate, control, observations, design), task.policy.gate)
        verdict = await comparison.verdict(self._guards, self._rivals, self._last_proved)
        _record_sizes(self._task, Counter(round(abs(each), 3) for each in comparison.differences.tolist()))
        return verdict


def _sizes_file(task: TaskConfig) -> Path:
    return task.workspace / "differences.json"


def recorded_sizes(task: TaskConfig) -> Counter[float]:
    """How large the differences between two prompts have been. With no row and no sign, they give nothing away."""
    path = _sizes_file(task)
    return Counter(dict(json.loads(files.read_text(path))["sizes"]) if path.exists() else {})


def _record_sizes(task: TaskConfig, sizes: Counter[float]) -> None:
    files.write(
        _sizes_file(task), json.dumps({"format": 1, "sizes": sorted((recorded_sizes(task) + sizes).items())}).encode()
    )
