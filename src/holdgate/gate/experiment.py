"""What the real gate and its preview share: the versions that take part, and one graded comparison of them."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from holdgate import files
from holdgate.artifact.version import Version
from holdgate.blocking import wait_for
from holdgate.data.rows import Row
from holdgate.errors import InputError, ScorerError, UnavailableError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.runner import Runner, Side
from holdgate.gate.comparison import Comparison
from holdgate.gate.designs import design_for, observations_in, weights_in
from holdgate.gate.guards import guards_for
from holdgate.gate.pairing import Pairing
from holdgate.gate.rivals import Rivals, unbeaten
from holdgate.models.reply import ProviderError
from holdgate.project.layout import TaskConfig
from holdgate.results.verdict import Verdict
from holdgate.store.events import Publication
from holdgate.store.history import History

_SIZES_FILE = "differences.json"


def opponents(task: TaskConfig, history: History) -> list[Publication]:
    """The served version and, for `no-worse`, the earlier ones that nothing has beaten."""
    served = history.numbered(history.served.version)
    return [served, *(unbeaten(history) if task.policy.gate.goal == "no-worse" else ())]


class Experiment:
    """Making one checks all that can be checked without the grader. It calls and writes nothing."""

    def __init__(
        self, task: TaskConfig, history: History, candidate: Version, rows: Sequence[Row], evaluator: Evaluator
    ) -> None:
        task.check_weights()
        self._task, self._rows, self._evaluator = task, rows, evaluator
        self.control = evaluator.published(history.numbered(history.served.version))
        self.candidate = evaluator.candidate(candidate)
        self._rivals = Rivals.of(task, history, evaluator, self.candidate, self.control)
        self._guards = guards_for(task.policy.gate, rows, self.candidate.endpoint.price, strict=evaluator.secret)
        self._last_proved = self._side_to_renew_against(history.state.last_proved)

    def run(self, begin: Callable[[], int | Verdict]) -> Verdict:
        """`begin` is called once all is ready and before any row is used. It gives the attempt's number."""
        return wait_for(self._run(begin))

    def _side_to_renew_against(self, last_proved: Publication | None) -> Side | None:
        if last_proved is None or self._task.policy.gate.goal != "better" or not self._evaluator.secret:
            return None
        try:
            return self._evaluator.published(last_proved)
        except InputError:  # its model or its fields are gone, so only fresh rows can renew the count
            return None

    async def _run(self, begin: Callable[[], int | Verdict]) -> Verdict:
        sides = [self.candidate, self.control, *self._rivals.sides]
        if self._last_proved and self._last_proved.version.behaviour != self.control.version.behaviour:
            sides.append(self._last_proved)
        async with self._evaluator.runner("Gating", sides, self._rows, self._task.policy.gate.samples) as runner:
            attempt = begin()
            if isinstance(attempt, Verdict):
                return attempt
            try:
                verdict = await self._compare(runner, attempt)
            except (UnavailableError, ScorerError) as error:
                verdict = invalid(error, secret=runner.secret)
        return replace(verdict, scorer=runner.grader.scorer, judge=self._evaluator.judge_report)

    async def _compare(self, runner: Runner, attempt: int) -> Verdict:
        task = self._task
        observations = observations_in(task, self._rows)
        design = design_for(task.policy, self._rows, observations, attempt, is_builtin=runner.grader.is_builtin)
        weights = weights_in(task.policy, self._rows, observations)
        pairing = Pairing(runner, self.candidate, self.control, observations, design, weights)
        comparison = Comparison(pairing, task.policy.gate, self._guards)
        verdict = await comparison.verdict(self._rivals, self._last_proved)
        sizes = recorded_sizes(task) + Counter(round(abs(each), 3) for each in comparison.differences.tolist())
        files.write(task.workspace / _SIZES_FILE, json.dumps({"format": 1, "sizes": sorted(sizes.items())}).encode())
        return verdict


def invalid(error: UnavailableError | ScorerError, *, secret: bool) -> Verdict:
    cause = error.summary if isinstance(error, ProviderError) and secret else str(error)
    reason = f"{cause.rstrip('.')}. Nothing was decided; gating again resumes."
    if secret and isinstance(error, ScorerError):
        reason += " `holdgate doctor` may show more."
    return Verdict("invalid", reason)


def recorded_sizes(task: TaskConfig) -> Counter[float]:
    """How large the differences between two prompts have been. With no row and no sign, they give nothing away."""
    path = task.workspace / _SIZES_FILE
    return Counter(dict(json.loads(files.read_text(path))["sizes"]) if path.exists() else {})
