"""Two versions, line by line."""

import difflib

from holdgate.artifact.version import Version


def diff_of(old: Version, new: Version, old_name: str = "served", new_name: str = "candidate") -> str:
    return "\n".join(difflib.unified_diff(old.lines, new.lines, old_name, new_name, lineterm=""))
