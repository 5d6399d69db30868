"""Simulated tasks, each with a task model, a fallible reflection model, and a true quality known exactly.

A simulated model's luck depends only on the world's seed and the request, so every optimizer meets the same one.
"""

import random
import re
import string
from functools import lru_cache
from itertools import combinations
from statistics import fmean

from holdgate import Score
from holdgate.artifact.outputs import Output
from holdgate.scorers.builtin import exact

FIRST_PROMPT = "Answer the message."
MAX_NEW_LINES = 3  # a reflection learns no more than this, however many examples it is shown


class World:
    outputs = {"answer": Output("text")}  # noqa: RUF012 - never changed
    metric = staticmethod(exact)

    def __init__(self, seed):
        self.seed = seed
        self.quality = lru_cache(None)(self.quality)

    def luck(self, *what):
        return random.Random(repr((self.seed, what)))

    def rows(self, count):
        rng = self.luck("rows")
        return [self.row(rng, "".join(rng.choices(string.ascii_lowercase, k=12))) for _ in range(count)]

    def reply(self, messages):
        """Task calls have a system message. Anything else asks for better instructions."""
        question = messages[-1]["content"]
        if messages[0]["role"] == "system":
            return self.answer(messages[0]["content"], question)
        lines = question.split("```")[1].strip().split("\n") if "```" in question else [FIRST_PROMPT]
        examples = re.findall(r"### text\n(.*)\n(?:.*\n)*?## Feedback\n(.*)", question)
        examples = examples or [(text, "") for text in re.findall(r"Text: (.*)", question)]
        failures = [(text, feedback) for text, feedback in examples if feedback != "Correct."]
        return "```\n" + "\n".join(self.reflect(lines, failures, self.luck(question))) + "\n```"


class Additive(World):
    """30 topics of unequal frequency. Each rule helps its own topic only, and a reflection may forget one."""

    TOPICS, LABELS, GUESS, OBEYS = 30, 6, 0.2, 0.97

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.luck("labels")
        self.label = {f"topic{n}": f"label{rng.randrange(self.LABELS)}" for n in range(self.TOPICS)}
        weights = [(n + 1) ** -0.6 for n in range(self.TOPICS)]
        self.share = {topic: weight / sum(weights) for topic, weight in zip(self.label, weights, strict=True)}

    def row(self, rng, filler):
        [topic] = rng.choices(list(self.share), list(self.share.values()))
        return {"text": f"{topic} {filler}", "answer": self.label[topic]}

    def chance(self, instructions, topic):
        said = dict(re.findall(r"(topic\d+) -> (\w+)", instructions)).get(topic)
        return self.GUESS if said is None else self.OBEYS * (said == self.label[topic])

    def quality(self, instructions):
        return sum(share * self.chance(instructions, topic) for topic, share in self.share.items())

    def answer(self, instructions, text):
        topic = text.split()[0]
        return self.label[topic] if self.luck(text).random() < self.chance(instructions, topic) else "other"

    def reflect(self, lines, failures, rng):
        if len(lines) > 1 and rng.random() < 0.15:
            lines.pop(rng.randrange(1, len(lines)))
        for topic in [text.split()[0] for text, _ in failures if rng.random() < 0.7][:MAX_NEW_LINES]:
            label = self.label[topic] if rng.random() < 0.9 else "label9"
            lines = [line for line in lines if not line.startswith(f"{topic} ")] + [f"{topic} -> {label}"]
        return lines


class Interfering(Additive):
    """24 topics in families of three. A rule for a whole family overrides earlier ones and misleads on the
    topics that it does not fit, each line costs a little obedience, and any edit reshuffles the model's luck."""

    TOPICS, LABELS = 24, 3

    def family(self, topic):
        return f"family{int(topic[5:]) % 8}"

    def chance(self, instructions, topic):
        rules = re.findall(r"(\w+) -> (\w+)", instructions)
        said = [label for subject, label in rules if subject in (topic, self.family(topic))]
        obeys = max(0.3, 1 - 0.008 * instructions.count("\n"))
        return obeys * (said[-1] == self.label[topic]) if said else self.GUESS

    def answer(self, instructions, text):
        topic, luck = text.split()[0], self.luck(text)
        luck = self.luck(instructions, text) if luck.random() < 0.5 else luck
        return self.label[topic] if luck.random() < self.chance(instructions, topic) else "other"

    def reflect(self, lines, failures, rng):
        if rng.random() < 0.3:  # tidying up, which now and then takes a rule with it
            lines = [lines[0], *(line for line in lines[1:] if rng.random() < (0.95 if "->" in line else 0.3))]
        for topic in [text.split()[0] for text, _ in failures if rng.random() < 0.7][:MAX_NEW_LINES]:
            lines.append(f"{self.family(topic) if rng.random() < 0.35 else topic} -> {self.label[topic]}")
        return lines + [f"Take care, point {rng.randrange(1000)}." for _ in range(rng.randrange(3))]


def graded_metric(expected, output, inputs):
    score, _, remark = output["answer"].partition(" ")
    return Score(float(score), f"The answer is weak on {remark}.")


class NoisyGraded(World):
    """Each row needs 3 of 20 skills. Its score is noisy, and the feedback often blames the wrong skill."""

    SKILLS, NOISE = 20, 0.15
    metric = staticmethod(graded_metric)

    def row(self, rng, filler):
        return {"text": " ".join([*(f"skill{n}" for n in rng.sample(range(self.SKILLS), 3)), filler]), "answer": "-"}

    def taught(self, instructions):
        """What each skill is worth: its latest advice counts, and advice varies in quality."""
        return {
            skill: int(grade) / 10 for skill, grade in re.findall(r"(skill\d+): advice of grade (\d+)", instructions)
        }

    def quality(self, instructions):
        return 0.2 + 0.6 * sum(self.taught(instructions).values()) / self.SKILLS

    def answer(self, instructions, text):
        needs, taught, luck = text.split()[:3], self.taught(instructions), self.luck(instructions, text)
        score = 0.2 + 0.2 * sum(taught.get(skill, 0) for skill in needs) + luck.uniform(-self.NOISE, self.NOISE)
        weakest = min(needs, key=lambda skill: taught.get(skill, 0))
        return f"{score:.3f} {weakest if luck.random() < 0.6 else f'skill{luck.randrange(self.SKILLS)}'}"

    def reflect(self, lines, failures, rng):
        blamed = [re.search(r"skill\d+", feedback or text)[0] for text, feedback in failures if rng.random() < 0.7]
        for skill in blamed[:MAX_NEW_LINES]:
            lines = [line for line in lines if not line.startswith(f"{skill}:")]
            lines.append(f"{skill}: advice of grade {rng.randint(2, 10)}")
        return lines


class Thresholds(World):
    """Each of 12 goods has a hidden price limit to find. A reflection
    moves a limit past a failing example, rewrites the whole text, and blurs the other limits as it does."""

    GOODS, SLIPS = 12, 0.04

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.luck("limits")
        self.limit = [rng.randrange(5, 96) for _ in range(self.GOODS)]

    def row(self, rng, filler):
        good, price = rng.randrange(self.GOODS), rng.randrange(100)
        return {"text": f"good{good} {price} {filler}", "answer": "approve" if price < self.limit[good] else "refer"}

    def believed(self, instructions):
        said = dict(re.findall(r"good(\d+) under (\d+)", instructions))
        return [int(said.get(str(good), 0)) for good in range(self.GOODS)]

    def quality(self, instructions):
        wrong = sum(abs(a - b) for a, b in zip(self.believed(instructions), self.limit, strict=True)) / 100 / self.GOODS
        return (1 - wrong) * (1 - self.SLIPS) + wrong * self.SLIPS

    def answer(self, instructions, text):
        good, price = map(int, re.findall(r"\d+", text)[:2])
        slipped = self.luck(instructions, text).random() < self.SLIPS
        return "approve" if (price < self.believed(instructions)[good]) != slipped else "refer"

    def reflect(self, lines, failures, rng):
        limits = self.believed(" ".join(lines))
        for text, _ in [each for each in failures if rng.random() < 0.7][:MAX_NEW_LINES]:
            good, price = map(int, re.findall(r"\d+", text)[:2])
            limits[good] = price + (1 if price >= limits[good] else -1) * rng.randint(1, 12)
        rules = [
            f"good{good} under {min(100, max(0, limit + rng.randint(-2, 2)))}" for good, limit in enumerate(limits)
        ]
        return ["Approve " + ", ".join(rng.sample(rules, len(rules))) + "; refer the rest."]


class Checklist(World):
    """Written after the search was tuned. A row is right only if both of its conventions, out of 14, are followed.
    The feedback names neither, so a reflection guesses which was missed, and may word its line too loosely to help."""

    CONVENTIONS, UNTOLD, LOOSELY, TOLD = 14, 0.5, 0.4, 0.96

    def row(self, rng, filler):
        return {
            "text": " ".join([*(f"form{n}" for n in rng.sample(range(self.CONVENTIONS), 2)), filler]),
            "answer": "ok",
        }

    def follows(self, instructions):
        said = dict(re.findall(r"(form\d+): (\w+)", instructions))
        worth = {None: self.UNTOLD, "loosely": self.LOOSELY, "exactly": self.TOLD}
        return {f"form{n}": worth[said.get(f"form{n}")] for n in range(self.CONVENTIONS)}

    def quality(self, instructions):
        return fmean(a * b for a, b in combinations(self.follows(instructions).values(), 2))

    def answer(self, instructions, text):
        follows = self.follows(instructions)
        is_right = all(self.luck(text, form).random() < follows[form] for form in text.split()[:2])
        return "ok" if is_right else "other"

    def reflect(self, lines, failures, rng):
        for text, _ in [each for each in failures if rng.random() < 0.7][:MAX_NEW_LINES]:
            form = rng.choice(text.split()[:2])
            if f"{form}: exactly" not in lines or rng.random() < 0.3:
                lines = [line for line in lines if not line.startswith(f"{form}:")]
                lines.append(f"{form}: {'exactly' if rng.random() < 0.7 else 'loosely'}")
        return lines


WORLDS = {
    "additive": Additive,
    "interfering": Interfering,
    "noisy-graded": NoisyGraded,
    "thresholds": Thresholds,
    "checklist": Checklist,
}
