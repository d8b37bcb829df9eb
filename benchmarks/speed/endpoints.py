"""Carrot alone: each protocol and translation, each kind of key, and the other POSTs."""

from benchmarks.speed import contenders
from benchmarks.speed.bodies import agent_history, asking, large_image
from benchmarks.speed.harness import Load, Result, Running, print_head, print_row, started
from models.profile_file import load_profile

_PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
_KEYS = {
    "plain key": (),
    "budgeted key": ("--budget", "1000000"),
    "rate-limited key": ("--requests-per-minute", "100000000", "--tokens-per-minute", "100000000000"),
}


def time_protocols(prompts: list[str], rounds: int, seconds: int) -> None:
    print_head("Requests/s: caller", "Upstream", ">Plain", ">Streamed", ">200 kB history", ">5 MB image", ">Errors")
    for upstream in _PATHS:
        contenders.configure_carrot(protocols=[upstream])
        with started(contenders.carrot()) as gateway:
            for caller, path in _PATHS.items():
                loads = (
                    Load("", 64, [asking(caller, prompt) for prompt in prompts], path),
                    Load("", 16, [asking(caller, prompt, stream=True) for prompt in prompts], path),
                    Load("", 4, [agent_history(caller, prompts)], path),
                    Load("", 1, [large_image(caller)], path),
                )
                results = [_repeat(gateway, load, rounds, seconds) for load in loads]
                print_row(caller, upstream, *(f"{r.rate:,.0f}" for r in results), sum(r.errors for r in results))


def time_keys_and_others(prompts: list[str], rounds: int, seconds: int) -> None:
    plain = [asking("chat", prompt) for prompt in prompts]
    model = next(iter(load_profile(contenders.PROFILE).description.models))
    others = (
        Load("a named model", 64, [body | {"model": model} for body in plain]),
        Load("`/v1/route`", 64, plain, "route", "candidates"),
        Load("`/v1/embeddings`", 64, [{"model": model, "input": prompt} for prompt in prompts], "embeddings"),
    )
    print_head("Request", ">Requests/s at 64 connections", ">Median ms at 1", ">Errors")
    for title, options in _KEYS.items():
        contenders.configure_carrot()
        with started(contenders.carrot(*options)) as gateway:
            for load in (Load(f"routed, {title}", 64, plain), *(() if options else others)):
                many, one = (_repeat(gateway, load._replace(connections=count), rounds, seconds) for count in (64, 1))
                print_row(load.title, f"{many.rate:,.0f}", f"{one.median_ms:.2f}", many.errors + one.errors)


def _repeat(gateway: Running, load: Load, rounds: int, seconds: int) -> Result:
    return Result.of_rounds([gateway.measure(load, seconds) for _ in range(rounds)])
