"""How to install, configure and start each gateway."""

import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from models.outcomes.dataset import Outcomes
from models.profile import train_profile
from models.profile_file import save_profile

UPSTREAM_PORT = 18000
_UPSTREAM = f"http://127.0.0.1:{UPSTREAM_PORT}/v1"
_PORTKEY, _LITELLM = "1.15.2", "1.108.22"


@dataclass(frozen=True)
class Contender:
    name: str
    port: int
    command: list[str | Path]
    model: str = "model"
    headers: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)


def carrot(folder: Path, outcomes: Outcomes) -> Contender:
    """Routes every request among all the models of `outcomes`, checks a key, and writes the ledger."""
    shutil.rmtree(folder / "state", ignore_errors=True)
    save_profile(train_profile(outcomes), folder / "bench.profile")
    models = [
        {"name": name, "base_url": _UPSTREAM, "images": True, "context_window": 10**6} for name in outcomes.models
    ]
    (folder / "carrot.yaml").write_text(yaml.safe_dump({"profile": "bench.profile", "models": models}))
    command = [Path(sys.executable).with_name("carrot"), "serve", "--config", folder / "carrot.yaml", "--port", "18001"]
    environment = {"CARROT_API_KEY": "benchmark", "CARROT_STATE_DIR": str(folder / "state")}
    return Contender("Carrot, routing", 18001, command, "auto", {"authorization": "Bearer benchmark"}, environment)


def portkey(folder: Path) -> Contender:
    prefix = folder / f"portkey-{_PORTKEY}"
    server = prefix / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not server.exists():
        package = f"@portkey-ai/gateway@{_PORTKEY}"
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", prefix, package], check=True)
    headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": _UPSTREAM, "authorization": "Bearer none"}
    command = ["node", server, "--headless", "--port=18002"]
    return Contender(f"Portkey {_PORTKEY}", 18002, command, headers=headers, environment={"NODE_ENV": "production"})


def litellm(folder: Path) -> Contender:
    prefix = folder / f"litellm-{_LITELLM}"
    if not (prefix / "bin/litellm").exists():
        venv.create(prefix, with_pip=True)
        subprocess.run([prefix / "bin/pip", "install", "--quiet", f"litellm[proxy]=={_LITELLM}"], check=True)
    model = {
        "model_name": "model",
        "litellm_params": {"model": "openai/model", "api_base": _UPSTREAM, "api_key": "none"},
    }
    (folder / "litellm.yaml").write_text(yaml.safe_dump({"model_list": [model]}))
    command = [prefix / "bin/litellm", "--config", folder / "litellm.yaml", "--host", "127.0.0.1", "--port", "18003"]
    key = "sk-benchmark-0123456789abcdef0123456789"
    environment = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_TELEMETRY": "False",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_MASTER_KEY": key,
    }
    return Contender(f"LiteLLM {_LITELLM}", 18003, command, "model", {"authorization": f"Bearer {key}"}, environment)
