"""What an app's prompt and rows hold is filled in or refused, and never sent by mistake."""

import json

import pytest
from support import routing
from support.provider import completion
from support.team import TASK, write_rows

TOOLS = [{"type": "function", "function": {"name": "track", "parameters": {"type": "object", "properties": {}}}}]
CALL = {"id": "1", "type": "function", "function": {"name": "track", "arguments": '{"order": "A7"}'}}


def tracking(_):
    reply = completion(None, "tool_calls")
    reply.body["choices"][0]["message"]["tool_calls"] = [CALL]
    return reply


def chats(rows, last=lambda row: {"content": row["intent"]}):
    return [
        [
            {"role": "system", "content": "Route it. {{Keep}} this."},
            {"role": "user", "content": row["text"]},
            {"role": "assistant", **last(row)},
        ]
        for row in rows
    ]


@pytest.mark.parametrize("words", ["{{shop}}", "{{ shop | upper }}", "{% for x in text %}x{% endfor %}", "{text}"])
def test_a_placeholder_in_a_plain_prompt_is_refused(empty, words):
    data = write_rows(empty.root.parent / "data.jsonl", routing.rows(30))
    (empty.root.parent / "prompt.txt").write_text(f"You help customers of {words}.")
    options = ["--data", data, "--inputs", "text", "--outputs", "intent", "--prompt", "../prompt.txt"]
    assert "--request" in empty.refusal("add", TASK, *options)

    (empty.root.parent / "prompt.txt").write_text('Reply as in {{"a": {"b": 1}}} or {other}.')
    empty("add", TASK, *options)


@pytest.mark.parametrize("has_a_column", [True, False])
def test_a_chats_last_turn_is_its_label(empty, has_a_column):
    def written(rows):
        labels = [{"intent": row["intent"]} if has_a_column else {} for row in rows]
        rows = [{"messages": chat, **label} for chat, label in zip(chats(rows), labels, strict=True)]
        return write_rows(empty.root.parent / "data.jsonl", rows)

    rows = routing.rows(120)
    empty("add", TASK, "--data", written(rows[:60]), "--inputs", "messages", "--outputs", "intent")
    empty("baseline", TASK)
    assert empty.served().messages(messages=chats(rows)[0][1:2]) == chats(rows)[0][:2]

    empty("rotate", TASK, "--data", written(rows[60:]))
    empty.propose("Other words.")
    empty("gate", TASK, expect=1)
    assert {tuple(turn["role"] for turn in body["messages"]) for body in empty.provider.requests} == {
        ("system", "user")
    }


def test_a_finished_chat_that_is_to_be_judged_keeps_its_last_turn(empty):
    rows = routing.rows(30)
    given = chats(rows, lambda row: {"content": f"I will see to your {row['intent']}."})
    empty.add(
        [{"chat": chat[1:], "intent": row["intent"]} for chat, row in zip(given, rows, strict=True)], inputs="chat"
    )
    assert "I will see to your" in empty.cases.read_text()


def test_a_fine_tuning_file_with_tools_needs_no_option(empty):
    empty.provider.answer = tracking
    given = chats(routing.rows(30), lambda _: {"tool_calls": [CALL]})
    data = write_rows(empty.root.parent / "data.jsonl", [{"messages": chat, "tools": TOOLS} for chat in given])
    empty("add", TASK, "--data", data)
    assert empty("eval", TASK, "prompt")["score"] == 1
    bodies = [{"model": "small", "messages": chat[:2], "tools": TOOLS} for chat in given]
    assert all(body in bodies for body in empty.provider.requests)


def test_the_right_tool_call_scores_1(empty):
    empty.provider.answer = tracking
    empty.configure(models={"default": {"params": {"tools": TOOLS}}})
    label = [{"name": "track", "arguments": {"order": "A7"}}]
    empty.add([{"text": row["text"], "calls": label} for row in routing.rows(30)], outputs="calls")
    empty("baseline", TASK)
    empty.propose("Other words.")
    assert empty("gate", TASK, "--preview", expect=1)["scores"]["control"] == 1
    assert "JSON" not in json.dumps(empty.provider.requests)
