"""Each source goes from its own file to a baseline in one `add`.

The files in samples/ were written by MLflow 3.19, from one call to a mock, and are repeated here with other texts. The
Langfuse rows follow its export code, and the promptfoo configs its docs.
"""

import csv
import json
from pathlib import Path

import pandas
import pytest
import yaml
from support import routing
from support.team import TASK, read_rows, write_rows

from holdgate import Project

SAMPLES = Path(__file__).with_name("samples")
ROWS, FRESH = routing.rows(36), routing.rows(36, 1)
SYSTEM = {"role": "system", "content": "Route the message."}
TOOL = {"name": "route", "description": "Send it {{on}}.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": TOOL}]


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def logged(row, finish="stop", **settings):
    body = {"model": "small", "temperature": 0, "user": "u1", "messages": [SYSTEM, user(row["text"])], **settings}
    response = {"choices": [{"finish_reason": finish, "message": said(row["intent"])}]}
    return {"request": {"headers": {"authorization": "Bearer hidden"}, "body": body}, "response": response}


def like(sample, row):
    return sample.replace("Close my account today", row["text"]).replace("close", row["intent"])


def traces(name, rows=ROWS):
    return [json.loads(like((SAMPLES / f"mlflow-{name}-trace.json").read_text(), row)) for row in rows]


def file(team, rows, name="rows.jsonl"):
    path = team.root.parent / name
    if name.endswith(".csv"):
        with path.open("w", newline="") as out:
            csv.writer(out).writerows([list(rows[0]), *(map(json.dumps, row.values()) for row in rows)])
    elif name.endswith(".json"):
        path.write_text(json.dumps(rows))
    else:
        write_rows(path, rows)
    return path


def settings(team):
    return yaml.safe_load(team.policy_file.read_text())["tasks"][TASK]


def stored(team):
    return [row for path in (team.cases, *team.folder.glob("*.jsonl")) for row in read_rows(path)]


def served(team, *options):
    team("add", TASK, *options)
    team.notes = team.stderr
    team("baseline", TASK)
    return team.served()


def labels(team, text, label):
    return {row[text] if text != "messages" else row[text][-1]["content"]: row[label] for row in stored(team)}


EXPECTED = {row["text"]: row["intent"] for row in ROWS}


def nested(rows):
    return [
        {"request": {"key": "hidden", "turns": [{"a.b": row["text"]}]}, "review": {"intent": row["intent"]}, "slice": 1}
        for row in rows
    ]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_paths_are_followed_and_remembered(empty, name):
    paths = "--inputs", "text=request.turns[-1].a.b", "--outputs", "intent=review.intent"
    served(empty, "--data", file(empty, nested(ROWS), name), *paths)
    assert labels(empty, "text", "intent") == EXPECTED
    assert {tuple(row) for row in stored(empty)} == {("text", "intent", "slice")}
    more = empty("add", TASK, "--append", "--data", file(empty, nested(ROWS + FRESH), name))
    assert (sum(more["added"].values()), more["already_there"]) == (36, 36)
    assert empty("rotate", TASK, "--data", file(empty, nested(routing.rows(9, 2)), name))["rows"] == 9
    assert empty("rotate", TASK, "--data", file(empty, routing.rows(8, 3)))["rows"] == 8  # flat files still work
    outcomes = empty("outcomes", TASK, "--data", file(empty, nested(routing.rows(7, 4)), name))
    assert (outcomes["sampled"], outcomes["unusable"]) == (7, 0)


def test_a_path_that_leads_nowhere_says_where_it_ends(empty):
    options = "--data", file(empty, nested(ROWS)), "--inputs", "text=request.text", "--outputs", "intent=review.intent"
    assert "no row has request.text. request has ['key', 'turns']" in empty.refusal("add", TASK, *options)
    options = *options[:3], "text=request.key", "--outputs", "intent=review.label"
    assert "no row has review.label. review has ['intent']" in empty.refusal("add", TASK, *options)


def test_a_log_gives_its_request_and_says_that_replies_are_unchecked(empty):
    failed = [logged(FRESH[0], "length"), logged(FRESH[1]) | {"response": {"error": {"message": "busy"}}}]
    other = {"request": {"body": {"model": "text-embedding-3-small", "input": "Hi"}}, "response": {"data": []}}
    prompt = served(empty, "--data", file(empty, [other, *map(logged, ROWS), *failed]))
    assert prompt.request(messages=[user("Hi")]) == {
        "model": "small",
        "temperature": 0,
        "messages": [SYSTEM, user("Hi")],
    }
    assert labels(empty, "messages", "answer") == EXPECTED
    assert "nobody has checked" in empty.notes
    assert "2 with no label or finished reply" in empty.notes
    assert "1 with no list of chat messages" in empty.notes
    assert not any(b"hidden" in data for data in empty.files().values())
    more = file(empty, list(map(logged, FRESH)))
    assert "no row has the field 'answer'" in empty.error("outcomes", TASK, "--data", more)  # it would judge itself
    assert sum(empty("add", TASK, "--append", "--data", more)["added"].values()) == 36


def test_a_log_is_traffic_before_and_after_the_task_has_rows(empty):
    def attempt(words, rows):
        empty.write_prompt(words, request={"messages": [{"role": "system"}, "{{messages}}"]})
        empty.provider.requests.clear()
        verdict = empty("gate", TASK, "--candidate", "prompt", "--traffic", file(empty, rows), expect=1)
        assert {tuple(turn["role"] for turn in each["messages"]) for each in empty.provider.requests} == {
            ("system", "user")
        }
        return verdict["attempt"]

    Project(empty.root).add(TASK, request={"model": "small", "messages": [SYSTEM, "{{messages}}"]}).baseline()
    assert attempt("One.", list(map(logged, routing.rows(60, 2)))) == 1
    chats = [{"messages": [SYSTEM, user(row["text"]), said(row["intent"])]} for row in routing.rows(96, 3)]
    empty("add", TASK, "--data", file(empty, chats[:36]))
    assert attempt("Two.", chats[36:]) == 2


def test_the_calls_of_one_conversation_stay_on_one_side(empty):
    def call(*rows):
        turns = [turn for row in rows for turn in (user(row["text"]), said(row["intent"]))]
        return logged(rows[-1], messages=[SYSTEM, *turns[:-1]])

    chats = [routing.rows(3, seed) for seed in range(30)]
    empty(
        "add",
        TASK,
        "--data",
        file(empty, [call(*chat[:n]) for chat in chats[:15] for n in (1, 2)] + [call(chat[0]) for chat in chats[15:]]),
    )
    empty("add", TASK, "--append", "--data", file(empty, [call(*chat[:n]) for chat in chats for n in (1, 2, 3)]))
    paths = empty.cases, *empty.folder.glob("*.jsonl")
    assert len(stored(empty)) == 90
    assert len({(row["messages"][0]["content"], path) for path in paths for row in read_rows(path)}) == 30


def test_checked_labels_are_never_watered_down_with_replies(empty):
    rows = [logged(row | {"intent": "wrong"}) | {"checked": row["intent"]} for row in ROWS]
    paths = "--inputs", "text=request.body.messages[-1].content", "--outputs", "checked"
    assert served(empty, "--data", file(empty, rows), *paths).messages(text="Hi") == [SYSTEM, user("Hi")]
    assert labels(empty, "text", "checked") == EXPECTED
    assert "nobody" not in empty.notes
    assert "reply is no label" in empty.refusal("rotate", TASK, "--data", file(empty, list(map(logged, FRESH))))


def test_a_schema_is_inferred_and_reasoning_is_not_scored(empty):
    schema = {"type": "object", "properties": {"reasoning": {"type": "string"}, "intent": {"type": "string"}}}
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    replies = [row | {"intent": json.dumps({"reasoning": row["text"], "intent": row["intent"]})} for row in ROWS]
    prompt = served(empty, "--data", file(empty, [logged(row, response_format=form) for row in replies]))
    assert prompt.request(messages=[user("Hi")])["response_format"] == form
    assert (list(settings(empty)["outputs"]), labels(empty, "messages", "intent")) == (["intent"], EXPECTED)


@pytest.mark.parametrize("differ", [False, True])
def test_a_fine_tuning_files_tools_are_the_requests_unless_they_differ(empty, differ):
    call = {"id": "1", "type": "function", "function": {"name": "route", "arguments": "{}"}}
    ends = [{"role": "assistant", "tool_calls": [call], "weight": 1}, said("Hello")]
    rows = [{"messages": [SYSTEM, user(row["text"]), ends[n % 2]], "tools": TOOLS} for n, row in enumerate(ROWS)]
    if differ:
        del rows[1]["tools"]
    prompt = served(empty, "--data", file(empty, rows))
    request = prompt.request(messages=[user("Hi")], **({"tools": TOOLS} if differ else {}))
    assert request == {"model": "small", "tools": TOOLS, "messages": [SYSTEM, user("Hi")]}
    assert sorted(len(row["calls"]) for row in stored(empty)) == [0] * 18 + [1] * 18
    assert empty("add", TASK, "--append", "--data", file(empty, rows))["already_there"] == 36


def test_anthropics_calls_are_read_and_an_unknown_model_gets_no_rows(empty):
    tool = {"name": "route", "description": TOOL["description"], "input_schema": TOOL["parameters"]}
    body = {"model": "claude-x", "system": SYSTEM["content"], "max_tokens": 9, "tools": [tool]}
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "route", "input": {}}]}
    rows = [{"request": body | {"messages": [user(row["text"])]}, "response": reply} for row in ROWS]
    request = served(empty, "--data", file(empty, rows)).request(messages=[user("Hi")])
    assert request == {"model": "small", "max_tokens": 9, "tools": TOOLS, "messages": [SYSTEM, user("Hi")]}
    assert "claude-x, has no entry" in empty.notes
    assert stored(empty)[0]["calls"] == [{"name": "route", "arguments": {}}]


@pytest.mark.parametrize("form", ["lines", "command", "csv", "frame"])
def test_mlflows_traces_give_the_template_and_their_expectations(empty, form):
    given = traces("function", ROWS + FRESH[:2])
    for trace in given[36:]:
        del trace["info"]["assessments"]
    frame = pandas.DataFrame({"trace_id": "1", "trace": list(map(json.dumps, given))})
    frame.to_csv(table := empty.root.parent / "traces.csv")
    data = {"lines": file(empty, given), "command": file(empty, {"traces": given}, "a.json"), "csv": table}
    Project(empty.root).add(TASK, data.get(form, frame)).baseline()
    assert empty.served().request(text="Hi") == {"model": "small", "temperature": 0, "messages": [SYSTEM, user("Hi")]}
    assert labels(empty, "text", "intent") == EXPECTED
    assert "labelled_by" not in settings(empty)
    assert "messages" not in stored(empty)[0]


def test_mlflows_autologged_calls_are_a_log(empty):
    assert served(empty, "--data", file(empty, traces("autolog"))).messages(messages=[user("Hi")])[0] == SYSTEM
    assert (labels(empty, "messages", "answer"), settings(empty)["labelled_by"]) == (EXPECTED, "model")


def test_mlflows_evaluation_set_with_a_prompt_from_its_registry(empty, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", store := f"sqlite:///{empty.root.parent / 'registry.db'}")
    template, config = [SYSTEM, user("It says: {{ text }}")], {"model_name": "small", "temperature": 0.5}
    mlflow.MlflowClient(store, store).register_prompt("router", template, model_config=config)
    header, line = (SAMPLES / "mlflow-dataset.csv").read_text().splitlines(keepends=True)
    (data := empty.root.parent / "set.csv").write_text(header + "".join(like(line, row) for row in ROWS))
    request = served(empty, "--data", data, "--prompt", "prompts:/router/1", "--outputs", "intent").request(text="Hi")
    assert request == {"model": "small", "temperature": 0.5, "messages": [SYSTEM, user("It says: Hi")]}
    assert labels(empty, "text", "intent") == EXPECTED
    assert empty("add", TASK, "--append", "--data", data)["already_there"] == 36


@pytest.mark.parametrize("name", ["items.jsonl", "items.csv", "items.json"])
def test_langfuses_dataset_items(empty, name):
    rows = [
        {"id": str(n), "status": "ARCHIVED" if n >= 36 else "ACTIVE", "input": {"text": row["text"]}}
        | {"expectedOutput": row["intent"], "metadata": {"slice": "a"}}
        for n, row in enumerate(ROWS + FRESH[:3])
    ]
    served(empty, "--data", file(empty, {"data": rows, "meta": {}} if name.endswith(".json") else rows, name))
    assert labels(empty, "text", "answer") == EXPECTED
    assert "3 that are archived" in empty.notes


@pytest.mark.parametrize("name", ["observations.jsonl", "observations.csv"])
def test_langfuses_generations(empty, name):
    parameters = {"temperature": "0.2", "max_tokens": "Infinity", "top_p": 1}
    rows = [
        {"id": "1", "traceId": "2", "type": kind, "model": "small", "modelParameters": parameters, "sessionId": f"s{n}"}
        | {"input": [SYSTEM, user(row["text"])], "output": said(row["intent"])}
        for n, row in enumerate(ROWS)
        for kind in ("SPAN", "GENERATION")
    ]
    request = served(empty, "--data", file(empty, rows, name)).request(messages=[user("Hi")])
    assert request == {"model": "small", "temperature": 0.2, "messages": [SYSTEM, user("Hi")]}
    assert labels(empty, "messages", "answer") == EXPECTED
    assert len({row["group"] for row in stored(empty)}) == 36


def test_an_export_whose_own_columns_are_named_is_a_table(empty):
    rows = [{"id": "1", "traceId": "2", "input": row["text"], "output": row["intent"]} for row in ROWS]
    empty("add", TASK, "--data", file(empty, rows), "--inputs", "input", "--outputs", "output")
    assert sorted(stored(empty), key=str) == sorted(rows, key=str)


def config(team, tests, **more):
    path = team.root.parent / "promptfooconfig.yaml"
    provider = {"id": "openai:chat:small", "config": {"temperature": 0, "apiBaseUrl": team.provider.address}}
    path.write_text(yaml.safe_dump({"prompts": ["Route: {{text}}"], "providers": [provider], "tests": tests} | more))
    return path


def cases(rows, kind="equals"):
    return [{"vars": {"text": row["text"]}, "assert": [{"type": kind, "value": row["intent"]}]} for row in rows]


def test_a_promptfoo_config_is_carried_and_nothing_is_run_or_fetched(empty):
    folder, address = empty.root.parent, empty.provider.address
    (folder / "make.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    (folder / ".hidden.txt").write_text("hidden")
    (folder / "chat.json").write_text(json.dumps([SYSTEM, user("{{text}}")]))
    (folder / "more.csv").write_text("text,__expected\n" + "".join(f"{x['text']},{x['intent']}\n" for x in ROWS[9:]))
    tests = [*cases(ROWS[:9]), "file://more.csv", "file://make.py:tests", f"{address}/tests.csv", "file://../a.csv"]
    tests += cases([{"text": "file://.hidden.txt", "intent": "refund"}]) + cases(FRESH[:1], "similar")
    tests[0]["assert"] += [{"type": "python", "value": "file://make.py"}, {"type": "webhook", "value": address}]
    default = {"assert": [{"type": "regex", "value": "^[a-z]+$"}, {"type": "latency", "threshold": 900}]}
    prompt = served(empty, "--data", config(empty, tests, prompts=["file://chat.json", "Other"], defaultTest=default))
    assert prompt.request(text="Hi") == {"model": "small", "temperature": 0, "messages": [SYSTEM, user("Hi")]}
    assert labels(empty, "text", "answer") == EXPECTED
    assert settings(empty)["metric"] == ["exact", {"scorer": "regex", "pattern": "^[a-z]+$", "name": "regex-1"}]
    for named in ("python", "webhook", "latency", "similar", "make.py:tests", "tests.csv", "../a.csv", "apiBaseUrl"):
        assert any(named in line for line in empty.notes.splitlines() if line.startswith("Not carried")), named
    assert (empty.provider.requests, (folder / "ran").exists()) == ([], False)
    assert empty("add", TASK, "--append", "--data", config(empty, cases(ROWS + FRESH)))["already_there"] == 36


def test_promptfoos_shared_assertions_become_the_metric(empty):
    default = {"assert": [{"type": "icontains", "value": "{{ intent }}"}, {"type": "llm-rubric", "value": "Is kind."}]}
    tests = [{"vars": row} for row in ROWS[1:]] + [{"vars": {"text": [ROWS[0]["text"], "no"], "intent": "refund"}}]
    served(empty, "--data", config(empty, tests, defaultTest=default))
    assert labels(empty, "text", "answer") == EXPECTED | {"no": "refund"}
    assert (settings(empty)["metric"], settings(empty)["outputs"]) == (
        ["contains", "judge"],
        {"answer": {"type": "text"}},
    )


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"prompts": ["file://make.py:prompt"]}, "runs no code"),
        ({"prompts": ["exec:./make.sh"]}, "runs and fetches nothing"),
        ({"tests": cases(ROWS, "javascript")}, "says what a right answer is"),
        ({"defaultTest": {"options": {"transform": "output.trim()"}}}, "says what a right answer is"),
        ({"tests": [{"vars": ["a"]}]}, "expected a test"),
        ({"defaultTest": {"assert": [{"type": ["equals"]}]}}, "not of a form that promptfoo takes"),
        ({"defaultTest": {"vars": {"home": "{{env.HOME}}"}}}, "no test that can be carried over"),
    ],
)
def test_a_promptfoo_config_that_cannot_be_carried_is_refused(empty, more, message):
    assert message in empty.refusal("add", TASK, "--data", config(empty, **{"tests": cases(ROWS)} | more))
