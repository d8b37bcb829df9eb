"""`carrot route`."""

from pathlib import Path
from typing import Any

import msgspec

from app.chat.from_caller import parse_chat, read_weight
from app.chat.request import ChatRequest
from app.cli.terminal import print_table
from app.errors import ApiError
from app.gateway.explain import explain
from app.keys.narrowing import narrow
from app.keys.policy import OPERATOR_KEY
from app.protocols.outgoing import obstacles
from app.upstreams.deployment import Deployment, build_router, resolve_deployments
from config.errors import InputError
from config.loading import load_settings
from config.settings import AUTO, DEFAULT_COST_WEIGHT
from models.files import read_json_lines
from models.profile_file import load_profile
from routers.follow_ups import as_follow_up, question_behind
from routers.router import Router

_BATCH = 256


def route(
    prompt: str | None,
    prompts: Path | None,
    profile: Path | None,
    config: Path | None,
    weight: str | None,
    as_json: bool,
) -> None:
    if (prompt is None) == (prompts is None):
        raise InputError("give either a PROMPT or --prompts FILE.jsonl")
    router, default_weight, deployments = _open_router(profile, config)
    try:
        default_weight = default_weight if weight is None else read_weight(weight, "--cost-weight")
    except ApiError as error:
        raise InputError(error.message) from None
    if prompts:
        requests = [_parse(line, f"{prompts}, row {number}") for number, line in read_json_lines(prompts)]
    else:
        requests = [_parse({"prompt": str(prompt).encode(errors="replace").decode()}, "PROMPT")]

    for start in range(0, len(requests), _BATCH):
        batch = requests[start : start + _BATCH]
        for request, estimate in zip(batch, router.estimate([each.demand.question for each in batch]), strict=True):
            narrow(request, OPERATOR_KEY, [deployment.settings for deployment in deployments])
            request.demand.obstacles = obstacles(request, deployments)
            if request.continues and (
                earlier := question_behind(request.demand.question, estimate, request.earlier_questions())
            ):
                estimate = as_follow_up(estimate, router.estimate([earlier])[0])
            own_weight = default_weight if request.cost_weight is None else request.cost_weight
            decision = router.decide(request.demand, estimate, own_weight)
            shown = explain(decision, next((candidate.model.name for candidate in decision.candidates), None), "ranked")
            if as_json:
                print(msgspec.json.encode(shown).decode())
            elif prompts:
                print(shown["model"] or "(no model can take this request)")
            else:
                _print_decision(shown)


def _open_router(profile: Path | None, config: Path | None) -> tuple[Router, float, list[Deployment]]:
    if config is None:
        return Router(load_profile(profile)), DEFAULT_COST_WEIGHT, []

    settings = load_settings(config)
    loaded = load_profile(profile or settings.profile)
    deployments = resolve_deployments(settings, loaded.description)
    return build_router(deployments, loaded), settings.cost_weight, list(deployments.values())


def _parse(line: dict[str, Any], place: str) -> ChatRequest:
    line = {field.strip().lower(): value for field, value in line.items()}
    if "messages" not in line:
        if not isinstance(line.get("prompt"), str):
            raise InputError(f'{place}: expected {{"prompt": "..."}} or {{"messages": [...]}}')
        line["messages"] = [{"role": "user", "content": line["prompt"]}]
    try:
        return parse_chat({**line, "model": AUTO})
    except ApiError as error:
        raise InputError(f"{place}: {error.message}") from None


def _print_decision(shown: dict[str, Any]) -> None:
    print(f"{shown['model'] or 'No model'} at cost weight {shown['cost_weight']:g}\n")
    print_table(
        ("model", ">quality", ">cost ($)", ">output tokens", "basis"),
        (
            (
                each["model"],
                f"{each['quality']:.3f}",
                f"{each['cost']:.6f}",
                f"{each['output_tokens']:.0f}",
                each["basis"],
            )
            for each in shown["candidates"]
        ),
    )
    for exclusion in shown["excluded"]:
        print(f"Excluded {exclusion['model']}: {exclusion['reason']}")
    if shown["familiarity"] < 0.5:
        print("\nThis prompt is unlike those in the profile, so the figures are near each model's overall record.")
