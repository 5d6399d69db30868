"""A text with variables in it, and with Jinja's loops and conditions where people wrote some.

A text is cut into tags and the words between them. Only tags are ever read as template, and filling in is one pass,
so nothing in the words or in a value is expanded.
"""

import json
import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from holdgate.artifact.inputs import InputType, render_input
from holdgate.artifact.outputs import Values, as_text
from holdgate.errors import NewerFormatError

FUEL = 1_000_000  # steps for one text: enough for a loop over many thousands of items

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_RAW = r"\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}"
# A closing mark within quotes ends no tag, unless the quotes never close.
_TAG = rf"(?s){_RAW}|\{{\{{(?!\{{)(?:(?>{_QUOTED}|.))*?\}}\}}|\{{%(?:(?>{_QUOTED}|.))*?%\}}|\{{#.*?#\}}"
_LOADS = r"\{%[-+]?\s*(include|import|from|extends)\b"
_INPUTS = "_holdgate_inputs"


def tags_in(text: str) -> list[str]:
    return re.findall(_TAG, text) if "{" in text else []


def cut(text: str, tags: Collection[str]) -> list[str]:
    """Words and tags in turn. Whatever is not among `tags` is words, however much it looks like a tag."""
    if not tags:
        return [text]
    return re.split(f"({'|'.join(map(re.escape, sorted(tags, key=len, reverse=True)))})", text)


def name_in(tag: str) -> str:
    """What stands between the braces of `{{...}}`."""
    return tag[2:-2].strip() if tag.startswith("{{") else ""


def layout_of(text: str, tags: Collection[str]) -> list[list[str]]:
    """What no rewording may change. Variables may swap places, but not cross a loop's or a condition's tag."""
    runs: list[list[str]] = [[]]
    for tag in cut(text, tags)[1::2]:
        if tag.startswith("{%"):
            runs += [[tag], []]
        else:
            runs[-1].append(tag)
    return [sorted(run) for run in runs]


class Template:
    """Raises ValueError for a text that cannot be filled in. A tag that holds just one of `names` needs no Jinja."""

    def __init__(self, pieces: list[str], names: Collection[str], kinds: Mapping[str, InputType]) -> None:
        self._pieces, self._known, self._kinds = pieces, names, kinds
        self._names = [name_in(tag) for tag in pieces[1::2]]
        self.needs_jinja = not all(name in names for name in self._names)

    @property
    def whole(self) -> str | None:
        """The variable that is all there is to it."""
        is_alone = len(self._pieces) == 3 and not self._pieces[0] and not self._pieces[2]
        return self._names[0] if is_alone and not self.needs_jinja else None

    @cached_property
    def variables(self) -> list[str]:
        """In the order in which they appear."""
        if not self.needs_jinja:
            return list(dict.fromkeys(self._names))
        jinja = self._jinja
        found = jinja.undeclared_variables_in_template("text") - {_INPUTS} - (jinja.globals.keys() - set(self._known))
        found |= {name for name in self._names if name in self._known and not name.isidentifier()}
        tags = " ".join(self._pieces[1::2])
        return sorted(found, key=lambda name: len(re.split(rf"(?<!\w){re.escape(name)}(?!\w)", tags)[0]))

    @property
    def computed(self) -> set[str]:
        """The variables that a loop, a condition or an expression works on."""
        tags = " ".join(tag for tag in self._pieces[1::2] if name_in(tag) not in self._known)
        return set(self.variables) & set(re.findall(r"\w+", tags))

    @property
    def looped(self) -> set[str]:
        """The variables that a loop runs over."""
        return self.computed & set(re.findall(r"\{%[-+]?\s*for\b[^%]*?\bin\s+(\w+)", "".join(self._pieces[1::2])))

    def fill(self, values: Values) -> str:
        if self.needs_jinja:
            return self._fill_by_jinja(values)
        pieces = self._pieces.copy()
        pieces[1::2] = [render_input(self._kinds.get(name), values.get(name)) for name in self._names]
        return "".join(pieces)

    def _fill_by_jinja(self, values: Values) -> str:
        # As plain data, so that a template can neither call into an app's objects nor change them.
        given = json.loads(json.dumps({name: values.get(name) for name in self.variables}))
        try:
            return str(self._jinja.render_template("text", **given, **{_INPUTS: given}))
        except RuntimeError as error:
            # Only the kind of fault, since its details may quote a held-out row.
            raise ValueError(f"its template failed: {getattr(error, 'kind', 'Unknown')}") from None

    @cached_property
    def _jinja(self) -> Any:
        try:
            import minijinja
        except ImportError:
            problem = "has loops, conditions or expressions. Install holdgate[templates] to use it."
            raise NewerFormatError("A version's request", problem) from None
        if loading := next(filter(None, (re.match(_LOADS, tag) for tag in self._pieces[1::2])), None):
            raise ValueError(f"a template cannot `{loading[1]}` another; put that text in its place")
        jinja = minijinja.Environment(fuel=FUEL, debug=False, keep_trailing_newline=True, finalizer=_as_written)
        jinja.remove_global("debug")
        source = [self._tag(piece) if index % 2 else _escaped(piece) for index, piece in enumerate(self._pieces)]
        try:
            jinja.add_template("text", "".join(source))
        except minijinja.TemplateError as error:
            raise ValueError(
                f"not a valid template, at line {error.line}: {error.detail}. "
                "Braces that are meant as text go between {% raw %} and {% endraw %}"
            ) from None
        return jinja

    def _tag(self, tag: str) -> str:
        name = name_in(tag)
        if name in self._known and not name.isidentifier():
            return f"{{{{ {_INPUTS}[{as_text([name])[1:-1]}] }}}}"
        return tag


def _escaped(words: str) -> str:
    return re.sub(r"\{(?=[{%#]|\Z)", '{{ "{" }}', words)


def _as_written(value: object) -> str:
    """A value reads the same with and without Jinja: nothing for null, and JSON for whatever is not text."""
    return "" if value is None else as_text(value)
