"""Inputs that fuzzing found. Each gets one of holdgate's own errors."""

import json

import pytest
from support import routing
from support.team import TASK

from holdgate import ParseError
from holdgate.artifact.outputs import Output, parse_reply
from holdgate.scorers import judge

HALF = "\\ud800"  # of a character


@pytest.mark.parametrize(("kind", "reply"), [("list", f'["{HALF}"]'), ("number", "0" * 5000)], ids=["half", "long"])
def test_replies(kind, reply):
    with pytest.raises(ParseError):
        parse_reply({"a": Output(kind)}, reply)


def test_a_judgement_too_large_for_a_float():
    assert judge._read(json.dumps({"score": 10**400})) is None


@pytest.mark.parametrize(
    "value", [f'"{HALF}"', '"\\U99999999"', '"\\U00999999"', "a{99999999999999999999}", "(" * 2000], ids=len
)
def test_policy(empty, value):
    empty.policy_file.write_text(f"{empty.policy_file.read_text()}outcomes:\n  redact:\n    - {value}")
    assert "holdgate.yaml" in empty.refusal("status")


def test_an_emoji_as_json_writes_it_is_one_character(team):
    (team.folder / "prompt.yaml").write_text(json.dumps({"instructions": "Smile \U0001f600"}))
    assert team("export", TASK, "prompt")["messages"][0]["content"] == "Smile \U0001f600"


def test_cells_that_only_look_like_a_list_or_a_number(empty):
    rows = [{"text": f'["{HALF}", "{row["text"]}"]', "intent": row["text"]} for row in routing.rows(30)]
    assert empty.add([*rows, {"text": "[]", "intent": "9" * 5000}])["outputs"] == {"intent": {"type": "text"}}
    assert "input_types" not in empty.policy_file.read_text()


def test_candidates(team):
    path = team.propose("New.", demos=[{"text": "a", "intent": "refund"}])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"template": "{{other}}"}))
    assert "+template: {{other}}" in team.text("diff", TASK)
    assert team("gate", TASK, expect=1)["rules"] == ["variables"]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"template": "{{text}}", "params": {"extra_body": 1}}))
    assert "not a holdgate candidate" in team.refusal("gate", TASK, "--candidate", path)


def test_the_key_list(team):
    path = team.root / "holdgate.pub"
    path.write_text(path.read_text().replace('"name": "', f'"name": "{HALF}'))
    assert "not a list of holdgate keys" in team.refusal("keys", "add")
