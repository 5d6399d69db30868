"""A version's digests come from its bytes, and stay the same when the format grows."""

import base64
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import routing
from support.team import TASK

import holdgate
from holdgate.artifact.codec import load_draft, load_version
from holdgate.artifact.version import text_digest

STORE = Path(__file__).parents[1] / "released/format-1/project/artifacts"
VERSIONS = sorted(STORE.glob("*/versions/*.json"))

# Each line ends a class's fields.
LAST_FIELDS = {
    "outputs.py": ["    optional: bool = False\n"],
    "version.py": ["    demos: list[Values] = field(default_factory=list)\n", "    _: KW_ONLY\n"],
    "program.py": ["after its code has changed\n"],
}
IN_THE_LATER_RELEASE = """
import json, sys
from dataclasses import replace
from pathlib import Path
from holdgate.artifact.codec import load_version
from holdgate.artifact.version import text_digest

def names(version):
    return [version.digest, version.behaviour, text_digest(version.texts)]

for path in sys.argv[1:]:
    version = load_version(Path(path).read_bytes(), path)
    outputs = {name: replace(each, later=1) for name, each in version.outputs.items()}
    using = [replace(version, later=1), replace(version, outputs=outputs)]
    assert [load_version(each.data, "") for each in using] == using
    grown = [(each.data.decode(), each.behaviour) for each in using]
    print(json.dumps([names(version), names(replace(version)), grown]))
"""


def test_released_versions_have_the_behaviour_that_their_attempts_were_counted_under():
    versions = {path.stem: load_version(path.read_bytes(), path) for path in VERSIONS}
    entries = [json.loads(base64.b64decode(json.loads(path.read_text())["payload"])) for path in STORE.glob("*/log/*")]
    attempts = [entry for entry in entries if entry["kind"] == "attempt"]
    assert {entry["task"] for entry in attempts} == {"route", "flow"}
    for entry in attempts:
        assert versions[entry["body"]["digests"]["control"]].behaviour == entry["body"]["behaviour"]
    for path in VERSIONS:
        assert load_draft(path.read_bytes(), path).data == path.read_bytes()


def test_a_new_field_changes_only_the_versions_that_use_it(tmp_path):
    package = shutil.copytree(Path(holdgate.__file__).parent, tmp_path / "holdgate")
    for name, lines in LAST_FIELDS.items():
        text = (package / "artifact" / name).read_text()
        for line in lines:
            assert text.count(line) == 1
            text = text.replace(line, f"{line}    later: int = 0\n")
        (package / "artifact" / name).write_text(text)
    printed = subprocess.check_output([sys.executable, "-c", IN_THE_LATER_RELEASE, *VERSIONS], cwd=tmp_path)
    for path, line in zip(VERSIONS, printed.splitlines(), strict=True):
        loaded, encoded, using = json.loads(line)
        today = load_version(path.read_bytes(), path)
        assert loaded == encoded == [path.stem, today.behaviour, text_digest(today.texts)]
        for data, behaviour in using:
            assert behaviour != today.behaviour
            with pytest.raises(holdgate.InputError, match="later"):
                load_version(data.encode(), "file")


def test_a_loaded_version_keeps_its_bytes():
    compact = json.dumps(json.loads(VERSIONS[0].read_bytes())).encode()
    version = load_version(compact, "file")
    assert version.data == compact
    assert version.with_texts(version.texts).data == VERSIONS[0].read_bytes()


def test_a_candidates_spelling_is_neither_a_change_nor_published(team):
    path = team.propose(routing.FULL_PROMPT)
    written = path.read_bytes()
    document = json.loads(written)
    del document["outputs"]["intent"]["optional"]
    path.write_text('{"instructions": "no check reads this", ' + json.dumps(document)[1:])
    team("gate", TASK)
    team("promote", TASK)
    assert team.served().content.data == written
