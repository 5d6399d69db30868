import io
import json
import os
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from datetime import date, datetime
from itertools import count

import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from support import routing
from support.team import TASK, read_rows, write_rows

from holdgate import InputError
from holdgate.data.rows import normalise
from holdgate.data.table import read_table

ROWS = routing.rows(60)
ROWS[0]["text"] = 'Café, "quoted"; and\na second line'


def sides(team):
    return [read_rows(path) for path in (team.cases, team.folder / "train.jsonl", team.folder / "dev.jsonl")]


def as_csv(delimiter=",", header=("text", "intent")):
    quoted = [['"' + cell.replace('"', '""') + '"' for cell in row.values()] for row in ROWS]
    return "".join(delimiter.join(cells) + "\n" for cells in [header, *quoted])


def add_file(team, name, content):
    (team.root.parent / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return "add", TASK, "--data", f"../{name}", "--inputs", "text", "--outputs", "intent"


def test_the_split_is_whole_stratified_and_frozen(empty):
    rows = routing.rows(300)
    assert empty.add(rows)["rows"] == {"heldout": 120, "train": 105, "dev": 75}
    assert sorted(row["text"] for side in sides(empty) for row in side) == sorted(row["text"] for row in rows)
    assert [set(Counter(row["intent"] for row in side).values()) for side in sides(empty)] == [{40}, {35}, {25}]
    assert empty("verify")["ok"]


def test_the_split_follows_the_seed_and_not_the_row_order(empty):
    def heldout(name, rows, seed):
        data = write_rows(empty.root.parent / "rows.jsonl", rows)
        empty("add", name, "--data", data, "--inputs", "text", "--outputs", "intent", "--seed", seed)
        return read_rows(empty.root / f"evals/heldout/{name}/cases.jsonl")

    assert heldout("a", ROWS, 1) == heldout("b", ROWS[::-1], 1) != heldout("c", ROWS, 2)


def test_duplicates_near_duplicates_and_groups_stay_on_one_side(empty):
    rows = []
    for number, row in enumerate(routing.rows(80)):
        text = f"Dear support team, I hope you are well. {row['text']} {row['text'][::-1]}"
        for variant in (text, text.upper() + "!", text[:-9] + "x" + text[-8:], text + " ok"):
            rows.append({**row, "text": variant, "family": number})
    rows += [{**row, "group": f"customer {n % 9}", "family": -1 - n % 9} for n, row in enumerate(routing.rows(45, 1))]
    empty.add(rows)
    families = [{row["family"] for row in side} for side in sides(empty)]
    assert sum(map(len, families)) == 89
    assert min(map(len, families)) >= 15


def test_rows_from_one_template_still_split(empty):
    rows = [
        {"text": f"Ticket {n}: please help me with my {row['intent']}", "intent": row["intent"]}
        for n, row in enumerate(routing.rows(300))
    ]
    assert 110 <= empty.add(rows)["rows"]["heldout"] <= 130


def test_a_given_heldout_file_is_kept_whole_and_apart(empty):
    heldout = write_rows(empty.root.parent / "test.jsonl", [*routing.rows(20, 5), ROWS[1]])
    added = empty.add(ROWS, "--heldout", heldout)
    assert (added["rows"]["heldout"], added["left_out"]) == (21, 1)
    assert ROWS[1] not in sides(empty)[1] + sides(empty)[2]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Yes", "No", "yes ", "Yes"], {"type": "enum", "values": ["No", "Yes"]}),
        (["1.10", "1.1", "007"], {"type": "enum", "values": ["007", "1.1", "1.10"]}),
        (["TRUE", False], {"type": "boolean"}),
        (["3", 4.5], {"type": "number"}),
        ([f"{n}.50" for n in range(60)], {"type": "number"}),
        ([["a"], '["b", "c"]', []], {"type": "list"}),
        ([f"answer {n}" for n in range(60)], {"type": "text"}),
    ],
)
def test_output_types_are_inferred_and_cells_kept(empty, values, expected):
    rows = [{**row, "intent": values[n % len(values)]} for n, row in enumerate(ROWS)]
    assert empty.add(rows)["outputs"] == {"intent": expected}
    assert all(row in rows for side in sides(empty) for row in side)


def test_several_outputs_may_be_empty(empty):
    added = empty.add([{**row, "count": n if n % 2 else ""} for n, row in enumerate(ROWS)], outputs="intent,count")
    assert (added["outputs"]["count"], added["metric"]) == ({"type": "number", "optional": True}, "field_accuracy")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", as_csv()),
        ("excel.CSV", as_csv(";").replace("\n", "\r\n").encode("utf-8-sig")),
        ("tabs.tsv", as_csv("\t")),
        ("titled.csv", "Export of May,\n,\n" + as_csv(header=(" Text", "INTENT ")) + ",\n\n"),
        ("array.json", json.dumps(ROWS, indent=1).encode("utf-8-sig")),
        ("lines.jsonl", "\r\n\r\n".join(map(json.dumps, ROWS))),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_files_as_people_save_them(empty, name, content):
    empty(*add_file(empty, name, content))
    assert sorted((row for side in sides(empty) for row in side), key=str) == sorted(ROWS, key=str)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", as_csv(header=("text", "label")), "no column 'intent'. Its header is ['text', 'label']"),
        ("a.csv", as_csv().encode("cp1252"), "line 2: not UTF-8"),
        ("a.csv", as_csv() + "one, two,refund\n", "line 63: 3 cells under 2 headers"),
        ("a.csv", as_csv() + '"never closed,refund\n', "line 63: broken CSV"),
        ("a.csv", as_csv() + "no label,\n", "line 63: intent is empty"),
        ("a.csv", "text,intent,Text\na,b,c\n", "line 2: a column appears twice"),
        ("a.csv", 'text,intent\na,"1,5"\nb,2\n', "line 2: intent is '1,5'"),
        ("a.csv", "text;intent\na;1,500\nb;2\n", "line 2: intent is '1,500'"),
        ("a.csv", "text,intent\na,1\nb,2\nc,3\nd,4\ne,5\nTotal,15", "line 7: intent is the sum of the rows above"),
        ("a.tsv", 'text\tintent\n"So\ta\nwhat\tb\nnow"\tc', "line 2: broken CSV"),
        ("a.csv", "text,intent\n" + "a,1\n" * 20 + "b,#REF!\n", "line 22: intent is '#REF!', where the rest are"),
        ("a.csv", as_csv() + "Exported on Monday\n", "line 63: 1 cells under 2 headers"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,intent\n" + "same,a\nsame,b\n" * 20, "too few distinct rows"),
        ("a.jsonl", '{"text": "a", "intent": "b"}\n{"text": ', "line 2: not JSON"),
        ("a.jsonl", '{"text": "a", "intent": NaN}', "line 1: holds NaN"),
        ("a.jsonl", '{"text": "\\ud83d", "intent": "a"}', "half a character"),
        ("a.jsonl", '{"intent": "a"}', "line 1: no field 'text'"),
        ("a.json", '{"text": "a"}\n{"text": "b"}', "name it .jsonl"),
        ("a.json", "[1]", "row 1: expected an object"),
        ("a.pdf", "x", "expected a file that ends in"),
    ],
    ids=count(),
)
def test_a_broken_file_gets_one_clear_message(empty, name, content, message):
    assert message in empty.refusal(*add_file(empty, name, content))


def workbook(**sheets):
    book, data = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_parquet_and_workbooks(empty, kind):
    grid = [["Export of May"], [], [" Text", "INTENT"], *([*row.values()] for row in ROWS)]
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), data := io.BytesIO())
    assert f"not a readable {kind}" in empty.refusal(*add_file(empty, f"a.{kind}", "text,intent")).lower()
    assert "Keep one" in empty.refusal(*add_file(empty, "two.xlsx", workbook(May=grid, June=grid)))
    empty(*add_file(empty, f"a.{kind}", workbook(Notes=[["x"]], May=grid) if kind == "xlsx" else data.getvalue()))
    assert sorted((row for side in sides(empty) for row in side), key=str) == sorted(ROWS, key=str)


def test_decimal_commas_give_the_same_task_and_the_same_outcomes(empty):
    clean = "text,intent\n" + "".join(f"Pay {n}.5 {n * 'x'},{n}.{n}\n" for n in range(30))
    local = "text;intent\n" + "".join(f"Pay {n}.5 {n * 'x'};{n},{n}\n" for n in range(30))
    empty("add", "clean", *add_file(empty, "clean.csv", clean)[2:])
    empty("add", "told", *add_file(empty, "told.tsv", local.replace(";", "\t"))[2:], "--types", "intent=number")
    assert empty(*add_file(empty, "local.csv", local))["outputs"] == {"intent": {"type": "number"}}
    assert (
        len({(empty.root / f"evals/heldout/{name}/cases.jsonl").read_text() for name in ("clean", "told", TASK)}) == 1
    )

    assert empty("outcomes", TASK, "--data", "../local.csv").items() >= {"sampled": 30, "unusable": 0}.items()
    assert empty("outcomes", TASK, "--data", "../clean.csv")["repeated"] == 30
    add_file(empty, "doubtful.csv", "text;intent\na;1,500")
    assert "line 2: intent is '1,500'" in empty.refusal("outcomes", TASK, "--data", "../doubtful.csv")


def test_cells_are_read_as_a_person_sees_them(tmp_path):
    def read(change):
        sheet = (book := openpyxl.Workbook()).active
        sheet.append(["text", "day", "at", "code", "group", "note"])
        sheet.append(["a_x000D_\nb", date(2024, 3, 5), datetime(2024, 3, 5), 2134, "one", "=1+1"])
        sheet.append(["c", date(2024, 3, 6), datetime(2024, 3, 5, 9), 7, None, "#N/A"])
        sheet["D2"].number_format = "00000"
        sheet.merge_cells("E2:E3")
        sheet["A3"] = change
        book.save(tmp_path / "a.xlsx")
        return [[*each.cells.values()][:5] for each in read_table(tmp_path / "a.xlsx", ["text", "day"])]

    assert read("c") == [
        ["a\nb", "2024-03-05", "2024-03-05T00:00:00", "02134", "one"],
        ["c", "2024-03-06", "2024-03-05T09:00:00", 7, "one"],
    ]
    for cell, fault in (("#N/A", "the error #N/A"), ("=A2", "a formula that was never calculated")):
        with pytest.raises(InputError, match=f"row 3: text holds {fault}"):
            read(cell)

    columns = {"price": pyarrow.array([19.99], "float32"), "day": [datetime(2024, 3, 5)], "raw": [b"\xff"]}
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", ["day"])[0].cells == {"price": 19.99, "day": "2024-03-05", "raw": "\\xff"}


def test_no_schema_forbids_the_right_answer(empty):
    empty.configure(models={"default": {"model": "openai/gpt-4.1-mini"}})
    for name, item, has_schema in (("plain", "a", True), ("nested", {"sku": "a"}, False)):
        data = write_rows(empty.root.parent / "rows.jsonl", [{**row, "items": [item]} for row in ROWS])
        empty("add", name, "--data", data, "--inputs", "text", "--outputs", "intent,items")
        assert ("response_format" in empty("export", name, "prompt")) == has_schema


def test_one_label_typed_in_two_ways(empty):
    rows = [{**row, "intent": row["intent"].replace("refund", "d\xe9j\xe0")} for row in ROWS]
    rows[0]["intent"] = "d\xe9j\xe0."
    assert "line 1: intent is 'déjà.', and elsewhere 'déjà'" in empty.refusal(
        *add_file(empty, "a.jsonl", "\n".join(map(json.dumps, rows)))
    )
    rows[0]["intent"] = "de\u0301ja\u0300"
    assert empty.add(rows)["outputs"]["intent"]["values"] == ["account", "delivery", "déjà"]


def test_thousands_beside_decimal_commas(empty):
    empty(
        *add_file(
            empty, "a.csv", "text;intent\n" + "".join(f"{n * 'x'};{n}.000{',5' * (n % 2)}\n" for n in range(1, 30))
        )
    )
    assert {row["intent"] for side in sides(empty) for row in side} >= {"1000.5", "2000"}


@pytest.mark.parametrize("name", ["repeats.parquet", "empty.parquet", "wide.xlsx", "long.jsonl", "commas.csv"])
def test_what_is_past_a_limit_is_refused_in_little_memory(empty, name):
    path = empty.root.parent / name
    if name == "repeats.parquet":
        text = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["x" * 2**20])
        parquet.write_table(pyarrow.table({"text": text, "intent": text}), path, store_schema=False)
    elif name == "empty.parquet":
        parquet.write_table(pyarrow.table(dict.fromkeys(["text", "intent"], pyarrow.nulls(10**8, "int8"))), path)
    elif name == "wide.xlsx":
        book = openpyxl.Workbook()
        for _ in range(20_000):
            book.active.append({1: "text", 2: "intent", 16384: "far"})
        book.save(path)
    else:
        path.write_text("text,intent" + "," * 2 * 10**8)
    capped = ["sh", "-c", 'ulimit -d 1500000; exec "$@"', "sh", sys.executable, "-m", "holdgate"]
    words = ["add", TASK, "--data", path, "--inputs", "text", "--outputs", "intent"]
    done = subprocess.run([*capped, *words], cwd=empty.root, capture_output=True, text=True)
    path.unlink()
    assert (done.returncode, "limit" in done.stderr) == (2, True), done.stderr


def test_limits(empty):
    deep = '{"intent": "a", "text": ' + "[" * 70 + "]" * 70 + "}"
    assert "line 1: a cell is nested deeper" in empty.refusal(*add_file(empty, "a.jsonl", deep))
    wide = json.dumps({"intent": "a", "text": "x" * 17 * 2**20})
    assert "line 1: the row is over the limit" in empty.refusal(*add_file(empty, "a.jsonl", wide))
    words = add_file(empty, "huge.csv", "")
    os.truncate(empty.root.parent / "huge.csv", 2**31)
    assert "the limit is 1,073,741,824" in empty.refusal(*words)
    empty(*add_file(empty, "a.csv", as_csv() + "x" * 2**20 + ",refund"))
    assert max(len(row["text"]) for side in sides(empty) for row in side) == 2**20


def test_nothing_is_overwritten(team):
    assert "already exists" in team.refusal(*add_file(team, "a.csv", as_csv()))
    assert "already exists" in team.refusal("init")
    team.configure(tasks=None)
    assert ".jsonl already exists" in team.refusal(*add_file(team, "a.csv", as_csv()), "--prompt", "../prompt.txt")


@given(st.text("aB1\u0663 \n\x1f\xa0\u2003.,;:!?\"'`\u2019+-"))
def test_a_rows_text_stays_what_stored_fingerprints_were_made_from(text):
    noise = r"(?:[\s!?\"'`\u2018\u2019\u201c\u201d]|[.,;:](?!\d))+"
    assert normalise(text) == re.sub(noise, " ", unicodedata.normalize("NFKC", text).casefold()).strip()
