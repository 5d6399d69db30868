"""Edits YAML as ruamel.yaml's nodes, which keep their comments and spelling since no value is ever typed."""

import io
from typing import Any

from ruamel.yaml import YAML, CommentToken, MappingNode, ScalarNode
from ruamel.yaml.error import CommentMark
from ruamel.yaml.util import load_yaml_guess_indent


def merged(text: str, addition: str, *, into_section: bool) -> str:
    """`text` with a top-level key replaced by the one in `addition`, or extended if it is a section."""
    editor, edited = YAML(), io.StringIO()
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
    _, indent, offset = load_yaml_guess_indent(text, yaml=YAML(typ="base", pure=True))
    editor.indent(mapping=offset or indent, sequence=indent, offset=offset)
    editor.width = 100_000
    editor.serializer.generate_anchor = lambda node: node.anchor
    editor.serialize(root, edited)
    return edited.getvalue() + "".join(each.value for each in below)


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
