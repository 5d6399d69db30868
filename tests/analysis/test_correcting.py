from concurrent.futures import ThreadPoolExecutor

import pytest
from support import routing
from support.team import TASK, read_rows

from holdgate import Project
from holdgate.data.rows import ids_of
from holdgate.errors import InputError


@pytest.fixture
def task(empty):
    empty.add([row | {"note": "kept"} for row in routing.rows(120)])
    return Project(empty.root).task(TASK)


def ids(task, side="dev"):
    return ids_of(task.config.rows(side), side)


def another(label):
    return "refund" if label != "refund" else "account"


def test_a_correction_changes_one_label_and_no_id(empty, task):
    empty.cases.unlink()
    before, names = read_rows(empty.folder / "dev.jsonl"), ids(task)
    label = another(before[3]["intent"])
    [made] = empty("correct", TASK, names[3], label.upper())["corrections"]
    assert (made["old"], made["new"]) == ({"intent": before[3]["intent"]}, {"intent": label})
    before[3]["intent"] = label
    assert (read_rows(empty.folder / "dev.jsonl"), ids(task)) == (before, names)
    assert "Nothing was changed" in empty.text("correct", TASK, names[3], f"intent={label}")


def test_a_bad_correction_writes_nothing(empty, task):
    first, second, *_ = ids(task)
    assert "expected one of account, delivery, refund" in empty.refusal("correct", TASK, first, "refunds")
    assert "no training or dev row" in empty.refusal("correct", TASK, "dev-0123456789", "refund")
    assert "found none" in empty.refusal("correct", TASK, first)
    assert "--data" in empty.refusal("correct", TASK)
    before = empty.files()
    good = [{"id": first, "intent": "refund"}, {"id": second, "intent": "account"}]
    for bad in ({"id": ids(task, "train")[0], "intent": "other"}, {"id": first, "intent": "account"}, {"intent": "x"}):
        with pytest.raises(InputError, match="row 3"):
            task.correct(data=[*good, bad])
    assert empty.files() == before


def test_corrections_at_the_same_time_are_all_kept(empty, task):
    labels = [another(row["intent"]) for row in read_rows(empty.folder / "dev.jsonl")]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(task.correct, ids(task), labels))
    assert [row["intent"] for row in read_rows(empty.folder / "dev.jsonl")] == labels
