"""Failures, Compare and History, in Chromium."""

from playwright.sync_api import expect
from support import routing, shapes
from support.browser import fits_a_phone, picture
from support.provider import Raw
from support.team import TASK, read_rows, write_rows

from holdgate import Project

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


def test_a_cheaper_pass_shows_its_saving(empty, visit):
    team, address = empty, empty.provider.address
    small = {"model": "openai/smaller", "api_base": address, "price": {"input": 5, "output": 5}}
    team.configure(models={"default": {"price": {"input": 10, "output": 10}}, "small": small})
    team.add(routing.rows(480), prompt=routing.FULL_PROMPT)
    team("baseline", TASK)
    team.configure_task(gate={"margin": 0.1}, model="small")
    team("gate", TASK, "--candidate", "prompt")

    page = visit(team)
    for view in ("Label", "History"):
        page.get_by_role("link", name=view).click()
        expect(page.get_by_role("heading", name=view)).to_be_visible()
        expect(page.locator(".saving")).to_contain_text("For a million requests$525 less")
        page.locator(".plot").evaluate("picture => picture.decode()")
        assert fits_a_phone(page)


def test_a_suspect_label_takes_its_suggestion(empty, visit):
    team = empty
    team.add(routing.rows(60), prompt=routing.FULL_PROMPT)
    dev = team.folder / "dev.jsonl"
    rows = read_rows(dev)
    twin = next(row for row in rows if row["intent"] == "refund")
    write_rows(dev, [*rows, twin | {"intent": "account"}])

    page = visit(team)
    press(page, "Run on")
    press(page, "Suspect labels")
    expect(page.locator("tbody tr")).to_contain_text(["Looks wrong"])
    press(page, "Fix label")
    assert fits_a_phone(page)
    press(page, "Use this")
    press(page, "Score again")
    expect(page.get_by_text("No label looks wrong")).to_be_visible()
    assert read_rows(dev) == [*rows, twin]


def test_a_stored_picture_is_shown_and_a_nested_label_is_fixed_in_a_form(empty, visit):
    found = {"damage": [{"part": "lid", "count": 2}], "serial": 12345678901234567891, "note": None}
    rows = [{"photo": picture(number), "found": found} for number in range(40)]
    messages = [shapes.system("Look."), shapes.user([{"type": "image_url", "image_url": {"url": "{{photo}}"}}])]
    Project(empty.root, progress=False).add(
        TASK, rows, request={"model": "small", "messages": messages}, outputs="found"
    )
    empty.provider.answer = lambda _: '{"damage": []}'

    page = visit(empty)
    press(page, "Run on")
    page.locator("tbody img").first.evaluate("picture => picture.decode()")
    expect(page.locator("tbody tr").first).to_contain_text("12345678901234567891")
    assert fits_a_phone(page)
    press(page, "Fix label")
    press(page, "Add an item")
    page.keyboard.type("base")
    press(page, "Save")
    expect(page.get_by_text("1 label changed since")).to_be_visible()
    fixed = found | {"damage": [*found["damage"], {"part": "base"}]}
    assert read_rows(empty.folder / "dev.jsonl")[0]["found"] == fixed
