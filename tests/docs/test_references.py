"""What any page points to exists: files, headings, commands and options."""

import re
import shlex
from functools import cache

from pages import FENCED, REPOSITORY, blocks_in

from holdgate.cli.arguments import parser
from holdgate.errors import InputError

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md"), REPOSITORY / "examples/README.md"]
PARSER = parser()
COMMAND = re.compile(r"(?:^|^\$ |&& |script: |^- )(?:[A-Z_]+=\S+ )*holdgate ([a-z].*)")


def prose(page):
    return FENCED.sub("", page.read_text())


@cache
def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^)\s:]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = REPOSITORY / "docs/README.md"
    pages = {*REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("docs/jobs/*.md")}
    assert pages - {target for target, _ in links(index)} == {index}


def fault_in(command, *, is_whole):
    """In a sentence, a command may be named without its arguments."""
    words = shlex.split(re.split(r" (?:&&|\|\|?|>) ", command)[0], comments=True)
    words = ["1" if word in ("N", "USD") else word for word in words if word not in ("--json", "--help")]
    try:
        PARSER.parse_args(words)
    except InputError as error:
        if is_whole or "arguments are required" not in str(error):
            return f"holdgate {command}: {error}"
    return None


def faults_in(page):
    lines = [line for block in blocks_in(page.read_text()) if block.language != "text" for line in block.commands]
    yield from (fault_in(found[1], is_whole=True) for line in lines if (found := COMMAND.search(line)))
    yield from (fault_in(each, is_whole=False) for each in re.findall(r"`holdgate\s([a-z][^`]*)`", prose(page)))


def test_every_command_parses():
    assert [f"{page.name}: {fault}" for page in PAGES for fault in faults_in(page) if fault] == []


def test_a_misspelt_option_or_a_missing_argument_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Use `holdgate gate` or `holdgate gate x --previw`.\n\n```sh\ncd x && holdgate compile\n```\n")
    assert [fault.partition(":")[0] for fault in faults_in(page) if fault] == [
        "holdgate compile",
        "holdgate gate x --previw",
    ]
