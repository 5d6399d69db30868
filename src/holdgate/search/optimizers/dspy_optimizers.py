"""Runs one of DSPy's optimizers, on what would really be served, and hands its best programs to the race."""

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from holdgate.artifact.outputs import Values
from holdgate.artifact.version import Texts, text_digest
from holdgate.client.dspy import apply as applying
from holdgate.errors import HoldgateError, ParseError, ScorerError
from holdgate.execute.dspy import run as running
from holdgate.scorers.score import Score
from holdgate.search.demos import GOOD
from holdgate.search.evaluator import Evaluator
from holdgate.search.loop import Settings
from holdgate.search.optimizers import FINALISTS
from holdgate.search.optimizers.dspy_forms import dspy_form, renamed
from holdgate.search.owner import OutOfBudget

_PRIOR_ROWS = 8  # a mean over few rows is drawn towards the overall mean by this many
_THINKER = "openai/reflection"


class DspyOptimizer:
    def __init__(self, name: str, evaluator: Evaluator, settings: Settings, code: Path, threads: int) -> None:
        self.name, self._evaluator, self._settings, self._threads = name, evaluator, settings, threads
        self._base = evaluator.base
        self._form = dspy_form(self._base, code, partial(self._send, "task"))
        self._alias = self._form.alias
        self._rows = {json.dumps(renamed(row.demo, self._alias)): index for index, row in enumerate(evaluator.rows)}
        self._tried: dict[str, Texts] = {}
        self._scores: dict[str, dict[int, float]] = defaultdict(dict)
        self._known_scores: dict[str, Score] = {}
        self._repeats: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._fatal: HoldgateError | None = None

    def propose(self, train: list[int], dev: list[int]) -> list[Texts]:
        """What the optimizer returns and, since the cap may stop it first, the best that it has scored."""
        found = []
        task_lm = running.through(self._base.model, partial(self._send, "task"))
        adapter = _Forgiving(self._form.adapter)
        with suppress(OutOfBudget), dspy.context(lm=task_lm, adapter=adapter, max_errors=10**9):
            try:
                found.append(self._form.texts_of(self._compile(self._examples(train), self._examples(dev)).inner))
            except Exception as error:
                raise self._fatal or ScorerError(f"{self.name} failed: {type(error).__name__}: {error}") from None
        if self._fatal:
            raise self._fatal
        scores = {key: list(rows.values()) for key, rows in list(self._scores.items())}
        overall = sum(map(sum, scores.values())) / max(1, sum(map(len, scores.values())))
        ranked = sorted(
            scores, key=lambda key: -(sum(scores[key]) + _PRIOR_ROWS * overall) / (len(scores[key]) + _PRIOR_ROWS)
        )
        return found + [self._tried[key] for key in ranked[:FINALISTS]]

    def _compile(self, train: list[Any], dev: list[Any]) -> Any:
        rows, demos, seed = self._evaluator.left, self._settings.max_demos, self._settings.seed
        thinker = running.through(_THINKER, partial(self._send, "reflection"))
        common = {"metric": self._metric, "num_threads": self._threads}
        # DSPy shows any row as it is, so one with no answer would teach a blank reply.
        labelled = demos if all(row.is_labelled for row in self._evaluator.rows) else 0
        shots = {"max_bootstrapped_demos": min(4, demos), "max_labeled_demos": labelled}
        student, dev = _Marking(self._form.module(), self._form.texts_of), dev[: max(8, rows // 8)]
        match self.name.removeprefix("dspy."):
            case "MIPROv2":
                optimizer = dspy.MIPROv2(
                    prompt_model=thinker,
                    auto=None,
                    num_candidates=max(3, min(12, rows // 120)),
                    seed=seed,
                    **common,
                    **shots,
                )
                plan = {"num_trials": rows // len(dev), "minibatch": False, "program_aware_proposer": False}
                return optimizer.compile(student, trainset=train, valset=dev, **plan)
            case "SIMBA":
                optimizer = dspy.SIMBA(
                    prompt_model=thinker, bsize=max(2, min(32, len(train), rows // 40)), max_demos=demos, **common
                )
                return optimizer.compile(student, trainset=train, seed=seed)
            case "GEPA":
                optimizer = dspy.GEPA(reflection_lm=thinker, max_metric_calls=rows, seed=seed, **common)
                return optimizer.compile(student, trainset=train, valset=dev)
        if not demos:
            raise ScorerError("it only picks demos, and max_demos is 0")
        return dspy.BootstrapFewShotWithRandomSearch(**common, **shots).compile(student, trainset=train, valset=dev)

    def _examples(self, rows: list[int]) -> list[Any]:
        examples = [dspy.Example(**renamed(self._evaluator.rows[row].demo, self._alias)) for row in rows]
        return [each.with_inputs(*(self._alias[name] for name in self._base.inputs)) for each in examples]

    def _send(self, role: str, request: Values) -> tuple[str, list[Values]]:
        key = json.dumps([role, request])
        with self._lock:
            if request.get("temperature"):  # repeating such a request asks for another reply, not the cached one
                self._repeats[key] += 1
            sample = min(self._repeats[key], 2**15)
        [(reply, _)] = self._evaluator.owner.complete(role, [request], sample)
        return reply.whole_text(), list(reply.tool_calls)

    def _metric(
        self, example: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None
    ) -> Any:
        row = self._row_of(example)
        try:
            output, problem = (
                running.outputs_in(
                    {name: prediction.get(self._alias[name]) for name in self._base.outputs}, self._base
                ),
                "",
            )
        except (ParseError, AttributeError) as error:
            output, problem = None, str(error)
        key = json.dumps([row, output])
        try:
            if key not in self._known_scores:
                [self._known_scores[key]] = self._evaluator.score([(row, output, problem)])
        except HoldgateError as error:  # DSPy would count it as a zero
            self._fatal = error
            raise OutOfBudget from None
        score = self._known_scores[key]
        value = self._evaluator.strata.for_a_plain_mean(row, score.value)
        if texts := getattr(prediction, "_texts", None):
            self._tried[text_digest(texts)] = texts
            self._scores[text_digest(texts)][row] = value
        if self.name == "dspy.GEPA":
            return dspy.Prediction(score=value, feedback=score.feedback)
        return value if trace is None else score.value >= GOOD

    def _row_of(self, example: Any) -> int:
        return self._rows[json.dumps({alias: example[alias] for alias in self._alias.values()})]


class _Forgiving:
    """An adapter under which a malformed reflection is an idea that loses, where DSPy would end the whole run."""

    def __init__(self, adapter: Any) -> None:
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._adapter, name)

    def __deepcopy__(self, memo: object) -> "_Forgiving":
        return self

    def __call__(self, lm: Any, lm_kwargs: Values, signature: Any, demos: list[Any], inputs: Values) -> Any:
        try:
            return self._adapter(lm, lm_kwargs, signature, demos, inputs)
        except (AdapterParseError, ParseError, dspy.LMError):
            if lm.model != _THINKER:
                raise
            return [dict.fromkeys(signature.output_fields, inputs.get("basic_instruction", ""))]


class _Marking(dspy.Module):  # type: ignore[misc]
    """Marks each prediction with the texts that made it, so that the best so far is always known."""

    def __init__(self, inner: Any, texts_of: Callable[[Any], Texts]) -> None:
        super().__init__()
        self.inner = inner
        # DSPy copies modules deeply. A function is shared by the copies, where a method's object would be copied.
        self._texts_of: Callable[[Any], Texts] = lambda module: texts_of(module)

    def forward(self, **inputs: Any) -> Any:
        prediction = applying.call(self.inner, inputs)
        prediction._texts = self._texts_of(self.inner)
        return prediction
