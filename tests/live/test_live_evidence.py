"""What may and may not sway `watch`, a shadow and `audit`, and which text may leave the outcomes folder."""

import json
import random
import shutil
from contextlib import contextmanager
from datetime import timedelta
from itertools import count

import pytest
from support import routing
from support.provider import Raw
from support.team import TASK, read_rows, write_rows

from holdgate import Outcomes, clock

SEEDS = count(7000)
NEW = "Newer."


@pytest.fixture(autouse=True)
def later(monkeypatch):
    """Call it to move the clock."""
    real, offset = clock.now, [timedelta()]
    monkeypatch.setattr(clock, "now", lambda: real() + offset[0])
    return lambda **by: offset.__setitem__(0, offset[0] + timedelta(**by))


@contextmanager
def a_clock_off_by(later, seconds):
    later(seconds=seconds)
    yield
    later(seconds=-seconds)


def is_new(request):
    return NEW in request["messages"][0]["content"]


def scripted(request):
    """A message that ends in `win` is one that only the new prompt gets right, and in `loss` only the old."""
    text = request["messages"][-1]["content"]
    if text.endswith(("win", "loss", "tie")):
        is_wrong = text.endswith("loss" if is_new(request) else "win")
        return "unsure" if is_wrong else routing.TOPICS[routing.topic_of(text)]
    return routing.answer(request)


def rows(win=0, loss=0, tie=0, label=None):
    endings = ["win"] * win + ["loss"] * loss + ["tie"] * tie
    made = [row for row in routing.rows(3 * len(endings) + 12, next(SEEDS)) if label in (None, row["intent"])]
    return [row | {"text": f"{row['text']} {ending}"} for row, ending in zip(made, endings, strict=False)]


def arrive(team, data, *options):
    return team("outcomes", TASK, "--data", write_rows(team.root.parent / "outcomes.jsonl", data), *options)


def watch(team, data=None, side="served"):
    if data:
        arrive(team, data)
    return team("watch", TASK)[side]


def record(team, data, folder=None):
    outcomes, prompt = Outcomes(folder or team.root / "outcomes"), team.served()
    for row in data:
        outcomes.answer(TASK, outcomes.record(prompt, text=row["text"]), {"intent": row["intent"]}, kind="sampled")


def ship(team, **policy):
    team.configure_task(compile={"optimizer": "none"}, **policy)
    team.provider.answer = scripted
    team.ship(f"{routing.FULL_PROMPT}\n{NEW}")
    return team


@pytest.fixture
def live(team):
    return ship(team)


@pytest.fixture
def shadowed(team):
    return ship(team, rollout="shadow", shadow={"periods": 1})


@pytest.mark.parametrize("piece", [300, 100, 30])
def test_a_sorted_file_rolls_nothing_back_however_it_is_cut(live, piece):
    data = (
        rows(loss=34, tie=66, label="account") + rows(50, tie=50, label="delivery") + rows(50, tie=50, label="refund")
    )
    for start in range(0, 300, piece):
        found = watch(live, data[start : start + piece])
        assert found["state"] == "holding"
    assert (found["outcomes"], found["gain"]) == (300, pytest.approx(0.22))


def test_the_worst_label_may_come_last(live):
    for data in rows(20, tie=40, label="account"), rows(20, tie=40, label="delivery"), rows(loss=40, label="refund"):
        assert watch(live, data)["state"] == "holding"


def test_a_sorted_file_with_a_real_loss_rolls_back_once_it_is_whole(live):
    pieces = [rows(loss=20, tie=20, label=label) for label in ("account", "delivery", "refund")]
    found = [watch(live, piece) for piece in pieces]
    assert [each["state"] for each in found] == ["holding", "holding", "rolled back"]
    assert "mix of labels" in found[0]["words"]


def test_a_loss_on_one_label_counts_when_that_is_all_the_traffic_for_a_week(live, later):
    states = []
    for _ in range(7):
        states.append(watch(live, rows(loss=15, tie=15, label="refund"))["state"])
        later(days=1)
    assert states == ["holding"] * 6 + ["rolled back"]


@pytest.mark.parametrize(("first", "rest"), [("win", "loss"), ("loss", "win")])
def test_a_sorted_file_neither_promotes_nor_ends_a_shadow(shadowed, first, rest):
    assert watch(shadowed, rows(**{first: 40}, label="account"), "shadow")["state"] == "accruing"
    assert "not proven" in shadowed.error("promote", TASK, expect=1)
    others = rows(**{rest: 20}, tie=20, label="delivery") + rows(**{rest: 20}, tie=20, label="refund")
    assert watch(shadowed, others, "shadow").items() >= {"state": "accruing", "gain": 0}.items()


def test_near_duplicates_and_chains_of_groups_are_one_observation(live):
    [lost] = rows(loss=1)
    story = f"{routing.rows(1, 5)[0]['text'].replace('money', '')} and so on and so forth"
    alike = [lost | {"text": f"{story} order {4810 + number} {lost['text']}"} for number in range(10)]
    assert watch(live, alike[:5] + rows(tie=30)).items() >= {"state": "holding", "outcomes": 31}.items()
    chain = [row | {"group": group} for row in rows(loss=3) for group in ("all", row["text"])]
    assert watch(live, alike[5:] + chain)["outcomes"] == 32


@pytest.mark.parametrize("corrections_come_first", [False, True])
def test_a_sampled_row_stays_evidence_when_it_is_also_corrected(live, corrections_come_first):
    live.configure(outcomes={"train_share": 0.001})
    failures = rows(loss=54)
    arrive(live, failures, "--kind", "correction")
    if corrections_come_first:
        assert live("cycle", TASK)["signals"]["corrections"] == 54
    arrive(live, failures + rows(30, tie=216))
    served = live("cycle", TASK)["watch"]["served"]
    assert served["gain"] == pytest.approx(-0.08, abs=0.005)


def test_a_lasting_refusal_counts_against_the_side_that_draws_it(live):
    live.provider.answer = lambda request: (
        Raw(400, "content filter")
        if is_new(request) and request["messages"][-1]["content"].endswith("loss")
        else scripted(request)
    )
    found = watch(live, rows(loss=30, tie=30))
    assert found.items() >= {"state": "rolled back", "gain": -0.5, "left_out": 0}.items()


def test_thirty_empty_replies_in_a_row_roll_nothing_back(live):
    calls = count()
    live.provider.answer = lambda request: "" if is_new(request) and next(calls) < 30 else scripted(request)
    assert watch(live, rows(tie=120)).items() >= {"state": "holding", "gain": 0, "outcomes": 120}.items()


def test_no_text_of_an_outcome_outlives_keep_days(live, later):
    live.configure(outcomes={"keep_days": 1})
    live.provider.answer = lambda request: f"you wrote: {request['messages'][-1]['content']}"
    data = rows(tie=10)
    assert watch(live, data)["outcomes"] == 10
    later(days=3)
    watch(live)
    stored = b"".join(live.files().values())
    assert not any(row["text"].encode() in stored for row in data)


@pytest.mark.parametrize("seconds", [-10, -7200, 7200])
def test_outcomes_count_once_whatever_the_apps_clock_says(live, later, seconds):
    assert watch(live, rows(tie=1))["outcomes"] == 1
    with a_clock_off_by(later, seconds):
        record(live, rows(tie=20))
    assert watch(live)["outcomes"] == 21
    assert watch(live, rows(tie=5))["outcomes"] == 26
    assert live("watch", TASK)["calls"] == 0


def test_a_shadow_gets_the_outcomes_of_an_app_that_is_behind(shadowed, later):
    with a_clock_off_by(later, -60):
        record(shadowed, rows(tie=20))
    assert watch(shadowed, side="shadow")["outcomes"] == 20


def test_a_file_that_arrives_late_is_watched_and_learned_from(live, later, tmp_path):
    live.configure(outcomes={"train_share": 0.001})
    record(live, rows(tie=20), tmp_path / "elsewhere")
    elsewhere = Outcomes(tmp_path / "elsewhere")
    elsewhere.answer(TASK, elsewhere.record(live.served(), text="a late parcel"), {"intent": "delivery"})
    later(days=1)
    arrive(live, rows(tie=5))
    live("cycle", TASK)
    shutil.copytree(tmp_path / "elsewhere", live.root / "outcomes", dirs_exist_ok=True)
    result = live("cycle", TASK)
    assert (result["watch"]["served"]["outcomes"], result["signals"]["corrections"]) == (25, 1)
    assert live("cycle", TASK)["signals"]["corrections"] == 0


@pytest.mark.parametrize("spoil", [lambda path: path.write_text(""), lambda path: path.symlink_to("unmounted")])
def test_a_folder_that_cannot_be_read_is_an_error(live, spoil):
    (live.root / "outcomes").mkdir()
    spoil(live.root / "outcomes" / TASK)
    assert "the outcomes cannot be read" in live.error("watch", TASK)


def test_a_loss_after_a_long_good_history_is_noticed_in_under_600_outcomes(live):
    assert watch(live, rows(win=400, tie=200))["state"] == "holding"
    states = (watch(live, rows(win=5, loss=15, tie=80))["state"] for _ in range(5))
    assert "rolled back" in states


def test_audit_does_not_call_narrow_leads_real(empty, later):
    """Each promotion is ahead in both windows by a single row, as luck alone often has it."""
    empty.add(routing.rows(600))
    empty("baseline", TASK)
    for known in (4, 8, 12):
        empty.provider.answer = routing.answer
        empty.ship(f"{routing.prompt_knowing(known)}\nRelease {known}.")

        def answer(request, known=known):
            is_latest = f"Release {known}." in request["messages"][0]["content"]
            return scripted({"messages": [{"content": NEW if is_latest else ""}, request["messages"][-1]]})

        empty.provider.answer = answer
        for _ in range(2):
            watch(empty, rows(win=3, loss=2, tie=19))
            later(days=1)
    assert empty("audit").items() >= {"held": 3, "answer": "accruing"}.items()


@pytest.mark.parametrize("route", [("promote", "--override", "--candidate", "prompt"), ("baseline", "--replace")])
def test_a_retry_does_not_renew_the_shadows_share_of_alpha(shadowed, route):
    """Eleven wins are enough for a first shadow, and not for a second."""
    assert watch(shadowed, rows(win=11, tie=1), "shadow")["state"] == "ready"
    shadowed("decline", TASK, "--reason", "Try again.")
    shadowed.propose("Route this message.")
    shadowed(route[0], TASK, *route[1:], "--reason", "A new control.")
    shadowed.ship(f"{routing.FULL_PROMPT}\n{NEW} Again.")
    assert watch(shadowed, rows(win=11, tie=1), "shadow")["state"] == "accruing"
    assert watch(shadowed, rows(win=12), "shadow")["state"] == "ready"


PERSONAL = [
    *("4111 1111 1111 1111", "4111-1111-1111-1111 12/27", "order 4242424242424242", "3782 822463 10005"),
    *("5555.5555.5555.4444", "4111\u00a01111\u00a01111\u00a01111", "\uff14" + "\uff11" * 15, "x4012888888881881"),
    *("DE89 3704 0044 0532 0130 00", "gb82west12345698765432 thanks", "sort code 20-00-00", "account no. 55779911"),
    *("+1 415 555 2671", "(415) 555-2671", "415.555.2671", "4155552671", "555-123-4567", "020 7946 0958"),
    *("07911123456", "06 12 34 56 78", "06.12.34.56.78", "030/901820", "0049 30 901820", "98765 43210", "612 34 56 78"),
    *(
        "手机13812345678",
        "090-1234-5678",
        "(11) 91234-5678",
        "call me on 91234567",
        "about my order. 07911123456",
        "ring about my order 020 7946 0958",
        "order 58213 (415) 555-2671",
    ),
    *("ada@example.org", "ada [at] example [dot] org", "иван@пример.рф", "sk-" + "a1" * 12, "my password is hunter2"),
]
HARMLESS = [
    *("order 48213", "order 4155552671", "Order no. 0791112345", "#100234567", "ORD-2027-000123", "12345678"),
    *("112-1234567-1234567", "1Z999AA10123456784", "tracking 9400 1000 0000 0000 0000 00", "on 2027-01-04 at 10:30"),
    *("04.01.2027", "paid 1,234,567.89", "12345678.90 dollars", "my password is not working", "SKU 40012345"),
    *("my account shows order 58213977", "the card was charged on 01/02/2027", "version 1.2.3"),
]


def correct(team, texts):
    carriers = routing.rows(len(texts), next(SEEDS))
    data = [row | {"text": f"{row['text']} {text}"} for row, text in zip(carriers, texts, strict=True)]
    arrive(team, data, "--kind", "correction")
    return [row["text"] for row in data]


def learned(team):
    return {row["text"] for side in ("train", "dev") for row in read_rows(team.folder / f"{side}.jsonl")}


def test_personal_data_stays_in_the_outcomes_folder_until_policy_asks_for_it(team):
    team.configure_task(compile={"max_calls": 300})
    personal, harmless = correct(team, PERSONAL), correct(team, HARMLESS)
    result = team("cycle", TASK)
    assert (learned(team) & set(personal), set(harmless) - learned(team)) == (set(), set())
    outside = b"".join(data for path, data in team.files().items() if "outcomes" not in path.parts)
    assert [text for text in personal if text[:15].encode() in outside] == []
    assert result["signals"]["kept_back"] == len(PERSONAL)
    assert f"{len(PERSONAL)} outcomes were kept back" in team.stderr
    team.configure(outcomes={"publish_personal": True})
    team("cycle", TASK)
    assert learned(team) >= set(personal)


def test_answers_and_nested_values_are_held_to_the_same_rule(empty):
    empty.add([{"text": row["text"], "intent": [row["text"][:7]]} for row in routing.rows(240)])
    empty("baseline", TASK)
    empty.configure_task(compile={"optimizer": "none"})
    outcomes, prompt = Outcomes(empty.root / "outcomes"), empty.served()
    answers = [["020 7946 0958"], [{"to": {"phone": 91234567}}], [{"ada@example.org": 1}], [4111111111111111], ["fine"]]
    for row, answer in zip(routing.rows(5, next(SEEDS)), answers, strict=True):
        outcomes.answer(TASK, outcomes.record(prompt, text=row["text"]), {"intent": answer})
    assert empty("cycle", TASK)["signals"]["corrections"] == 1


def test_any_countrys_numbers_are_personal_as_people_write_them():
    import phonenumbers as phones

    from holdgate.data.personal import is_personal

    missed = []
    for region in sorted(phones.SUPPORTED_REGIONS):
        number = phones.example_number_for_type(region, phones.PhoneNumberType.MOBILE)
        for style in (phones.PhoneNumberFormat.NATIONAL, phones.PhoneNumberFormat.INTERNATIONAL) if number else ():
            text = phones.format_number(number, style)
            digits = sum(map(str.isdecimal, text))
            if digits >= 8 and not text.isdecimal() and not is_personal(f"I am on {text}, thanks"):
                missed.append(text)
    assert missed == []
    rng = random.Random(0)
    assert not any(is_personal(f"where is order {rng.randrange(10 ** rng.randint(4, 12))}?") for _ in range(500))


def test_git_ignores_an_outcomes_folder_of_any_name(team):
    team.configure(outcomes={"folder": "traffic"})
    arrive(team, rows(tie=1))
    assert (team.root / "traffic" / TASK / ".gitignore").read_text() == "*\n"


def test_the_log_holds_no_text_of_an_outcome(live):
    data = rows(tie=5)
    watch(live, data)
    assert not any(row["text"][:7] in json.dumps(live("log", "--all")) for row in data)


def test_a_passing_spell_of_nonsense_from_the_provider_rolls_nothing_back(live):
    calls = count()
    live.provider.answer = lambda request: "Bad Gateway" if is_new(request) and next(calls) < 30 else scripted(request)
    assert watch(live, rows(tie=60)).items() >= {"state": "holding", "gain": 0, "outcomes": 60}.items()
