"""Failures, Compare and History, in Chromium."""

from playwright.sync_api import expect
from support import routing
from support.browser import fits_a_phone
from support.provider import Raw
from support.team import TASK, read_rows

MARKUP = "<img src=x onerror=alert(1)></td><script>alert(1)</script>" + "w" * 200


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def test_failing_rows_are_filtered_searched_and_fixed(empty, visit):
    team = empty
    team.add(routing.rows(400), prompt=routing.prompt_knowing(8))
    team("baseline", TASK)
    dev = team.folder / "dev.jsonl"
    rows = read_rows(dev)
    marked = next(row for row in rows if row["intent"] == "account")
    dev.write_text(dev.read_text().replace(marked["text"], f"{marked['text']} {MARKUP}"))
    failing = sum(row["intent"] == "account" for row in rows)
    team.provider.answer = lambda _: Raw(401, {"error": {"message": "No such key"}})

    page = visit(team)
    expect(page.get_by_role("button", name=f"Run on {len(rows)} dev rows")).to_be_visible()
    assert "token" not in page.url and not team.provider.requests
    press(page, "Run on")
    expect(page.get_by_role("alert").filter(has_text="401")).to_be_visible()
    team.provider.answer = routing.answer
    press(page, "Run on")
    lines = page.locator("tbody tr")
    expect(lines).to_have_count(failing)
    expect(page.locator(".figure").first).to_contain_text(f"{1 - failing / len(rows):.1%}")

    press(page, "All")
    expect(page.locator(".pager")).to_contain_text(f"1 to 50 of {len(rows)}")
    press(page, "Next")
    expect(page.locator(".pager")).to_contain_text("51 to")
    page.get_by_label("Label", exact=True).select_option("refund")
    expect(lines).to_have_count(sum(row["intent"] == "refund" for row in rows))
    page.get_by_label("Search the rows").fill("ONERROR")
    expect(page.get_by_text("No row matches")).to_be_visible()
    page.get_by_label("Label", exact=True).select_option("")
    expect(lines).to_have_count(1)
    page.reload()
    expect(lines).to_contain_text([MARKUP])
    assert page.locator("main img, main script").count() == 0 and fits_a_phone(page)

    def label_on_disk():
        return next(row["intent"] for row in read_rows(dev) if MARKUP in row["text"])

    press(page, "Fix label")
    page.keyboard.press("2")
    expect(page.get_by_text("1 label changed since")).to_be_visible()
    assert label_on_disk() == "delivery"
    press(page, "Fix label")
    press(page, "Put it back")
    expect(page.get_by_text("1 label changed since")).to_be_hidden()
    assert label_on_disk() == "account"


def test_versions_are_compared_and_the_history_shows_their_scores(team, visit):
    team.propose(routing.prompt_knowing(8))
    scores = team("gate", TASK)["scores"]
    team("promote", TASK)
    lines = routing.FULL_PROMPT.split("\n")
    team.propose("\n".join([MARKUP, *lines[2:]]))
    rows = read_rows(team.folder / "dev.jsonl")

    page = visit(team, f"#{TASK}/compare")
    expect(page.locator("ins")).to_have_text([MARKUP, *lines[9:]])
    expect(page.locator("del")).to_have_text(lines[:2])
    press(page, "Run on")
    expect(page.locator("tbody tr")).to_have_count(sum(row["intent"] == "account" for row in rows))
    press(page, "Broken")
    expect(page.locator("tbody td:first-child")).to_have_text([row["text"] for row in rows if " money " in row["text"]])
    assert fits_a_phone(page)

    page.get_by_role("link", name="History").click()
    expect(page.locator(".timeline .badge")).to_have_text(["Published", "Pass", "Baseline"])
    expect(page.locator(".chart .value")).to_have_text([f"{scores[side]:.1%}" for side in ("control", "candidate")])
    assert fits_a_phone(page)
    page.get_by_role("link", name="See what changed").click()
    expect(page.locator("ins")).to_have_text(lines[1:9])


def test_a_project_with_nothing_in_it_says_what_to_do(empty, visit):
    page = visit(empty)
    expect(page.get_by_text("This project has no task yet")).to_be_visible()
    empty.add(routing.rows(60))
    page.reload()
    for view, words in (("Label", "Nothing waits"), ("Compare", "are the same"), ("History", "Nothing has happened")):
        page.get_by_role("link", name=view).click()
        expect(page.get_by_role("heading", name=words)).to_be_visible()
    empty.policy_file.write_text("tasks: [")
    page.reload()
    expect(page.get_by_role("alert").filter(has_text="holdgate.yaml")).to_be_visible()
