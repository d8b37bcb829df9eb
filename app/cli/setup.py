"""`carrot init` and `carrot check`."""

import asyncio
import os
import time
from pathlib import Path

from app.chat.from_caller import parse_chat
from app.cli.terminal import print_table
from app.protocols import embeddings
from app.upstreams.asking import ask
from app.upstreams.client import Upstreams
from app.upstreams.deployment import Deployment, build_router, every_address, resolve_deployments
from app.upstreams.failures import UpstreamFailure
from config.capabilities import capability_table
from config.errors import InputError
from config.first_config import first_config
from config.loading import load_settings
from models.files import write_atomically
from models.profile_file import load_profile

_PROBE_SECONDS = 60
_SHOWN_FEATURES = ("tools", "images", "json_schema")


def write_first_config(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists; move it away, or name another file with --config")
    write_atomically(path, first_config(os.environ).encode())
    print(f"Wrote {path} with {len(load_settings(path).models)} models. Next: carrot check")


def check_config(path: Path, probe: bool) -> None:
    settings = load_settings(path)
    profile = load_profile(settings.profile)
    deployments = resolve_deployments(settings, profile.description)
    bases = {model.name: model.basis for model in build_router(deployments, profile).pool}
    print_table(
        ("model", "prediction", ">$/Mtok in", ">out", "price from", ">window", "supports"),
        (
            (
                name,
                bases.get(name, "not routed"),
                f"{each.price.input:g}",
                f"{each.price.output:g}",
                each.price_source,
                f"{each.traits.context_window:,}" if each.traits.context_window else "unknown",
                " ".join(feature for feature in _SHOWN_FEATURES if getattr(each.traits, feature)),
            )
            for name, each in deployments.items()
        ),
    )
    print(f"\nProfile: {settings.profile or 'the starter'}. Capability table of {capability_table().as_of}.")
    upstreams = Upstreams(deployments.values(), settings.limits)
    if probe and (failed := asyncio.run(_probe_all(upstreams, every_address(deployments.values())))):
        raise InputError(f"no answer from {', '.join(failed)}")


async def _probe_all(upstreams: Upstreams, deployments: list[Deployment]) -> list[str]:
    try:
        answered = await asyncio.gather(*(_probe(upstreams, deployment) for deployment in deployments))
    finally:
        await upstreams.aclose()
    return [deployment.id for deployment, ok in zip(deployments, answered, strict=True) if not ok]


async def _probe(upstreams: Upstreams, deployment: Deployment) -> bool:
    name = deployment.id
    if "embed" in deployment.settings.public_name.lower():
        request = embeddings.read_request({"model": name, "input": "OK"})
    else:
        request = parse_chat({"model": name, "messages": [{"role": "user", "content": "Say OK."}], "max_tokens": 16})
    started = time.monotonic()
    try:
        await ask(upstreams, deployment, request, _PROBE_SECONDS)
    except UpstreamFailure as failure:
        print(f"{name}: FAILED, {' '.join(upstreams.redact(failure.message).split())[:300]}")
    else:
        print(f"{name}: ok in {time.monotonic() - started:.1f} s")
        return True
    return False
