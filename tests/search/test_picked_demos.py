"""Demos picked for each input, from compile to the app."""

import json
import random
import string
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from support import routing
from support.provider import Raw, completion
from support.serving import serving
from support.team import TASK, read_rows, write_rows

from holdgate import Project
from holdgate.artifact.bank import MAX_ROWS, Bank
from holdgate.artifact.version import PLAIN, Text
from holdgate.errors import ScorerError
from holdgate.execute.written import as_written
from holdgate.project.live_rows import LIVE
from holdgate.search.banks import Banks

LABELS = ["refund", "delivery", "account"]


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=7))


def rows(topics=40, each=10):
    """More topics than fixed demos can cover."""
    rng = random.Random(0)
    named = [word(rng) for _ in range(topics)]
    return [
        {"text": f"{topic} {word(rng)} {word(rng)}", "intent": LABELS[number % 3]}
        for number, topic in enumerate(named)
        for _ in range(each)
    ]


def topic_in(turn):
    return (turn["content"] or "").partition(" ")[0]


def copy_a_demo(request):
    """A model that knows a topic only from a demo."""
    *earlier, last = request["messages"]
    same = [index for index, turn in enumerate(earlier) if turn["role"] == "user" and topic_in(turn) == topic_in(last)]
    return earlier[same[-1] + 1]["content"] if same else "unsure"


def shown_in(request):
    return [turn["content"] for turn in request["messages"][:-1] if turn["role"] == "user"]


def bank_in(candidate):
    return json.loads(Path(candidate).read_text()).get("bank", {}).get("rows", [])


def write_bank(team, bank_rows, instructions="Route.", **more):
    team.write_prompt(instructions, bank={"picks": 4, "rows": "\n".join(map(json.dumps, bank_rows)), **more})


@pytest.fixture
def picker(empty):
    empty.provider.answer = copy_a_demo
    empty.add(rows(), pick_demos=True)
    assert "training rows" in empty.stderr
    empty.configure_task(freedom="frozen", compile={"max_calls": 160})
    empty("baseline", TASK)
    return empty


def test_what_wins_is_gated_served_and_pulled_whole(picker):
    train, dev = (read_rows(picker.folder / f"{side}.jsonl") for side in ("train", "dev"))
    private = {"text": "write to someone@example.com", "intent": "account"}
    live = {"text": "this came from a customer", "intent": "refund"}
    twin = train[0] | {"text": train[0]["text"] + "s"}
    write_rows(picker.folder / "train.jsonl", [*train, private, live | LIVE, twin])
    write_rows(picker.folder / "dev.jsonl", [*dev, {"text": "and so did this", "intent": "refund"} | LIVE])

    compiled = picker("compile", TASK)
    assert compiled["outcome"] == "improved"
    assert sorted(row["text"] for row in bank_in(compiled["candidate"])) == sorted(
        row["text"] for row in [*train, *dev, twin]
    )
    assert f"+bank: {json.dumps(twin)}" in picker.text("diff", TASK)

    picker.provider.requests.clear()
    assert picker("gate", TASK)["verdict"] == "pass"
    picker("promote", TASK)
    prompt, graded = picker.served(), [each for each in picker.provider.requests if len(each["messages"]) > 2]
    assert len({tuple(shown_in(each)) for each in graded}) > 10
    for request in graded:
        assert prompt.request(text=request["messages"][-1]["content"]) == request
    assert train[0]["text"] in shown_in(prompt.request(text=train[0]["text"]))  # an app loses no demo
    with serving(picker) as server:
        server.chat(("user", graded[0]["messages"][-1]["content"]))
    assert picker.provider.requests[-1] == graded[0]

    picker.provider.requests.clear()
    assert all(0.7 < picker("eval", TASK, "--on", side)["score"] < 1 for side in ("train", "dev"))
    asked = {each["messages"][-1]["content"]: shown_in(each) for each in picker.provider.requests}
    assert not any(text in shown for text, shown in asked.items())
    assert twin["text"] not in asked[train[0]["text"]]
    assert train[0]["text"] not in asked[twin["text"]]

    assert "picks demos for each input" in picker.error("export", TASK)
    picker("pull", TASK)
    assert as_written(Project(picker.root).task(TASK).config).behaviour == prompt.content.behaviour
    picker("rollback", TASK)
    picker("pull", TASK)
    assert yaml.safe_load((picker.folder / "prompt.yaml").read_text())["bank"] is None


def test_a_bank_that_only_knows_its_own_rows_gains_nothing(empty):
    """Each topic has one row, so only a row itself could give its answer away."""
    empty.provider.answer = copy_a_demo
    empty.add(rows(topics=300, each=1), pick_demos=True)
    empty.configure_task(freedom="frozen", compile={"max_calls": 160})
    compiled = empty("compile", TASK)
    assert (compiled["outcome"], compiled["score"]) == ("plateau", 0)
    assert "picks" in {each["move"] for each in json.loads(Path(compiled["record"]).read_text())["drafts"]}


@pytest.mark.parametrize("setting", [{"pick_demos": False}, {"pick_demos": True}])
def test_no_bank_is_published_unless_allowed_and_needed(empty, setting):
    empty.provider.answer = copy_a_demo
    empty.add(rows(topics=3, each=60) if setting["pick_demos"] else rows())  # three fixed demos are enough
    empty.configure_task(freedom="frozen", compile={"max_calls": 400, **setting})
    compiled = empty("compile", TASK)
    assert compiled["outcome"] == "improved"
    assert not bank_in(compiled["candidate"])
    moves = {each["move"] for each in json.loads(Path(compiled["record"]).read_text())["drafts"]}
    assert ("picks" in moves) == setting["pick_demos"]


def test_instructions_are_tuned_on_top_of_a_bank(picker):
    def answer(request):
        if routing.is_reflection(request):
            return "```\nMind the accounts.\n```"
        copied = copy_a_demo(request)
        return copied if copied != "account" or "Mind" in request["messages"][0]["content"] else "unsure"

    picker.provider.answer = answer
    picker.configure_task(freedom="bounded")
    candidate = picker("compile", TASK, "--max-calls", 290)["candidate"]
    assert bank_in(candidate)
    assert "Mind" in json.loads(Path(candidate).read_text())["instructions"]


def test_a_request_with_reasoning_banks_the_models_right_replies(empty):
    data = rows(topics=30, each=12)
    known = {row["text"]: row["intent"] for row in data[::2]}

    def answer(request):
        text, copied = request["messages"][-1]["content"], copy_a_demo(request)
        intent = known.get(text) or (None if copied == "unsure" else json.loads(copied)["intent"])
        return json.dumps({"reasoning": "By its first word.", "intent": intent})

    empty.provider.answer = answer
    schema = {"type": "object", "properties": {"reasoning": {"type": "string"}, "intent": {"type": "string"}}}
    added_request(empty, data, response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}})
    empty.configure_task(compile={"max_demos": 4})  # sixteen fixed ones would know nearly as many topics
    bank = bank_in(empty("compile", TASK)["candidate"])
    assert len(bank) > 16
    assert all(row["reasoning"] and {"text": row["text"], "intent": row["intent"]} in data for row in bank)


def test_a_request_with_tools_is_shown_calls(empty):
    def answer(request):
        *earlier, last = request["messages"]
        calls = [turn["tool_calls"] for turn in earlier if turn.get("tool_calls")]
        assert len({call["id"] for each in calls for call in each}) == len(calls)
        asked = [topic_in(turn) for turn in earlier if turn["role"] == "user"]
        body = completion("Which?").body
        if topic_in(last) in asked:
            body["choices"][0]["message"] |= {"content": None, "tool_calls": calls[asked.index(topic_in(last))]}
        return Raw(200, body)

    empty.provider.answer = answer
    tools = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in LABELS]
    added_request(empty, [row | {"intent": [{"name": row["intent"], "arguments": {}}]} for row in rows()], tools=tools)
    empty("baseline", TASK)
    empty("run", TASK)
    served = empty.served().content
    assert served.bank
    assert "not the whole version" in json.dumps(served.outline)
    empty("pull", TASK)
    assert as_written(Project(empty.root).task(TASK).config).behaviour == served.behaviour


def added_request(team, data, **parts):
    messages = [{"role": "system", "content": "Route."}, {"role": "user", "content": "{{text}}"}]
    (team.root / "request.json").write_text(json.dumps({"model": "small", "messages": messages, **parts}))
    team("add", TASK, "--request", "request.json", "--data", write_rows(team.root / "rows.jsonl", data))
    team.configure_task(freedom="frozen", compile={"max_calls": 290})


def test_the_free_checks_cover_a_bank(picker):
    train, held = read_rows(picker.folder / "train.jsonl"), read_rows(picker.cases)[0]
    live = {"text": "this came from a customer", "intent": "refund"}
    write_rows(picker.folder / "train.jsonl", [*train, live | LIVE])

    def rules(*added, **more):
        write_bank(picker, [*train, *added], **more)
        verdict = picker("gate", TASK, "--candidate", "prompt", expect=1)
        assert not verdict["diff"]
        return verdict["rules"]

    assert rules(held) == ["heldout-row"]
    assert rules(held | {"text": held["text"] + "s"}) == ["heldout-row"]
    assert rules({"text": "card 4111 1111 1111 1111", "intent": "refund"}) == ["personal"]
    assert rules(live) == ["live-row"]
    assert rules(embedding=f"other/model@{'0' * 40} sha256:{'0' * 64}") == ["bank"]
    picker.configure_task(compile={"pick_demos": False})
    assert rules() == ["bank"]
    assert not picker.provider.requests
    picker.configure_task(compile={"pick_demos": True, "pick_live_rows": True})
    write_bank(picker, [*train, live])
    assert picker("gate", TASK, "--candidate", "prompt")["verdict"] == "pass"


def test_a_bank_in_prompt_yaml_is_checked_and_survives_a_pull(picker):
    good = {"text": "fine", "intent": "refund"}
    for written, problem in [
        ([good, {"text": "x"}], "row 2: expected the fields"),
        ([good | {"intent": "other"}], "row 1: intent"),
        (["text"], "one JSON object on each line"),
        ([good] * (MAX_ROWS + 1), "the limit is 5,000"),
    ]:
        write_bank(picker, written)
        assert problem in picker.refusal("compile", TASK)
    odd = [good | {"text": text} for text in ["a\u2028b\x85", " no: #1\n\t{{text}}", "\U0001f600 \ufeff", "1.10"]]
    write_bank(picker, odd)
    picker("promote", TASK, "--candidate", "prompt", "--override", "--reason", "test")
    picker.write_prompt("Other.")
    picker("pull", TASK)
    assert as_written(Project(picker.root).task(TASK).config).bank.rows == odd


def test_the_owner_accepts_only_the_tasks_rows_with_their_own_labels(picker):
    task = Project(picker.root).task(TASK).config
    train, base = task.rows("train"), as_written(task)
    live = replace(train[1], cells=train[1].cells | LIVE)
    grouped = [replace(row, cells=row.cells | {"group": "one customer"}) for row in task.rows("dev")[:2]]
    banks, good = Banks(task, task.policy.compile, base, [train[0], live], grouped), train[0].demo
    wrong = next(label for label in LABELS if label != good["intent"])
    for row in [train[2].demo, grouped[0].demo, live.demo, good | {"intent": wrong}, good | {"more": "words"}]:
        with pytest.raises(ScorerError, match="row 2 of its bank"):
            banks.accept([good, row])
    smuggled = {PLAIN: Text("", [], replace(Bank.of([good]), rows=[live.demo]), 1)}
    with pytest.raises(ScorerError, match="never accepted"):
        banks.filled(smuggled)
    banks.accept([good])
    assert banks.filled(smuggled)[PLAIN].bank.rows == [good]
