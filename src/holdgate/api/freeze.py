"""`freeze`."""

from holdgate.heldout.cases import HeldOut
from holdgate.heldout.private import read_private
from holdgate.project.layout import TaskConfig
from holdgate.results.setup import Frozen


def freeze(task: TaskConfig) -> Frozen:
    heldout = HeldOut.of(task, read_private(task.cases_file))
    heldout.refuse_overlap(task.visible_rows())
    heldout.check_images()
    heldout.save(task.project.policy.seal_to)
    return Frozen(task.name, len(heldout.rows), **heldout.digests)
