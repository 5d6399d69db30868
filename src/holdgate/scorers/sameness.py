"""When two answers are the same, and what their words are. Every built-in scorer goes by this."""

import json
import re
from functools import cache, lru_cache
from typing import Any

from holdgate.artifact.outputs import as_text
from holdgate.artifact.reading import bare, fold, json_in, unfenced

_DECIMAL = re.compile(r"-?(0|[1-9]\d*)\.\d+", re.ASCII)
_DEEPEST = 100  # more than a cell may have, and too little for a reply to exhaust the stack
# Only a dictionary could find the words of these scripts, so each of their characters counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_KATAKANA = r"[\p{Katakana}\u30fc]"
_LETTER = rf"[[\w\p{{No}}]--{_UNSPACED}--{_KATAKANA}]"
_PIECE = rf"""(?xV1)
      (?: (?<!{_LETTER}|[-)\]%.]) -?\.? )? \d+ (?:[.,:/]\d+)* [{_LETTER}--\p{{Hangul}}]*  # -5, 2.5, 1/2, 5th
    | \p{{Latin}}{{1,2}} - (?![\w-])                                                       # the grade A-
    | (?:non-|un-)? {_LETTER}+ (?:\.\d+)* (?: 't\b | [+\#]+(?!{_LETTER}) )?                # v1.2, can't, C++
    | [零〇一二三四五六七八九十百千万萬亿億]+
    | {_KATAKANA}+
    | \X
"""
_NEGATIONS = frozenset("不没沒未无無")  # joined to a Chinese word, as un- is to an English one


@cache
def _pattern(source: str) -> Any:
    import regex  # not at the top: policy names the scorers, and `serve` reads policy without this library

    return regex.compile(source)


def canonical(value: Any) -> str:
    """One text for all the ways of writing an answer. Arrays and objects go by structure, also inside a text."""
    if isinstance(value, str) and isinstance(inside := _structure_in(value), list | dict):
        value = inside
    plain = _plain(value, _DEEPEST)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, sort_keys=True)


@lru_cache(maxsize=2**14, typed=True)
def plain_form(value: str | float) -> str:
    """`canonical` for a text, number or boolean, each of which may be compared with a whole list."""
    return canonical(value)


def is_same_value(one: str | float, other: str | float) -> bool:
    """Beside a number, the text 9.50 is that number. Beside a text it is not 9.5, and 007 is never 7."""
    if plain_form(one) == plain_form(other):
        return True
    text, number = (one, other) if isinstance(one, str) else (other, one)
    is_decimal = isinstance(text, str) and type(number) in (int, float) and _DECIMAL.fullmatch(text)
    return bool(is_decimal) and float(text) == number


def _structure_in(text: str) -> Any:
    text = unfenced(text.strip())
    return json_in(text) if text.startswith(("[", "{")) else None


def _plain(value: Any, depth: int) -> Any:
    if value is None or not depth:
        return None
    if isinstance(value, list):
        return [_plain(each, depth - 1) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each, depth - 1) for key, each in value.items()}
    return bare(as_text(int(value) if isinstance(value, float) and value.is_integer() else value))


def distinct(items: list[Any]) -> list[Any]:
    """A set's items, each once and in one order."""
    by_text = {canonical(item): item for item in items}
    return [by_text[text] for text in sorted(by_text)]


def is_same(kind: str, expected: Any, found: Any) -> bool:
    """Labels, numbers and booleans were read into their one form already."""
    if expected is None or found is None or kind in ("enum", "number", "boolean"):
        return bool(expected == found)
    if kind == "any-of":
        return canonical(found) in map(canonical, expected)
    if kind == "set":
        return set(map(canonical, expected)) == set(map(canonical, found))
    return (kind == "text" and expected == found) or canonical(expected) == canonical(found)


def _pieces(text: str) -> list[str]:
    """The words, numbers and marks of a text."""
    text = _pattern(r"(?<!\w)-(\p{Sc})(?=\d)").sub(r"\1-", fold(text))  # -$5 is $-5
    return [
        _number(piece) if piece[-1].isdigit() else piece for piece in _pattern(_PIECE).findall(text) if piece.strip()
    ]


def _number(piece: str) -> str:
    """8,000.00 is 8000. Other zeros stay, since version 3.10 is not 3.1."""
    number = _pattern(r"(-?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+))(?:\.0+|(\.\d+))?").fullmatch(piece)
    return number[1].replace(",", "") + (number[2] or "") if number else piece


def words(text: str) -> list[str]:
    """Its words, numbers and symbols, without punctuation."""
    return [piece for piece in _pieces(text) if _pattern(r"(?V1)[[\w\p{N}\p{S}%]--`]").search(piece)]


def holds(text: str, part: str) -> bool:
    """Whether `part` stands in `text` as whole words and numbers."""
    pieces, wanted = _pieces(text), _pieces(part)
    if not wanted:
        return not pieces
    *first, last = wanted
    takes_endings = bool(_pattern(r"\p{Hangul}$").search(last))  # Korean joins its particles to the word
    for start, piece in enumerate(pieces[len(first) :]):
        ends_alike = piece.startswith(last) if takes_endings else piece == last
        if ends_alike and pieces[start : start + len(first)] == first:
            is_negated = start > 0 and pieces[start - 1] in _NEGATIONS and not part.isascii()
            if not is_negated:
                return True
    return False
