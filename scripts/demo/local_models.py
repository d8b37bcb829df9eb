"""Fetch llama.cpp and the two SmolLM2 models once, and serve them on loopback."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import rattler
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

from scripts.demo.gguf_export import export_gguf

_LLAMA_CPP_BUILD = 9222
_CACHE = user_cache_path("carrot-demo")
_CONTEXT_WINDOW = 4096
_START_SECONDS = 300
# Running them is free. The notional price is a dollar per million tokens for each billion parameters.
_MODELS = {"SmolLM2-135M-Instruct": ("small", 0.135), "SmolLM2-360M-Instruct": ("large", 0.36)}


@contextmanager
def local_models() -> Iterator[list[dict[str, Any]]]:
    """Yield the `models` of a configuration."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    server = _llama_server()
    with ExitStack() as servers:
        yield [
            {
                "name": name,
                "base_url": servers.enter_context(_serving(server, _weights(name))),
                "provider": "llama.cpp",
                "tier": tier,
                "input_per_mtok": price,
                "output_per_mtok": price,
                "price_note": "notional",
                "context_window": _CONTEXT_WINDOW,
            }
            for name, (tier, price) in _MODELS.items()
        ]


def _llama_server() -> Path:
    prefix = _CACHE / f"llama.cpp-{_LLAMA_CPP_BUILD}"
    installed = prefix / "installed"

    async def install() -> None:
        platform = rattler.VirtualPackage.detect()
        packages = await rattler.solve(["conda-forge"], [f"llama.cpp =={_LLAMA_CPP_BUILD}"], virtual_packages=platform)
        await rattler.install(packages, prefix, show_progress=False)

    if not installed.exists():
        print(f"Installing llama.cpp from conda-forge into {prefix} ...", flush=True)
        asyncio.run(install())
        installed.touch()
    return prefix / ("Library/bin/llama-server.exe" if os.name == "nt" else "bin/llama-server")


def _weights(name: str) -> Path:
    path = _CACHE / f"{name}.gguf"
    if not path.exists():
        print(f"Fetching {name} ...", flush=True)
        export_gguf(
            Path(snapshot_download(f"HuggingFaceTB/{name}", allow_patterns=["*.json", "model.safetensors"])), path
        )
    return path


@contextmanager
def _serving(server: Path, weights: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [server, "--model", weights, "--host", "127.0.0.1", "--port", port, "--ctx-size", _CONTEXT_WINDOW]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("chat_template.jinja")]
    # Models this small can ramble until the window is full, and their threads wait badly for a busy core.
    command += ["--n-predict", 512, "--threads", max(1, min(4, (os.cpu_count() or 1) // 2))]
    log = weights.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"error: llama.cpp did not start; see {log}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def _healthy(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False
