"""How to install, configure and start each gateway."""

import json
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from benchmarks.speed.upstream import PORT
from models.profile_file import load_profile

FOLDER = Path(".cache/speed").resolve()
PROFILE, CONFIG = FOLDER / "bench.profile", FOLDER / "carrot.yaml"
CARROT = Path(sys.executable).with_name("carrot")
_UPSTREAM = f"http://127.0.0.1:{PORT}/v1"
_PORTKEY, _LITELLM, _TENSORZERO = "1.15.2", "1.108.22", "2026.6.0"
# With a later one, Portkey fails every stream (Portkey-AI/gateway#1389).
_HONO_SERVER = "1.14.1"
_START_TENSORZERO = """
import signal, sys
from tensorzero.tensorzero import _start_http_gateway as start
gateway = start(config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False)
signal.pause()
"""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str | Path]
    model: str = "model"
    headers: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    root: str = "/v1"


UPSTREAM = Contender("upstream", [sys.executable, "-m", "benchmarks.speed.upstream"])


def configure_carrot(**traits: Any) -> None:
    """All the profile's models, with no state yet and otherwise the default settings."""
    shutil.rmtree(FOLDER / "state", ignore_errors=True)
    common = {"base_url": _UPSTREAM, "images": True, "context_window": 10**6} | traits
    models = [{"name": name} | common for name in load_profile(PROFILE).description.models]
    CONFIG.write_text(yaml.safe_dump({"profile": PROFILE.name, "state_dir": str(FOLDER / "state"), "models": models}))


def carrot(*key_options: str) -> Contender:
    """With a new stored key, which `key_options` describe."""
    made = subprocess.check_output([CARROT, "keys", "create", "benchmark", "--config", CONFIG, "--json", *key_options])
    command = [CARROT, "serve", "--config", CONFIG, "--port", "0"]
    return Contender("Carrot", command, "auto", {"authorization": f"Bearer {json.loads(made)['key']}"})


def portkey() -> Contender:
    prefix = FOLDER / f"portkey-{_PORTKEY}-hono-{_HONO_SERVER}"
    server = prefix / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not server.exists():
        packages = [f"@portkey-ai/gateway@{_PORTKEY}", f"@hono/node-server@{_HONO_SERVER}"]
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, *packages], check=True)
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": _UPSTREAM, "authorization": "Bearer none"}
    command = ["node", server, "--headless", "--port=18002"]
    return Contender("Portkey", command, headers=headers, environment={"NODE_ENV": "production"})


def litellm() -> Contender:
    params = {"model": "openai/model", "api_base": _UPSTREAM, "api_key": "none"}
    config = FOLDER / "litellm.yaml"
    config.write_text(yaml.safe_dump({"model_list": [{"model_name": "model", "litellm_params": params}]}))
    program = _installed("litellm", _LITELLM, "[proxy]") / "litellm"
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", "18003"]
    key = "sk-benchmark-0123456789abcdef0123456789"
    environment = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_TELEMETRY": "False",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_MASTER_KEY": key,
    }
    return Contender("LiteLLM", command, "model", {"authorization": f"Bearer {key}"}, environment)


def tensorzero() -> Contender:
    config = FOLDER / "tensorzero.toml"
    config.write_text(f"""
        [gateway]
        disable_pseudonymous_usage_analytics = true
        observability.enabled = false
        [object_storage]
        type = "disabled"
        [models.model]
        routing = ["upstream"]
        [models.model.providers.upstream]
        type = "openai"
        model_name = "model"
        api_base = "{_UPSTREAM}/"
        api_key_location = "none"
    """)
    command = [_installed("tensorzero", _TENSORZERO) / "python", "-c", _START_TENSORZERO, config]
    return Contender("TensorZero", command, "tensorzero::model_name::model", root="/openai/v1")


PEERS = {"portkey": portkey, "litellm": litellm, "tensorzero": tensorzero}


def _installed(package: str, version: str, extras: str = "") -> Path:
    """The folder of commands of an environment that holds the package."""
    prefix = FOLDER / f"{package}-{version}"
    if not any(prefix.glob(f"lib/*/site-packages/{package}")):
        venv.create(prefix, with_pip=True)
        subprocess.run([prefix / "bin/pip", "install", "--quiet", f"{package}{extras}=={version}"], check=True)
    return prefix / "bin"
