"""`--cheaper` on simulated models, through the public API and a provider on loopback.

    python benchmarks/cheaper_simulated.py [models] [margin] [padding] [--seeds 20] [--first-seed 0]

A message holds one of 24 topics, some far commoner than others, and each topic has one of 8 labels. A model knows some
topics, and learns others once its prompt has a rule or a demo for them. Some rows are hard for every model, and a few
go wrong by chance, anew for each model and prompt. Tokens are characters divided by four.
"""

import argparse
import hashlib
import os
import random
import re
import string
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import gate_power
import yaml
from metered import Metered, completion
from tables import table

from holdgate import Project
from holdgate.artifact.codec import load_version
from holdgate.progress import Progress

MARGIN, MAX_CALLS, ROWS, HELD_OUT = 0.05, 2000, 800, 1000
HARD, BY_CHANCE = 0.04, 0.01
PRICES = {"big": 10, "m1": 0.3, "m2": 0.6, "m3": 1.2, "m4": 2, "m5": 3}
LABELS = [f"queue_{letter}" for letter in "abcdefgh"]
TOPICS = {f"topic{number:02}": LABELS[number % 8] for number in range(24)}
FIRST_PROMPT = "Route the message."
_TOPIC = re.compile(r"topic\d\d")


def chance(*words):
    return int.from_bytes(hashlib.blake2b(repr(words).encode(), digest_size=4).digest()) / 2**32


@lru_cache(maxsize=256)
def topics_in(prompt):
    return frozenset(_TOPIC.findall(prompt)), chance(prompt)


@dataclass(frozen=True)
class Model:
    knows: float  # the share of topics
    blind: float = 0.0  # the share of rows that it gets wrong whatever it is told
    by_chance: float = BY_CHANCE


class World:
    def __init__(self, seed, models):
        self.seed, self.models, self.rng = seed, models, random.Random(seed)

    def rows(self, count):
        topics = self.rng.choices(list(TOPICS), [1 / (rank + 4) for rank in range(len(TOPICS))], k=count)
        return [{"text": f"{self.words(3)} {topic} {self.words(3)}", "intent": TOPICS[topic]} for topic in topics]

    def words(self, count):
        return " ".join("".join(self.rng.choices(string.ascii_lowercase, k=6)) for _ in range(count))

    def answer(self, request):
        *earlier, text = (message["content"] for message in request["messages"])
        if text.startswith("I provided an assistant"):
            lines = text.split("```")[1].strip().split("\n")
            lines += [f"{topic} means {TOPICS[topic]}." for topic in re.findall(r"### text\n.*(topic\d\d)", text)]
            return "```\n" + "\n".join(dict.fromkeys(lines)) + "\n```"
        name, [topic], (taught, prompt) = request["model"], _TOPIC.findall(text), topics_in("\n".join(earlier))
        model = self.models[name]
        knows = topic in taught or chance(self.seed, name, topic) < model.knows
        slips = chance(text) < HARD + model.blind or chance(name, prompt, text) < model.by_chance
        return LABELS[(LABELS.index(TOPICS[topic]) + (slips or not knows)) % len(LABELS)]

    def complete(self, request):
        text = self.answer(request)
        sent = sum(len(message["content"]) for message in request["messages"])
        return completion(text) | {"usage": {"prompt_tokens": sent // 4, "completion_tokens": 1 + len(text) // 4}}

    def truth(self, version, rows):
        """Its score and its tokens a row, on rows that holdgate never saw."""
        replies = [self.complete(version.request({"text": row["text"]})) for row in rows]
        right = (
            each["choices"][0]["message"]["content"] == row["intent"] for each, row in zip(replies, rows, strict=True)
        )
        return fmean(right), fmean(sum(each["usage"].values()) for each in replies)


def edit(path, change):
    document = yaml.safe_load(path.read_text())
    change(document)
    path.write_text(yaml.safe_dump(document, sort_keys=False))


@contextmanager
def serving(world, prompt=FIRST_PROMPT, demos=(), pick_demos=False):
    """A task that `big` serves, and the endpoint that counts its calls."""
    with tempfile.TemporaryDirectory() as folder, Metered(world.complete) as endpoint:
        os.environ.update(XDG_CONFIG_HOME=f"{folder}/config", XDG_CACHE_HOME=f"{folder}/cache")
        project = Project.init(root := Path(folder, "project"))
        project.progress = Progress()
        models = {
            name: {"model": f"openai/{name}", "api_base": endpoint.address, "price": {"input": price, "output": price}}
            for name, price in PRICES.items()
        }
        models["default"] = models["reflection"] = models.pop("big")
        edit(root / "holdgate.yaml", lambda policy: policy.update(mlflow="off", models=models))
        task = project.add(
            "route", world.rows(ROWS), heldout=world.rows(HELD_OUT), inputs=["text"], outputs=["intent"], prompt=prompt
        )
        set_for(task, gate={"margin": MARGIN}, compile={"max_calls": MAX_CALLS, "pick_demos": pick_demos})
        edit(root / "compile/route/prompt.yaml", lambda written: written.update(instructions=prompt, demos=list(demos)))
        task.baseline()
        yield task, endpoint


def set_for(task, **settings):
    edit(task.root / "holdgate.yaml", lambda policy: policy["tasks"][task.name].update(settings))


def candidate_of(compiled):
    return load_version(compiled.candidate.read_bytes(), compiled.candidate)


def among_five(seed, separately):
    """The models before the right one stay 8 to 40 points behind whatever they are told. It and the rest, 0 to 1."""
    rng, names = random.Random(seed), [*PRICES][1:]
    right = names[seed % 5]
    models = {
        name: Model(rng.uniform(0.3, 0.8), rng.uniform(0.08, 0.4) if name < right else rng.uniform(0, 0.01))
        for name in names
    }
    world = World(seed, models | {"big": Model(1)})
    with serving(world, f"{FIRST_PROMPT} {world.words(170)}") as (task, endpoint):  # a prompt of 300 tokens
        compiled, fresh = task.compile(cheaper=names, seed=seed), world.rows(2000)
        calls, candidate = endpoint.calls.total(), candidate_of(compiled)
        gain = world.truth(candidate, fresh)[0] - world.truth(task.served().content, fresh)[0]
        is_found = candidate.model == f"openai/{right}" and gain > -MARGIN
        has_passed, before = task.gate().passed, endpoint.calls.total()
        for name in names if separately else ():
            for cache in (task.root / ".holdgate").glob("compile-cache*"):
                cache.unlink()
            set_for(task, model=name)
            task.compile(seed=seed)
        apart = endpoint.calls.total() - before
        print(f"seed {seed}: {right} is right, {candidate.model} gains {gain:+.3f}; {calls} calls, {apart} apart")
        return Counter(found=is_found, passed=has_passed, calls=calls, apart=apart, over_half=2 * calls > apart)


def models(seeds, separately=True):
    total = sum((among_five(seed, separately) for seed in seeds), Counter())
    header = ["Seeds", "Right model, within the margin", "Passed the gate", "Calls", "Of five compiles", "Share"]
    means = [f"{total[name] / len(seeds):,.0f}" for name in ("calls", "apart")]
    share = f"{total['calls'] / max(1, total['apart']):.0%}, over half on {total['over_half']} seeds"
    print(table(header, [[len(seeds), total["found"], total["passed"], *means, share]]))


def margin(seeds):
    """A candidate at a thirtieth of the price that is worse by exactly the margin."""
    passes = 0
    for seed in seeds:
        with serving(World(seed, {"big": Model(1), "m1": Model(1, MARGIN / (1 - BY_CHANCE))})) as (task, _):
            set_for(task, model="m1")
            passes += task.gate("prompt").passed
    rows = [["The whole gate, one attempt", len(seeds), f"{passes / len(seeds):.1%}"]]
    for tries, trials in ((1, 2000), (20, 300)):
        rate = gate_power.false_passes(gate_power.binary, HELD_OUT, tries, trials, MARGIN)[0]
        rows.append([f"The test within the margin, which every pass needs; {tries} attempts", trials, f"{rate:.1%}"])
    print(table(["Worse by the margin", "Trials", "Passed"], rows))


def padded(seed, by_chance):
    """The model knows half of the topics. Rules give the rest, among 40 useless ones and 12 demos."""
    world = World(seed, {"big": Model(0.5, by_chance=by_chance)})
    rules = [f"{topic} means {label}." for topic, label in TOPICS.items() if chance(seed, "big", topic) >= 0.5]
    rules += [f"Always keep in mind {world.words(5)}." for _ in range(40)]
    world.rng.shuffle(rules)
    with serving(world, "\n".join([FIRST_PROMPT, *rules]), world.rows(12)) as (task, endpoint):
        compiled, fresh = task.compile(cheaper=True, seed=seed), world.rows(4000)
        (old, long), (new, short) = (
            world.truth(each, fresh) for each in (task.served().content, candidate_of(compiled))
        )
        print(f"seed {seed}: {short / long:.0%} of the tokens, {new - old:+.4f}")
        return short / long, new - old, endpoint.calls.total(), task.gate().passed


def padding(seeds):
    rows = []
    for by_chance in (0, 0.03):
        kept, gains, calls, passes = zip(*(padded(seed, by_chance) for seed in seeds), strict=True)
        tokens = f"{1 - fmean(kept):.0%}, at least {1 - max(kept):.0%}"
        quality = f"{100 * fmean(gains):+.2f}, at worst {100 * min(gains):+.2f}"
        rows.append([f"{by_chance:.0%}", len(seeds), tokens, quality, f"{fmean(calls):,.0f}", sum(passes)])
    print(table(["Rows wrong by chance", "Seeds", "Tokens lost", "Points gained", "Calls", "Passed the gate"], rows))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (models, margin, padding)}
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](range(arguments.first_seed, arguments.first_seed + arguments.seeds))
