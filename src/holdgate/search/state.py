"""Every candidate so far, which is the best, and which kind of move has been paying."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from holdgate.artifact.version import Text, Texts, is_description, text_digest, with_invariants
from holdgate.search.candidate import Candidate
from holdgate.search.evaluator import Evaluator
from holdgate.search.labels import Labels
from holdgate.search.race import SIZE_EDGE, Estimate, Priors, Race
from holdgate.search.repair import repaired, tag_finder

PATIENCE = 8  # proposals in a row that may fail before a move is given up
_MEMORY = 0.7


@dataclass
class MoveStats:
    """One move's recent gain for its recent calls. A move that has not had a turn gets the next."""

    gain: float = 0.1
    calls: float = 30.0
    proposals: int = 0
    last_success: int = 0
    exhausted: bool = False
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
        return not self.exhausted and (self.has_untried or self.stalled_for < PATIENCE + self.last_success)

    def record(self, proposals: int, calls: int, gain: float) -> None:
        self.proposals += proposals
        self.gain = _MEMORY * self.gain + gain
        self.calls = _MEMORY * self.calls + calls
        if gain > 0:
            self.last_success = self.proposals


class SearchState:
    def __init__(
        self, evaluator: Evaluator, race: Race, is_allowed: Callable[[Texts], bool], waived: Sequence[str]
    ) -> None:
        self.evaluator, self.race, self._is_allowed = evaluator, race, is_allowed
        self.base = evaluator.base
        self.start = self.best = Candidate(0, self.base.texts, None, "start", frozenset(), led_at=0)
        self.labels = Labels(evaluator, self.start, race.fair_rows(), waived)
        self.stats: defaultdict[str, MoveStats] = defaultdict(MoveStats)
        self._candidates = {text_digest(self.start.texts): self.start}
        self._settled_at = 0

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
        lines = [repaired(text.instructions, original, tag_finder(self.base), inputs)]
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
        """Race one group after another until one beats the best. The move pays for all calls since the last round."""
        estimates: dict[Candidate, Estimate] = {}
        owner, gain = self.evaluator.owner, 0.0
        for priors in groups:
            estimates = self.race.run(self.best, priors)
            first = next(iter(estimates), None)
            if first and estimates[first].mean > 0 and not self._undoes_a_repair(first):
                self.best, first.led_at, gain = first, owner.spent, estimates[first].mean
                break
        # A tie that was won on size is no sign that the move pays.
        self.stats[move].record(proposals, owner.spent - self._settled_at, gain if gain > SIZE_EDGE else 0)
        self._settled_at = owner.spent
        return estimates

    def _undoes_a_repair(self, candidate: Candidate) -> bool:
        return bool(self.labels.lost_again_by(candidate)) and not self.labels.lost_again_by(self.best)
