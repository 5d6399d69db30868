"""Edits YAML as ruamel.yaml's nodes, which keep their comments and spelling since no value is ever typed."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from ruamel.yaml import YAML, CommentToken, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import CommentMark, YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from holdgate.errors import InputError
from holdgate.project.strict_yaml import Document, dump


def merged(text: str, addition: str, *, into_section: bool) -> str:
    """`text` with a top-level key replaced by the one in `addition`, or extended if it is a section."""
    editor = YAML()
    root, [(added, value)] = editor.compose(text), YAML().compose(addition).value
    index = [key.value for key, _ in root.value].index(added.value)
    key, old = root.value[index]
    below = _take_comments_below(old)
    if into_section and isinstance(old, MappingNode):
        value.value[:0] = old.value
    value.comment = old.comment
    if _is_block_text(old) and (header := _comments(old)[1]):  # a comment beside a `|` has a form of its own
        value.comment = [CommentToken(f"{header[0].strip()}\n", CommentMark(0)), None]
    if _is_block_text(value):
        beside = _comments(value)[0]
        value.comment = beside and [None, [f"  {beside.value.strip()}"]]
    root.value[index] = key, value
    if index + 1 < len(root.value):
        following = root.value[index + 1][0]
        following.comment, below = [None, below + (_comments(following)[1] or [])], []
    return _written(editor, root, text) + "".join(each.value for each in below)


def patched(text: str, addition: str) -> str:
    """`text` with only those values changed, however deep, in which the top-level key of `addition` differs."""
    editor = YAML()
    root, [(added, value)] = editor.compose(text), YAML().compose(addition).value
    root.value = [(key, _patched(old, value) if key.value == added.value else old) for key, old in root.value]
    return _written(editor, root, text)


def _patched(old: Any, new: Any) -> Any:
    if isinstance(old, MappingNode) and isinstance(new, MappingNode):
        kept = {key.value: (key, value) for key, value in old.value}
        old.value = [
            (kept[key.value][0], _patched(kept[key.value][1], value)) if key.value in kept else (key, value)
            for key, value in new.value
        ]
    elif isinstance(old, SequenceNode) and isinstance(new, SequenceNode) and len(old.value) == len(new.value):
        old.value = [_patched(*pair) for pair in zip(old.value, new.value, strict=True)]
    elif not isinstance(old, ScalarNode) or (old.value, old.tag) != (new.value, new.tag):
        if isinstance(new, ScalarNode) and isinstance(old, ScalarNode) and old.comment and not _is_block_text(old):
            new.comment, new.style = old.comment, '"' if _is_block_text(new) else new.style
        return new
    return old


def _written(editor: YAML, root: Any, like: str) -> str:
    edited = io.StringIO()
    _, indent, offset = load_yaml_guess_indent(like, yaml=YAML(typ="base", pure=True))
    editor.indent(mapping=offset or indent, sequence=indent, offset=offset)
    editor.width = 100_000
    editor.serializer.generate_anchor = lambda node: node.anchor
    editor.serialize(root, edited)
    return edited.getvalue()


def _take_comments_below(node: Any) -> list[CommentToken]:
    """ruamel.yaml hangs them on a value's last part, but people write a comment above what it is about."""
    after, before, at_end = _comments(node)
    if not isinstance(node, ScalarNode) and not node.flow_style:
        node.comment = node.comment and [after, before]
        last = node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1]
        return _take_comments_below(last) + (at_end or [])
    if after is None:
        return []
    beside, _, below = ("", "", after.value) if _is_block_text(node) else after.value.partition("\n")
    after.value = f"{beside}\n"
    node.comment[0] = after if beside else None
    return [CommentToken(f"{line.strip()}\n", CommentMark(0)) for line in below.splitlines()]


def _comments(node: Any) -> list[Any]:
    """After the node, before it, and at a collection's end."""
    return [*(node.comment or ()), None, None, None][:3]


def _is_block_text(node: Any) -> bool:
    return isinstance(node, ScalarNode) and node.style in ("|", ">")


def without_key(document: Document, key: Sequence[str]) -> Document:
    """The comments within its value go with it, and those below it stay."""
    *above, name = key

    def change(root: Any) -> list[CommentToken]:
        holder = _node_at(root, above)
        index = [each.value for each, _ in holder.value].index(name)
        below = _take_comments_below(holder) if index + 1 == len(holder.value) else []
        below = below or _take_comments_below(holder.value[index][1])
        del holder.value[index]
        holder.flow_style = holder.flow_style or not holder.value
        section = [each.value for each, _ in root.value].index(above[0])
        following = holder.value[index:] or root.value[section + 1 :]
        if not following:
            return below
        if below:
            after = following[0][0]
            below = [CommentToken(each.value, CommentMark(after.start_mark.column)) for each in below]
            after.comment = [None, below + (_comments(after)[1] or [])]
        return []

    wanted: Any = deepcopy(document.data)
    del reduce(getitem, above, wanted)[name]
    return _edited(document, key, change, wanted)


def with_more_items(document: Document, key: Sequence[str], items: list[str]) -> Document:
    def change(root: Any) -> list[CommentToken]:
        _node_at(root, key).value.extend(YAML().compose(dump(items)).value)
        return []

    wanted: Any = deepcopy(document.data)
    reduce(getitem, key, wanted).extend(items)
    return _edited(document, key, change, wanted)


def with_entries(document: Document, key: Sequence[str], entries: dict[str, str]) -> Document:
    """More keys in the mapping at `key`, which is made if need be."""
    *above, name = key
    wanted: Any = deepcopy(document.data)
    holder = reduce(getitem, above, wanted)
    is_new, holder[name] = name not in holder, (holder.get(name) or {}) | entries

    def change(root: Any) -> list[CommentToken]:
        added = YAML().compose(dump({name: entries} if is_new else entries)).value
        _node_at(root, above if is_new else key).value[:0] = added  # first, as comments hang on the last
        return []

    return _edited(document, key, change, wanted)


def _node_at(root: Any, key: Sequence[str]) -> Any:
    return reduce(lambda node, name: next(value for each, value in node.value if each.value == name), key, root)


def _edited(document: Document, key: Sequence[str], change: Callable[[Any], list[Any]], wanted: Any) -> Document:
    """`change` gives any comments that belong at the end. Only a text that means `wanted` is given."""
    editor, text = YAML(), document.text.replace("\r\n", "\n").removesuffix("\n") + "\n"
    with suppress(InputError, YAMLError):
        last = change(root := editor.compose(text))
        edited = Document(document.path, _written(editor, root, text) + "".join(each.value for each in last))
        if edited.data == wanted:
            return edited
    raise document.error(key, "cannot be edited in this style; write one key on each line, with no alias")
