"""What a reflection is shown, what a small model is asked, and which edits reach the gate."""

import json
import random
import re
from pathlib import Path

import pytest
from support import routing
from support.team import TASK, read_rows, write_rows

from holdgate.search.sentences import ANSWER_ALONE, sentence_in


def instructions(compiled):
    return json.loads(Path(compiled["candidate"]).read_text())["instructions"]


def questions(provider):
    return [each["messages"][0]["content"] for each in provider.requests if routing.is_reflection(each)]


def test_a_reflection_sees_the_commonest_confusion_and_a_success_next_to_it(team, provider):
    def answer(request):
        return "No idea." if routing.is_reflection(request) else routing.answer(request).replace("account", "refund")

    provider.answer = answer
    team.write_prompt(routing.FULL_PROMPT)
    team.configure_task(compile={"max_demos": 0})
    team("compile", TASK, "--max-calls", 200)
    question = questions(provider)[0]
    [(failures, times)] = re.findall(
        r"all (\d+) wrong .*\n- `intent` was given as refund where account .*: (\d+)", question
    )
    assert int(failures) == int(times) > 5
    beside = dict(re.findall(r"- (.*) => (\w+)", question))
    assert set(beside.values()) == {"refund"}
    assert beside.keys() <= {row["text"] for row in read_rows(team.folder / "train.jsonl")}


def small_model(request):
    """It rambles at a long question, finds the rule in some pairs only, and answers in sentences unless told not to."""
    *system, last = (message["content"] for message in request["messages"])
    if routing.is_reflection(request):
        if "What was the instruction?" not in last:
            return "You are a helpful assistant who"
        is_found = random.Random(last).random() < 0.4
        return f'The instruction was:\n"{"Reverse the word." if is_found else "Rhyme with the word."}"'
    word = last[::-1] if "Reverse" in "".join(system) else "unsure"
    return word if ANSWER_ALONE in "".join(system) else f"Certainly! The answer to your question is {word}, I believe."


def test_a_small_models_sentence_takes_no_lead_on_a_tie(team, provider):
    def answer(request):
        """The sentence helps only on the rows that it was made from."""
        first, last = (request["messages"][index]["content"] for index in (0, -1))
        if routing.is_reflection(request):
            return "Please give me the inputs." if "one plain sentence" in last else "Let me think"
        is_known = "Please" in first and any(last in each for each in questions(provider))
        return routing.TOPICS[routing.topic_of(last)] if is_known else routing.answer(request)

    provider.answer = answer
    team.write_prompt(routing.prompt_knowing(6))
    team.configure(models={"default": {"concurrency": 1}})
    team.configure_task(compile={"max_demos": 0})
    drafts = json.loads(Path(team("compile", TASK, "--max-calls", 200)["record"]).read_text())["drafts"]
    raced = [each for each in drafts if "Please" in each["diff"] and each["rows"]]
    assert raced
    assert not any(each["led_at"] for each in raced)


@pytest.mark.parametrize("first", ["", "Reverse the word."])
def test_a_small_model_finds_a_rule_and_the_form_of_the_answer(empty, provider, first):
    words = [row["text"][:7] for row in routing.rows(150)]
    empty.add([{"text": word, "intent": word[::-1]} for word in words])
    empty.write_prompt(first)
    empty.configure_task(compile={"max_demos": 0})
    provider.answer = small_model
    compiled = empty("compile", TASK, "--max-calls", 300)
    assert (instructions(compiled), compiled["score"]) == (f"Reverse the word.\n{ANSWER_ALONE}", 1)
    guesses = [each for each in questions(provider) if "What was the instruction?" in each]
    assert bool(guesses) != bool(first)
    assert not any("```" in each or "Certainly" in each or len(each) > 600 for each in guesses)


@pytest.mark.parametrize(
    ("reply", "sentence"),
    [("**Add one.**\n\nFor example:", "Add one."), ("```python\nx + 1\n```", ""), ("word " * 100, ""), ("", "")],
)
def test_only_a_plain_sentence_is_taken(reply, sentence):
    assert sentence_in(reply) == sentence


@pytest.mark.parametrize(("rare_rows", "slips"), [(1, 0), (3, 0.04)])
def test_an_edit_that_mends_a_rare_failure_goes_to_the_gate(team, provider, rare_rows, slips):
    """No dev row has the failure, and so no fair row shows the gain."""
    for side, kept in (("train", rare_rows), ("dev", 0)):
        rows = read_rows(team.folder / f"{side}.jsonl")
        rare = [row for row in rows if "username" in row["text"]]
        others = [row for row in rows if row not in rare]
        write_rows(team.folder / f"{side}.jsonl", others[: 70 if kept else 20] + rare[:kept])
    team.write_prompt(routing.prompt_knowing(11))
    team.configure_task(compile={"max_demos": 0})

    def answer(request):
        is_slip = not routing.is_reflection(request) and random.Random(str(request)).random() < slips
        return "unsure" if is_slip else routing.answer(request)

    provider.answer = answer
    compiled = team("compile", TASK, "--max-calls", 600)
    assert (compiled["outcome"], "username means account" in instructions(compiled)) == ("improved", True)
