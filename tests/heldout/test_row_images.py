"""Pictures, from a data file to the provider. The simulated model reads its answer from a picture's last bytes."""

import base64
import json
import os
import shutil
from itertools import count

import pytest
from support import dying
from support.provider import Raw
from support.team import TASK, read_rows, write_rows

from holdgate import InputError, Outcomes
from holdgate.heldout import sealing
from holdgate.store.git import git

STATES = ("torn", "fine")
QUESTION = "Could you please tell me what state this parcel of mine is in?"
PARTS = [{"type": "text", "text": "{{question}}"}, {"type": "image_url", "image_url": {"url": "{{photo}}"}}]
TURNS = [{"role": "system", "content": "Guess."}, {"role": "user", "content": PARTS}]


def picture(number):
    return b"\x89PNG\r\n\x1a\n" + f"\r\n{number:04}".encode() * 20 + STATES[number % 2].encode()


def data_url(number):
    return f"data:image/png;base64,{base64.b64encode(picture(number)).decode()}"


def urls_in(*requests):
    contents = [turn["content"] for each in requests for turn in each["messages"] if isinstance(turn["content"], list)]
    return [part["image_url"]["url"] for content in contents for part in content if "image_url" in part]


def answer(request):
    if "```" in json.dumps(request):
        return "```\nLook closely.\n```"
    urls = [url for url in urls_in(request) if url.startswith("data:")]
    looks = urls and "Look" in request["messages"][0]["content"]
    return base64.b64decode(urls[-1].partition(",")[2])[-4:].decode() if looks else "fine"


def rows_of(team, numbers):
    (folder := team.root.parent / "data/photos").mkdir(parents=True, exist_ok=True)
    for number in numbers:
        (folder / f"{number}.png").write_bytes(picture(number))
    return [{"question": QUESTION, "photo": f"photos/{each}.png", "state": STATES[each % 2]} for each in numbers]


def adding(team, rows, turns=TURNS):
    team.provider.answer, folder = answer, team.root.parent / "data"
    (folder / "request.json").write_text(json.dumps({"model": "small", "max_tokens": 5, "messages": turns}))
    data = write_rows(folder / "rows.jsonl", rows)
    return "add", TASK, "--request", folder / "request.json", "--data", data, "--outputs", "state"


def stored(folder):
    return {path.read_bytes() for path in (folder / "images").glob("[!.]*")}


def look(team):
    """Propose the prompt under which the model looks at the picture."""
    path = team.folder / "prompt.yaml"
    path.write_text(path.read_text().replace("Guess.", "Look."))
    team("compile", TASK, "--optimizer", "none")


@pytest.fixture
def parcels(empty):
    empty(*adding(empty, rows_of(empty, range(60))))
    empty("baseline", TASK)
    return empty


def test_only_the_model_gets_a_picture_and_only_the_gate_a_held_out_one(parcels):
    shutil.rmtree(parcels.root.parent / "data")
    visible, heldout = stored(parcels.folder), stored(parcels.cases.parent)
    assert (len(visible), len(heldout), visible | heldout) == (36, 24, set(map(picture, range(60))))
    parcels.configure(models={"default": {"price": {"input": 1, "output": 1}, "params": {"max_tokens": 99}}})
    parcels.configure_task(compile={"max_cost": 0.2})
    shown = parcels.text("compile", TASK, "--max-calls", 150) + parcels.text("eval", TASK, "--json")
    sent = {base64.b64decode(url.partition(",")[2]) for url in urls_in(*parcels.provider.requests)}
    assert set() < sent <= visible
    reflections = [each for each in parcels.provider.requests if "```" in json.dumps(each)]
    shown += parcels.text("gate", TASK, "--preview") + parcels.text("gate", TASK) + parcels.text("promote", TASK)
    assert reflections
    assert "iVBOR" not in shown + json.dumps(reflections) + parcels.served().content.data.decode()
    assert parcels.served().request(question=QUESTION, photo=data_url(1))["messages"][0]["content"] == "Look closely."
    for text in ("photos/1.png", read_rows(parcels.cases)[0]["photo"]):
        with pytest.raises(InputError, match="URL"):
            parcels.served().request(question=QUESTION, photo=text)


def test_one_picture_stays_on_one_side_however_it_is_written(empty):
    rows = rows_of(empty, range(30))
    for number in range(30):
        (empty.root.parent / f"data/photos/copy {number}.jpg").write_bytes(picture(number))
        for photo in (f"photos\\copy {number}.jpg", data_url(number)):
            rows.append(rows[number] | {"question": os.urandom(8).hex(), "photo": photo})
    others = [{"question": os.urandom(8).hex(), "state": "fine"} for _ in range(3)]
    rows += [others[0], others[1] | {"photo": ""}, others[2] | {"photo": "https://example.com/a.png"}]
    empty(*adding(empty, rows))
    sides = [read_rows(path) for path in (empty.cases, empty.folder / "train.jsonl", empty.folder / "dev.jsonl")]
    assert sum(len({row["photo"] for row in side if row.get("photo")}) for side in sides) == 31
    empty("baseline", TASK)
    assert empty.served().messages(question="Well?", photo=None)[-1]["content"] == [{"type": "text", "text": "Well?"}]

    with (empty.folder / "train.jsonl").open("a") as train:
        print(json.dumps(next(row for row in sides[0] if row.get("photo")) | {"question": "Another?"}), file=train)
    assert "picture is also in the held-out set" in empty.error("freeze", TASK)


def test_pictures_in_a_conversation_are_stored_too(empty):
    rows = [
        {"chat": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url, "detail": "low"}}]}]}
        | {"state": row["state"]}
        for number, row in enumerate(rows_of(empty, range(20)))
        for url in [data_url(number) if number % 3 else row["photo"]]
    ]
    empty(*adding(empty, rows, [{"role": "system", "content": "Look."}, "{{chat}}"]))
    empty("baseline", TASK)
    assert (empty("eval", TASK)["score"], len(stored(empty.cases.parent))) == (1, 8)
    assert empty.provider.requests[-1]["messages"][1]["content"][0]["image_url"]["detail"] == "low"


def test_a_request_may_spell_the_data_url_itself_or_take_whole_parts(empty):
    spelt = {"type": "image_url", "image_url": {"url": "data:image/png;base64,{{photo}}"}}
    rows = rows_of(empty, range(20))
    for number, row in enumerate(rows):
        row["photo"] = data_url(number).partition(",")[2] if number % 3 else row["photo"]
        row["parts"] = [PARTS[1] | {"image_url": {"url": f"photos/{number}.png"}}]
    for name, content in [("bare", [spelt]), ("whole", "{{parts}}"), ("spliced", [PARTS[0], "{{parts}}"])]:
        turns = [{"role": "system", "content": "Look."}, {"role": "user", "content": content}]
        empty("add", name, *adding(empty, rows, turns)[2:])
        empty("baseline", name)
        result = empty("eval", name)
        assert (result["score"], "iVBOR" in json.dumps(result)) == (1, False)
        assert len(stored(empty.root / "evals/heldout" / name)) == 8


def test_a_cell_that_is_no_picture_under_the_folder_is_refused(empty):
    rows, folder = rows_of(empty, range(12)), empty.root.parent / "data"
    (outside := folder.parent / "outside.png").write_bytes(picture(99))
    (folder / "link.png").symlink_to(outside)
    (folder / "up").symlink_to(folder.parent)
    (folder / "notes.png").write_text("words")
    os.mkfifo(folder / "pipe.png")
    with (folder / "huge.png").open("wb") as huge:
        huge.truncate(2**33)
    leading_out = ["../outside.png", "..\\outside.png", str(outside), "link.png", "up/outside.png", "C:\\a\\b.png"]
    cells = dict.fromkeys([*leading_out, f"file://{outside}"], "outside the data file's folder")
    cells |= {"notes.png": "expected a PNG", "huge.png": "limit is 10,485,760", "pipe.png": "folder or device"}
    cells |= {"gone.png": "cannot be read", "a\0b": "no path", "data:image/png;base64,%%": "broken", 7: "one image"}
    for cell, words in cells.items():
        message = empty.refusal(*adding(empty, [*rows, rows[0] | {"photo": cell}]))
        assert "line 13: photo: " in message
        assert words in message


def test_a_changed_or_linked_picture_stops_the_run_and_spends_nothing(parcels):
    look(parcels)
    path = next((parcels.cases.parent / "images").iterdir())
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    log = {name: data for name, data in parcels.files().items() if "artifacts" in name.parts}
    for command in ("verify", "gate", "freeze"):
        assert "has changed since it was stored" in parcels.error(command, TASK)
    assert (log, []) == (
        {k: v for k, v in parcels.files().items() if "artifacts" in k.parts},
        parcels.provider.requests,
    )

    (parcels.folder / "images" / path.name).symlink_to(path)
    write_rows(parcels.folder / "dev.jsonl", [{"question": "?", "photo": f"image:{path.name}", "state": "fine"}])
    assert "symbolic link" in parcels.error("eval", TASK)


def test_pictures_are_sealed_and_resealed_with_their_rows(parcels, tmp_path, monkeypatch):
    git(tmp_path, "init", "--bare", "-q", "remote")
    git(parcels.root, "init", "-q")
    git(parcels.root, "remote", "add", "origin", str(tmp_path / "remote"))

    def set_up(backup):
        parcels("ci", "setup", "--backup", backup)
        monkeypatch.setenv(sealing.VARIABLE, backup.read_text().splitlines()[0].partition("=")[2])

    set_up(tmp_path / "first")
    sealed = stored(parcels.cases.parent)
    parcels("freeze", TASK)
    fresh = write_rows(tmp_path / "data/fresh.jsonl", rows_of(parcels, range(55, 80)))
    assert parcels("rotate", TASK, "--data", fresh)["rows"] == 20
    assert sealed < stored(parcels.cases.parent)
    set_up(tmp_path / "second")
    opened = {sealing.unseal(data, "") for data in stored(parcels.cases.parent)}
    assert opened == set(map(picture, range(80))) - stored(parcels.folder)
    look(parcels)
    assert parcels("gate", TASK)["verdict"] == "pass"


def test_a_killed_rotation_leaves_a_sound_set(parcels, tmp_path):
    fresh = write_rows(tmp_path / "data/fresh.jsonl", rows_of(parcels, range(60, 64)))
    shutil.copytree(parcels.root, before := tmp_path / "before")
    for writes in count(1, 2):
        shutil.rmtree(parcels.root)
        shutil.copytree(before, parcels.root)
        if dying.run(parcels.root, ["rotate", TASK, "--data", fresh], after_writes=writes)[0] == 0:
            break
        parcels("verify", TASK)
        parcels("rotate", TASK, "--data", fresh)
        assert set(map(picture, range(60, 64))) <= stored(parcels.cases.parent)
    assert writes > 6


def test_a_live_picture_is_replayed_but_committed_only_when_asked(parcels):
    parcels.configure(outcomes={"redact": [r"\d"]})
    parcels.configure_task(compile={"optimizer": "none"})
    look(parcels)
    parcels("gate", TASK)
    parcels("promote", TASK)
    rows = [row | {"photo": data_url(100 + index)} for index, row in enumerate(rows_of(parcels, range(100, 120)))]
    rows[0]["photo"], rows[1]["photo"] = "photos/100.png", read_rows(parcels.folder / "dev.jsonl")[0]["photo"]
    parcels("outcomes", TASK, "--data", write_rows(parcels.root.parent / "data/live.jsonl", rows))
    watched = parcels("watch", TASK)["served"]
    assert (watched["outcomes"], watched["gain"]) == (18, 0.5)

    outcomes, before = Outcomes(parcels.root / "outcomes"), stored(parcels.folder)
    for photo in (data_url(200), "https://example.com/mine.png"):
        outcomes.answer(TASK, outcomes.record(parcels.served(), question=QUESTION, photo=photo), {"state": "torn"})
    assert parcels("cycle", TASK)["signals"]["kept_back"] == 2
    outside = b"".join(data for path, data in parcels.files().items() if "outcomes" not in path.parts)
    assert (b"mine.png" in outside, b"iVBOR" in outside, stored(parcels.folder)) == (False, False, before)
    parcels.configure(outcomes={"publish_personal": True})
    parcels("cycle", TASK)
    assert stored(parcels.folder) == before | {picture(200)}


def test_a_picture_that_the_provider_cannot_open_costs_only_its_row(parcels):
    broken, rows = Raw(400, {"error": {"code": "invalid_image_url"}}), read_rows(parcels.folder / "dev.jsonl")
    write_rows(parcels.folder / "dev.jsonl", [*rows, rows[0] | {"photo": "https://example.com/gone.png"}])
    parcels.provider.answer = lambda request: broken if urls_in(request)[0].startswith("http") else "fine"
    assert [row["output"] for row in parcels("eval", TASK)["rows"]] == [{"state": "fine"}] * len(rows) + [None]


def test_a_judge_sees_the_picture(empty):
    (rubric := empty.root.parent / "rubric.txt").write_text("Give 1 if the answer fits the picture, and 0 if not.")
    empty(*adding(empty, rows_of(empty, range(20))), "--rubric", rubric)

    def judge(request):
        if "Rubric" not in request["messages"][0]["content"]:
            return "fine"
        said = json.loads(request["messages"][1]["content"][0]["text"])["answer"]["state"]
        seen = base64.b64decode(urls_in(request)[0].partition(",")[2])[-4:].decode()
        return json.dumps({"reason": "Looked.", "score": int(said == seen)})

    empty.provider.answer = judge
    empty("baseline", TASK)
    assert {(row["expected"]["state"], row["score"]) for row in empty("eval", TASK)["rows"]} == {
        ("torn", 0),
        ("fine", 1),
    }


def test_whole_chats_are_rotated_as_they_were_added(empty):
    def chats(numbers):
        rows = [
            [{"role": "system", "content": "Look."}, {"role": "user", "content": [image]}, said]
            for row in rows_of(empty, numbers)
            for image in [{"type": "image_url", "image_url": {"url": row["photo"]}}]
            for said in [{"role": "assistant", "content": row["state"]}]
        ]
        return write_rows(empty.root.parent / "data/chats.jsonl", [{"messages": each} for each in rows])

    empty("add", TASK, "--data", chats(range(20)))
    assert empty("rotate", TASK, "--data", chats(range(20, 30)))["rows"] == 10
    assert {(len(row["messages"]), row["answer"]) for row in read_rows(empty.cases)} == {(1, "torn"), (1, "fine")}


def test_a_model_that_cannot_be_given_the_pictures_is_refused_at_add(empty):
    rows = rows_of(empty, range(20))
    for model, photo in [("local/small", rows[0]["photo"]), ("gemini/small", "https://example.com/a.png")]:
        empty.configure(models={"default": {"model": model, "api_base": None}})
        assert "`image_url`" in empty.refusal(*adding(empty, [rows[0] | {"photo": photo}, *rows[1:]]))


FUNCTION = """from openai import OpenAI

def state(prompts, photo):
    image = {"type": "image_url", "image_url": {"url": photo}}
    messages = [{"role": "system", "content": prompts["look"]}, {"role": "user", "content": [image]}]
    return {"state": OpenAI().chat.completions.create(model="small", messages=messages).choices[0].message.content}
"""


def test_a_function_is_given_pictures_that_are_no_part_of_its_code(empty):
    data = adding(empty, rows_of(empty, range(20)))[5]
    data.with_name("app.py").write_text(FUNCTION)
    data.with_name("look.txt").write_text("Look.")
    program = "--program", f"{data.with_name('app.py')}:state", "--prompt", f"look={data.with_name('look.txt')}"
    empty("add", TASK, *program, "--data", data, "--inputs", "photo", "--outputs", "state", "--types", "photo=image")
    empty("baseline", TASK)
    assert (empty("eval", TASK)["score"], list(empty.served().content.code)) == (1, ["app.py"])
