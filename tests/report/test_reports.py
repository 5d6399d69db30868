"""The page, the comment, JUnit, the pytest helper and `doctor`."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import routing
from support.provider import Raw
from support.team import TASK, read_rows, write_rows

from holdgate.store.signer import key_file
from holdgate.testing import assert_passes

HOSTILE = "<script>alert(1)</script> ``` ![x](http://a.test/x) @team |\x07 ##[error]\n::set-output name=a::b\n````"


def tags_in(html):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(html)
    return found


def report(team, name):
    return (team.root / team("report", TASK, "--out", name)["report"]).read_text()


def test_the_page_is_whole_and_has_plots_and_changed_rows(team):
    assert "nothing to report" in team.refusal("report", TASK)
    team("compile", TASK)
    team("gate", TASK, "--preview")
    team("gate", TASK)
    team("promote", TASK)
    page = report(team, "page.html")
    assert page.count("<svg") == 3
    assert "Dev rows fixed" in page
    assert any(row["text"] in page for row in read_rows(team.folder / "dev.jsonl"))
    assert not any(row["text"] in page for row in read_rows(team.cases))
    assert not re.search(r'(src|href)="(?!#)', page)


def test_users_text_stays_text_everywhere(team):
    dev = team.folder / "dev.jsonl"
    write_rows(dev, [{**row, "text": f"{row['text']} {HOSTILE}", "slice": HOSTILE} for row in read_rows(dev)])
    for invariants, code in (([], 0), ([HOSTILE + "!"], 1)):
        team.propose(f"{routing.FULL_PROMPT}\n{HOSTILE}", invariants=invariants)
        printed = (
            team.text("gate", TASK, "--preview", expect=code)
            + team.text("diff", TASK)
            + team.text("export", TASK, "candidate", "--json")
        )
        assert not re.search(r"(?m)^\s*::|##\[|\x07", printed)
        comment = MarkdownIt("gfm-like", {"linkify": False}).render(report(team, "comment.md"))
        for html in (report(team, "page.html"), comment):
            assert "&lt;script&gt;alert(1)" in html
            assert not tags_in(html) & {"script", "img", "a"}
        assert "@team" not in re.sub(r"(?s)<pre>.*</pre>", "", comment)
        suite = ElementTree.fromstring(report(team, "junit.xml"))
        assert (suite.get("failures"), len(suite.findall("testcase/failure"))) == (str(code), code)


def test_the_pytest_helper(team):
    assert assert_passes(TASK, root=team.root).verdict == "hold"
    team.write_prompt("No better.")
    with pytest.raises(AssertionError, match="Hold in preview"):
        assert_passes(TASK, root=team.root)
    team.write_prompt(routing.FULL_PROMPT)
    assert [assert_passes(TASK, root=team.root, heldout=each).attempt for each in (False, True)] == [None, 1]


def test_doctor_passes_a_sound_project(team):
    assert "exact gives a right answer 1 and a wrong one 0" in team.text("doctor")
    assert len(team.provider.requests) == 2


def test_doctor_names_the_fix_for_each_failure(team, provider):
    team.write_grader("def score(expected, output, inputs):\n    return 1")
    team.cases.write_text(team.cases.read_text()[:-1])
    key_file().unlink()
    next(team.root.glob("artifacts/*/versions/*")).write_text("{}")
    provider.answer = lambda request: Raw(401)
    failed = {each["check"]: each["detail"] for each in team("doctor", expect=2)["checks"] if not each["ok"]}
    fixes = {
        "signing key": "holdgate keys add",
        "model default": "Check its key",
        "route: store": "Restore it from git",
        "route: lock": "holdgate freeze route",
        "route: grader": "a wrong one 1. Mend the scorer",
    }
    assert failed.keys() == fixes.keys()
    assert all(fix in failed[check] for check, fix in fixes.items())
