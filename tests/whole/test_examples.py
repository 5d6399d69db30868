"""Each script under examples/, against a simulated model that does well once it has been shown demos."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support import routing, tagged
from support.team import read_rows

REPOSITORY = Path(__file__).parents[2]
INTENT = {
    row["text"]: row["intent"]
    for side in ("train", "dev")
    for row in read_rows(REPOSITORY / f"compile/support-intent/{side}.jsonl")
}


def run_example(team, name, answer, *options):
    team.provider.answer = lambda request: "No idea." if routing.is_reflection(request) else answer(request)
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "OPENAI_API_KEY": "none"}
    environment |= {"OPENAI_BASE_URL": team.provider.address}
    script = REPOSITORY / "examples" / name / "run.sh"
    done = subprocess.run(
        [script, *options], cwd=team.root, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "now serves version 2" in done.stdout
    return done.stdout


def has_demos(request):
    return len(request["messages"]) > 2


def test_extraction(empty):
    rows = {row.pop("message"): row for row in read_rows(REPOSITORY / "examples/extraction/orders.jsonl")}
    run_example(
        empty, "extraction", lambda each: json.dumps(rows[each["messages"][-1]["content"]] if has_demos(each) else {})
    )
    assert empty("log")["entries"][2]["scorer"] == "order+product+quantity+urgent"


def test_two_step(empty):
    def answer(request):
        intent = INTENT.get(tagged.field(request["messages"][-1]["content"], "text"), "damaged_item")
        return tagged.reply(request, intent=intent if has_demos(request) else "unsure")

    assert run_example(empty, "two-step", answer, "--max-calls", "300").endswith("version 2: damaged_item\n")


def test_judge(empty):
    def answer(request):
        last = request["messages"][-1]["content"]
        if "Rubric" not in request["messages"][0]["content"]:
            return f"About {last}" if has_demos(request) or len(last) % 3 == 0 else "Thanks."
        quoted = json.loads(last)
        return json.dumps({"score": 10 * (quoted["inputs"]["text"] in quoted["answer"]["reply"])})

    assert "its controls score at most 0.00" in run_example(empty, "judge", answer)


def test_proposer(empty):
    def answer(request):
        *earlier, last = (each["content"] for each in request["messages"])
        return INTENT[last] if INTENT[last] in earlier else "unsure"

    assert "command at " in run_example(empty, "proposer", answer)
