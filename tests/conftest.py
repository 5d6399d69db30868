import asyncio
import os

import pytest
from hypothesis import settings
from support import routing
from support.provider import Provider
from support.team import TASK, Team

from holdgate.models import endpoint
from holdgate.models.budget import Budget
from holdgate.models.gateway import Caching, open_gateway
from holdgate.project.policy import ModelPolicy

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", LITELLM_LOCAL_MODEL_COST_MAP="True")
REAL_CACHE = os.environ.get("XDG_CACHE_HOME", "")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="random points at which each writing command is killed")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in (
        "HOLDGATE_SIGNING_KEY",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "ANTHROPIC_API_KEY",
        "MLFLOW_TRACKING_URI",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(endpoint, "FIRST_WAIT", 0.002)


@pytest.fixture
def real_cache(monkeypatch):
    """The user's own cache folder, so that the embedded model is downloaded once."""
    monkeypatch.setenv("XDG_CACHE_HOME", REAL_CACHE)


@pytest.fixture
def provider():
    with Provider(routing.answer) as running:
        yield running


@pytest.fixture
def ask(tmp_path, provider):
    """Sends each text to the simulated provider, through the gateway."""
    provider.answer = lambda request: request["messages"][-1]["content"].upper()

    def ask(texts, budget=None, max_age=60, **settings):
        model = ModelPolicy(**{"model": "openai/small", "api_base": provider.address, **settings})
        name = model.model.removeprefix("openai/")
        requests = [{"model": name, "messages": [{"role": "user", "content": text}]} for text in texts]

        async def run():
            pool, caching = endpoint.Endpoints(tmp_path, print), Caching(tmp_path / "cache.db", max_age)
            async with open_gateway(pool, caching, budget or Budget(), lambda: None) as gateway:
                return await gateway.complete(pool.get(model), requests)

        return asyncio.run(run())

    return ask


@pytest.fixture
def empty(tmp_path, provider):
    """A project with no task."""
    return Team(tmp_path / "project", provider)


@pytest.fixture
def team(empty):
    """A project whose one task serves its first prompt."""
    empty.add(routing.rows(240))
    empty("baseline", TASK)
    return empty
