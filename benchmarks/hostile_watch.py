"""How often `watch` rolls back a version that is no worse, in worlds that are made to fool it. All are simulated.

    python benchmarks/hostile_watch.py

docs/figures/hostile-watch.md says what is real in each trial.
"""

import contextlib
import json
import os
import shutil
import string
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from unittest import mock

import numpy as np
from gate_power import ALPHA, binary, skewed
from live_loop import run
from metered import completion
from tables import table

from holdgate import clock
from holdgate.execute import evaluator as bench
from holdgate.execute.session import Session
from holdgate.heldout.cases import HeldOut
from holdgate.models import endpoint
from holdgate.models.reply import ProviderError
from holdgate.models.transports import OpenAICompatible
from holdgate.project.layout import ProjectConfig
from holdgate.publish.evidence import Evidence, Scored
from holdgate.scorers.score import Score

LABELS = ["account", "delivery", "refund"]
FIRST_WATCH = 60  # outcomes. Faults strike here, where the fewest losses roll a version back.


@dataclass
class Traffic:
    """Outcomes in the order that they come. Rows of one `source` have the same scores."""

    labels: np.ndarray
    texts: list[str]
    source: np.ndarray
    cuts: list[int]  # `watch` runs after so many
    a_day: int = 1000
    is_grouped: bool = False
    corrected: np.ndarray | None = None


def sentences(rng, number, words=5):
    letters = rng.choice(list(string.ascii_lowercase), (number, words, 7))
    return [" ".join(map("".join, each)) for each in letters.tolist()]


def plain(rng, size, mix=None):
    early = range(FIRST_WATCH, min(size, 1000), 100)
    cuts = [*early, *range(1000, size, 500), size]
    return Traffic(rng.choice(3, size, p=mix), sentences(rng, size), np.arange(size), cuts)


def sorted_in(files, pieces):
    def traffic(rng, size):
        labels = np.concatenate([np.sort(np.arange(size // files) % 3) for _ in range(files)])
        cuts = np.linspace(0, size, files * pieces + 1, dtype=int)[1:].tolist()
        return Traffic(labels, sentences(rng, size), np.arange(size), cuts, a_day=size // files)

    return traffic


def repeated(*, is_grouped):
    """Eight of each, close enough in time that some share a watch and some do not."""

    def traffic(rng, size):
        made, stories = plain(rng, size), sentences(rng, size, words=9)
        made.source = np.argsort(np.arange(size) + rng.normal(0, 100, size)) // 8
        made.labels, made.is_grouped = made.labels[made.source], is_grouped
        if not is_grouped:
            made.texts = [f"{stories[source]} order {10_000 + index}" for index, source in enumerate(made.source)]
        return made

    return traffic


def with_corrections(rng, size):
    made = plain(rng, size)
    made.corrected, made.cuts = rng.random(size) < 0.2, [*range(size // 10, size + 1, size // 10)]
    return made


def equal(rng, traffic):
    return binary(rng, len(traffic.texts), 0)[traffic.source]


def with_gains(rng, gains):
    """Two rows in five differ."""
    draws = rng.random(len(gains))
    return (draws < (0.4 + gains) / 2) * 1.0 - (draws > 1 - (0.4 - gains) / 2)


def by_label(*gains):
    return lambda rng, traffic: with_gains(rng, np.array(gains)[traffic.labels])


def burst(sides, length, *, refusal=False, share=1.0, text_given=""):
    """A fault gets a call's side and the right reply, and gives the provider's."""

    def fault(rng):
        calls, start = count(), rng.integers(FIRST_WATCH * len(sides) - length + 1)

        def reply(side, text):
            if side not in sides or not (start <= next(calls) < start + length and rng.random() < share):
                return completion(text)
            if refusal:
                raise ProviderError("turned the request down", "content filter", 400)
            return completion(text_given)

        return reply

    return fault


def a_new_model(*, is_named):
    """The old model spoils two replies in five, on both sides, until it is replaced in the middle of a run."""

    def fault(rng):
        calls, change = count(), rng.integers(2 * FIRST_WATCH)

        def reply(side, text):
            if next(calls) >= change:
                return completion(text)
            return completion("unsure" if rng.random() < 0.4 else text) | ({"model": "older"} if is_named else {})

        return reply

    return fault


@dataclass(frozen=True)
class World:
    traffic: Callable = plain
    differences: Callable = equal
    fault: Callable | None = None
    is_graded: bool = False


ONE_SORTED_FILE = sorted_in(files=1, pieces=20)
WORLDS = {
    "Healthy": World(),
    "A sorted file in 20 pieces, worst label first": World(ONE_SORTED_FILE, by_label(-0.3, 0.15, 0.15)),
    "A sorted file in 20 pieces, worst label last": World(ONE_SORTED_FILE, by_label(0.15, 0.15, -0.3)),
    "A sorted file a day for five days, each in 4 pieces": World(sorted_in(5, 4), by_label(-0.3, 0.15, 0.15)),
    "Each message 8 times, with another order number": World(repeated(is_grouped=False)),
    "Groups of 8 rows that score alike": World(repeated(is_grouped=True)),
    "Traffic has another mix of labels than the task's rows": World(
        lambda rng, size: plain(rng, size, [0.6, 0.2, 0.2]), by_label(0.1, -0.15, -0.15)
    ),
    "Graded: small losses, and rare whole wins": World(
        differences=lambda rng, traffic: -skewed(rng, len(traffic.texts), 0), is_graded=True
    ),
    "Graded: small wins, and rare whole losses": World(
        differences=lambda rng, traffic: skewed(rng, len(traffic.texts), 0), is_graded=True
    ),
    "Corrections repeat the rows on which the version does best": World(
        with_corrections, lambda rng, traffic: with_gains(rng, np.where(traffic.corrected, 0.4, _offset(traffic)))
    ),
    "30 empty replies in a row, on the version's side": World(fault=burst(["new"], 30)),
    "Seven in ten of 40 calls refused, on the version's side": World(fault=burst(["new"], 40, refusal=True, share=0.7)),
    "40 empty replies in a row, on both sides": World(fault=burst(["new", "old"], 40)),
    "30 replies in a row are an error page, on the version's side": World(
        fault=burst(["new"], 30, text_given="Service Unavailable")
    ),
    "The model changes in mid-run, and says so": World(fault=a_new_model(is_named=True)),
    "The model changes in mid-run, under the same name": World(fault=a_new_model(is_named=False)),
}
WORSE = World(differences=lambda rng, traffic: binary(rng, len(traffic.texts), -0.1))


def _offset(traffic):
    return -0.4 * traffic.corrected.mean() / (1 - traffic.corrected.mean())


@dataclass
class Stage:
    """A project in which the prompt `new` is served over `old`, with a simulated clock and transport."""

    root: Path
    now: object = field(default_factory=clock.now)
    answers: dict = field(default_factory=dict)  # each text's label and difference
    fault: Callable | None = None
    copies: object = field(default_factory=count)

    async def send(self, request):
        side, text = request["messages"][0]["content"], request["messages"][-1]["content"]
        label, difference = self.answers[text]
        reply = "unsure" if difference == {"new": -1, "old": 1}[side] else LABELS[label]
        return self.fault(side, reply) if self.fault else completion(reply)

    def meet(self, traffic, differences, fault, limit=None):
        pairs = zip(traffic.labels[:limit].tolist(), differences[:limit].tolist(), strict=True)
        self.answers, self.fault = dict(zip(traffic.texts[:limit], pairs, strict=True)), fault

    def commands(self, traffic):
        """In a fresh copy of the project, gives each piece to `outcomes`, and yields whether it led to a rollback."""
        with contextlib.chdir(shutil.copytree(self.root / "project", self.root / f"copy-{next(self.copies)}")):
            for start, end in pairwise([0, *traffic.cuts]):
                self.now += timedelta(days=start > 0 and start % traffic.a_day == 0, seconds=1)
                assert run("outcomes", "route", *write(traffic, range(start, end)))[0] == 0
                if traffic.corrected is not None:
                    wrong = start + np.flatnonzero(traffic.corrected[start:end])
                    assert run("outcomes", "route", *write(traffic, wrong), "--kind", "correction")[0] == 0
                    served = run("cycle", "route")[1]["watch"]["served"]
                else:
                    code, watched = run("watch", "route")
                    served = (run("watch", "route")[1] if code == 3 else watched)["served"]
                yield served["state"] == "rolled back"


def write(traffic, indices):
    rows = (
        {"text": traffic.texts[index], "intent": LABELS[traffic.labels[index]]}
        | ({"group": int(traffic.source[index])} if traffic.is_grouped else {})
        for index in indices
    )
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "--data", "rows.jsonl"


@contextlib.contextmanager
def staged():
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:
        stage = Stage(Path(root))
        (stage.root / "project").mkdir()
        for context in (
            contextlib.chdir(stage.root / "project"),
            mock.patch.dict(os.environ, XDG_CONFIG_HOME=f"{root}/.config"),
            mock.patch.object(clock, "now", lambda: stage.now),
            mock.patch.object(OpenAICompatible, "send", stage.send),
            mock.patch.object(endpoint, "FIRST_WAIT", 0),
        ):
            stack.enter_context(context)
        run("init")
        policy = Path("holdgate.yaml")
        policy.write_text("mlflow: off\nmodels:\n  default: {model: openai/mock, api_base: 'http://127.0.0.1:9/v1'}\n")
        Path("first.txt").write_text("old")
        rows = write(plain(np.random.default_rng(0), 600), range(600))
        run("add", "route", *rows, "--inputs", "text", "--outputs", "intent", "--prompt", "first.txt")
        policy.write_text(policy.read_text().replace("pick_demos: true", "optimizer: none"))
        run("baseline", "route")
        Path("compile/route/prompt.yaml").write_text("instructions: new")
        assert run("promote", "route", "--candidate", "prompt", "--override", "--reason", "To be watched.")[0] == 0
        yield stage


def plan_of(stage, traffic):
    """Which rows the real commands bet on, and in what steps. Every pair is tied, so that they run to the end."""
    index_of, watches, steps, replayed = {text: index for index, text in enumerate(traffic.texts)}, [], [], []
    expecting, with_more, usual = Evidence.expecting, Evidence.with_more, []

    def replay(_, sides, rows):
        replayed[:] = rows
        return [[0.0] * len(sides) for _ in rows]

    def noting_labels(evidence, labels):
        usual.append(evidence.usual)
        steps.append(Step(labels))
        return expecting(evidence, labels)

    def noting_rows(evidence, scored, arrival):
        if scored:
            steps[-1].chunks.append(Chunk(list(replayed), [index_of[row.inputs["text"]] for row in replayed], scored))
            steps[-1].arrival = arrival
        return with_more(evidence, scored, arrival)

    with (
        mock.patch.object(bench.Evaluator, "replay", replay),
        mock.patch.multiple(Evidence, expecting=noting_labels, with_more=noting_rows),
    ):
        for _ in stage.commands(traffic):
            watches.append(steps.copy())
            steps.clear()
    return Plan(usual[0], watches)


@dataclass
class Chunk:
    rows: list
    indices: list[int]
    tied: list[Scored]
    _made: dict = field(default_factory=dict)

    def scored(self, differences, replay):
        """Each is made once, as making them would take most of a trial's time."""
        made, found = self._made, replay(self.rows) if replay else differences[self.indices].tolist()
        return [
            made.get(key := (each.period, each.label, difference)) or made.setdefault(key, Scored(*key))
            for each, difference in zip(self.tied, found, strict=True)
            if difference is not None
        ]


@dataclass
class Step:
    labels: list[str]
    arrival: int = 0
    chunks: list[Chunk] = field(default_factory=list)


@dataclass
class Plan:
    usual: dict
    watches: list[list[Step]]

    def rolls_back(self, differences, first_replay=None):
        evidence = Evidence(0, usual=self.usual)
        for number, steps in enumerate(self.watches):
            for step in steps:
                evidence = evidence.expecting(step.labels)
                for chunk in step.chunks:
                    replay = partial(chunk.scored, differences, first_replay if number == 0 else None)
                    evidence = evidence.with_replay(replay, step.arrival, ALPHA)
            if evidence.has_lost(ALPHA):
                return True
        return False


class ExactInProcess:
    """Stands in for the sandboxed grader, which takes longer to start than a whole trial may."""

    is_builtin, judge = True, None

    async def score(self, answers, *, secret):
        return [Score(float(answer.output == answer.expected)) for answer in answers]


@contextlib.contextmanager
def replaying():
    """Gives the real replay, as differences. A run that ends in an error is run again, as cron would."""
    task = ProjectConfig.read(Path.cwd()).task("route")
    history, grader = task.history(), HeldOut.locked(task).grader
    sides = [history.numbered(2), history.numbered(1)]

    def replay(rows):
        while True:
            running = bench.Evaluator(task, history, grader, Session(), secret=True)
            with contextlib.suppress(ProviderError):
                pairs = running.replay([running.published(entry) for entry in sides], rows)
                return [pair and pair[0] - pair[1] for pair in pairs]

    with mock.patch.object(bench, "start_grader", lambda *_: contextlib.nullcontext(ExactInProcess())):
        yield replay


def rollbacks(stage, world, trials, size, plans, seed=0):
    """In so many quick trials. `plans` keeps the one run of the real commands that each kind of traffic gets."""
    if world.traffic not in plans:
        traffic = world.traffic(np.random.default_rng(1), size)
        plans[world.traffic] = traffic, plan_of(stage, traffic)
    (traffic, plan), rng, found = plans[world.traffic], np.random.default_rng([2, seed]), 0
    with replaying() as replay:
        for _ in range(trials):
            differences = world.differences(rng, traffic)
            if world.fault:
                stage.meet(traffic, differences, world.fault(rng), FIRST_WATCH)
            found += plan.rolls_back(differences, world.fault and replay)
    return found


def rollbacks_by_commands(stage, world, trials, size, seed=0):
    rng, found = np.random.default_rng([3, seed]), 0
    for _ in range(trials):
        traffic = world.traffic(rng, size)
        stage.meet(traffic, world.differences(rng, traffic), world.fault and world.fault(rng))
        with contextlib.closing(stage.commands(traffic)) as watches:
            found += any(watches)
    return found


_plans = {}  # of this process


def result_of(seed):
    name, world = [*WORLDS.items(), ("For contrast, a version 10 points worse", WORSE)][seed]
    with staged() as stage:
        quick = rollbacks(stage, world, 1000, 10_000, _plans, seed)
        full = "" if world.is_graded else f"{rollbacks_by_commands(stage, world, 3, 600, seed)} of 3"
    print(f"{name}: {quick}, {full}", file=sys.stderr, flush=True)
    return [name, f"{quick / 1000:.1%}", full]


if __name__ == "__main__":
    with ProcessPoolExecutor(4) as pool:
        results = list(pool.map(result_of, range(len(WORLDS) + 1)))
    print(table(["World", "Rolled back, of 1,000 trials of 10,000 outcomes", "By the commands, in 600"], results))
    print(f"{sum(os.times()[:4]) / 60:.1f} CPU-minutes.")
