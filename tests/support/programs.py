"""A DSPy program as the task."""

import importlib.util
import json
import sys
from pathlib import Path

from support import routing, tagged
from support.team import TASK

TWO_STEPS = """
import dspy

class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        self.first = dspy.ChainOfThought("text -> gist")
        self.second = dspy.Predict("text, gist -> intent", temperature=0.5)

    def forward(self, text):
        return self.second(text=text, gist=self.first(text=text).gist)
"""


KNOWING = {"second": {"instructions": routing.FULL_PROMPT}}


def start(team, source):
    team.provider.answer = tagged.routing_model
    (team.root.parent / "flow.py").write_text(source)
    data = team.root.parent / "data.jsonl"
    data.write_text("\n".join(map(json.dumps, routing.rows(180))))
    team("add", TASK, "--data", data, "--inputs", "text", "--outputs", "intent", "--program", "../flow.py:Program")
    team("baseline", TASK)
    return team


def propose(team, predictors=KNOWING):
    (team.folder / "prompt.yaml").write_text(json.dumps({"predictors": predictors}))
    return Path(team("compile", TASK, "--optimizer", "none")["candidate"])


def apps_program(team, source):
    path = team.root.parent / "app_flow.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("app_flow", path)
    sys.modules["app_flow"] = module = importlib.util.module_from_spec(spec)
    exec(compile(source, path, "exec"), vars(module))
    return module.Program()
