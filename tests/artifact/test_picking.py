"""The rule by which demos are picked. Published versions depend on it, so the figures pinned here never change."""

import copy
import hashlib
import json
import random
import sys
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from holdgate.artifact.bank import MAX_CHARACTERS, Bank
from holdgate.artifact.chat import Chat
from holdgate.artifact.codec import load_draft
from holdgate.artifact.meaning import encoder, pins
from holdgate.artifact.outputs import Output
from holdgate.artifact.pieces import pieces, words
from holdgate.errors import InputError, IntegrityError

LABEL = {"label": Output("enum", ("a", "b", "c"))}


def version_of(texts, labels="a", picks=1, embedding="", **more):
    rows = [{"text": text, "label": labels[index % len(labels)]} for index, text in enumerate(texts)]
    more = {"template": "{{text}}"} | more
    return Chat("task", "model", ["text"], LABEL, picks=picks, bank=Bank.of(rows, embedding), **more)


def picked(version, text, left_out=()):
    return [turn["content"] for turn in version.request({"text": text}, left_out)["messages"][:-1:2]]


def sentences(count, seed):
    """By `random()` alone, the one method that Python promises never to change."""
    rng = random.Random(seed)
    return [" ".join(f"w{int(300 * rng.random() ** 2)}x" for _ in range(6)) for _ in range(count)]


@pytest.mark.parametrize(
    ("asked", "near", "far"),
    [
        ("wheres my pacel", "Where's my parcel?", "Reset my password"),
        ("我的包裹在哪", "请问包裹到哪里了", "我想修改密码"),
        ("荷物が届かない", "荷物はいつ届きますか", "パスワードを忘れました"),
        ("พัสดุอยู่ที่ไหน", "ยังไม่ได้รับพัสดุ", "ลืมรหัสผ่าน"),
        ("택배 언제 와요", "택배가 안 왔어요", "비밀번호를 잊었어요"),
        ("أين الطَّرد", "لم يصل الطرد", "نسيت كلمة المرور"),
        ("मेरा पार्सल कहाँ है", "पार्सल नहीं आया", "पासवर्ड भूल गया"),
        ("ПОСЫЛКА", "посылки нет", "забыл пароль"),
        ("\U0001f621\U0001f621", "no\U0001f621", "yes\U0001f600"),
    ],
)
def test_every_script_finds_its_like(asked, near, far):
    assert picked(version_of([far, near]), asked) == [near]


def test_spellings_of_one_text_have_the_same_pieces():
    assert pieces("Café STRASSE") == pieces("cafe\u0301,  straße!") == pieces("\uff43\uff41\uff46\uff45 stra\u00adsse")


def test_characters_that_are_newer_than_unicode_3_2_are_left_as_they_are():
    assert words("\u1c90 \U0001e900") == ["\u1c90", "\U0001e900"]  # capitals, to a Python that knows them


def test_the_rule_never_changes():
    every_character = " ".join(words("".join(map(chr, range(0x20000)))))
    assert hashlib.sha256(ascii(every_character).encode()).hexdigest()[:16] == "16ab221984d0cde8"
    version = version_of(sentences(300, 0), "abc", picks=8)
    picks = [picked(version, text) for text in sentences(50, 1)]
    assert hashlib.sha256(ascii(picks).encode()).hexdigest()[:16] == "1ad856663613ac3a"


def test_the_best_comes_last_and_a_tie_goes_to_the_earlier_row():
    version = version_of(["red", "blue", "green", "blue!"], picks=3)
    assert picked(version, "blue") == ["red", "blue!", "blue"]
    assert picked(version, "") == ["green", "blue", "red"]


def test_many_rows_of_a_kind_outweigh_one_stray_row():
    texts = ["lost my card", "card lost today", "my pin", "lost card abroad", "my fee", "card was lost"]
    assert picked(version_of(texts), "i lost my card") == ["lost my card"]
    assert picked(version_of([*texts, *(f"fee {n}" for n in range(20))], "ab" * 3 + "a" * 20), "i lost my card") in (
        [text] for text in texts[1::2]
    )


def test_a_row_that_is_left_out_lends_nothing_to_its_label():
    texts, labels = ["zebra crossing", "apple", "pear", "plum"], "cabc"
    assert picked(version_of(texts, labels), "zebra crossing", {0}) == ["apple"]
    assert picked(version_of(texts, labels, picks=2), "zebra crossing") == ["plum", "zebra crossing"]


def test_fixed_demos_come_first_and_are_not_picked_again():
    version = version_of(["red", "blue", "bluer"], demos=[{"text": "blue", "label": "a"}])
    assert picked(version, "blue") == ["blue", "bluer"]
    assert picked(version, "blue", {1}) == ["bluer"]


def test_a_conversation_is_picked_for_by_its_last_turn():
    def chat(*said):
        return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(said)]

    chats = [chat("my password " * 50), chat("where is my parcel")]
    version = version_of(chats, template="", input_types={"text": "conversation"})
    asked = chat("my password " * 50, "Done. Is there anything else? " * 10, "where is the parcel")
    assert version.messages({"text": asked}) == [*chats[1], {"role": "assistant", "content": "a"}, *asked]


def test_a_version_is_stored_and_copied_whole():
    version = version_of(sentences(20, 0), picks=3)
    expected = picked(version, "w1x")
    assert picked(load_draft(version.data, ""), "w1x") == picked(copy.deepcopy(version), "w1x") == expected
    others = [replace(version, picks=2), version_of(sentences(21, 0), picks=3), replace(version, bank=None, picks=0)]
    assert len({each.behaviour for each in (version, *others)}) == 4
    assert not {"bank", "picks"} & json.loads(others[-1].data).keys()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"rule": "nearest-2"}, "this release knows nearest-1"),
        ({"more": 1}, "nothing else"),
        ({"rows": []}, "one or more rows"),
        ({"rows": [{"text": "x", "label": "z"}]}, "row 1 of the bank"),
        ({"rows": [{"text": "x" * MAX_CHARACTERS, "label": "a"}]}, "the limit is 4,000,000"),
    ],
)
def test_a_bank_that_cannot_be_followed_is_refused(change, problem):
    document = json.loads(version_of(["x"]).data)
    document["bank"] |= change
    with pytest.raises(InputError, match=problem):
        load_draft(json.dumps(document).encode(), "file")


@pytest.fixture
def tiny_model(tmp_path, monkeypatch):
    """A BERT of one layer, to which `cheap` and `inexpensive` mean the same."""
    folder, rng, width = tmp_path / ("0" * 40), np.random.default_rng(0), 16
    folder.mkdir()
    vocabulary = {word: index for index, word in enumerate(["?", "cheap", "inexpensive", "expensive", "late"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / pins.TOKENIZER))
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1, "num_attention_heads": 2}
    (folder / pins.CONFIG).write_text(json.dumps(config | {"layer_norm_eps": 1e-12, "max_position_embeddings": 8}))
    weights = {
        "embeddings.word_embeddings.weight": rng.normal(size=(5, width))[[0, 1, 1, 3, 4]],
        "embeddings.position_embeddings.weight": rng.normal(0, 0.1, (8, width)),
        "embeddings.token_type_embeddings.weight": np.zeros((1, width)),
    }
    parts = ["self.query", "self.key", "self.value", "output.dense"]
    for name in [*(f"attention.{part}" for part in parts), "intermediate.dense", "output.dense"]:
        weights[f"encoder.layer.0.{name}.weight"] = rng.normal(0, 0.2, (width, width))
        weights[f"encoder.layer.0.{name}.bias"] = np.zeros(width)
    for name in ["embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"]:
        weights |= {f"{name}.LayerNorm.weight": np.ones(width), f"{name}.LayerNorm.bias": np.zeros(width)}
    save_file(weights, folder / pins.WEIGHTS)
    monkeypatch.setattr(pins, "_download", lambda name, revision: folder)
    encoder.encoder_of.cache_clear()
    return folder


def test_an_embedding_model_picks_by_meaning_and_must_be_the_pinned_one(tiny_model, tmp_path):
    texts, pinned = ["expensive", "late", "cheap"], pins.pin("some/model")
    assert picked(version_of(texts), "inexpensive") == ["expensive"]
    assert picked(version_of(texts, embedding=pinned), "inexpensive") == ["cheap"]
    assert picked(version_of(texts, embedding=pinned), "cheap", {2}) != ["cheap"]
    assert picked(version_of(texts, embedding=pinned), "") == ["expensive"]
    [kept] = (tmp_path / "cache/holdgate/vectors").iterdir()
    kept.write_bytes(kept.read_bytes()[:-32] + bytes(32))
    assert picked(version_of(texts, embedding=pinned), "inexpensive") == ["cheap"]

    encoder.encoder_of.cache_clear()
    (tiny_model / pins.CONFIG).write_text("{}")
    with pytest.raises(IntegrityError, match="not the ones that the version pins"):
        version_of(texts, embedding=pinned).prepare()


def test_a_client_without_the_extra_keeps_its_last_version(team, tiny_model, monkeypatch):
    client = team.client()
    client.get("route")
    bank = {"picks": 1, "embedding": pins.pin("some/model"), "rows": '{"text": "late", "intent": "delivery"}'}
    team.configure_task(compile={"pick_demos": True, "embedding_model": "some/model"})
    team.write_prompt("Route.", bank=bank)
    team("promote", "route", "--candidate", "prompt", "--override", "--reason", "test")
    with monkeypatch.context() as without:
        for name in [each for each in sys.modules if each.startswith("holdgate.artifact.meaning")]:
            without.delitem(sys.modules, name)
        without.setitem(sys.modules, "tokenizers", None)
        client.refresh()
        assert client.get("route").version == 1
        assert "holdgate[embeddings]" in str(client.status("route").error)
    client.refresh()
    assert client.get("route").messages(text="late")[1]["content"] == "late"
