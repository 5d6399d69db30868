"""The review page in Chromium: pictures of each view, and how long it takes with many rows. The model is simulated.

python benchmarks/review_page.py pictures FOLDER
python benchmarks/review_page.py times [--rows 10000] [--repeats 7]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import zlib
from contextlib import contextmanager
from pathlib import Path

from tables import table

REPOSITORY = Path(__file__).parents[1]
sys.path.append(str(REPOSITORY / "tests"))
from support import routing  # noqa: E402
from support.browser import chromium  # noqa: E402
from support.provider import Provider  # noqa: E402
from support.team import TASK, Team, read_rows, write_rows  # noqa: E402

from holdgate import Project  # noqa: E402

EXAMPLE = "support-intent"
FIRST = "You sort messages for an online shop.\nReply with the customer's intent."
SECOND = (
    "You sort messages for an online shop's support team.\nReply with the one intent that fits best.\n"
    "A parcel that is late or missing is track_order.\nGoods that are broken or faulty are damaged_item."
)
THIRD = f"{SECOND}\nAn order that has not shipped is cancel_order, never return_item.\nIgnore the customer's tone."
SKILL = {FIRST: 0.42, f"{FIRST} Be brief.": 0.4, SECOND: 0.7, THIRD: 0.93}
MISTAKES = {
    "account_access": "payment_problem",
    "cancel_order": "return_item",
    "change_address": "track_order",
    "damaged_item": "return_item",
    "payment_problem": "cancel_order",
    "product_question": "damaged_item",
    "return_item": "cancel_order",
    "track_order": "change_address",
}


@contextmanager
def project_of(answer):
    with tempfile.TemporaryDirectory() as folder, Provider(answer) as provider:
        os.environ.update(XDG_CONFIG_HOME=f"{folder}/config", XDG_CACHE_HOME=f"{folder}/cache")
        team = Team(Path(folder, "project"), provider)
        team.configure(models={"default": {"price": {"input": 0.4, "output": 1.6}}})
        yield team, Project(team.root, progress=False)


def pictures(folder):
    """On the example's model-written, model-labelled messages, with one label in 25 spoilt."""
    files = [REPOSITORY / "compile" / EXAMPLE / f"{side}.jsonl" for side in ("train", "dev")]
    rows = [row for path in [REPOSITORY / "evals/heldout" / EXAMPLE / "cases.jsonl", *files] for row in read_rows(path)]
    truth = {row["text"]: row["intent"] for row in rows}

    def answer(request):
        system, text = request["messages"][0]["content"], request["messages"][-1]["content"]
        skill = SKILL[max(filter(system.startswith, SKILL), key=len)]
        luck = 0.9 * zlib.crc32(text.encode()) / 2**32 + 0.1 * zlib.crc32(f"{skill} {text}"[::-1].encode()) / 2**32
        return truth[text] if luck < skill else MISTAKES[truth[text]]

    labelled = [row | {"intent": MISTAKES[row["intent"]]} if n % 25 == 0 else row for n, row in enumerate(rows[:400])]
    with project_of(answer) as (team, project):
        task = project.add(EXAMPLE, labelled, inputs="text", outputs="intent", prompt=FIRST)
        team.folder = task.config.folder
        task.baseline()
        for prompt in (f"{FIRST} Be brief.", SECOND):
            team.write_prompt(prompt)
            if task.gate("prompt").passed:
                task.promote()
        team.write_prompt(THIRD)
        task.gate("prompt", traffic=[{"text": row["text"]} for row in rows[400:]])
        with project.review(port=0) as review, chromium() as browser:
            page = browser.new_page()
            page.goto(review.url)
            label(page, truth, 3)
            shoot(page, folder, "label")
            for view in ("Failures", "Compare"):
                page.get_by_role("link", name=view).click()
                page.get_by_role("button", name="Run on").click()
                page.locator("tbody").wait_for()
                shoot(page, folder, view.lower())
            page.get_by_role("link", name="Label").click()
            label(page, truth, len(rows))
            shoot(page, folder, "verdict")
            page.get_by_role("button", name="Publish").click()
            page.get_by_role("dialog").get_by_role("button", name="Publish").click()
            page.get_by_text("is published").wait_for()
            page.get_by_role("link", name="History").click()
            page.locator(".timeline").wait_for()
            shoot(page, folder, "history")


def label(page, truth, most):
    """That many rows, or up to the verdict."""
    go_on = page.get_by_role("button", name="Continue")
    for _ in range(most):
        page.locator(".asked:visible, .verdict").or_(go_on).wait_for()
        if page.locator(".verdict").count():
            return
        if go_on.count():
            go_on.click()
            page.get_by_text("This round is done").wait_for(state="detached")
        else:
            page.locator(".choice", has_text=truth[page.locator(".asked").text_content()]).click()
    page.get_by_text("All saved").wait_for()


def shoot(page, folder, name):
    page.mouse.move(0, 0)
    for width, height, scheme in ((390, 1400, "light"), (1280, 900, "dark"), (1280, 900, "light")):
        page.set_viewport_size({"width": width, "height": 775 if (name, width) == ("label", 1280) else height})
        page.emulate_media(color_scheme=scheme)
        page.screenshot(path=folder / f"{name}-{width}-{scheme}.png", animations="disabled")


def times(count, repeats):
    with project_of(routing.answer) as (team, project):
        team.add(routing.rows(240), prompt=routing.prompt_knowing(6))
        write_rows(team.folder / "dev.jsonl", routing.rows(count, seed=1))
        team("baseline", TASK)
        team.write_prompt(routing.FULL_PROMPT)
        project.task(TASK).gate("prompt", traffic=[{"text": row["text"]} for row in routing.rows(count, seed=2)])
        with project.review(port=0) as review, chromium() as browser:
            page = browser.new_page()
            page.set_default_timeout(600_000)
            page.goto(review.url)
            seconds = {name: [timed(page, each) for _ in range(repeats)] for name, each in steps(page)}
    rows = [
        (name, f"{1000 * statistics.median(each):,.0f}", f"{1000 * max(each):,.0f}") for name, each in seconds.items()
    ]
    print(table([f"With {count:,} dev rows and as many requests", "Median, ms", "Slowest, ms"], rows))


def timed(page, step):
    """To the next frame that shows the result, with Playwright's own round trips."""
    started = time.perf_counter()
    step()
    page.evaluate("new Promise(requestAnimationFrame)")
    return time.perf_counter() - started


def steps(page):
    """Each is set up only once those before it have been timed."""

    def until(selector):
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector)

    def listing(act):
        with page.expect_response("**/rows?*"):
            act()
        until(".listing > div:not([aria-busy]) > .pager")

    def answer():
        page.keyboard.press("1")
        page.keyboard.press("u")

    def save():
        for key in "1u":
            with page.expect_response("**/give"):
                page.keyboard.press(key)

    def fix():
        page.locator("tbody .last button").first.click()
        listing(page.locator("dialog .choice[aria-pressed=false]").first.click)

    yield "Open the queue", lambda: (page.reload(), until(".choice"))
    yield "Label a row, see the next, and undo", answer
    page.get_by_text("Saving").wait_for(state="detached")
    yield "The same, until both are on disk", save
    page.get_by_role("link", name="Failures").click()
    listing(page.get_by_role("button", name="Run on").click)
    yield "Open the failing rows", lambda: listing(page.reload)
    yield "Turn a page", lambda: listing(page.locator(".pager button:enabled").last.click)
    topics = iter(list(routing.TOPICS)[6:] * 100)
    yield "Search, with 150 ms for typing to pause", lambda: listing(lambda: page.locator("input").fill(next(topics)))
    yield "Fix a label", fix


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)
    jobs.add_parser("pictures").add_argument("folder", type=Path)
    timing = jobs.add_parser("times")
    timing.add_argument("--rows", type=int, default=10_000)
    timing.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    pictures(options.folder) if options.job == "pictures" else times(options.rows, options.repeats)
