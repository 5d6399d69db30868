"""A simulated task on which each prompt is right by chance, as often as its own text says: "Skill 70, idea 3"."""

import hashlib
import random
import re
import string

LABELS = ["refund", "delivery", "account"]


def prompt(skill, idea=0):
    return f"Skill {skill}, idea {idea}."


def words(rng, count):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(count))


def rows(count, seed=0, labels=LABELS):
    """Each text starts with its right answer, which the simulated model then gives or not."""
    rng = random.Random(seed)
    chosen = (labels[index % len(labels)] for index in range(count))
    return [{"text": f"{label} {words(rng, 5)}", "intent": label} for label in chosen]


def luck(*things):
    """From 0 to 1, and always the same for the same things."""
    return int.from_bytes(hashlib.blake2b(repr(things).encode(), digest_size=4).digest()) / 2**32


def system_of(request):
    return request["messages"][0]["content"]


def text_of(request):
    return request["messages"][-1]["content"]


def reply(request, is_right):
    label = text_of(request).split()[0]
    return label if is_right else next(other for other in LABELS if other != label)


def skill_of(request):
    return int(re.search(r"Skill (\d+)", system_of(request))[1])


def answer(request, bonus=0):
    return reply(request, 100 * luck(system_of(request), text_of(request)) < skill_of(request) + bonus)
