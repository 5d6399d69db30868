"""Coverage-guided fuzzing of holdgate's own parsers. Each must give a value or one of holdgate's own errors.

pip install atheris
python benchmarks/fuzz.py [SECONDS_EACH [PARSER ...]]
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import atheris
from tables import table

with atheris.instrument_imports(include=["holdgate"]):
    from holdgate.api.add.request import checked_version
    from holdgate.artifact.chat import Chat
    from holdgate.artifact.codec import load_version
    from holdgate.artifact.outputs import Output, parse_reply
    from holdgate.data import table as tables
    from holdgate.data.infer import infer_input, infer_output
    from holdgate.data.rows import Fields
    from holdgate.errors import HoldgateError
    from holdgate.models.reply import read_completion
    from holdgate.project.policy import ModelPolicy, read_policy
    from holdgate.project.request import Request
    from holdgate.project.strict_yaml import Document
    from holdgate.scorers import judge
    from holdgate.scorers.structure import match
    from holdgate.server.requests import read_chat
    from holdgate.store.envelope import seal, unseal
    from holdgate.store.signer import Signer
    from holdgate.store.trust import Trust, TrustedKey

OUTPUTS = {"a": Output("enum", ("x", "y")), "b": Output("number", optional=True), "c": Output("list")}
VERSION = Chat("task", "model", ["text", "turns"], OUTPUTS, "{{text}}", "Go.", input_types={"turns": "conversation"})
VERSION = replace(VERSION, demos=[{"text": "t", "turns": [], "a": "x", "b": 1, "c": []}], constraint="schema")
SIGNER = Signer.make()
TRUST = Trust("project", [TrustedKey("name", SIGNER.public, ["gate"])])
POLICY = """models:
  default: {model: openai/x, api_base: "http://h:1/v1", params: {t: 0.5}, price: {input: 1, output: 2}}
outcomes: {redact: ["a+"], folder: o}
tasks:
  t:
    inputs: [text]
    outputs: {a: {type: enum, values: [no, 1.10]}}
    metric: [{scorer: regex, pattern: "a{1,2}"}, {scorer: json_schema, name: j, schema: {type: object}}]
    gate: {alpha: 0.05, floors: [{min: 0.5, where: {a: b}}]}
"""
COMPLETION = {"choices": [{"message": {"content": "x", "tool_calls": []}, "finish_reason": "stop"}], "usage": {}}
REQUEST = {
    "model": "x",
    "messages": [{"role": "system", "content": "{% if a %}{{b}}{% endif %}"}, {"role": "user", "content": "{{c}}"}],
    "tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": {"type": "array"}}}}}],
}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": [1, {"b": "d"}]}'}}
TOKENS = [
    "null",
    "true",
    "[]",
    "{}",
    '""',
    "1e999",
    "NaN",
    "-1",
    "\\\\ud800",
    "\\\\u0000",
    "9" * 40,
    "\\\\U99999999",
    "&a ",
    "*a",
    "!!",
    "1,5",
]


def rows(reader):
    def parse(data):
        records = tables._records(reader(data, Path("file"), ["text", "a"]), Path("file"), ["text", "a"])
        kinds = {"text": kind} if (kind := infer_input(records, "text")) else {}
        fields = Fields(["text"], {"a": infer_output(records, "a", None, alone=True)}, kinds)
        written = tables.json_lines(row.cells for row in fields.rows(records) if row.fingerprint)
        again = tables.parse_json_lines(written, Path("file"), ["text", "a"])
        assert [each.cells for each in again] == [each.cells for each in records]

    return parse


def policy(data):
    document = Document(Path("file"), data.decode(errors="replace"))
    read_policy(document).model_dump_json()
    document.with_item("tasks", "new", {"inputs": ["a"]})


def reply(data):
    text = data.decode(errors="replace")
    judge._read(text)
    for outputs in (OUTPUTS, *({name: output} for name, output in OUTPUTS.items())):
        with suppress(HoldgateError):
            json.dumps(parse_reply(outputs, text), allow_nan=False, ensure_ascii=False).encode()


def version(data):
    loaded = load_version(data, "file")
    assert load_version(loaded.data, "file").behaviour == loaded.behaviour
    loaded.request({"text": "x", "turns": []})


def own_request(body):
    if isinstance(body, dict):
        request, outputs = Request.read(body), {"calls": Output("calls")}
        kinds = {name: kind for name, kind in request.inputs([], all_text=False).items() if kind}
        fields, model = Fields(request.variables, outputs, kinds), ModelPolicy(model="openai/x")
        loaded = load_version(checked_version("task", request, fields, model).data, "file")
        loaded.request(dict.fromkeys(request.variables, "x"))


def tool_calls(message):
    output = Output("calls")
    found = parse_reply({"calls": output}, message)["calls"]
    assert 0 <= match("calls", output, [{"name": "f", "arguments": {"a": [1, {"b": "c"}]}}], found).score <= 1


def decoded(parse):
    def from_json(data):
        try:
            value = json.loads(data)
        except (ValueError, RecursionError):
            return
        parse(value)

    return from_json


def entry(data):
    assert unseal(data, TRUST, "file")[0] == b"signed"


def keys(data):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        _ = Trust.read(Path(file.name)).data


# Each parser, and a sound input to start from.
PARSERS = {
    "csv": (rows(tables._csv), 'Title\n\n Text;A\n"x\ny";1,5\n"[""d""]";2\n'),
    "json": (rows(tables._json), '[{"text": [{"role": "user", "content": "x"}], "a": 1.5}, {"text": [], "a": "2"}]'),
    "jsonl": (rows(tables._json_lines), '{"text": "x", "a": "[1]"}\n{"text": "y", "a": [2], "group": 1}\n'),
    "policy": (policy, POLICY),
    "reply": (reply, '<think>a</think>```json\n{"a": "x", "b": 1.5, "c": ["d"], "score": 3}\n```'),
    "version": (version, VERSION.data.decode()),
    "completion": (decoded(lambda body: read_completion(body, 0)), json.dumps(COMPLETION)),
    "chat request": (
        decoded(lambda body: isinstance(body, dict) and read_chat(VERSION, body)),
        '{"n": 1, "messages": [{"role": "assistant", "content": [{"text": "a"}]}, {"role": "user", "content": "b"}]}',
    ),
    "own request": (decoded(own_request), json.dumps(REQUEST)),
    "tool calls": (decoded(tool_calls), json.dumps({"content": None, "tool_calls": [CALL]})),
    "log entry": (entry, seal(b"signed", SIGNER.key).decode()),
    "key list": (keys, TRUST.data.decode()),
}


def fuzz(name, seconds):
    parse, start = PARSERS[name]
    parse(start.encode())

    def once(data):
        with suppress(HoldgateError):
            parse(data)

    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "start").write_text(start)
        Path(corpus, "tokens").write_text("\n".join('"' + token.replace('"', '\\"') + '"' for token in TOKENS))
        options = [f"-max_total_time={seconds}", "-seed=1", "-timeout=10", f"-dict={corpus}/tokens"]
        atheris.Setup([sys.argv[0], *options, f"-artifact_prefix={tempfile.gettempdir()}/", corpus], once)
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *names = sys.argv[1:] or ["30"]
    if len(names) == 1:
        fuzz(names[0], seconds)
    results = []
    for name in names or PARSERS:
        done = subprocess.run(
            [sys.executable, __file__, seconds, name], capture_output=True, text=True, errors="replace"
        )
        print(done.stdout[-1500:] + done.stderr[-600:] if done.returncode else "", end="", file=sys.stderr)
        runs = re.search(r"Done (\d+) runs", done.stderr)
        results.append([name, f"{int(runs[1]):,}" if runs else "FAILED"])
    print(table(["Parser", "Inputs with no fault"], results))
