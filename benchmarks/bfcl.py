"""Tool calls, on the `multiple` part of the Berkeley Function Calling Leaderboard.

    python benchmarks/bfcl.py DATA
    python benchmarks/bfcl.py DATA --model local/SmolLM2-360M-Instruct --rows 60 --max-calls 60

DATA holds that part's questions as `multiple.jsonl` and its possible answers as `multiple-answers.jsonl`, from
berkeley-function-call-leaderboard in github.com/ShishirPatil/gorilla (Apache-2.0).

First every accepted answer is scored, and seeded corruptions of one. Then the rows go through `add`, `baseline` and
`eval` against a simulated model or, with --model, through a compile and the gate on that one.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from itertools import product
from pathlib import Path
from statistics import fmean

from tables import table

from holdgate import Project
from holdgate.artifact.outputs import Output, parse_reply
from holdgate.data.rows import Fields
from holdgate.data.table import Record
from holdgate.scorers.builtin import field_accuracy

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.provider import Provider, completion

SYSTEM = "Call the tool that answers the user's question."
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}  # as the leaderboard maps them
OUTPUTS = {"calls": Output("calls")}


def json_schema(schema):
    plain = {key: value for key, value in schema.items() if key != "optional"}
    if "type" in plain:
        plain["type"] = TYPES.get(plain["type"], plain["type"])
    if "items" in plain:
        plain["items"] = json_schema(plain["items"])
    if "properties" in plain:
        plain["properties"] = {name: json_schema(each) for name, each in plain["properties"].items()}
    return plain


def tool_name(name):
    """OpenAI allows no dot in one."""
    return name.replace(".", "_")


def read_rows(data):
    """Each row brings its own tools. Its calls stay in the leaderboard's form, which holdgate reads as it is."""
    questions, answers = (
        [json.loads(line) for line in (data / name).read_text(encoding="utf-8").splitlines()]
        for name in ("multiple.jsonl", "multiple-answers.jsonl")
    )
    truths, rows = {each["id"]: each["ground_truth"] for each in answers}, []
    for each in questions:
        [[message]] = each["question"]
        functions = [
            tool | {"name": tool_name(tool["name"]), "parameters": json_schema(tool["parameters"])}
            for tool in each["function"]
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        calls = [{tool_name(name): values} for call in truths[each["id"]] for name, values in call.items()]
        rows.append({"question": message["content"], "tools": tools, "calls": calls})
    return rows


def expansions(value):
    """Every value that the leaderboard accepts, worked out here and not by holdgate."""
    if isinstance(value, list):
        return [list(each) for each in product(*map(expansions, value))]
    if not isinstance(value, dict):
        return [value]
    choices = [[one for each in offered for one in expansions(each)] for offered in value.values()]
    return [{key: each for key, each in zip(value, chosen, strict=True) if each != ""} for chosen in product(*choices)]


def accepted(row):
    [call] = row["calls"]
    [(name, offered)] = call.items()
    return [(name, arguments) for arguments in expansions(offered)]


def reordered(value, rng):
    """With its keys in another order, and some whole numbers written as 5.0."""
    if isinstance(value, dict):
        return {key: reordered(value[key], rng) for key in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        return [reordered(each, rng) for each in value]
    return float(value) if type(value) is int and rng.random() < 0.5 else value


def changed(value, rng):
    """With one value inside it changed."""
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        return value | {key: changed(value[key], rng)}
    if isinstance(value, list):
        return [changed(value[0], rng), *value[1:]] if value else ["more"]
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else f"not {value}"


def corruptions(row, rng):
    right = accepted(row)
    name, arguments = call = rng.choice(right)
    other = rng.choice([tool["function"]["name"] for tool in row["tools"] if tool["function"]["name"] != name])
    left_out = rng.choice([key for key in arguments if all(key in each for _, each in right)])
    wrong = {
        "Another of the row's tools": [(other, arguments)],
        "A wrong value": [(name, changed(arguments, rng))],
        "A needed argument left out": [(name, {key: each for key, each in arguments.items() if key != left_out})],
        "An invented argument": [(name, arguments | {"invented": 1})],
        "A second call": [call, (other, arguments)],
        "The same call twice": [call, call],
        "No call": [],
    }
    return {kind: calls for kind, calls in wrong.items() if len(calls) != 1 or calls[0] not in right}


def message(calls):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    made = [{"id": f"call_{n}", "type": "function", "function": each} for n, each in enumerate(functions)]
    return {"role": "assistant", **({"content": None, "tool_calls": made} if made else {"content": "I cannot."})}


def score(row, calls):
    [read] = Fields(["question"], OUTPUTS).rows([Record("a row", row)])
    answer = read.answered(parse_reply(OUTPUTS, message(calls), has_tools=True))
    return field_accuracy(answer.expected, answer.output, {"calls": "calls"}).value


def show(title, header, rows):
    print(f"{title}\n\n{table(header, rows)}")


def check_scores(rows, rng):
    right = [score(row, [(name, reordered(values, rng))]) for row in rows for name, values in accepted(row) * 3]
    wrong = defaultdict(list)
    for row in rows:
        for kind, calls in corruptions(row, rng).items():
            wrong[kind].append(score(row, calls))
    show(
        f"Answers to {len(rows)} questions",
        ["Answer", "Tried", "Scored 1", "Mean", "Highest"],
        [
            [kind, len(scores), scores.count(1), f"{fmean(scores):.3f}", f"{max(scores):.3f}"]
            for kind, scores in {"Each accepted one, in three key orders": right, **wrong}.items()
        ],
    )
    return min(right) == 1 and max(map(max, wrong.values())) < 1


def added(folder, rows, seed, tool_choice="auto", **model):
    project = Project.init(folder / "project", **model)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "{{question}}"}]
    request = {"model": model["model"], "temperature": 0, "max_tokens": 200, "messages": messages, "tools": "{{tools}}"}
    (folder / "request.json").write_text(json.dumps(request | {"tool_choice": tool_choice}))
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    task = project.add("bfcl", folder / "rows.jsonl", request=folder / "request.json", outputs="calls", seed=seed)
    task.baseline()
    return task


def check_simulated(folder, rows, rng):
    """The model gives half of the rows an accepted answer, and the others a corruption."""
    planned = {}
    for row in rows:
        is_right = rng.random() < 0.5
        calls = [rng.choice(accepted(row))] if is_right else rng.choice(list(corruptions(row, rng).values()))
        planned[json.dumps([row["question"], row["tools"]], sort_keys=True)] = is_right, calls

    def plan_for(question, tools):
        return planned[json.dumps([question, tools], sort_keys=True)]

    def answer(request):
        _, calls = plan_for(request["messages"][-1]["content"], request["tools"])
        reply = completion(None, finish="tool_calls" if calls else "stop")
        reply.body["choices"][0]["message"] = message(calls)
        return reply

    with Provider(answer) as provider:
        task = added(folder, rows, 0, model="simulated", api_base=provider.address)
        scored = [row for side in ("train", "dev") for row in task.evaluate(on=side).rows]
    right, wrong = ([row.score for row in scored if plan_for(**row.inputs)[0] == each] for each in (True, False))
    show(
        "Through add, baseline and eval, with a simulated model",
        ["The model gave", "Rows", "Scored 1"],
        [["An accepted answer", len(right), right.count(1)], ["A corruption", len(wrong), wrong.count(1)]],
    )
    return min(right) == 1 and max(wrong) < 1


def compile_on_a_model(folder, rows, options):
    address = {"api_base": options.api_base, "api_key_env": options.api_key_env}
    task = added(folder, rows, options.seed, options.tool_choice, model=options.model, **address)
    before = task.evaluate()
    compiled = task.compile(max_calls=options.max_calls, seed=options.seed)
    after, gated = task.evaluate("candidate"), task.gate()
    show(
        f"{options.model}, on {len(before.rows)} dev rows, some of which the search chose by",
        ["Prompt", "Score", "Rows wholly right", "Unusable replies"],
        [
            [
                name,
                f"{each.score:.3f}",
                sum(row.score == 1 for row in each.rows),
                sum(row.output is None for row in each.rows),
            ]
            for name, each in (("Before the compile", before), ("After it", after))
        ],
    )
    print(f"The compile made {compiled.calls} calls, and ended as {compiled.outcome}.")
    print(f"On held-out rows: {gated.verdict}. {gated.reason} Gain: {gated.gain_in_words}. Scores: {gated.scores}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", help="as in holdgate.yaml; without it, a simulated one answers")
    parser.add_argument("--api-base")
    parser.add_argument("--api-key-env")
    parser.add_argument("--tool-choice", default="required", help="every row needs a call, and small models make none")
    parser.add_argument("--rows", type=int, help="a seeded sample of this many, for the model")
    parser.add_argument("--max-calls", type=int, default=400, help="for the compile")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows, rng = read_rows(options.data), random.Random(options.seed)
    is_sound = check_scores(rows, rng)
    sample = rng.sample(rows, min(options.rows or len(rows), len(rows)))
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["XDG_CONFIG_HOME"] = scratch  # for the signing key
        if options.model:
            compile_on_a_model(Path(scratch), sample, options)
        else:
            is_sound &= check_simulated(Path(scratch), sample, rng)
    return 0 if is_sound else "An accepted answer scored under 1, or a corruption scored 1."


if __name__ == "__main__":
    sys.exit(main())
