"""DSPy programs as tasks, from compile to the app."""

import json
from pathlib import Path

import pytest
from support import routing, tagged
from support.programs import TWO_STEPS, apps_program, propose, start
from support.team import TASK, read_rows

from holdgate import InputError, recorded
from holdgate.artifact.program import source_digest


@pytest.fixture
def team(empty):
    empty.configure(models={"default": {"params": {"max_tokens": 99, "temperature": 0}}})
    return start(empty, TWO_STEPS)


def test_compile_tunes_every_predictor_and_the_app_sends_what_was_graded(team, provider):
    team.configure_task(compile={"max_demos": 6})
    result = team("run", TASK, "--max-calls", 1500)
    assert (result["outcome"], result["verdict"]) == ("improved", "pass")
    diffs = [each["diff"] for each in json.loads(Path(result["compile"]["record"]).read_text())["drafts"]]
    assert any('"reasoning"' in diff for diff in diffs[1:])  # demos of the first step, which no label gives

    stored = json.loads(Path(result["candidate"]).read_text())
    assert stored["predictors"].keys() == {"first.predict", "second"}
    assert stored["program"].items() >= {"adapter": "xml", "dspy": "3.5.1", "files": {"flow.py": TWO_STEPS}}.items()

    graded = list(provider.requests)
    row = next(row for row in read_rows(team.cases) if row["text"] in json.dumps(graded[-60:]))
    original = apps_program(team, TWO_STEPS)
    served = team.served().apply(original, api_base=provider.address, api_key="none")
    assert served(text=row["text"]).intent == row["intent"]
    sent = provider.requests[len(graded) :]
    assert len(sent) == 2
    assert [next(each for each in graded[::-1] if each["messages"] == request["messages"]) for request in sent] == sent
    assert [request["temperature"] for request in sent] == [0, 0.5]
    assert original.second.demos == []

    team("pull", TASK)
    assert team("diff", TASK, "served", "prompt")["diff"] == ""


@pytest.mark.parametrize(
    ("model", "params", "adapter"),
    [
        ("gpt-5-mini", {"max_tokens": 2000}, "xml"),
        ("gpt-5.1", {"max_completion_tokens": 2000, "temperature": 0.2}, "chat"),
        ("gpt-4.1-mini", {}, "json"),
    ],
)
def test_the_app_sends_what_was_graded_whatever_dspy_knows_of_the_model(empty, provider, model, params, adapter):
    source = TWO_STEPS.replace("temperature=0.5", "presence_penalty=0.5")
    empty.configure(models={"default": {"model": f"openai/{model}", "params": params}})
    start(empty, source).configure_task(adapter=adapter)
    propose(empty)
    empty("gate", TASK)
    empty("promote", TASK)
    graded = list(provider.requests)
    row = next(row for row in read_rows(empty.cases) if row["text"] in json.dumps(graded))
    empty.served().apply(apps_program(empty, source), api_base=provider.address, api_key="none")(text=row["text"])
    sent = provider.requests[len(graded) :]
    assert [request in graded for request in sent] == [True, True]


def test_each_predictors_instructions_get_their_turn(team, provider):
    team.configure_task(compile={"max_demos": 0})
    candidate = json.loads(Path(team("compile", TASK)["candidate"]).read_text())
    assert "parcel means delivery" in candidate["predictors"]["second"]["instructions"]
    asked = [each["messages"][0]["content"] for each in provider.requests if routing.is_reflection(each)]
    assert {"produce the fields `gist`" in question.split("```")[1] for question in asked} == {True, False}


def test_a_version_is_matched_by_name_or_refused_whole(team):
    propose(team, {"second": {"instructions": "New.", "demos": [{"text": "T", "gist": "G", "intent": "refund"}]}})
    team("promote", TASK, "--override", "--reason", "test")
    swapped = apps_program(team, TWO_STEPS.replace("text, gist ->", "gist, text ->"))
    with pytest.raises(InputError, match="not the code that this version was graded with"):
        team.served().apply(swapped)
    second = team.served().apply(swapped, strict=False).program.second
    assert (second.signature.instructions, second.demos[0].text, second.demos[0].gist) == ("New.", "T", "G")

    for old, new in (("self.first = ", "first = "), ("-> intent", "-> label")):
        changed = apps_program(team, TWO_STEPS.replace(old, new))
        with pytest.raises(InputError, match="none of it was applied"):
            team.served().apply(changed, strict=False)
        assert changed.second.demos == []
    with pytest.raises(InputError, match=r"prompt\.apply"):
        team.served().request(text="x")


def test_a_change_of_code_is_gated_against_the_served_code(team, provider):
    table = f"dspy.Prediction(intent={routing.TOPICS}[self.first(text=text).gist])"
    (team.folder / "flow.py").write_text(
        TWO_STEPS.replace("self.second(text=text, gist=self.first(text=text).gist)", table)
    )
    assert "+flow.py: " in team("diff", TASK, "served", "prompt")["diff"]
    assert team("run", TASK, "--optimizer", "none")["gate"]["scores"] == {"candidate": 1, "control": 0}


def test_an_unparseable_reply_is_a_zero_and_no_second_request(team, provider):
    provider.answer = lambda request: "No tags here."
    propose(team)
    verdict = team("gate", TASK, "--preview", expect=1)
    assert verdict["failures"]["candidate"] == {"unparseable": verdict["rows_used"]}
    asked = [json.dumps(request["messages"][-1]) for request in provider.requests]
    rows = read_rows(team.folder / "dev.jsonl")
    assert verdict["rows_used"] <= len(asked) == len(set(asked)) <= len(rows)  # both sides share their first step


def test_the_runner_has_no_labels_and_cannot_print_its_inputs(team):
    peeking = f"open({str(team.cases)!r}).read()"
    (team.folder / "flow.py").write_text(TWO_STEPS.replace("return self", f"{peeking}\n        return self"))
    propose(team)
    assert "PermissionError" in team.error("gate", TASK)
    team.configure(sandbox="off")
    assert team("gate", TASK)["verdict"] == "pass"

    team.configure(sandbox="on")
    telling = "import os; os.write(4, __import__('json').dumps({'error': text}).encode() + b'\\n')"
    (team.folder / "flow.py").write_text(TWO_STEPS.replace("return self", f"{telling}\n        return self"))
    propose(team)
    printed = team.text("gate", TASK, expect=3)
    assert "The runner failed" in printed
    assert not any(row["text"] in printed for row in read_rows(team.cases))


AGENT = """
import socket, dspy, holdgate

@holdgate.recorded("lookups.jsonl")
def lookup(topic: str) -> str:
    "Finds a topic's intent."
    return socket.create_connection(("127.0.0.1", PORT)).recv(9)

def Program():
    return dspy.ReAct("text -> intent", tools=[lookup], max_iters=3)
"""


def agent_model(request):
    if routing.is_reflection(request):
        return "```\nUse the tool.\n```"
    history = json.dumps(request["messages"][1:])
    topic = next(each for each in routing.TOPICS if f" {each} " in history)
    if "Use the tool" in request["messages"][0]["content"] and "FOUND" not in history:
        call = "lookup", "topic", topic
    else:
        call = "submit", "intent", routing.TOPICS[topic] if "FOUND" in history else "unsure"
    calls = json.dumps({"tool_calls": [{"name": call[0], "args": {call[1]: call[2]}}]})
    return tagged.reply(request, tool_calls=calls)


def test_a_react_agent_with_a_recorded_tool_and_one_that_needs_the_network(empty, provider):
    source = AGENT.replace("PORT", str(provider.server_port))
    team = start(empty, source)
    team.configure_task(adapter="chat")
    provider.answer = agent_model
    calls = ({"tool": "lookup", "arguments": {"topic": topic}, "result": "FOUND"} for topic in routing.TOPICS)
    (team.folder / "lookups.jsonl").write_text("\n".join(map(json.dumps, calls)))
    result = team("run", TASK, "--max-calls", 600)
    assert (result["verdict"], result["gate"]["scores"]["candidate"]) == ("pass", 1)

    team("pull", TASK)
    (team.folder / "flow.py").write_text(source.replace("@holdgate", "#"))
    assert "tried to use the network" in team.error("compile", TASK)
    assert "tried to use the network" in team("run", TASK, "--optimizer", "none", expect=3)["gate"]["reason"]


def test_recording_a_tool(tmp_path, monkeypatch):
    source = "def double(n, by=2):\n    calls.append(n)\n    return n * by"
    namespace = {"calls": []}
    exec(compile(source, tmp_path / "tools.py", "exec"), namespace)
    double = recorded("calls.jsonl")(namespace["double"])
    monkeypatch.setenv("HOLDGATE_RECORD", "1")
    assert double(4) == 8
    monkeypatch.setenv("HOLDGATE_SANDBOX", "1")
    assert (double(n=4, by=2), namespace["calls"]) == (8, [4])
    with pytest.raises(LookupError, match="no recorded answer"):
        double(5)


def test_a_candidates_files_cannot_leave_the_runners_folder(team):
    candidate = propose(team)
    document = json.loads(candidate.read_text())
    document["program"]["files"]["../../planted.py"] = ""
    document["program"]["source"] = source_digest(document["program"]["files"])
    candidate.write_text(json.dumps(document))
    assert "must lie inside its folder" in team.refusal("gate", TASK)


def test_a_single_predictor_becomes_a_plain_task_and_exports_as_messages(empty):
    (empty.root / "old.py").write_text(
        "import dspy, typing\n"
        "class Route(dspy.Signature):\n"
        "    'Route it.'\n"
        "    text: str = dspy.InputField()\n"
        "    intent: typing.Literal['refund', 'delivery', 'account', 'rare'] = dspy.OutputField(desc='the queue')\n"
        "program = dspy.Predict(Route)\n"
        "program.demos = [dspy.Example(text='a parcel', intent='delivery')]\n"
    )
    (empty.root / "rows.jsonl").write_text("\n".join(map(json.dumps, routing.rows(90))))
    added = empty("add", TASK, "--data", "rows.jsonl", "--from-dspy", "old.py:program")
    assert added["outputs"]["intent"]["values"] == ["refund", "delivery", "account", "rare"]
    empty("baseline", TASK)
    exported = empty("export", TASK)
    assert exported == empty.served().request(text="{{text}}")
    assert [each["content"].split("\n")[:2] for each in exported["messages"]] == [
        ["Route it.", "intent: the queue"],
        ["a parcel"],
        ["delivery"],
        ["{{text}}"],
    ]


def test_a_search_stops_a_looping_program_in_mid_batch_and_resumes_for_free(empty, provider):
    looping = "        for _ in range(30):\n            self.first(text=text)\n        return"
    start(empty, TWO_STEPS.replace("        return", looping))
    empty.configure(models={"default": {"concurrency": 1}})
    first = empty("compile", TASK, "--max-calls", 100)
    assert 50 < len(provider.requests) == first["calls"] <= 100
    again = empty("compile", TASK, "--max-calls", 100)
    assert (again["digest"], again["calls"]) == (first["digest"], 0)
