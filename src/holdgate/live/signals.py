"""Which outcomes the optimizer may learn from. Nothing else takes text out of the outcomes folder."""

from collections import Counter
from dataclasses import dataclass

from holdgate.artifact.body import strings_in
from holdgate.data.images import is_picture
from holdgate.data.personal import is_personal
from holdgate.data.rows import Row
from holdgate.live.outcomes import Book, Outcome
from holdgate.live.reading import Reading
from holdgate.project.policy import OutcomesPolicy


@dataclass(frozen=True)
class Offered:
    corrections: list[Row]
    sampled: list[Row]  # to be replayed: a failure is a signal, and so is a success that others have repeated
    repeated: set[str]  # fingerprints with the same answer under two or more ids
    unusable: int
    kept_back: int  # for their personal data. They stay unread, in case policy comes to allow them.
    read: list[Outcome]


def offered(book: Book, reading: Reading, policy: OutcomesPolicy, watched_since: str | None) -> Offered:
    """Sampled rows are picked by their text alone. Picking the failures would leave the evidence only successes."""
    evidence = {fingerprint for fingerprint, use in book.uses.items() if use == "evidence"}
    new = []
    for each in book.outcomes:
        if each.kind == "sampled" and each.row and not _is_picked(each.row, policy.train_share):
            if watched_since and each.received > watched_since:
                evidence.add(each.row.fingerprint)
        elif not reading.has_had(each):
            new.append(each)
    rows: dict[str, dict[str, Row]] = {"correction": {}, "sampled": {}}
    kept_back = set()
    for each in new:
        if each.row and each.row.fingerprint not in evidence:
            if may_train_on(each.row, policy):
                rows[each.kind][each.row.fingerprint] = each.row
            else:
                kept_back.add(each.key)
    answers = Counter(
        (each.row.fingerprint, str(each.row.expected)) for each in book.outcomes if each.row and each.kind == "sampled"
    )
    return Offered(
        list(rows["correction"].values()),
        list(rows["sampled"].values()),
        {fingerprint for (fingerprint, _), count in answers.items() if count >= 2},
        sum(each.row is None and each.kind == "correction" for each in new),
        len(kept_back),
        [each for each in new if each.key not in kept_back],
    )


def may_train_on(row: Row, policy: OutcomesPolicy) -> bool:
    """Training rows are committed, and may be published."""
    return policy.publish_personal or not (_has_a_picture(row) or is_personal(row.demo))


def _is_picked(row: Row, share: float) -> bool:
    return int(row.fingerprint[-4:], 16) < share * 2**16


def _has_a_picture(row: Row) -> bool:
    """It may show anything."""
    return bool(row.images) or any(is_picture(text) for _, text in strings_in(row.demo))
