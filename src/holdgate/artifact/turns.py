"""The messages of a chat version: those that people wrote, and the demos that go between them."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from holdgate.artifact import body as bodies
from holdgate.artifact.bank import Bank
from holdgate.artifact.filling import Fill, Words, literal
from holdgate.artifact.outputs import Values, write_answer
from holdgate.artifact.version import PLACEHOLDER, Message

if TYPE_CHECKING:
    from holdgate.artifact.chat import Chat


class Turns:
    def __init__(self, version: "Chat", system: list[Message]) -> None:
        """`system` is what a plain prompt starts with."""
        self._version, self._system = version, system

    @cached_property
    def written(self) -> list[Any]:
        """Without the demos."""
        version = self._version
        if not version.body:
            spliced = [f"{{{{{name}}}}}" for name, kind in version.input_types.items() if kind == "conversation"]
            template = Words(version.template, [found[0] for found in PLACEHOLDER.finditer(version.template)])
            last = [{"role": "user", "content": template}] if version.template else []
            return [*literal(self._system), *(Words(each, [each]) for each in spliced), *last]
        turns, words = deepcopy(bodies.messages_of(version.body)), Words(version.instructions, version.tags)
        if place := bodies.place_of_instructions(turns):
            place[0][place[1]] = words
        elif version.instructions:
            turns.insert(0, {"role": "system", "content": words})
        return turns

    @cached_property
    def asking(self) -> range:
        """The written turns that each demo repeats: from the user's turn where the inputs begin."""
        turns = self.written
        if not self._version.body:
            return range(len(self._system), len(turns))
        varying = [int(path[1]) for path, _ in self._version.templates if path[0] == "messages"]
        start = min((index for index in varying if not bodies.is_system(turns[index])), default=len(turns))
        while 0 < start < len(turns) and isinstance(turns[start], dict) and turns[start]["role"] != "user":
            if bodies.is_system(turns[start - 1]):
                break
            start -= 1
        return range(start, len(turns))

    @cached_property
    def of_fixed_demos(self) -> list[Message]:
        return self.showing(self._version.demos)

    def of_picked_demos(self, bank: Bank, inputs: Values, left_out: Collection[int]) -> list[Message]:
        version = self._version
        picker = bank.picker(version.inputs, version.input_types, version.outputs)
        picked = picker.pick(inputs, version.picks, left_out, self._fixed_in_the_bank)
        return self.showing([bank.rows[position] for position in picked], len(version.demos) + 1)

    @cached_property
    def _fixed_in_the_bank(self) -> list[int]:
        bank, demos = self._version.bank, self._version.demos
        return [position for position, row in enumerate(bank.rows if bank else ()) if row in demos]

    @cached_property
    def fixed(self) -> list[Any]:
        """All but those of picked demos."""
        start = self.asking.start
        return [*self.written[:start], *literal(self.of_fixed_demos), *self.written[start:]]

    def insert(self, messages: list[Message], picked: Sequence[Message]) -> None:
        """After the fixed demos, so that a provider can still cache all that comes before."""
        place = self.asking.start + len(self.of_fixed_demos)
        messages[place:place] = picked

    def showing(self, demos: Sequence[Values], first_number: int = 1) -> list[Message]:
        version, shown = self._version, []
        for number, demo in enumerate(demos, first_number):
            shown += [turn for turn in self._ask(version.read(demo)) if not bodies.is_system(turn)]
            if version.answers:
                shown += version.answers.turns(demo, number)
            else:
                shown.append({"role": "assistant", "content": write_answer(version.outputs, demo)})
        return shown

    @cached_property
    def _ask(self) -> Fill:
        asking = [turn for turn in self.written[self.asking.start :] if not bodies.is_system(turn)]
        return self._version.filler().of(asking, ("messages",))
