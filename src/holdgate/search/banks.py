"""The owner's side of picked demos: which rows a bank may hold, and the banks that it has accepted."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from holdgate.artifact.bank import Bank
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import PLAIN, Text, Texts, Version
from holdgate.data.rows import Row
from holdgate.errors import ScorerError
from holdgate.project.layout import TaskConfig
from holdgate.project.live_rows import barred_from_banks
from holdgate.project.policy import CompilePolicy
from holdgate.search.demos import may_be_shown
from holdgate.search.media import has_media


class Banks:
    """The optimizer sends a bank's rows once. From then on its texts name the bank by its digest."""

    def __init__(
        self, task: TaskConfig, options: CompilePolicy, base: Version, train: list[Row], dev: list[Row]
    ) -> None:
        self._base, self._rows = base, train + dev
        self._accepted = {text.bank.digest: text.bank for text in base.texts.values() if text.bank}
        self.pickable: list[int] = []  # among the training rows and, after them, the dev rows
        self.embedding = ""
        if options.picks_demos and options.optimizer == "gepa" and base.can_pick and base.takes_demos:
            barred, in_group = barred_from_banks(task, self._rows), Counter(row.group for row in dev if row.group)
            # A dev row is scored without itself, but would be flattered by the others of its group.
            self.pickable = [
                index
                for index, row in enumerate(self._rows)
                if row.text not in barred
                and not has_media(base, row.inputs)
                and (index < len(train) or not row.group or in_group[row.group] == 1)
            ]
            if options.embedding_model:
                from holdgate.artifact.meaning.pins import pin

                self.embedding = pin(options.embedding_model)

    def accept(self, rows: Sequence[Values]) -> None:
        by_inputs: dict[str, list[Row]] = {}
        for row in (self._rows[index] for index in self.pickable):
            by_inputs.setdefault(self._inputs_of(row.inputs), []).append(row)
        try:
            bank = Bank.of(list(rows), self.embedding)
            for number, demo in enumerate(rows, 1):
                is_of_a_row = any(self._gives(row, demo) for row in by_inputs.get(self._inputs_of(demo), ()))
                if not is_of_a_row or not may_be_shown(demo):
                    raise ValueError(f"row {number} of its bank is no row of the task that may be published")
        except ValueError as error:
            raise ScorerError(f"The optimizer sent something it may not: {error}") from None
        self._accepted.setdefault(bank.digest, bank)

    def filled(self, texts: Texts) -> dict[str, Text]:
        """With the owner's own copy of each bank, whatever the optimizer says that it holds."""
        if any(text.bank and text.bank.digest not in self._accepted for text in texts.values()):
            raise ScorerError("The optimizer sent something it may not: a bank that was never accepted")
        return {
            name: replace(text, bank=text.bank and self._accepted[text.bank.digest]) for name, text in texts.items()
        }

    def _inputs_of(self, values: Values) -> str:
        return json.dumps([values.get(name) for name in self._base.inputs])

    def _gives(self, row: Row, demo: Values) -> bool:
        """Where the label is no whole answer, the demo is a reply of the model's, which may say anything."""
        labelled = self._base.demos_from(row.demo).get(PLAIN) if row.is_labelled else None
        return labelled == demo or not row.is_labelled or bool(self._base.frame)
