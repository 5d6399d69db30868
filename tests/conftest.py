import asyncio
import os
import re
import socket

import pytest
from hypothesis import settings
from support import routing
from support.provider import Provider
from support.team import TASK, Team

from holdgate.gate.traffic.gate import TrafficGate
from holdgate.models import endpoint
from holdgate.models.budget import Budget
from holdgate.models.gateway import Caching, open_gateway
from holdgate.project.policy import ModelPolicy

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("seeded")
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", LITELLM_LOCAL_MODEL_COST_MAP="True")
PRIVATE = re.compile(r"^HOLDGATE_SIGNING_KEY$|^MLFLOW_(TRACKING|REGISTRY)_URI$|_(API_KEY|API_BASE|BASE_URL)$")
REAL_CACHE = os.environ.get("XDG_CACHE_HOME", "")


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="random points at which each writing command is killed")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in list(filter(PRIVATE.search, os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setattr(endpoint, "FIRST_WAIT", 0.002)


@pytest.fixture(autouse=True)
def only_this_machine(request, monkeypatch):
    """No provider's name resolves, and no proxy resolves it instead, so a wrong address costs and leaks nothing."""
    if "real_cache" in request.fixturenames:
        return
    look_up = socket.getaddrinfo

    def local(host, *rest, **options):
        name = os.fsdecode(host or "localhost")
        if name not in ("localhost", socket.gethostname()) and not re.fullmatch(r"[\d.]+|[\da-f]*:.*", name):
            raise socket.gaierror(f"tests may not reach {name}")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local)
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def seeded_traffic(monkeypatch):
    """The order of a gate on traffic rests on the signing key, which is new in each test."""
    monkeypatch.setattr(TrafficGate, "_seed_for", lambda gate, _: f"{len(gate._waits):x}")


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
        requests = [{**model.settings, "messages": [{"role": "user", "content": text}]} for text in texts]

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
