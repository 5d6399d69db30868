"""The shipped example on a real model, downloaded once into the user's cache."""

import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from support.team import read_rows, write_rows

from holdgate.models.embedded.server import running

REPOSITORY = Path(__file__).parents[2]
MODEL, EXAMPLE = "local/SmolLM2-135M-Instruct", "support-intent"


def status(url):
    try:
        return urllib.request.urlopen(url, timeout=20).status
    except urllib.error.HTTPError as error:
        return error.code


def test_the_example_on_the_real_135m_model(empty, real_cache):
    for name in ("compile", "evals", "serve"):
        shutil.copytree(REPOSITORY / name, empty.root / name, dirs_exist_ok=True)
    shutil.copy(REPOSITORY / "holdgate.yaml", empty.root)
    empty.configure(mlflow="off", models={"default": {"model": MODEL}})
    assert empty("verify")["ok"]
    cases = empty.root / f"evals/heldout/{EXAMPLE}/cases.jsonl"
    write_rows(cases, read_rows(cases)[:30])
    empty("freeze", EXAMPLE)
    empty("baseline", EXAMPLE)

    compiled = empty("compile", EXAMPLE, "--max-calls", 48)
    assert 0 < compiled["calls"] <= 48
    assert (compiled["cost"], compiled["input_tokens"] > 1000) == (0, True)
    labels = {row["intent"] for row in read_rows(empty.root / f"compile/{EXAMPLE}/train.jsonl")}
    routed = subprocess.check_output([sys.executable, "serve/app.py", "Where is it?"], cwd=empty.root, text=True)
    assert routed.split()[-1] in labels

    with running(MODEL) as (address, key):
        body = json.dumps(
            {"messages": [{"role": "user", "content": "What is the capital of France?"}], "max_tokens": 16}
        )
        request = urllib.request.Request(f"{address}/chat/completions", body.encode())
        assert status(request) == 401
        assert status(address.removesuffix("v1")) in (401, 404)  # no web UI
        request.add_header("Authorization", f"Bearer {key}")
        assert (
            "Paris" in urllib.request.urlopen(request, timeout=60).read().decode()
        )  # so the weights are converted rightly
    assert address.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.URLError, match="refused"):
        status(address)


@pytest.mark.parametrize(
    ("model", "code", "message"),
    [
        ("local/Other", 2, "Unknown embedded model"),
        ("local/absent.gguf", 2, "does not exist"),
        ("local/broken.gguf", 3, "did not start"),
    ],
)
def test_an_embedded_model_that_cannot_run(team, model, code, message):
    (team.root / "broken.gguf").write_text("not a model")
    team.configure(models={"default": {"model": model, "api_base": None}})
    assert message in team.error("compile", "route", expect=code)
