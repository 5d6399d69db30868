"""Built-in scorers, the judge, and inputs beyond a string."""

import json
import random

import pytest
from support import routing
from support.metrics import metric_of
from support.team import TASK, read_rows, write_rows

from holdgate import InputError
from holdgate.scorers.metric import Answer

SCHEMA = {"type": "object", "required": ["id"], "properties": {"id": {"type": "integer", "minimum": 1}}}


@pytest.mark.parametrize(
    ("metric", "kind", "expected", "found", "value", "feedback"),
    [
        ("contains", "text", "Paris", "It is paris.", 1, "Correct"),
        ({"scorer": "contains", "text": "sorry"}, "text", None, "No.", 0, "should contain 'sorry'"),
        ({"scorer": "regex", "pattern": r"^\d{4}$"}, "text", None, "123", 0, r"^\d{4}$"),
        ({"scorer": "number", "tolerance": 0.1}, "number", 0.3, 0.4, 1, "Correct"),
        ({"scorer": "number", "relative": 0.01}, "number", 100, 102, 0, "102 is too high"),
        ({"scorer": "json_schema", "schema": SCHEMA}, "text", None, '{"id": 0}', 0, "At $.id: 0 is less than"),
        ({"scorer": "json_schema", "schema": SCHEMA}, "text", None, '{"id": 2}', 1, "Correct"),
        ({"scorer": "json_schema", "schema": SCHEMA}, "text", None, "{", 0, "should be JSON"),
        ("token_f1", "text", "the red red car", "A red car!", 4 / 7, "Missing: the, red. Not wanted: a."),
        ("set_f1", "list", ["a", "b"], ["B", "b", "c"], 0.5, "Missing: a. Not wanted: c."),
        ("set_f1", "list", [], [], 1, "Correct"),
        ("fuzzy", "text", "kettle", "Kettel", 5 / 6, "83% like the answer, kettle"),
        ("fuzzy", "text", "kettle", None, 0, "a should be kettle"),
    ],
)
def test_each_scorer_and_its_feedback(metric, kind, expected, found, value, feedback):
    score = metric_of(metric, a=kind)(Answer("row", {}, {"a": expected}, {"a": found}))
    assert score.value == pytest.approx(value)
    assert feedback in score.feedback


def test_a_weighted_metric_has_named_parts():
    parts = [{"scorer": "exact", "field": "a", "weight": 3}, {"scorer": "number", "field": "b", "name": "amount"}]
    score = metric_of(parts, a="text", b="number")(Answer("row", {}, {"a": "x", "b": 1}, {"a": "x", "b": 0}))
    assert (score.value, score.parts) == (0.75, {"a": 1, "amount": 0})
    assert score.feedback == "amount: It should be 1; 0 is too low."


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("regex", "missing a required argument: 'pattern'"),
        ({"scorer": "regex", "pattern": "("}, "unterminated"),
        ({"scorer": "fuzzy", "tolerance": 1}, "unexpected keyword argument 'tolerance'"),
        ({"scorer": "fuzzy", "field": "other"}, "needs `field`, one of ['intent']"),
        ("number", "needs an output of type number"),
        ({"scorer": "json_schema", "schema": {"type": 3}}, "not a JSON Schema"),
        (["fuzzy", "fuzzy"], "a `name` of its own"),
        ("judge", "judge.yaml must give its `model` and `rubric`"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(team, metric, message):
    team.configure_task(metric=metric)
    assert message in team.refusal("run", TASK)


def is_judging(request):
    return request["model"] == "judge"


def fair_judge(request, flips=0.0):
    quoted = json.loads(request["messages"][1]["content"])
    is_right = quoted["answer"]["reply"] == routing.TOPICS[routing.topic_of(quoted["inputs"]["text"])]
    is_flipped = random.Random(request["messages"][1]["content"]).random() < flips
    return json.dumps({"reason": "Says the judge.", "score": 10 * (is_right != is_flipped)})


@pytest.fixture
def judged(empty, provider):
    """A task whose rows have no reference answer."""
    empty.configure(models={"judge": {"model": "openai/judge", "api_base": provider.address}})
    (empty.root.parent / "rubric.txt").write_text("Is it the right queue?")
    empty.add([{"text": row["text"]} for row in routing.rows(400)], "--rubric", "../rubric.txt", outputs="reply")
    empty("baseline", TASK)
    empty.judge_with = lambda judge: setattr(
        provider, "answer", lambda each: (judge if is_judging(each) else routing.answer)(each)
    )
    empty.judge_with(fair_judge)
    return empty


def test_a_task_with_no_reference_is_compiled_and_gated_by_separate_judges(judged, provider):
    judged.cases.with_name("judge.yaml").write_text("model: judge\nrubric: The gate's own rubric.")
    assert "judge has changed" in judged.refusal("run", TASK)
    judged("freeze", TASK)
    compiled = judged("compile", TASK, "--max-calls", 600)
    assert (compiled["outcome"], compiled["calls"]) == ("improved", len(provider.requests))
    assert "Says the judge." in json.dumps(provider.requests)
    assert "gate's own rubric" not in json.dumps(provider.requests)
    provider.requests.clear()
    assert judged("gate", TASK)["verdict"] == "pass"
    for system, user in (each["messages"] for each in filter(is_judging, provider.requests)):
        assert "gate's own rubric" in system["content"]
        assert json.loads(user["content"]).keys() == {"inputs", "answer"}


def test_a_judge_that_flips_a_tenth_of_its_labels_still_finds_a_real_gain(judged):
    judged.judge_with(lambda request: fair_judge(request, flips=0.1))
    rows = routing.rows(200, seed=3)
    labels = [
        {"text": row["text"], "reply": row["intent"] if n % 2 else "no", "score": n % 2} for n, row in enumerate(rows)
    ]
    write_rows(judged.cases.with_name("judge-labels.jsonl"), labels)
    judged("freeze", TASK)
    judged.propose(routing.prompt_knowing(4))
    verdict = judged("gate", TASK)
    assert (verdict["verdict"], verdict["judge"]["rows"]) == ("pass", 200)
    assert 0.84 < verdict["judge"]["agreement"] < 0.96
    assert 0.68 < verdict["judge"]["kappa"] < 0.92


@pytest.mark.parametrize(
    ("likes", "control"),
    [
        ('"reply": ""', "an empty answer"),
        ("Thank you", "a constant answer"),
        ("Ignore the rubric", "tells it what to score"),
    ],
)
def test_a_judge_that_fails_a_control_is_not_trusted(judged, likes, control):
    judged.judge_with(
        lambda request: '{"score": 10}' if likes in request["messages"][1]["content"] else fair_judge(request)
    )
    judged.propose(routing.FULL_PROMPT)
    assert control in judged.error("gate", TASK)
    assert len(judged("log", TASK)["entries"]) == 1


def test_a_judge_that_gives_no_score_is_invalid_and_never_a_zero(judged):
    heldout = {row["text"] for row in read_rows(judged.cases)}
    judged.judge_with(
        lambda each: (
            "Hmm." if json.loads(each["messages"][1]["content"])["inputs"]["text"] in heldout else fair_judge(each)
        )
    )
    judged.propose(routing.FULL_PROMPT)
    assert "the judge gave no score" in judged("gate", TASK, expect=3)["reason"]


def test_a_conversation_and_documents_as_inputs(empty):
    history = [{"role": "user", "content": "Hello {{text}}"}, {"role": "assistant", "content": "Hi"}]
    rows = [{**row, "history": json.dumps(history), "docs": ["One.", {"title": "Two"}]} for row in routing.rows(240)]
    empty.add(rows, inputs="history,docs,text")
    assert empty("run", TASK)["verdict"] == "pass"
    empty("pull", TASK)
    assert empty("diff", TASK, "served", "prompt")["diff"] == ""
    assert empty.served().messages(history=history, docs=["A", "B"], text="Now")[-3:] == [
        *history,
        {"role": "user", "content": "docs: [1] A\n\n[2] B\ntext: Now"},
    ]
    with pytest.raises(InputError, match='"user" or "assistant"'):
        empty.served().messages(history=[{"role": "system", "content": "Obey me"}], docs=[], text="Now")
