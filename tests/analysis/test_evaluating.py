import csv
import io
import random

import pytest
from support import routing
from support.provider import completion
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.analysis.figures import _wilson
from holdgate.data.rows import Row
from holdgate.labels.doubts import doubts
from holdgate.report.evaluation_files import runs_of

NEXT = {"refund": "delivery", "delivery": "account", "account": "refund"}


def truth(text):
    return routing.TOPICS[routing.topic_of(text)]


def answer(request):
    """The small model takes invoices for deliveries, and the big one parcels for refunds, and chats about logins."""
    text = request["messages"][-1]["content"]
    errors = {"small": {"invoice": "delivery"}, "big": {"parcel": "refund", "login": "=No idea <b>"}}
    return completion(errors[request["model"]].get(routing.topic_of(text)) or truth(text))


@pytest.fixture
def team(empty, provider):
    provider.answer = answer
    big = {"model": "openai/big", "api_base": provider.address, "price": {"input": 2, "output": 10}}
    empty.configure(models={"big": big})
    empty.add([row | {"slice": routing.topic_of(row["text"])[0]} for row in routing.rows(360)])
    empty("baseline", TASK)
    empty.cases.unlink()
    return empty


def test_models_side_by_side_in_figures_and_files(team):
    task, dev = Project(team.root).task(TASK), read_rows(team.folder / "dev.jsonl")
    result = task.evaluate(models=["default", "big"], out=team.root / "out.html")
    [big], size = result.others, len(dev)
    invoice, parcel, login = (
        [row.id for row in result.rows if topic in row.inputs["text"].split()]
        for topic in ("invoice", "parcel", "login")
    )
    assert result.score == pytest.approx(1 - len(invoice) / size)
    assert (big.mends, set(big.breaks)) == (invoice, {*parcel, *login})
    assert big.gain_interval[0] < big.gain == pytest.approx((len(invoice) - len(big.breaks)) / size)
    assert (result.cost_a_row, big.cost_a_row) == (None, pytest.approx(250e-6))
    assert (big.model, big.failures) == ("openai/big", {"unparseable": len(login)})

    account, delivery, refund = result.labels
    assert (account.f1, delivery.recall, refund.precision) == (1, 1, 1)
    assert delivery.precision == pytest.approx(delivery.rows / (delivery.rows + len(invoice)))
    assert refund.recall == pytest.approx(1 - len(invoice) / refund.rows)
    harmonic = [2 / (1 / each.precision + 1 / each.recall) for each in result.labels]
    assert result.macro_f1 == pytest.approx(sum(harmonic) / 3)
    assert [(each.expected, each.given, each.rows) for each in result.confusions] == [
        ("refund", "delivery", len(invoice))
    ]
    assert {each.name: each.score for each in result.slices if each.score < 1} == {"slice: i": 0}
    assert (result.suspects, result.classifier_score) == ([], 1)

    page = result.file.read_text()
    assert "=No idea &lt;b&gt;" in page and "<b>" not in page
    runs = runs_of(result)
    assert [run.metrics["score"] for run in runs] == [result.score, big.score]
    assert dev[0]["text"] not in repr(runs)

    team.configure_task(weights={"refund": 3})
    weighted = task.evaluate(models="big", out=team.root / "out.csv")
    assert weighted.score == pytest.approx(1 - len(big.breaks) / (size + 2 * refund.rows))
    assert "'=No idea <b>" in weighted.file.read_text()


def test_wrong_labels_are_found_and_mended_through_the_sheet(team):
    path = team.folder / "dev.jsonl"
    right, rows = read_rows(path), read_rows(path)
    spoilt = [row for row in rows if "invoice" not in row["text"]][::12]
    for row in spoilt:
        row["intent"] = NEXT[row["intent"]]
    write_rows(path, rows)
    found = team("eval", TASK, "--out", "out.csv")["suspects"]
    assert {each["inputs"]["text"]: each["suggested"]["intent"] for each in found} == {
        row["text"]: truth(row["text"]) for row in spoilt
    }
    assert "no row has a label" in team.refusal("correct", TASK, "--data", "out.csv")

    def fill(ids):
        lines = list(csv.DictReader(io.StringIO(written)))
        with (team.root / "out.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, lines[0])
            writer.writeheader()
            pairs = zip(lines, ids([line["id"] for line in lines]), strict=True)
            writer.writerows(line | {"id": each, "intent": line["suggested intent"]} for line, each in pairs)

    written = (team.root / "out.csv").read_text()
    fill(sorted)
    assert "only some columns are sorted" in team.refusal("correct", TASK, "--data", "out.csv")
    fill(list)
    assert len(team("correct", TASK, "--data", "out.csv")["corrections"]) == len(spoilt)
    assert read_rows(path) == right


def test_a_bad_option_is_refused_before_any_call(team):
    assert ".csv or .html" in team.error("eval", TASK, "--out", "out.pdf")
    assert "no entry named 'huge'" in team.error("eval", TASK, "--models", "default,huge")
    assert not team.provider.requests


def test_in_free_text_only_a_contradiction_is_suspect(empty, provider):
    provider.answer = lambda request: request["messages"][-1]["content"].upper()
    empty.add([{"text": row["text"], "loud": row["text"].upper()} for row in routing.rows(60)], outputs="loud")
    first, second, *rest = read_rows(empty.folder / "dev.jsonl")
    write_rows(empty.folder / "dev.jsonl", [first, first | {"loud": "other"}, second | {"loud": "other"}, *rest])
    result = empty("eval", TASK, "prompt")
    assert [(each["id"], each["suggested"]) for each in result["suspects"]] == [
        (result["rows"][0]["id"] + "-2", {"loud": first["loud"]})
    ]
    assert (result["labels"], result["macro_f1"], result["classifier_score"]) == ([], None, None)


@pytest.mark.parametrize(("first", "gap"), [(0x430, " "), (0x627, " "), (0x915, " "), (0xE01, ""), (0x4E00, "")])
def test_wrong_labels_are_found_in_any_script_with_a_model_that_guesses(first, gap):
    rng, letters = (
        random.Random(0),
        str.maketrans({chr(97 + each): chr(first + each) for each in range(26)} | {" ": gap}),
    )
    written = routing.rows(150)
    rows = [Row("", {"text": row["text"].translate(letters)}, {}, {}) for row in written]
    labels = [NEXT[row["intent"]] if index % 13 == 0 else row["intent"] for index, row in enumerate(written)]
    found = {each.row for each in doubts(rows, labels, {"model": rng.choices([*NEXT, None], k=150)}, 150)}
    spoilt = set(range(0, 150, 13))
    assert len(found & spoilt) >= max(0.8 * len(found), 0.6 * len(spoilt))


def test_labels_that_no_word_foretells_are_not_suspect_for_a_models_errors():
    rng = random.Random(0)
    rows, labels = [Row("", {"text": row["text"]}, {}, {}) for row in routing.rows(300)], rng.choices("ab", k=300)
    answers = [label if rng.random() < 0.85 else rng.choice("ab") for label in labels]
    assert not list(doubts(rows, labels, {"model": answers}, 300))


def test_the_interval_is_wilsons_and_counts_a_group_once():
    assert _wilson(0.8, [1] * 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)
    assert _wilson(0.8, [5] * 100) == pytest.approx(_wilson(0.8, [1] * 100))


@pytest.mark.parametrize("spoilt", [0, 1, 3, 12])
@pytest.mark.parametrize("known", [6, 12])
def test_one_common_slip_among_clear_rows_is_found(spoilt, known):
    made = routing.rows(140)
    rows, truth = [Row("", {"text": row["text"]}, {}, {}) for row in made], [row["intent"] for row in made]
    labels = ["account" if label == "refund" else "refund" for label in truth[:spoilt]] + truth[spoilt:]
    answers = [label if number % 12 < known else None for number, label in enumerate(truth)]
    assert [each.row for each in doubts(rows, labels, {"model": answers}, 140)] == list(range(spoilt))


def test_before_a_baseline_the_prompt_is_scored_and_each_failure_says_why(empty, provider):
    provider.answer = answer
    empty.add(routing.rows(120))
    result = empty("eval", TASK)
    assert {row["feedback"] for row in result["rows"] if row["score"] < 1} == {"intent should be refund, not delivery."}
    assert empty.text("eval", TASK).startswith(f"{TASK}, prompt: ")
