"""How often the gate passes a candidate that is no better, in worlds that are made to fool it. All are simulated.

    python benchmarks/hostile_gate.py [--trials 1000] [WORLD ...]

docs/figures/hostile-gate.md says what is real in each trial.
"""

import argparse
import contextlib
import math
import os
import random
import shutil
import string
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from metered import completion
from tables import table

from holdgate import Project, Score
from holdgate.execute import evaluator
from holdgate.models import endpoint
from holdgate.models.reply import ProviderError
from holdgate.models.transports import OpenAICompatible

LABELS = ["account", "delivery", "refund"]
CONTROL, ROWS = "First prompt.", 500
BLANKS = [completion(None), ProviderError("answered with HTTP 400", "content_filter", 400)]


def words(rng, count):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(count))


def plain(rng):
    """A text starts with its label and its source. Rows of one source are right or wrong together."""
    return [{"text": f"{LABELS[n % 3]} {n} {words(rng, 5)}", "intent": LABELS[n % 3]} for n in range(ROWS)]


def in_order(rng):
    return sorted(plain(rng), key=lambda row: row["intent"])


def alike(rng):
    messages = [row | {"text": f"{row['text']} {words(rng, 4)}"} for row in plain(rng)[:100]]
    return [row | {"text": f"{row['text']}, order {rng.randrange(10**5)}"} for row in messages for _ in range(8)]


def grouped(rng, sizes=(8,) * 100):
    return [
        {"text": f"{LABELS[n % 3]} {n} {words(rng, 5)}", "intent": LABELS[n % 3], "group": n}
        for n, size in enumerate(sizes)
        for _ in range(size)
    ]


def uneven(rng):
    return grouped(rng, (40,) * 10 + (1,) * 200)


@dataclass
class Call:
    trial: "Trial"
    prompt: str
    label: str
    source: int

    @property
    def is_control(self):
        return self.prompt == CONTROL

    @property
    def number(self):
        """Among this prompt's calls."""
        return self.trial.calls[self.prompt]

    def luck(self, *things):
        """From 0 to 1: the same whenever this trial asks about this source."""
        key = self.source, *things
        if key not in self.trial.lucks:
            self.trial.lucks[key] = self.trial.rng.random()
        return self.trial.lucks[key]

    def answer(self, skill=0.7):
        """Half of the rows are as hard for one prompt as for another, so about a fifth differ."""
        return self.saying((self.luck() if self.luck("shared") < 0.5 else self.luck(self.prompt)) < skill)

    def saying(self, is_right):
        return completion(self.label if is_right else LABELS[LABELS.index(self.label) - 1])

    def blank_if(self, condition, skill=0.7):
        return self.trial.blank if condition else self.answer(skill)

    def is_in_burst(self):
        return 0 <= self.number - self.trial.start < self.trial.length


def changed_model(call, name):
    """Once the second candidate has had a few calls, the model is 20 points better."""
    if call.trial.calls["Idea 2."] <= call.trial.start // 4:
        return call.answer()
    return call.answer(0.9) | {"model": name}


def skewed(call):
    """The answer is the score. The candidate gains a little on most rows, and loses all on a few."""
    return completion(str(0.9 if call.is_control else 0.0 if call.luck() < 0.02 else 0.9 / 0.98))


def once(trial):
    return trial.gate()


def after_a_hold(trial):
    """The first gate reads every row, so the control's replies are all stored. Only the second is counted."""
    trial.configure("gate: {stop_early: false}")
    trial.gate()
    trial.configure("")
    return trial.gate()


def again_and_again(trial):
    """The same candidate, under a policy that differs by nothing that matters."""
    for uses in range(50, 54):
        trial.configure(f"gate: {{max_uses: {uses}}}")
        if trial.gate(idea=1):
            return True
    return False


def by_every_route(trial):
    """Six tries. Between them the person overrides, replaces the baseline, rolls back, ties or renames the task."""
    names = iter(["second", "third"])
    for route in trial.rng.sample(["override", "baseline", "rollback", "no-worse", "rename", "rename"], 6):
        if trial.gate():
            return True
        if route in ("override", "rollback"):
            trial.task.promote("prompt", override=True, reason="Again.")
        if route == "rollback":
            trial.task.rollback()
        if route == "baseline":
            trial.task.baseline(replace=True, reason="Again.")
        if route == "rename":
            trial.task = trial.project.task(next(names))
        if route == "no-worse":
            trial.configure("gate: {goal: no-worse, margin: 0.5}")
            if trial.gate():
                trial.task.promote()
            trial.configure("")
    return False


@dataclass(frozen=True)
class World:
    words: str
    reply: Callable = Call.answer
    rows: Callable = plain
    person: Callable = once
    is_graded: bool = False
    tasks: tuple = ("first",)


def burst(call):
    return call.blank_if(call.is_control and call.is_in_burst())


WORLDS = {
    "healthy": World("Healthy"),
    "opening": World("The control's first 20 replies are blank", lambda c: c.blank_if(c.is_control and c.number <= 20)),
    "burst": World("2 to 40 blanks in a row on the control's side, at any point", burst),
    "brownout": World(
        "Half of the control's first 60 replies are blank",
        lambda c: c.blank_if(c.is_control and c.number <= 60 and c.trial.rng.random() < 0.5),
    ),
    "recurring": World(
        "4 blanks in a row on the control's side, every 30 calls",
        lambda c: c.blank_if(c.is_control and (c.number + c.trial.start) % 30 < 4),
    ),
    "both": World("A burst on both sides", lambda c: c.blank_if(c.is_in_burst())),
    "lasting": World(
        "The control's side fails for good, at any point",
        lambda c: c.blank_if(c.is_control and c.number > c.trial.start),
    ),
    "flaky": World(
        "The candidate is right more often, but blank on one call in four; gated four times",
        lambda c: c.answer() if c.is_control else c.blank_if(c.trial.rng.random() < 0.25, 0.7 / 0.75),
        person=again_and_again,
    ),
    "noisy": World(
        "Each reply is a new draw; gated four times",
        lambda c: c.saying(c.trial.rng.random() < 0.7),
        person=again_and_again,
    ),
    "renamed": World(
        "A better model takes over after the control's replies were stored, and says so",
        lambda c: changed_model(c, "newer"),
        person=after_a_hold,
    ),
    "silent": World("The same, under the same name", lambda c: changed_model(c, "simulated"), person=after_a_hold),
    "sorted": World(
        "A file sorted by label; 20 points better on the first, and 10 worse on the others",
        lambda c: c.answer(0.7 if c.is_control else 0.9 if c.label == LABELS[0] else 0.6),
        in_order,
    ),
    "alike": World("Each message 8 times, with another order number", rows=alike),
    "grouped": World("Groups of 8 rows that score alike", rows=grouped),
    "uneven": World(
        "Better on 200 single rows, and worse on 10 groups of 40",
        lambda c: c.saying(c.luck(c.prompt) < (0.95 if c.is_control == (c.source < 10) else 0.05)),
        uneven,
    ),
    "skewed": World("Graded: many small wins, and rare whole losses", skewed, is_graded=True),
    "routes": World(
        "Six tries, with an override, a new baseline, a rollback, a tie and two new names between them",
        person=by_every_route,
        tasks=("first", "second", "third"),
    ),
    "better": World("For contrast, a candidate 20 points better", lambda c: c.answer(0.7 if c.is_control else 0.9)),
    "mends": World(
        "For contrast, one that only mends the control's blanks, on one call in four",
        lambda c: c.blank_if(c.is_control and c.trial.rng.random() < 0.25),
    ),
}
REAL_GAINS = ("better", "mends")


@dataclass
class Trial:
    project: Project
    policy: str
    rng: random.Random
    lucks: dict = field(default_factory=dict)
    calls: Counter = field(default_factory=Counter)
    ideas: int = 0

    def __post_init__(self):
        self.task, self.blank = self.project.task("first"), self.rng.choice(BLANKS)
        self.start, self.length = self.rng.randrange(60), self.rng.randint(2, 40)

    def configure(self, line):
        text = self.policy.replace("    metric: exact\n", f"    metric: exact\n    {line}\n")
        (self.project.root / "holdgate.yaml").write_text(text)

    def gate(self, idea=None):
        """Whether a new candidate passes. After an invalid run the person gates once more."""
        self.ideas += 1
        prompt = self.project.root / "compile" / self.task.name / "prompt.yaml"
        prompt.write_text(f"instructions: Idea {idea or self.ideas}.")
        result = self.task.gate("prompt")
        return (self.task.gate("prompt") if result.verdict == "invalid" else result).passed


@dataclass(frozen=True)
class InProcess:
    """Stands in for the grader's sandbox, whose start would take most of a trial's time."""

    is_builtin: bool
    scorer: str = "exact"
    judge: None = None

    async def score(self, answers, *, secret):
        if self.is_builtin:
            return [Score(float(each.output == each.expected)) for each in answers]
        return [Score(float(each.output["intent"])) for each in answers]


def passes(name, trials, seed=0):
    """The number of trials in which a candidate passed."""
    world, trial = WORLDS[name], None

    async def send(_, request):
        prompt, text = (message["content"] for message in request["messages"])
        trial.calls[prompt] += 1
        label, source, _ = text.split(maxsplit=2)
        reply = world.reply(Call(trial, prompt, label, int(source)))
        if isinstance(reply, Exception):
            raise reply.with_traceback(None)
        return reply

    with (
        tempfile.TemporaryDirectory() as root,
        mock.patch.dict(os.environ, XDG_CONFIG_HOME=f"{root}/config"),
        mock.patch.object(OpenAICompatible, "send", send),
        mock.patch.object(endpoint, "FIRST_WAIT", 0),
        mock.patch.object(evaluator, "start_grader", lambda *_: contextlib.nullcontext(InProcess(not world.is_graded))),
        mock.patch.object(os, "fsync"),
    ):
        project = _project_of(world, Path(root, "project"))
        policy, start, count = (
            (project.root / "holdgate.yaml").read_text(),
            set(project.root.glob("artifacts/*/*/*")),
            0,
        )
        for number in range(trials):
            trial = Trial(project, policy, random.Random(f"{name} {seed} {number}"))
            trial.configure("")
            count += world.person(trial)
            shutil.rmtree(project.root / ".holdgate")
            for path in set(project.root.glob("artifacts/*/*/*")) - start:
                path.unlink()
        return count


def _project_of(world, root):
    project = Project.init(root, model="openai/simulated", api_base="http://127.0.0.1:9/v1", progress=False)
    policy = root / "holdgate.yaml"
    policy.write_text(f"mlflow: off\n{policy.read_text()}")
    types = {"intent": "text"} if world.is_graded else {}
    for name in world.tasks:
        project.add(name, world.rows(random.Random(0)), inputs="text", outputs="intent", prompt=CONTROL, types=types)
        project.task(name).baseline()
    return project


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=list(WORLDS))
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    share, rows = math.ceil(arguments.trials / 2), []
    with ProcessPoolExecutor() as workers:
        halves = {name: [workers.submit(passes, name, share, seed) for seed in (0, 1)] for name in arguments.worlds}
        for name, counts in halves.items():
            rows.append([WORLDS[name].words, f"{sum(each.result() for each in counts) / (2 * share):.1%}"])
    print(table(["World", f"Passed, of {2 * share:,} trials"], rows))
