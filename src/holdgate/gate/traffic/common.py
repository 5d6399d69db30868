"""The test counts a request once, however often it comes. So a pass must also be no loss over single requests."""

import math
from dataclasses import dataclass

import numpy as np

from holdgate.execute.runner import Side
from holdgate.gate.traffic.evidence import Evidence
from holdgate.stats.sequential import PairedTest

_CAUTION = 1.65  # standard errors, since the gain at an early pass is biased upwards


@dataclass(frozen=True)
class OverRequests:
    gain: float  # with each common request that has no label as a tie
    doubt: float  # how far those could move it


async def gain_over_requests(evidence: Evidence, against: Side, test: PairedTest) -> OverRequests:
    """The commonest requests count by their shares, and the test's other rows stand for the rest.

    Raises LabelsWanted, but only while a label could turn a gain into a loss, or back.
    """
    shares, block, null = dict(evidence.sample.common), evidence.sample.block, test.design.null
    await evidence.read_rows(list(shares))
    differing = evidence.differing(shares, against)
    unlabelled = [index for index in differing if evidence.lacks_a_label(index, against)]
    labelled = [index for index in differing if index not in unlabelled]
    common = float(np.dot([shares[index] for index in labelled], await evidence.leads(labelled, against)))
    doubt = evidence.heaviest * sum(shares[index] for index in unlabelled)
    rest, differences = max(0.0, 1 - sum(shares.values())), test.differences
    while True:
        usual = np.array(
            [float(each) for number, each in enumerate(differences) if number * block not in shares] or [0.0]
        )
        found = OverRequests(common + rest * float(usual.mean()), doubt)
        noise = _CAUTION * rest * float(usual.std()) / math.sqrt(len(usual))
        if abs(found.gain - null) > doubt + noise or min(common, found.gain) - doubt >= max(null, 0):
            return found
        evidence.ask_about(unlabelled, against)
        more = await evidence.differences(against, min(2 * len(differences), evidence.sample.total))
        if len(more) <= len(differences):
            return found
        differences = more
