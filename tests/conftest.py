import os

import pytest
import yaml
from hypothesis import settings

from app.storage.database import open_database
from config.settings import Settings
from models.profile import train_profile
from models.profile_file import load_profile, save_profile
from tests.support.data import PRICES, made_up_outcomes
from tests.support.gateway import ThreadedGateway
from tests.support.servers import Postgres, Valkey
from tests.support.upstream import FakeUpstream

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    for variable in list(os.environ):
        if variable.endswith("_API_KEY") or variable.startswith("CARROT_"):
            monkeypatch.delenv(variable)
    monkeypatch.setenv("CARROT_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def profile_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "team.profile"
    save_profile(train_profile(made_up_outcomes()), path)
    return path


@pytest.fixture(scope="session")
def profile(profile_path):
    return load_profile(profile_path)


@pytest.fixture(scope="session")
def _upstream():
    fake = FakeUpstream()
    yield fake
    fake.close()


@pytest.fixture
def upstream(_upstream):
    _upstream.reset()
    return _upstream


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'carrot.db'}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def configure(upstream):
    """Settings for small, medium and large. A keyword with a model's name adds to it; any other is a top-level one."""

    def build(**changes):
        models = [
            {"name": name, "base_url": upstream.url, "context_window": 1_000_000}
            | {"input_per_mtok": price.input, "output_per_mtok": price.output}
            | changes.pop(name, {})
            for name, price in PRICES.items()
        ]
        return {"cost_weight": 0, "models": models + changes.pop("more", []), **changes}

    return build


@pytest.fixture
def config_file(configure, profile_path, tmp_path):
    def write(**changes):
        path = tmp_path / "carrot.yaml"
        path.write_text(yaml.safe_dump(configure(**{"profile": str(profile_path)} | changes)))
        return path

    return write


@pytest.fixture
def start(configure, profile):
    running = []

    def start_gateway(key=None, profile=profile, **changes):
        running.append(ThreadedGateway(Settings.model_validate(configure(**changes)), profile, key))
        return running[-1]

    yield start_gateway
    for each in running:
        each.close()


@pytest.fixture
def gateway(start):
    return start()


@pytest.fixture
def database(configure):
    engines = []

    def connect(url=None):
        engines.append(open_database(Settings.model_validate(configure(database_url=url))))
        return engines[-1]

    yield connect
    for engine in engines:
        engine.dispose()


@pytest.fixture
def valkey():
    server = Valkey()
    yield server
    server.close()
