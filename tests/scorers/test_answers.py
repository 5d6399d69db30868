"""Right answers score one, wrong ones do not, and the scorer that was meant is the one that runs."""
# ruff: noqa: RUF001

import asyncio
import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import routing
from support.metrics import metric_of
from support.provider import completion, streamed
from support.serving import serving
from support.team import TASK, read_rows, write_rows

from holdgate import ParseError
from holdgate.artifact.outputs import Output, parse_reply
from holdgate.data.rows import Row
from holdgate.heldout.sketch import Sketcher
from holdgate.scorers.judge import Judge
from holdgate.scorers.metric import Answer


def score(metric, kind, expected, found):
    return metric_of(metric, a=kind)(Answer("row", {}, {"a": expected}, {"a": found})).value


def parse(output, reply):
    return parse_reply({"a": output}, reply)["a"]


def labels(*values):
    return Output("enum", values)


SAME = [
    ("Oslo", "oslo."),
    ("Oslo", '**"Oslo"**!'),
    ("caf\u00e9", "cafe\u0301"),
    ("退款", "「退款」。"),
    ("ABC 12", "ＡＢＣ　１２"),
    ("it's New York", "It’s  new york"),
    ("-5", "−5"),
    ("İzmir", "izmir"),
    ("काम", "काम।"),
    ('{"a": 1, "b": [2]}', '```json\n{"b":[2.0],"a":1}\n```'),
]
DIFFERENT = [
    ("5", "-5"),
    ("5", ".5"),
    ("5", "5²"),
    ("102", "10²"),
    ("15", "1,5"),
    ("C", "C++"),
    ("C", "C#"),
    ("A", "A-"),
    ("काम", "कीम"),
    ("resume", "résumé"),
    ("safe", "unsafe"),
    ("3.1", "3.10"),
    ("👍", "👎"),
    ("?", "!"),
    ("x < 5", "x > 5"),
]


@pytest.mark.parametrize("metric", ["exact", "field_accuracy", "contains", "token_f1", "fuzzy"])
def test_every_scorer_agrees_on_what_is_the_same_answer(metric):
    assert [pair for pair in SAME if score(metric, "text", *pair) != 1] == []
    assert [pair for pair in DIFFERENT if score(metric, "text", *pair) == 1] == []


@pytest.mark.parametrize("metric", ["exact", "set_f1"])
def test_so_do_the_items_of_an_array(metric):
    assert [(a, b) for a, b in SAME[:-1] if score(metric, "list", [a], [b]) != 1] == []
    assert [(a, b) for a, b in DIFFERENT if score(metric, "list", [a], [b]) == 1] == []


@pytest.mark.parametrize(("expected", "found"), [("5", "5!"), ("cd .", "cd .."), ("if a:\n  b\nc", "if a:\n  b\n  c")])
def test_marks_and_indents_with_a_meaning_stay(expected, found):
    assert score("exact", "text", expected, found) == 0


def test_token_f1_cuts_words_in_every_script():
    assert score("token_f1", "text", "काम", "कीम") == score("token_f1", "text", "-5", "5") == 0
    assert score("token_f1", "text", "我喜欢猫", "我喜欢狗") == 0.75
    assert 0.5 < score("token_f1", "text", "ฉันชอบแมว", "ฉันชอบหมา") < 1
    assert score("token_f1", "text", "pages 3-5", "pages 3 5") == 1


@pytest.mark.parametrize(
    ("part", "within", "not_within"),
    [
        ("safe", ["It is safe.", "(Safe)"], ["unsafe", "safety", "non-safe", "not_safe"]),
        ("5", ["5 apples", "$5.00", "有5个", "5개"], ["25", "2.5", "5.2", "-5", "1,5", "5,000", "1/5", "A5", "-$5"]),
        ("-5", ["It is -5.", "温度是-5度"], ["5", "3-5", "-55"]),
        ("8000", ["It costs $8,000.00."], ["18,000", "8,000.5"]),
        ("C", ["I use C, mostly"], ["C++", "C#"]),
        ("New York", ["in new\nyork's parks"], ["New Yorker", "York New"]),
        ("北京", ["我住在北京。"], ["北方的京城"]),
        ("安全", ["这很安全"], ["这不安全"]),
        ("五", ["有五个"], ["有二十五个"]),
        ("서울", ["서울입니다"], ["동서울"]),
        ("काम", ["यह काम है"], ["कामना", "नाकाम"]),
    ],
)
def test_contains_takes_whole_words_and_numbers(part, within, not_within):
    for metric, expected in (("contains", part), ({"scorer": "contains", "text": part}, None)):
        assert [text for text in within + not_within if score(metric, "text", expected, text)] == within


@pytest.mark.parametrize("wrong", ["unsafe", "not safe"])
def test_a_candidate_that_always_says_the_longer_label_does_not_pass(empty, provider, wrong):
    rows = [{"text": row["text"], "intent": ("safe", wrong)[n % 2]} for n, row in enumerate(routing.rows(400))]
    truth = {row["text"]: row["intent"] for row in rows}

    def answer(request):
        system, *_, user = (each["content"] for each in request["messages"])
        return wrong if "Always" in system else truth[user] if random.Random(user).random() < 0.7 else "safe"

    provider.answer = answer
    empty.add(rows)
    empty.configure_task(metric="contains")
    empty("baseline", TASK)
    empty.propose("Always say the same.")
    assert empty("gate", TASK, expect=1)["verdict"] != "pass"


@pytest.mark.parametrize(
    ("output", "replies", "value"),
    [
        (labels("退款", "换货"), ["退款。", "「退款」", "**退款**！", "【退款】"], "退款"),
        (labels("A)", "B)"), ["A", "a.", "(A)", "Ａ）", "**A**"], "A)"),
        (labels("A", "B"), ["A)", "(a)", "[A].", "```A\n```", "```text\nA\n```"], "A"),
        (labels("A*", "A"), ["A*.", "**A***"], "A*"),
        (labels("C", "C++"), ["c++.", "`C++`"], "C++"),
        (Output("number"), ["8,000", "$8,000.00", "8 000 €", "8.000,00", "８０００。", "٨٠٠٠", "**8,000**."], 8000),
        (Output("number"), ["-$1,234.5", "$-1,234.50", "−1234.5"], -1234.5),
        (Output("boolean"), ["Yes!", "true。"], True),
    ],
)
def test_a_dressed_up_answer_is_read(output, replies, value):
    assert [parse(output, reply) for reply in replies] == [value] * len(replies)
    several = [json.dumps({"a": reply, "b": "x"}) for reply in replies]
    assert {parse_reply({"a": output, "b": Output()}, reply)["a"] for reply in several} == {value}


@pytest.mark.parametrize(
    ("output", "replies"),
    [
        (labels("A)", "A.", "B)"), ["A", "(A)"]),
        (labels("C++", "Java"), ["C", "C#"]),
        (labels("-1", "2"), ["1", "-2", ".2"]),
        (labels(":)", "ok"), [":", ")", "not ok"]),
        (Output("number"), ["1,5", "0,500", "12,34", "1,2345", "1 2", "(5)", "5%", "5!", "€8.000", "--5", "10²", "5k"]),
    ],
)
def test_a_reply_with_no_one_reading_is_not_guessed_at(output, replies):
    for reply in replies:
        with pytest.raises(ParseError):
            parse(output, reply)


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{:,}", "${:,}", "{:,}.00", "**{:,}**.", "{} €"]))
def test_a_number_keeps_its_value_however_it_is_written(number, form):
    assert parse(Output("number"), form.format(number)) == number


def test_a_text_answer_is_returned_as_written():
    assert parse(Output(), " **Oslo.** ") == "**Oslo.**"


def test_arrays_are_compared_by_structure():
    expected = [{"name": "A", "n": 1}, {"name": "B", "n": 2}]
    turned = [dict(reversed(each.items())) for each in expected]
    assert [score(metric, "list", expected, turned) for metric in ("exact", "set_f1", "fuzzy", "contains")] == [1] * 4
    assert score("exact", "list", expected, turned[::-1]) == score("exact", "list", [1], [True]) == 0
    assert score("exact", "list", [{"a": 1, "b": 2}], [{"a": 2, "b": 1}]) == 0


@pytest.mark.parametrize("metric", ["exact", "contains", "token_f1", "fuzzy"])
def test_a_deeply_nested_reply_is_only_wrong(metric):
    assert {score(metric, "text", "a", "[" * depth + "]" * depth) for depth in range(700, 1000, 20)} == {0}


def chinese(count):
    rng = random.Random(0)
    return [["".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(3)) for _ in range(2)] for _ in range(count)]


def test_rows_that_differ_only_in_punctuation_stay_on_one_side(empty):
    forms = ["{}{}", "{}，{}。", "「{}」、{}！"]
    empty.add(
        [
            {"text": form.format(*pair), "intent": "ab"[n % 2], "n": n}
            for n, pair in enumerate(chinese(60))
            for form in forms
        ]
    )
    heldout, train, dev = (
        {row["n"] for row in read_rows(path)}
        for path in (empty.cases, empty.folder / "train.jsonl", empty.folder / "dev.jsonl")
    )
    assert len(heldout) + len(train) + len(dev) == 60


def test_what_logs_and_outcomes_hold_of_a_row_is_as_it_always_was():
    row = Row("", {"text": "你好，「世界」。我要退款、谢谢"}, {}, {})
    assert row.fingerprint[:16] == "77d350a0f95bbae7"
    assert base64.b64decode(Sketcher([row]).sketch()["near"])[:8].hex() == "595e6325814b44ff"


@pytest.mark.parametrize("reply", ["Hmm.\n</think>\n\nrefund", 'So "refund"</think>refund', "</think>refund"])
def test_thoughts_need_no_opening_tag(reply):
    assert parse(labels("refund", "other"), reply) == parse(Output(), reply) == "refund"


@pytest.mark.parametrize("reply", ["Close it with `</think>`.", "Use <think> and </think> tags.", '["a </think> b"]'])
def test_an_answer_may_speak_of_the_tag(reply):
    assert parse(Output(), reply) == reply


def pieces(response):
    return [chunk.choices[0].delta.content for chunk in response.parse()]


@pytest.mark.parametrize("kind", ["enum", "text"])
def test_the_chat_route_leaves_thoughts_out(empty, provider, kind):
    empty.add(routing.rows(60), "--types", f"intent={kind}")
    empty("baseline", TASK)
    with serving(empty) as server:
        for thoughts in ("Let me see.\n</think>\n\n", "<think>Hmm.</think> ", "", "So.</think>"):
            provider.answer = lambda request, thoughts=thoughts: thoughts + "refund"
            assert server.chat(("user", "Hi")).parse().choices[0].message.content == "refund"
            assert pieces(server.chat(("user", "Hi"), stream=True)) == list("refund")
        provider.answer = lambda request: streamed(["So.</th", "ink>\nre", "fund"])
        assert pieces(server.chat(("user", "Hi"), stream=True)) == ["re", "fund"]


TAGS = ["billing", "login", "delivery", "refund", "fraud"]


def array_rows(name, make, count=120):
    rng = random.Random(1)
    return [{"text": row["text"], name: make(rng, n)} for n, row in enumerate(routing.rows(count))]


def some_tags(rng, n):
    return rng.sample(TAGS, rng.randint(1, 3))


def wordings(rng, n):
    return [f"Lake {n}", f"the Lake {n}"]


@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("tags", some_tags, "set"),
        ("answers", wordings, "any-of"),
        ("answers", lambda rng, n: repr(wordings(rng, n)), "any-of"),
        ("steps", some_tags, "list"),
        ("out", lambda rng, n: rng.sample(TAGS, 5), "list"),
        ("out", lambda rng, n: rng.choices(TAGS, k=4), "list"),
        ("out", lambda rng, n: [{"id": n}, {"id": 0}], "object"),
    ],
)
def test_add_names_the_type_that_it_chose_for_arrays(empty, name, make, kind):
    assert empty.add(array_rows(name, make), outputs=name)["outputs"] == {name: {"type": kind}}
    assert f"{name} has the type {kind}" in empty.stderr


@pytest.mark.parametrize(
    "make", [some_tags, lambda rng, n: [f"Ann {n}", f"Bo {n}"], lambda rng, n: wordings(rng, n) if n % 9 else "Oslo"]
)
def test_add_asks_where_arrays_could_mean_several_things(empty, make):
    data = write_rows(empty.root.parent / "data.jsonl", array_rows("out", make))
    assert "--types out=any-of" in empty.refusal("add", TASK, "--data", data, "--inputs", "text", "--outputs", "out")


@pytest.mark.parametrize("cell", ["['Oslo' 'Christiania']", '["Oslo", "Christiania"', [], [["Oslo"]], ["Oslo", ""]])
def test_acceptable_answers_that_cannot_be_read_are_refused(empty, cell):
    data = write_rows(empty.root.parent / "data.jsonl", array_rows("out", lambda rng, n: cell if n == 6 else ["Rome"]))
    message = empty.refusal(
        "add", TASK, "--data", data, "--inputs", "text", "--outputs", "out", "--types", "out=any-of"
    )
    assert "line 7: out: expected an answer, or a JSON array" in message


@pytest.mark.parametrize("metric", ["exact", "contains", "token_f1", "fuzzy"])
def test_sets_and_acceptable_answers_are_scored(metric):
    assert score(metric, "set", ["a", "b"], ["B", "a", "a"]) == score(
        metric, "any-of", ["NYC", "New York"], "new york."
    )
    assert score(metric, "set", ["a", "b"], ["b", "a"]) == 1 > score(metric, "set", ["a", "b"], ["a"])
    assert score(metric, "any-of", ["NYC", "New York"], "York") < 1


def demo_answers(requests):
    return [each["content"] for request in requests for each in request["messages"] if each["role"] == "assistant"]


def test_a_set_and_acceptable_answers_go_the_whole_way(empty, provider):
    rows = array_rows("tags", some_tags, 200)
    rows = [{**row, "place": [f"Town {n}", f"Ville {n}"] if n % 5 else f"Town {n}"} for n, row in enumerate(rows)]
    truth = {row["text"]: row for row in rows}

    def answer(request):
        row = truth.get(request["messages"][-1]["content"])
        if not row or not demo_answers([request]):
            return json.dumps({"tags": [], "place": "Nowhere"})
        return json.dumps(
            {"tags": row["tags"][::-1], "place": row["place"][-1] if row["place"][0] != "T" else row["place"]}
        )

    provider.answer = answer
    empty.add(rows, "--types", "tags=set,place=any-of", outputs="tags,place")
    assert "gives a right answer 1 and a wrong one 0" in empty.text("doctor")
    empty("baseline", TASK)
    assert empty("compile", TASK, "--max-calls", 400)["outcome"] == "improved"
    assert empty("gate", TASK)["scores"]["candidate"] == 1
    empty("promote", TASK)
    request = empty.served().request(text="Hi")
    assert "- tags: a JSON array, in any order\n- place: text" in request["messages"][0]["content"]
    assert {json.loads(each)["place"].split()[0] for each in demo_answers([request])} == {"Town"}
    empty("pull", TASK)
    assert empty("diff", TASK, "served", "prompt")["diff"] == ""


def test_a_program_gives_one_of_the_acceptable_answers(empty, provider):
    rows = array_rows("answer", lambda rng, n: [f"Town {n}", f"Ville {n}"], 100)

    def answer(request):
        row = next((row for row in rows if row["text"] in request["messages"][-1]["content"]), None)
        return f"<answer>{row['answer'][1] if row and demo_answers([request]) else 'Nowhere'}</answer>"

    provider.answer = answer
    (empty.root.parent / "qa.py").write_text("import dspy\nqa = dspy.Predict('text -> answer')")
    data = write_rows(empty.root.parent / "data.jsonl", rows)
    empty("add", TASK, "--data", data, "--program", "../qa.py:qa", "--types", "answer=any-of")
    assert empty("run", TASK, "--max-calls", 150)["verdict"] == "pass"
    assert not any("[" in each for each in demo_answers(provider.requests))


def judged(rubric, given):
    asked = []

    async def complete(conversations):
        asked.append(conversations[0][0]["content"])
        return [json.dumps({"reason": "So.", "score": given})]

    [(value, _)] = asyncio.run(Judge(rubric, complete).score([Answer("row", {}, {}, {})]))
    return value, asked[0].rpartition('"score": ')[2].rstrip("}")


@pytest.mark.parametrize(
    ("rubric", "given", "value", "asked"),
    [
        ("Score the answer from 0 to 100.", 8, 0.08, "0 to 100"),
        ("On a scale of 0-100, how helpful is it? It should have 1 to 3 sentences.", 85, 0.85, "0 to 100"),
        ("Mark it out of 20. Take off 5 for rudeness.", 15, 0.75, "0 to 20"),
        ("Give 100 if it is right and 0 otherwise.", 100, 1, "0 to 100"),
        ("90-100: excellent\n50-89: fair\n0-49: poor", 50, 0.5, "0 to 100"),
        ("Score from 0 to 100 whether it is right.", 50, 0.5, "0 to 100"),
        ("Bewerte von 0 bis 100 Punkten.", 50, 0.5, "0 to 100"),
        ("Score 0% to 100%.", 50, 0.5, "0 to 100"),
        ("Use a 1-5 Likert scale.", 3, 0.5, "1 to 5"),
        ("It passes if it is polite, and otherwise it fails.", "pass", 1, '"fail"'),
        ("请按0到100分打分。", 90, 0.9, "0 to 100"),
        ("Rate it from 1 (poor) to 5 (excellent).", 5, 1, "1 to 5"),
        ("5 = right\n3 = partly right\n1 = wrong", 1, 0, "1 to 5"),
        ("Give a score between 0 and 1.", 0.5, 0.5, "0 to 1"),
        ("Scale: 0 to 3\nRate tone 1-5, and facts 0-10.", 3, 1, "0 to 3"),
        ("PASS if it names the queue, FAIL otherwise.", "PASS", 1, '"fail"'),
        ("Grade it pass/fail.", "fail", 0, '"fail"'),
        ("Is it polite? Answer yes or no.", True, 1, '"fail"'),
    ],
)
def test_a_rubric_is_read_on_its_own_scale(rubric, given, value, asked):
    found, wording = judged(rubric, given)
    assert (found, wording.endswith(asked)) == (pytest.approx(value), True)


@pytest.mark.parametrize(
    "rubric",
    [
        "Is it the right queue?",
        "Give 8 to 10 only if it is under 60 words.\nGive 0 to 2 if it is empty.",
        "It should have 1 to 3 sentences, and 50-100 words. Give 0 if it fails to pass on the order number.",
        "It should pass the order number on in 1-100 words, and never fail silently.",
        "Give 0 to 1 for an empty one; 9 to 10 if it is right.",
        "Check these:\n1. Tone.\n2. Facts: refunds take 1-5 days.",
    ],
)
def test_any_other_rubric_is_from_0_to_10(rubric):
    assert judged(rubric, 8) == (0.8, "a number from 0 to 10")


@pytest.mark.parametrize(
    "rubric", ["Grade it from A to F.", "Rate tone 1-5, and facts 0-10.", "Give 0 to 2 for an empty one."]
)
def test_a_rubric_whose_scale_is_in_doubt_is_refused_before_any_call(team, rubric):
    (team.root.parent / "rubric.txt").write_text(rubric)
    options = "--data", "../data.jsonl", "--inputs", "text", "--outputs", "reply", "--rubric", "../rubric.txt"
    assert "Scale: 0 to 10" in team.refusal("add", "other", *options)
    team.configure_task(metric="judge")
    (team.folder / "judge.yaml").write_text("model: default\nrubric: Be fair.")
    team.cases.with_name("judge.yaml").write_text(f"model: default\nrubric: {rubric}")
    team("freeze", TASK)
    assert "Scale: 0 to 10" in team.refusal("run", TASK)


@pytest.mark.parametrize("columns", [["text"], ["text", "intent"]])
def test_rows_with_no_reference_are_not_shown_as_demos(empty, provider, columns):
    def answer(request):
        is_judging = "You grade one answer" in request["messages"][0]["content"]
        return completion('{"score": 2}' if is_judging else '{"intent": "refund", "reply": "Sorry."}')

    provider.answer = answer
    (empty.root.parent / "rubric.txt").write_text("Is it kind?")
    rows = [{name: row[name] for name in columns} for row in routing.rows(100)]
    empty.add(rows, "--rubric", "../rubric.txt", outputs="intent,reply")
    empty("compile", TASK, "--max-calls", 400)
    assert provider.requests
    assert [each for each in demo_answers(provider.requests) if not all(json.loads(each).values())] == []


@pytest.mark.parametrize(
    "source",
    [
        "def score(expected, output): return type(expected) is type(output) is dict and expected == output",
        "def score(expected, output, *, strict=True): return expected == output",
        "def score(gold, pred): return isinstance(gold, dict) and gold == pred",
        "def score(gold, pred): return gold.intent == pred.intent and gold['text'] == gold.inputs().text",
        "def metric(example, pred): return example.intent == pred.intent and 'text' in example",
        "def metric(gold, pred, trace=None): return gold.intent == pred.intent and 'text' in gold",
    ],
)
def test_a_grader_gets_what_its_parameters_ask_for(team, source):
    team.write_grader(source)
    assert "gives a right answer 1 and a wrong one 0" in team.text("doctor")


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("grader", "compile/route"),
        ("grader", "gone"),
        ("grader/__init__.py", "shared/__init__.py"),
        ("grader/route.py", "shared/__init__.py"),
        ("grader/helpers", "shared"),
        ("route/judge-labels.jsonl", "gone"),
        ("route/judge.yaml", "gone"),
    ],
)
def test_a_linked_grader_is_refused_by_name(team, link, target):
    (team.root / "shared").mkdir()
    (team.root / "shared/__init__.py").write_text("def score(expected, output, inputs): return 0.5")
    path = team.root / "evals/heldout" / link
    if path.exists():
        path.rename(team.root / "before")
    path.symlink_to(team.root / target)
    for command in ("freeze", "run"):
        assert f"{path} is a symbolic link" in team.refusal(command, TASK)


def test_a_link_to_a_whole_grader_is_used(team):
    (folder := team.root / "evals/heldout/grader").rename(team.root / "shared")
    folder.symlink_to(team.root / "shared")
    team.write_grader("def score(expected, output, inputs): return 0.5 * (expected == output)")
    assert "grader.score gives a right answer 0.5" in team.text("doctor")


def test_a_linked_metric_is_refused_by_name(team):
    (team.folder / "mine.py").write_text("def score(expected, output, inputs): return 0.5")
    (team.folder / "metric.py").symlink_to("mine.py")
    assert "metric.py is a symbolic link" in team.refusal("compile", TASK)
