"""Two versions, line by line."""

import difflib

from holdgate.artifact.outputs import as_text
from holdgate.artifact.version import Version


def diff_of(old: Version, new: Version, old_name: str = "served", new_name: str = "candidate") -> str:
    lines = difflib.unified_diff(old.lines, new.lines, old_name, new_name, lineterm="")
    before, after = bank_rows(old), bank_rows(new)
    left, entered = [row for row in before if row not in after], [row for row in after if row not in before]
    if not left and not entered:
        return "\n".join(lines)
    # Last, so that a comment that must be cut short loses rows and not instructions.
    heading = f"@@ bank: {len(entered):,} rows entered, {len(left):,} left @@"
    return "\n".join([*lines, heading, *(f"-bank: {row}" for row in left), *(f"+bank: {row}" for row in entered)])


def bank_rows(version: Version) -> dict[str, None]:
    return dict.fromkeys(as_text(row) for text in version.texts.values() if text.bank for row in text.bank.rows)
