"""Runs gepa's own engine with its defaults: Pareto parents, minibatches of three, and a full validation pass."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn

from holdgate.artifact.version import Texts
from holdgate.errors import ScorerError
from holdgate.search.candidate import Candidate
from holdgate.search.loop import Settings
from holdgate.search.optimizers import FINALISTS
from holdgate.search.owner import OutOfBudget
from holdgate.search.reflection import COPY_NOTHING, Minibatch, Reflector
from holdgate.search.state import SearchState

VALIDATION_PASSES = 20  # that the budget could pay for. Each accepted child costs one, so the set is kept small.
MIN_VALIDATION_ROWS = 8
Components = dict[str, str]  # gepa's form of a candidate: instructions by name


class GepaEngine:
    """It is also the engine's adapter and logger. To gepa, an example and its trajectory are just a row's index.

    gepa's own cache stays off, as it confuses training with validation rows. The evaluator remembers results instead.
    """

    name = "gepa.optimize"

    def __init__(self, state: SearchState, settings: Settings, on_best: Callable[[Candidate], None]) -> None:
        if not settings.width:
            raise ScorerError(
                f"{self.name} changes only instructions, and `freedom: frozen` forbids that. "
                "To pick demos, use the optimizer `gepa`."
            )
        self._state, self._seed, self._on_best = state, settings.seed, on_best
        self._reflector = Reflector(state, self.name, COPY_NOTHING, settings.standing_rules)
        self._validation: list[int] = []
        self._error: Exception | None = None
        self.propose_new_texts: ProposalFn | None = self._rewrite

    def propose(self, train: list[int], dev: list[int]) -> list[Texts]:
        budget = self._state.evaluator.left
        self._validation = (dev or train)[: max(MIN_VALIDATION_ROWS, budget // VALIDATION_PASSES)]
        # gepa looks at its budget only between iterations. The cap itself is OutOfBudget, wherever that falls.
        with suppress(OutOfBudget):
            optimize(
                {name: text.instructions for name, text in self._state.start.texts.items()},
                train,
                self._validation,
                adapter=self,
                max_metric_calls=budget,
                stop_callbacks=lambda gepa_state: self._error is not None,
                logger=self,
                track_best_outputs=False,
                seed=self._seed,
            )
        if self._error:
            raise self._error
        finalists = self._ranked()[:FINALISTS]
        for candidate in finalists:
            candidate.probed.update(self._validation)  # these rows chose it, so the race must not count them
        return [candidate.texts for candidate in finalists]

    def evaluate(
        self, batch: list[int], candidate: Components, capture_traces: bool = False
    ) -> EvaluationBatch[int, None]:
        found = self._find(candidate)
        self._state.evaluator.run([(found, batch)])
        if batch == self._validation and self._ranked()[:1] == [found]:
            self._on_best(found)
        scores = [self._state.evaluator.strata.for_a_plain_mean(row, found.results[row].score) for row in batch]
        return EvaluationBatch([None] * len(batch), scores, batch)

    def make_reflective_dataset(
        self, candidate: Components, eval_batch: EvaluationBatch[int, None], components_to_update: list[str]
    ) -> dict[str, list[dict[str, int]]]:
        return {name: [{"row": row} for row in eval_batch.trajectories or ()] for name in components_to_update}

    def log(self, message: str) -> None:
        """gepa's running commentary is dropped; the candidates are the record."""

    def _rewrite(
        self,
        candidate: Components,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> Components:
        """gepa would take any reply for an instruction, and climb on texts that the gate must reject."""
        try:
            [name] = components_to_update
            rows = [example["row"] for example in reflective_dataset[name]]
            children = self._reflector.rewrite([Minibatch(self._find(candidate), name, rows)])
        except Exception as error:  # gepa would log it and go on, and the compile would end as a plateau
            self._error = error
            return {}
        child = next(iter(children), None)
        if not child:
            return {}
        # An invariant that a description lost has gone to another text.
        return {name: text.instructions for name, text in child.texts.items() if text.instructions != candidate[name]}

    def _find(self, components: Components) -> Candidate:
        start = self._state.start.texts
        return self._state.find({name: replace(start[name], instructions=components[name]) for name in start})

    def _ranked(self) -> list[Candidate]:
        """The children that had a validation pass, best first. gepa gives no result when the cap stops it."""
        validated = [
            each for each in self._state.candidates if each.parent and each.results.keys() >= set(self._validation)
        ]
        # Of two that tie, the later has learnt from more rows.
        return sorted(validated, key=lambda each: (each.mean(self._validation), each.number), reverse=True)
