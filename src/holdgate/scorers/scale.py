"""The scale that a rubric is written on, so that a judge is asked for that one and read by it."""

import re
from dataclasses import dataclass

from holdgate.artifact.outputs import BOOLEANS, as_text
from holdgate.artifact.reading import bare, fold, plain_number

_VERDICTS = BOOLEANS | {"pass": True, "fail": False, "correct": True, "incorrect": False}
_N = r"(?<![\d.,$-])(-?\d+(?:\.\d+)?)"
_ASIDE = r"%?(?: ?\([^()]*\))?"  # as in `1 (poor) to 5 (good)`
_TO = r" ?(?:to|through|and|or|-|—|~|\.\.|a|à|bis|до|到|至|から) ?"
_RANGE = rf"{_N}{_ASIDE}{_TO}(\d+(?:\.\d+)?)"
_IF = r" ?(?:points? |分 ?)?(?:only )?(?:(?:if|when|unless|otherwise|means|is|for)\b|=)"
# What follows a score. Any other word makes it a count of something, as in `2 to 3 sentences`.
_END = (
    rf"(?=\.?[,;:)\n]|\.(?!\d)|%? ?$| ?[(=—分点-]|%[.,]|{_IF}"
    r"| (?:points?|stars?|scale|score|rating|where|with|based|according|on|by|how|depending|as|and|or|to)\b)"
)
_GIVE = r"\b(?:give|award|assign|score|rate|grade|mark|return|output|answer|reply)s?\b"
_PASS = r"\bpass(?:es(?= if| when| only))?\b(?! on\b| the (?!answer|reply|response))"
_FAIL = r"\bfails?\b(?! to)"
_EITHER = r"\b(?:yes\W*(?:or\W+)?no|true\W*(?:or\W+)?false|correct\W*(?:or\W+)?incorrect)\b"
_VERDICT_WORDS = rf"{_PASS}.*{_FAIL}|{_FAIL}.*{_PASS}|{_EITHER}"
_BAND = r"\d|\.\d| ?(?:points? )?(?:only )?(?:if|when|unless|otherwise|for an?)\b"
_COUNTED = r" (?:word|character|sentence|paragraph|line|item|step|example|reason|day|hour|minute|error|mistake)"
_LETTERS = r"\ba ?(?:to|through|-) ?[d-f]\b|\ba, b,? (?:or )?c\b|\bletter grade"
_FIX = "Start it with a line such as `Scale: 0 to 10`, `Scale: 1 to 5` or `Scale: pass or fail`"


@dataclass(frozen=True)
class Scale:
    low: float = 0
    top: float = 10
    is_verdict: bool = False

    def __str__(self) -> str:
        return '"pass" or "fail"' if self.is_verdict else f"a number from {self.low:g} to {self.top:g}"

    @property
    def best(self) -> str:
        """As JSON."""
        return '"pass"' if self.is_verdict else f"{self.top:g}"

    def share(self, score: object) -> float | None:
        """From 0 to 1, or None for what is not on the scale. Judges give 0 to an empty answer on any scale."""
        text = bare(as_text(score))
        if text in _VERDICTS:
            return float(_VERDICTS[text])
        value = plain_number(text)
        if value is None or not min(0, self.low) <= value <= self.top:
            return None
        return max(0, value - self.low) / (self.top - self.low)


USUAL = Scale()
_PASS_OR_FAIL = Scale(0, 1, is_verdict=True)


def scale_of(rubric: str) -> Scale:
    """0 to 10, unless the rubric has another. Raises ValueError if it leaves its scale in doubt."""
    text = fold(rubric)
    if declared := re.search(rf"^scale: (?:{_RANGE}|pass(?: or | and |/)fail)\.?$", text, re.MULTILINE):
        return _between(float(declared[1]), float(declared[2])) if declared[1] else _PASS_OR_FAIL
    stated, marks = _stated(text), _marks(text)
    if len(stated) == 1 and all(mark <= max(stated)[1] for mark in marks):
        return _between(*max(stated))
    marks |= {end for ends in stated for end in ends}
    if len(stated) > 1 or re.search(_LETTERS, text):
        raise ValueError(f"the rubric has several scales, or one of letters. {_FIX}")
    if not any(marks):
        return _PASS_OR_FAIL if re.search(_VERDICT_WORDS, text, re.DOTALL) else USUAL
    low, top = min(marks), max(marks)
    if low >= 0 and 8 <= top <= 10:
        return USUAL
    if (low, top) in ((0, 1), (0, 5), (1, 5)) or (low >= 0 and top == 100):
        return Scale(low if top == 5 else 0, top)
    scores = ", ".join(f"{mark:g}" for mark in sorted(marks))
    raise ValueError(f"the rubric names the scores {scores}, but not its scale. {_FIX}")


def _between(low: float, top: float) -> Scale:
    if low >= top:
        raise ValueError(f"the rubric's scale must rise from worst to best. {_FIX}")
    return Scale(low, top)


def _stated(text: str) -> set[tuple[float, float]]:
    """Ranges that are given as the whole scale, unlike the band in `0 to 2 if it is empty`."""
    ranges = [
        *re.findall(rf"{_RANGE}{_END}(?!{_BAND})", text),
        *re.findall(rf"\b(?:score|rate|grade|scale)(?: it| of| from| between)* {_RANGE}(?!{_BAND}|{_COUNTED})", text),
        *re.findall(rf"{_RANGE}(?:(?<=100)(?!{_BAND}|{_COUNTED})|(?= \w+ scale))", text),
    ]
    stated = {(float(low), float(top)) for low, top in ranges if float(low) <= 1}
    tops = re.findall(
        rf"(?:out of |up to (?=\d+ points)|满分|maximum (?:score )?(?:of|is) )(\d+){_END}|(\d+)-point scale", text
    )
    return stated or {(0 if out_of else 1, float(out_of or points)) for out_of, points in tops}


def _marks(text: str) -> set[float]:
    """Every number that it uses as a score."""
    patterns = (
        rf"{_RANGE}(?:{_IF}|:)",
        rf"{_GIVE}(?: it| an?| of| at most| at least|:)* {_N}{_END}",
        rf"(?:^[-* ]*|[.,;:] |\band |\bor ){_N}(?:{_IF}|:| - )",
    )
    found = (match.groups() for pattern in patterns for match in re.finditer(pattern, text, re.MULTILINE))
    return {float(number) for numbers in found for number in numbers}
