"""Cuts text into pieces and weighs them, alike on every machine and in every script.

Published versions pick their demos by these pieces, so what they give must never change. That is why characters are
read by Unicode 3.2, which every Python carries beside its own, and why weights are whole numbers.
"""

import re
from functools import lru_cache
from unicodedata import ucd_3_2_0 as unicode

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # Chinese and Japanese: one or two signs are a word
_WORD = re.compile(f"[{_UNSPACED}]+|[^ {_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
# People leave these out: soft hyphens, accents, Hebrew and Arabic vowel points, and the choice of an emoji's style.
_OPTIONAL = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u0652\ufe00-\ufe0f]")
_EMOJI = range(0x1F000, 0x1FB00)
_STEPS = 8  # of a weight, each time that a piece is half as common


class _Folded(dict[int, str]):
    """What `str.translate` puts in the place of each character, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicode.category(character) == "Cn":  # newer than Unicode 3.2, so Pythons may disagree on what it is
            return f" {character} " if code in _EMOJI else character
        self[code] = "".join(map(_plain, _OPTIONAL.sub("", unicode.normalize("NFKD", character).casefold())))
        return self[code]


def _plain(character: str) -> str:
    category = unicode.category(character)
    if category == "Cf" or character in "'\u2019":
        return ""
    if category[0] == "S":
        return f" {character} "
    return character if category[0] in "LMN" or category == "Cn" else " "


_FOLDED = _Folded()


def words(text: str) -> list[str]:
    """Without case, accents or punctuation. A symbol is a word of its own."""
    return _WORD.findall(text.translate(_FOLDED))


def pieces(text: str, tag: str = "") -> set[str]:
    """Every three characters in a row of each word, its ends included. A `tag` keeps one field's from another's."""
    return set().union(*[_pieces_of(word, tag) for word in words(text)])


@lru_cache(maxsize=16_384)
def _pieces_of(word: str, tag: str) -> list[str]:
    if _IS_UNSPACED(word):
        return [tag + word[start : start + length] for length in (1, 2) for start in range(len(word) - length + 1)]
    padded = f" {word} "
    return [tag + padded[start : start + 3] for start in range(len(word))]


@lru_cache(maxsize=4096)
def weight(texts_with_it: int, texts: int) -> int:
    """Inverse document frequency, at least 1. `math.log` is not used, as machines round it differently."""
    odds: int = (2 * texts + 2) ** _STEPS // (2 * texts_with_it + 1) ** _STEPS
    return odds.bit_length()
