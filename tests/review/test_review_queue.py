"""The label queue in Chromium, behind the real gate on traffic."""

import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support import routing, shapes
from support.browser import fits_a_phone, picture, reviewing
from support.team import TASK, write_rows

from holdgate import Project

LABELS = sorted(set(routing.TOPICS.values()))


def task_of(team):
    return Project(team.root, progress=False).task(TASK)


def given(team):
    return [row.given for row in task_of(team).queue().rows if row.given is not None]


def saved(page, count):
    expect(page.locator(".round b")).to_contain_text(f"{count} of")
    expect(page.get_by_text("Saving").or_(page.get_by_text("kept in this browser"))).to_be_hidden()


def type_in(page, *steps):
    """Each step is a key's name between angle brackets, or text."""
    for step in steps:
        if step.startswith("<"):
            page.keyboard.press(step[1:-1])
        else:
            page.keyboard.type(step)


@pytest.fixture
def waiting(team):
    team.write_prompt(routing.FULL_PROMPT)
    task_of(team).gate("prompt", traffic=[{"text": row["text"]} for row in routing.rows(200, seed=1)])
    return team


def wait_on(team, outputs, old, new, inputs=lambda n: {"text": shapes.said(n)}):
    """With the task already added: an edit that turns every reply from `old` to `new`, and its gate waiting."""
    if outputs:
        team.configure_task(outputs=outputs)
    team("baseline", TASK)
    prompt = team.folder / "prompt.yaml"
    prompt.write_text(prompt.read_text().replace("Answer.", "Answer anew."))
    team.provider.answer = lambda request: new if "anew" in json.dumps(request["messages"]) else old
    assert task_of(team).gate("prompt", traffic=[inputs(n) for n in range(100, 140)]).verdict == "waiting"


def add(team, outputs, **request):
    body = {"model": "small", "messages": [shapes.system("Answer."), shapes.user("{{text}}")], **request}
    Project(team.root, progress=False).add(TASK, request=body, outputs=outputs)


def test_from_an_unlabelled_file_and_an_edited_prompt_to_a_published_version(empty, visit):
    team = empty
    request = {"model": "small", "messages": [shapes.system(routing.FIRST_PROMPT), shapes.user("{{text}}")]}
    (team.root / "request.json").write_text(json.dumps(request))
    team("add", TASK, "--request", "request.json", "--outputs", "intent")
    team.configure_task(outputs={"intent": {"type": "enum", "values": LABELS}})
    team("baseline", TASK)
    prompt = team.folder / "prompt.yaml"
    prompt.write_text(prompt.read_text().replace(routing.FIRST_PROMPT, "money means refund . parcel means delivery ."))
    traffic = write_rows(team.root / "traffic.jsonl", [{"text": row["text"]} for row in routing.rows(600)])
    assert team("gate", TASK, "--traffic", traffic, expect=1)["verdict"] == "waiting"

    page, labels = visit(team), 0
    asked, done, verdict = page.locator(".asked"), page.get_by_text("This round is done"), page.locator(".verdict")
    while True:
        asked.or_(done).or_(verdict).wait_for()
        if verdict.count():
            break
        if done.count():
            page.keyboard.press("c")
            done.wait_for(state="detached")
        else:
            right = routing.TOPICS[routing.topic_of(asked.text_content())]
            page.keyboard.press(str(1 + LABELS.index(right)))
            labels += 1
    expect(verdict).to_contain_text("The new prompt passed")
    expect(verdict).to_contain_text(f"Labels used{labels}")
    assert team.served().version == 1
    page.get_by_role("button", name="Publish").click()
    expect(page.locator("dialog ins")).to_contain_text("money means refund")
    page.get_by_role("dialog").get_by_role("button", name="Publish").click()
    expect(page.get_by_text("Version 2 is published")).to_be_visible()
    assert team.served().version == 2 and "parcel means delivery" in team.served_instructions()
    assert team("status", TASK)["tasks"][0]["gated"] and team("verify")["ok"]


def test_no_label_is_lost_to_a_reload_a_crash_or_a_second_tab(waiting, tabs):
    account, delivery, refund = ({"intent": label} for label in LABELS)
    page = tabs.new_page()
    with reviewing(waiting) as (process, url):
        page.goto(url)
        expect(page.locator(".asked")).to_be_visible()
        type_in(page, "<Enter>", "1s3u2")
        page.reload()
        saved(page, 3)
        assert given(waiting) == [account, "skip", delivery]
        process.kill()
        process.wait()
        type_in(page, "31")
        expect(page.get_by_text("2 kept in this browser")).to_be_visible()
        expect(page.get_by_role("alert").filter(has_text="holdgate has stopped")).to_be_visible()
        page.close()

    with Project(waiting.root, progress=False).review(port=urlsplit(url).port) as review:
        first, second = tabs.new_page(), tabs.new_page()
        for page in (first, second):
            page.goto(review.url)
            saved(page, 5)
        assert given(waiting)[3:] == [refund, account]
        type_in(first, "1")
        saved(first, 6)
        type_in(second, "2")
        expect(second.get_by_text("answered in another tab")).to_contain_text("with: account")
        assert given(waiting)[5:] == [account]
        second.get_by_role("button", name="Use mine instead").click()
        saved(second, 6)
        assert given(waiting)[5:] == [delivery]

        policy = waiting.policy_file.read_text()
        waiting.policy_file.write_text("tasks: [")  # as in the middle of an edit
        second.keyboard.down("3")
        second.keyboard.down("3")  # held, so it repeats
        expect(second.get_by_text("1 kept in this browser")).to_be_visible()
        waiting.policy_file.write_text(policy)
        second.get_by_role("button", name="Try again").click()
        saved(second, 7)
        assert given(waiting)[6:] == [refund]
        assert fits_a_phone(second)


def test_several_outputs_are_filled_in_from_the_keyboard(empty, visit):
    intents = [f"topic_{number}" for number in range(75)] + ["card_arrival", "lost_or_stolen_card"]
    city = {"type": "object", "properties": {"city": {"type": "string"}, "floor": {"type": "integer"}}}
    outputs = {
        "intent": {"type": "enum", "values": intents},
        "urgent": {"type": "boolean"},
        "order": {"type": "number"},
        "tags": {"type": "set"},
        "note": {"type": "text", "optional": True},
        "address": {"type": "object", "schema": city | {"required": ["city"]}},
    }
    reply = {"intent": "topic_1", "urgent": True, "order": 1, "tags": [], "note": None, "address": {"city": "Bern"}}
    add(empty, list(outputs), response_format={"type": "json_object"})
    wait_on(empty, outputs, json.dumps(reply), json.dumps(reply | {"intent": "topic_2"}))

    page = visit(empty)
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(77)
    type_in(page, "STOL card", "<Enter>", "2", "1,5", "<Enter>", "a, b", "<Control+Enter>")
    expect(page.get_by_role("alert").filter(has_text="order must be a number")).to_be_visible()
    page.get_by_label("order").fill("12345678901234567891")
    type_in(page, "<Enter>", "<Enter>", "c", "<Enter>", "<Enter>", "<Enter>", "<Enter>", "3", "<Enter>")
    expect(page.get_by_role("alert").filter(has_text="Fill in city")).to_be_visible()
    assert fits_a_phone(page)
    type_in(page, "<Backspace>", "<Shift+Tab>", "Oslo", "<Control+Enter>")
    saved(page, 1)
    label = {"intent": intents[-1], "urgent": False, "order": 12345678901234567891, "tags": ["a, b", "c"]}
    assert given(empty) == [label | {"note": None, "address": {"city": "Oslo"}}]

    page.reload()
    saved(page, 1)
    type_in(page, "su", "<Alt+u>", "card", "<ArrowDown>", "<ArrowUp>", "<Control+Enter>", "<Alt+s>")
    saved(page, 2)
    assert given(empty) == [label | {"intent": "card_arrival", "note": None, "address": {"city": "Oslo"}}, "skip"]


def test_tool_calls_are_labelled_beside_a_chat_and_a_picture(empty, visit):
    def inputs(number):
        photo = shapes.user([{"type": "image_url", "image_url": {"url": picture(number)}}])
        remote = shapes.user([{"type": "image_url", "image_url": {"url": f"https://photos.example/{number}.png"}}])
        return {"history": [*shapes.EARLIER, photo, remote], "text": shapes.said(number)}

    messages = [shapes.system("Answer."), "{{history}}", shapes.user("{{text}}")]
    add(empty, ["calls"], messages=messages, tools=[shapes.TRACK, shapes.REFUND])
    old, new = (shapes.calling(shapes.call(name, order="A7")) for name in ("track", "refund"))
    wait_on(empty, None, old, new, inputs)

    page = visit(empty)
    expect(page.locator(".turn.tool")).to_be_visible()
    expect(page.get_by_role("link", name="https://photos.example")).to_be_visible()
    page.locator(".turn img").evaluate("picture => picture.decode()")
    page.get_by_label("Tool").select_option("refund")
    page.get_by_label("order").fill("<b>A7</b>")
    assert fits_a_phone(page)
    type_in(page, "<Enter>", "<Enter>")
    page.get_by_role("button", name="Save").click()
    saved(page, 2)
    assert given(empty) == [{"calls": [{"name": "refund", "arguments": {"order": "<b>A7</b>"}}]}, {"calls": []}]


def test_free_text_is_voted_on_blind(empty, visit, tabs):
    old, new = (f"<i>{word}</i> is the first word of a long reply. " * 5 for word in ("Sorry", "Gladly"))
    add(empty, ["reply"])
    wait_on(empty, None, old, new)
    sent = []
    tabs.on("response", lambda response: response.url.endswith("queue?") and sent.append(response))

    page, votes = visit(empty), []
    for _ in range(len(task_of(empty).queue().rows) - 1):
        texts = page.locator(".answers .text")
        expect(texts).to_have_count(2)
        assert sorted(texts.all_text_contents()) == [new.strip(), old.strip()]
        votes.append("a" if "Gladly" in texts.first.text_content() else "b")
        type_in(page, votes[-1])
    assert fits_a_phone(page)
    type_in(page, "t")
    saved(page, len(votes) + 1)
    assert given(empty) == [*votes, "tie"]
    assert votes == ["ab"["Gladly" in row.answers[1]["reply"]] for row in task_of(empty).queue().rows[:-1]]
    assert not any(word in sent[0].text() for word in ("candidate", "control", "served", "version"))


def test_a_short_text_is_typed_once_and_then_offered(empty, visit):
    add(empty, ["city"])
    wait_on(empty, None, "Oslo", "Bern")

    page = visit(empty)
    expect(page.get_by_label("city")).to_be_focused()
    type_in(page, "Susa", "<Enter>", "Bern", "<Enter>", "us", "<Tab>", "<Enter>")
    saved(page, 3)
    assert given(empty) == [{"city": city} for city in ("Susa", "Bern", "Susa")]
