"""Every candidate so far, which is the best, and which kind of move has been paying."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from holdgate.artifact.version import Text, Texts, is_description, text_digest, with_invariants
from holdgate.search.candidate import Candidate
from holdgate.search.evaluator import Evaluator
from holdgate.search.labels import Labels
from holdgate.search.merge import without_repeats
from holdgate.search.race import SIZE_EDGE, Estimate, Priors, Race
from holdgate.search.rebase import rebased
from holdgate.search.repair import repaired, tag_finder

PATIENCE = 8  # proposals in a row that may fail before a move is given up
_RACES_BEHIND = 2  # that may be undecided when a step builds on their candidates
_MEMORY, _AFTER_A_MISS = 0.7, 0.6


@dataclass
class MoveStats:
    """One move's recent gain for its recent calls. A move that has not had a turn gets the next."""

    gain: float = 0.1
    calls: float = 30.0
    proposals: int = 0
    last_success: int = 0
    last_step: int = 0  # its proposals
    misses: int = 0  # steps in a row without a gain
    builds_ahead: bool = False  # whether its next step can start from a candidate that is still in its race
    exhausted: bool = False
    running: int = 0  # steps that are under way
    racing: set[int] = field(default_factory=set)  # those of them that have made their candidates
    has_untried: bool = False  # a text that failures point to, which this move has not come to yet

    @property
    def rate(self) -> float:
        return self.gain / self.calls if self.proposals else math.inf

    @property
    def stalled_for(self) -> int:
        return self.proposals - self.last_success

    @property
    def is_worth_trying(self) -> bool:
        # A move that has paid for a long time has earned a longer dry spell.
        dry_spell = self.stalled_for + self.running * self.last_step
        return not self.exhausted and (self.has_untried or dry_spell < PATIENCE + self.last_success)

    @property
    def has_room(self) -> bool:
        """A move that pays builds on its last step. One that misses can as well take several at once."""
        if self.builds_ahead:
            return self.running == len(self.racing) <= _RACES_BEHIND
        return self.running <= self.misses

    @property
    def promise(self) -> float:
        """Its rate, as it will be if the steps under way miss like the last."""
        return self.rate * _AFTER_A_MISS ** (self.misses + self.running) if self.misses else self.rate

    def record(self, proposals: int, calls: int, gain: float) -> None:
        self.proposals += proposals
        self.last_step = proposals or self.last_step
        self.gain = _MEMORY * self.gain + gain
        self.calls = _MEMORY * self.calls + calls
        self.misses = 0 if gain > 0 else self.misses + bool(proposals)
        if gain > 0:
            self.last_success = self.proposals


class SearchState:
    def __init__(
        self, evaluator: Evaluator, race: Race, is_allowed: Callable[[Texts], bool], waived: Sequence[str]
    ) -> None:
        self.evaluator, self.race, self._is_allowed = evaluator, race, is_allowed
        self.base = evaluator.base
        self._seen = threading.local()
        self.start = self._best = Candidate(0, self.base.texts, None, "start", frozenset(), led_at=0)
        self.labels = Labels(evaluator, self.start, race.fair_rows(), waived)
        self.stats: defaultdict[str, MoveStats] = defaultdict(MoveStats)
        self._candidates = {text_digest(self.start.texts): self.start}

    @property
    def best(self) -> Candidate:
        """A step sees the same one from its start until it settles, though another step may find a better."""
        return getattr(self._seen, "best", self._best)

    @best.setter
    def best(self, candidate: Candidate) -> None:
        self._best = candidate
        self.look_again()

    def look_again(self) -> None:
        if self.evaluator.schedule.is_in_a_step:
            self._seen.best = self._best

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._candidates.values())

    def admit(self, texts: Texts, changed: str) -> Texts | None:
        """The texts with their variables and invariants restored, unless the gate's free checks would reject them."""
        restored = {name: self._restored(name, text) for name, text in texts.items()}
        whole = with_invariants(restored, changed, self.base.invariants)
        return whole if self._is_allowed(whole) else None

    def _restored(self, name: str, text: Text) -> Text:
        original = self.base.texts[name].instructions
        if text.instructions == original:
            return text
        inputs = [row.inputs for row in self.evaluator.rows]
        lines = [repaired(without_repeats(text.instructions, original), original, tag_finder(self.base), inputs)]
        if is_description(name):  # an invariant that people put there stays there
            lines += [each for each in self.base.invariants if each in original and each not in lines[0]]
        return replace(text, instructions=" ".join(lines))

    def add(self, texts: Texts, parent: Candidate, move: str, shown: Iterable[int] = ()) -> Candidate | None:
        """A new candidate, or None if these texts have been tried."""
        key = text_digest(texts)
        if key in self._candidates:
            return None
        self._candidates[key] = Candidate(len(self._candidates), texts, parent, move, frozenset(shown))
        return self._candidates[key]

    def add_rewrite(
        self, parent: Candidate, name: str, instructions: str, move: str, shown: Iterable[int]
    ) -> Candidate | None:
        """The parent with other instructions for one text, unless that has been tried or is not admitted."""
        texts = self.admit({**parent.texts, name: replace(parent.texts[name], instructions=instructions)}, name)
        return self.add(texts, parent, move, shown) if texts else None

    def join(self, parent: Candidate, children: Sequence[Candidate]) -> Candidate | None:
        """One candidate with the edits that these children made to different texts."""
        edits = {name: text for each in children for name, text in each.texts.items() if text != parent.texts[name]}
        texts = self.admit({**parent.texts, **edits}, next(iter(edits)))
        return (
            self.add(texts, parent, "merge", frozenset().union(*(each.shown for each in children))) if texts else None
        )

    def find(self, texts: Texts) -> Candidate:
        return self._candidates[text_digest(texts)]

    def settle(self, move: str, proposals: int, groups: Sequence[Priors]) -> dict[Candidate, Estimate]:
        """Race one group after another until one beats the best. The move pays for all the calls of its step."""
        estimates: dict[Candidate, Estimate] = {}
        gain = 0.0
        with self.racing(move):
            for priors in groups:
                estimates, gain = self._race(priors)
                if gain:
                    break
        self.look_again()
        # A tie that was won on size is no sign that the move pays.
        self.stats[move].record(proposals, self.evaluator.schedule.take_calls(), gain if gain > SIZE_EDGE else 0)
        return estimates

    @contextmanager
    def racing(self, move: str) -> Iterator[None]:
        """This step has made its candidates, so the move's next one may begin."""
        steps, step = self.stats[move].racing, threading.get_ident()
        is_new = step not in steps
        steps.add(step)
        try:
            self.evaluator.schedule.wait(0)  # its calls go first, and this race's fill the gaps in them
            yield
        finally:
            if is_new:
                steps.remove(step)

    def _race(self, priors: Priors) -> tuple[dict[Candidate, Estimate], float]:
        """With the gain of a new best, if there is one. If another step leads first, the winner must beat that too."""
        self.look_again()
        best = self.best
        entrants = {self._on_best(each): each for each in priors if each not in best.lineage}
        raced = self.race.run(best, {new: priors[old] for new, old in entrants.items() if new is not best})
        estimates = {entrants[each]: estimate for each, estimate in raced.items()}
        first = next(iter(raced), None)
        if not first or raced[first].mean <= 0 or self._undoes_a_repair(first):
            return estimates, 0.0
        if self._best is not best:
            return estimates, self._race({first: raced[first].mean / 2})[1]
        self.best, first.led_at = first, self.evaluator.owner.spent
        return estimates, raced[first].mean

    def _on_best(self, candidate: Candidate) -> Candidate:
        """The same edit of the best candidate, if it was made from one that has lost the lead since."""
        best = self.best
        if best in candidate.lineage or candidate.is_detour:
            return candidate
        texts = rebased(candidate, best)
        if not self._is_allowed(texts):
            return candidate
        return self.add(texts, best, candidate.move, candidate.shown | best.shown) or self.find(texts)

    def _undoes_a_repair(self, candidate: Candidate) -> bool:
        return bool(self.labels.lost_again_by(candidate)) and not self.labels.lost_again_by(self.best)
