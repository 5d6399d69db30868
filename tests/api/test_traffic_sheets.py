"""The label queue as a spreadsheet, there and back as people really do it."""

import shutil

import openpyxl
import pytest
from support import traffic as world
from support.team import TASK, read_rows, write_rows
from support.traffic import exported, prompt, requests, truth, write_sheet

from holdgate import Project, files

FORMULA = '=HYPERLINK("x") é'


@pytest.fixture
def team(empty):
    """Its gate waits, and its user has no signing key."""
    empty.provider.answer = lambda each: "refund" if each["messages"][0]["content"] == prompt(70) else "account"
    empty.add(world.labelled(60), prompt=prompt(70))
    empty("baseline", TASK)
    empty.write_prompt(prompt(95))
    empty.task, empty.sheet = Project(empty.root).task(TASK), empty.root.parent / "back.csv"
    assert empty.task.gate("prompt", traffic=[*requests(11), {"text": FORMULA}]).labels_wanted == 12
    shutil.rmtree(files.config_folder())
    return empty


def given(team):
    return {row.inputs["text"]: row.given for row in team.task.queue().rows if row.given}


def test_a_sheet_comes_back_reordered_half_filled_and_with_spoilt_ids(team):
    rows = sorted(exported(team), key=lambda row: row["text"])
    assert rows.pop(0)["text"] == f"'{FORMULA}"
    filled = [row | {"intent": f" {truth(row['text']).upper()}", "Notes": "?"} for row in rows[:6]]
    filled[0]["id"], filled[1]["id"], filled[2]["text"], filled[3]["intent"] = "", "1.2E+09", "#NAME?", "Skip"
    write_sheet(team.sheet, [*filled, *rows[6:]])
    back = team("label", TASK, "--export", team.sheet)["backup"]
    taken = team("label", TASK, "--data", back)
    assert [taken[name] for name in ("taken", "skipped", "blank", "labels_wanted")] == [5, 1, 5, 6]
    assert given(team) == {row["text"]: {"intent": truth(row["text"])} for row in rows[:6]} | {rows[3]["text"]: "skip"}
    assert team("label", TASK, "--data", back)["unchanged"] == 6
    again = team("label", TASK, "--export", back)
    assert (again["labels_wanted"], again["backup"]) == (6, None)


def test_every_fault_is_told_at_once_and_nothing_is_taken(team):
    rows = [row | {"intent": "refund"} for row in exported(team) if FORMULA not in row["text"]]
    rows[0]["intent"], rows[1]["id"] = "refnd", rows[2]["id"]
    rows += [rows[3] | {"intent": "account"}, {"id": "x", "text": "Never asked.", "intent": "refund"}]
    message = team.refusal("label", TASK, "--data", write_sheet(team.sheet, rows))
    for part in ("line 2: intent: expected one of", "line 3: the id", "line 13: ", "another answer", "line 14: no row"):
        assert part in message


def test_a_workbook_holds_only_text_and_json_lines_come_back_too(team):
    book, lines = team.sheet.with_suffix(".xlsx"), team.sheet.with_suffix(".jsonl")
    team("label", TASK, "--export", book)
    page = (opened := openpyxl.load_workbook(book)).active
    [cell] = (cell for cell in page["B"] if cell.value == FORMULA)
    assert (cell.data_type, page.data_validations.dataValidation[0].formula1) == ("s", '"account,delivery,refund,skip"')
    page.cell(cell.row, 3, "delivery")
    opened.save(book)
    team("label", TASK, "--data", book)
    assert given(team) == {FORMULA: {"intent": "delivery"}}
    team("label", TASK, "--export", lines)
    team("label", TASK, "--data", write_rows(lines, [row | {"intent": "refund"} for row in read_rows(lines)]))
    assert team.task.queue().state == "ready"
