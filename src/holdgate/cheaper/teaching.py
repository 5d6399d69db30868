"""`--traffic`: the served version answers unlabelled inputs, for a smaller model to learn from.

These rows are model-labelled. They count among the rows that a search can see, so no gate takes one as evidence.
"""

from dataclasses import replace

from holdgate import files
from holdgate.cheaper.purse import Purse
from holdgate.data.rows import Row
from holdgate.data.table import Record, Table, json_lines
from holdgate.errors import InputError
from holdgate.execute.evaluator import Evaluator
from holdgate.execute.executors import Job
from holdgate.execute.runner import Side
from holdgate.gate.traffic.requests import Requests
from holdgate.heldout.cases import HeldOut
from holdgate.live.signals import may_train_on
from holdgate.project.layout import MODEL_LABELLED
from holdgate.project.live_rows import LIVE
from holdgate.store.events import Round
from holdgate.store.history import History

_MOST_ROWS = 1000
_SHARE_OF_CALLS = 4  # one in so many


class Lesson:
    """Making one reads the traffic and picks the rows. It calls and writes nothing."""

    def __init__(self, heldout: HeldOut, history: History, served: Side, traffic: Table, max_calls: int) -> None:
        self._task = task = heldout.task
        requests = Requests(task, traffic)
        # At most half, so that a gate on the same traffic finds rows that no search has seen.
        count = min(len(requests) // 2, max_calls // (_SHARE_OF_CALLS * served.version.calls_a_row), _MOST_ROWS)
        used = {key for each in history.all(Round) for key in each.read.split()}
        known = [*task.rows_if_any("train"), *task.rows_if_any("dev"), *heldout.rows]
        drawn = requests.draw(count, requests.digest, used, known, [served.version]).fresh_rows
        self.rows = [row for row in drawn if self._may_be_kept(row)]
        self.kept_back, self.rest = len(drawn) - len(self.rows), len(requests) - len(drawn)
        if not self.rows:
            raise InputError(
                f"None of the {len(requests):,} inputs of the traffic can be learned from. Those that are like a row "
                "of the task, that a gate has read, or that hold personal data are left out. Give more with --traffic."
            )

    def _may_be_kept(self, row: Row) -> bool:
        return may_train_on(row, self._task.project.policy.outcomes)

    async def teach(self, evaluator: Evaluator, served: Side, purse: Purse) -> None:
        """Adds the rows to the task's model-labelled ones. An input with no usable answer is left out."""
        task, earlier = self._task, self._task.model_labelled_rows()
        purse.charge(len(self.rows) * served.version.calls_a_row)
        known = {row.text for row in earlier}
        if not (new := [row for row in self.rows if row.text not in known]):
            return
        async with evaluator.runner("Answering the traffic of", [served], new) as runner, purse.in_time():
            answers = await runner.executors[served].run([Job(served.version.texts, row.to_send()) for row in new])
        mark = LIVE | {"labelled_by": f"the model {served.version.model}"}
        labelled = [
            each
            for row, answer in zip(new, answers, strict=True)
            if answer.output is not None
            for each in self._as_rows(row, row.inputs | answer.output | mark)
        ]
        kept = list(filter(self._may_be_kept, labelled))
        self.kept_back += len(labelled) - len(kept)
        task.shelf.store(image for row in kept for image in row.images)
        files.write(task.file(f"{MODEL_LABELLED}.jsonl"), json_lines(row.cells for row in (*earlier, *kept)))

    def _as_rows(self, row: Row, cells: dict[str, object]) -> list[Row]:
        """None if the answer would not be read back as a label."""
        outputs = replace(self._task.fields, inputs=[])
        try:
            [answer] = outputs.rows([Record(row.place, cells)])
        except InputError:
            return []
        return [replace(row, expected=answer.expected, cells=cells)]
