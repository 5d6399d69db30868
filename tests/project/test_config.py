import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.team import TASK

from holdgate.project.policy import read_policy
from holdgate.project.strict_yaml import Document, typed

POLICY = """\
models:
  default: {model: openai/m, api_base: null, params: {temperature: 0.5, seed: 1, logprobs: false, user: "7"}}
tasks:
  t:
    inputs: [text]
    outputs: {answer: {type: enum, values: [no, on, 1.10, true]}}
    gate: {alpha: 5e-2}
"""


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_schema_decides_types(tmp_path, save):
    (tmp_path / "policy.yaml").write_bytes(save(POLICY))
    policy = read_policy(Document.read(tmp_path / "policy.yaml"))
    assert policy.tasks["t"].outputs["answer"].values == ["no", "on", "1.10", "true"]
    assert policy.tasks["t"].gate.alpha == 0.05
    assert (
        json.dumps(policy.models["default"].params) == '{"temperature": 0.5, "seed": 1, "logprobs": false, "user": "7"}'
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha", "alhpa", "line 7: tasks.t.gate.alhpa: unknown key. Did you mean `alpha`?"),
        ("5e-2", "2", "line 7: tasks.t.gate.alpha: should be less than 0.5, found '2'"),
        ("    inputs", "    input", "line 5: tasks.t.input: unknown key. Did you mean `inputs`?"),
        ("    inputs: [text]\n", "", "line 4: tasks.t.inputs: this key is required"),
        ("    gate", "    inputs: [a]\n    gate", "line 7: tasks.t.inputs: this key appears twice"),
        ("    gate", "    model: big\n    gate", "line 7: tasks.t.model: `models` has no entry named 'big'"),
        ("    gate", "\tgate", "line 7: not valid YAML"),
        ("  t:", "  ../t:", "line 4: tasks.../t: a task's name is"),
        ("[text]", "[answer]", "the field 'answer' is named twice"),
        ("[no, on,", "[no, No,", "line 6: tasks.t.outputs.answer: `values` must differ"),
        ("api_base: null", "api_base: 'https://me:pw@example.com'", "line 2: models.default.api_base: may hold no"),
        ("api_base: null", "api_key_env: sk-pasted", "line 2: models.default.api_key_env: expected the name"),
        ("seed: 1", "api_key: sk-pasted", "line 2: models.default.params: `api_key` cannot be a parameter"),
        ("[text]", "&loop [*loop]", "not valid YAML"),
    ],
)
def test_errors_name_the_key_and_line(empty, old, new, message):
    empty.policy_file.write_text(POLICY.replace(old, new))
    found = empty.refusal("status")
    assert message in found
    assert "sk-pasted" not in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instructions: a\ntemplate: '{{txet}}'", "line 2: template: {{txet}} is not one of the inputs"),
        ("instructions: a\ntemplate: '{text}'", "line 2: template: the input text is never used"),
        ("instructions: a\ntemplate: {{text}}", "line 2: template: a value that starts with { or [ needs quotes"),
        ("demos:\n- {text: a, intent: other}", "line 2: demos.1.intent: expected one of"),
        ("demos:\n- {text: a}", "line 2: demos.1: expected the fields"),
    ],
)
def test_a_broken_prompt_is_refused(team, text, message):
    (team.folder / "prompt.yaml").write_text(text)
    assert message in team.refusal("compile", TASK)


@pytest.mark.parametrize(
    "tasks",
    ["", "tasks:\n", "tasks: {}\n", "tasks: {a: 1}\n", "tasks:\n    a:\n      - 1\n", "tasks:\n  a: |\n    x\n"],
)
def test_adding_a_key_keeps_the_rest_and_its_comments(tmp_path, tasks):
    document = Document(tmp_path, f"# first\nmodels: 1\n{tasks}# last\nsandbox: 2")
    edited = document.with_item("tasks", "b", {"values": ["no", "1e3"]})
    assert edited.startswith("# first\nmodels: 1\n")
    assert "# last\nsandbox: 2" in edited
    before = typed(document.data).get("tasks") or {}
    assert typed(Document(tmp_path, edited).data)["tasks"] == before | {"b": {"values": ["no", "1e3"]}}


@given(st.text())
def test_any_text_survives_being_written(text):
    edited = Document("file", "demos: []\n\n# note\nother: 1\n").with_item(None, "demos", [{"text": text}])
    assert typed(Document("file", edited).data) == {"demos": [{"text": text}], "other": 1}


@pytest.mark.parametrize("below", ["", "# below\n", "\n# below\n"])
@pytest.mark.parametrize("old", ["old  # beside", "|  # beside\n  old", "[]  # beside", " # beside\n  - {a: 1}"])
@pytest.mark.parametrize("new", ["new", "two\nlines", [{"text": "two\nlines"}]])
def test_an_edit_keeps_comments_and_leaves_other_values_as_typed(old, below, new):
    above, rest = "a: &x [no, 1.10, 0x1F, ~, 'on', 2020-13-45]  # a\n\n# above\n", f"{below}z:\n  - *x\n"
    edited = Document("file", f"{above}key: {old}\n{rest}").with_item(None, "key", new)
    assert edited.startswith(above)
    assert edited.endswith(rest)
    assert "# beside" in edited
    assert typed(Document("file", edited).data)["key"] == new
