"""The runner's process: inside the sandbox, with a program's code and inputs, and never a label."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version as installed
from itertools import count
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from holdgate.artifact.codec import load_version
from holdgate.artifact.dspy import Dspy
from holdgate.artifact.outputs import Values
from holdgate.artifact.version import stored_texts
from holdgate.client.dspy import apply as applying
from holdgate.errors import ParseError
from holdgate.execute.dspy import load as loading
from holdgate.execute.dspy import run as running
from holdgate.execute.inside import Ran
from holdgate.sandbox.child import Channel

_TYPES = {bool: "boolean", int: "number", float: "number", list: "list"}


def main(channel: Channel, code: Path) -> None:
    job = channel.receive()
    program = loading.load(job["entry"], code)
    if "version" not in job:
        channel.send({"result": _describe(program)})
        return
    version = load_version(job["version"].encode(), "the version")
    assert isinstance(version, Dspy)
    applying.with_texts(program, version)  # which raises if they do not fit
    running.watch_for_breaches()
    channel.send({"result": {}})

    def answer(number: int, tuned: Any, inputs: Values) -> Ran:
        return running.run(tuned, version, code, inputs, partial(_send, channel, number))

    with ThreadPoolExecutor(job["threads"]) as pool:
        while True:
            batch = channel.receive()
            versions = [version.with_texts(version.texts_in({"predictors": each})) for each in batch["texts"]]
            programs = [applying.with_texts(program, each) for each in versions]
            which, inputs = zip(*batch["rows"], strict=True)
            runs = pool.map(answer, count(), [programs[each] for each in which], inputs)
            rows = [ran.message(secret=batch["secret"]) for ran in runs]
            channel.send({"result": {"rows": rows}})


def _send(channel: Channel, number: int, request: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
    answer = channel.ask({"row": number, "request": request})
    if "problem" in answer:
        raise ParseError(answer["problem"])
    return answer["text"], answer["tool_calls"]


def _describe(program: Any) -> dict[str, Any]:
    signature = program.predictors()[-1].signature
    return {
        "dspy": installed("dspy"),
        "fields": applying.fields_of(program),
        "with_own_model": [name for name, each in program.named_predictors() if each.lm is not None],
        "texts": stored_texts(loading.texts_of(program)),
        "last_fields": {name: _describe_field(each) for name, each in signature.fields.items()},
    }


def _describe_field(field: Any) -> dict[str, Any]:
    kind, note = field.annotation, field.json_schema_extra.get("desc", "")
    values = [str(value) for value in get_args(kind)] if get_origin(kind) is Literal else []
    name = "enum" if values else _TYPES.get(get_origin(kind) or kind, "text")
    return {"type": name, "values": values, "note": "" if note.startswith("${") else note}
