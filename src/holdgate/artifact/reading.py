"""Reads an answer as a person would: past the thoughts, the quotes and the final stop.

Nothing that can carry meaning is dropped, so -5 is never 5 and C++ is never C. Where two readings fit, there is none.
"""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

Call = dict[str, Any]  # {"name": ..., "arguments": {...}}

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
ARGUMENT_KEYS = ("arguments", "args", "input", "parameters")  # as OpenAI, LangChain, Anthropic and Llama have it
MESSAGE_KEYS = {"role", "tool_calls", "function_call"}
THINK, THOUGHT = "<think>", "</think>"

# Patterns are compiled on first use, so that they cost an app nothing at its start.
_FENCED = r"(?s)```(?:[\w+-]*[ \t]*\r?\n(?!\s*```\Z)|json)?(.*)```"
_WIDE_OR_NARROW = "[\uff01-\uffee]+"
_PLAIN_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u201e\u2212\u2013\u3002\u3001", '\'\'"""--.,', "\u200b\ufeff")
_PAIRS = ('""', "''", "``", "**", "«»", "「」", "『』", "《》")
# A stop in any script, but not the dots of `cd ..`; an exclamation mark, but not the factorial in 5! or n!.
_FINAL_STOP = r"(?:(?<=[^\s.])[.\u0964\u06d4\u0589\u1362]|(?<=[^\W\d]{2})!+|(?<=[^\x00-\x7f]|[*\"`])!+)\Z"
_MOST_LAYERS = 12
_DEEPEST = 64  # as for a cell
_LONGEST_NUMBER = 400
_MONEY = "[$£¥€₩₪₫₱₴₹₺₽฿]"
_AMOUNT = rf"([-+]?)(?:{_MONEY} ?)?([-+]?[\d.,' ]*\d)(?: ?{_MONEY})?"
# Each way to group thousands, with its marks for groups and for decimals. 8.000 is 8, and 1,5 is in none of them.
_GROUPINGS = (
    (r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?|[1-9]\d?(,\d\d)+,\d{3}(\.\d+)?", ",", "."),
    (r"[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})", ".", ","),
    (r"[1-9]\d{0,2}( \d{3})+([.,]\d+)?", " ", ","),
    (r"[1-9]\d{0,2}('\d{3})+(\.\d+)?", "'", "."),
)


def json_in(text: str) -> Any:
    """None unless it is JSON that can be written again: NaN and half characters cannot."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return None
    return value


def is_shallow(value: object, depth: int = _DEEPEST) -> bool:
    """Whether it can be walked and passed on with no fear for the stack."""
    if not isinstance(value, dict | list):
        return True
    inside = value.values() if isinstance(value, dict) else value
    return depth >= 0 and all(is_shallow(each, depth - 1) for each in inside)


def text_and_calls(reply: object) -> tuple[str, list[Call]]:
    """From a reply's text, or its whole message as a dict or an SDK's object. Raises ValueError for a broken call."""
    if reply is None or isinstance(reply, str):
        return reply or "", []
    content, calls = _part(reply, "content"), _part(reply, "tool_calls")
    if not calls and (legacy := _part(reply, "function_call")):
        calls = [legacy]
    if content is None and not calls and not any(_part(reply, key) for key in ("role", "refusal")):
        raise ValueError(f"expected a reply's text or its message, found {_quoted(reply)}")
    if isinstance(content, list):
        content = "".join(str(_part(each, "text") or "") for each in content)
    if not isinstance(content, str | None) or not isinstance(calls, list | tuple | None):
        raise ValueError("expected a message whose content is text, and whose tool_calls are a list")
    return content or "", [read_call(each) for each in calls or ()]


def read_call(given: object) -> Call:
    """One tool call, written plainly or as OpenAI writes it, with its arguments as JSON text."""
    call = _part(given, "function") or given
    name = _part(call, "name")
    arguments = next((each for key in ARGUMENT_KEYS if (each := _part(call, key)) is not None), None)
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"expected a call with a name and arguments, found {_quoted(given)}")
    if arguments is None or isinstance(arguments, str):
        values = json_in(arguments) if arguments and arguments.strip() else {}
    else:
        values = arguments
    if not isinstance(values, dict) or not is_shallow(values):
        raise ValueError(f"expected the arguments of {name[:80]} as a JSON object, found {_quoted(arguments)}")
    return {"name": name, "arguments": values}


def _part(whole: object, name: str) -> Any:
    return whole.get(name) if isinstance(whole, Mapping) else getattr(whole, name, None)


def _quoted(value: object) -> str:
    return repr(value)[:80]


def answer_start(reply: str) -> int:
    """Where the answer begins, after any thoughts that a server left in a reasoning model's reply.

    Some chat templates write the opening tag themselves, so the reply has only the closing one.
    """
    if reply.lstrip().startswith(THINK):
        return len(reply) - len(reply.partition(THOUGHT)[2].lstrip())
    if THOUGHT not in reply or json_in(unfenced(reply.strip())) is not None:
        return 0
    before_any_opening = reply.partition(THINK)[0]  # with one further in, it is an answer that speaks of the tags
    for tag in re.finditer(rf"{THOUGHT}\s*", before_any_opening):
        before, after = (reply[at : at + 1] for at in (tag.start() - 1, tag.start() + len(THOUGHT)))
        is_quoted = before == after and before in ("`", '"', "'")
        if not is_quoted:
            return tag.end()
    return 0


def after_thinking(reply: str) -> str:
    return reply[answer_start(reply) :].strip()


def unfenced(text: str) -> str:
    fenced = re.fullmatch(_FENCED, text) if text.startswith("```") else None
    return fenced[1].strip() if fenced else text


def fold(text: str) -> str:
    """The same whatever the case, spacing, width, style of quotes, or way of composing an accent.

    Not NFKC, which would make 10² into 102. Line breaks and indents stay, as in code they have a meaning.
    """
    if not text.isascii():
        text = re.sub(_WIDE_OR_NARROW, lambda found: unicodedata.normalize("NFKC", found[0]), text)
        text = unicodedata.normalize("NFD", text).translate(_PLAIN_MARKS)
    lines = unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i")).strip().splitlines()
    return "\n".join(line[: len(line) - len(line.lstrip())] + " ".join(line.split()) for line in lines if line.strip())


def layers(text: str) -> Iterator[str]:
    """The folded text, and what is left as each code fence, pair of quotes or stars, and final stop comes off."""
    text = fold(text)
    for _ in range(_MOST_LAYERS):
        yield text
        inner = unfenced(text)
        if inner == text:
            inner = text[1:-1].strip() if text[:1] + text[-1:] in _PAIRS else re.sub(_FINAL_STOP, "", text)
        if inner in ("", text):
            return
        text = inner


def bare(text: str) -> str:
    *_, innermost = layers(text)
    return innermost


def plain_number(text: str) -> int | float | None:
    if len(text) > _LONGEST_NUMBER or not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def written_number(text: str) -> int | float | None:
    """A number in folded text, in any script's digits, with groups of thousands and a sign of money."""
    if len(text) > _LONGEST_NUMBER:
        return None
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
    amount = re.fullmatch(_AMOUNT, text)
    if not amount:
        return plain_number(text)
    if re.search(r"€ ?-?\d{1,3}\.\d{3}$|^-?\d{1,3}\.\d{3} ?€", text):  # €8.000 may well be eight thousand
        return None
    signed = amount[1] + amount[2]
    for pattern, group, point in _GROUPINGS:
        if re.fullmatch(f"[-+]?(?:{pattern})", signed):
            return plain_number(signed.replace(group, "").replace(point, "."))
    return plain_number(signed)
