"""Carrot, routing, beside gateways that only pass through."""

import statistics
from contextlib import ExitStack

from benchmarks.speed import contenders
from benchmarks.speed.bodies import agent_history, asking, large_image
from benchmarks.speed.harness import Load, Result, Running, print_head, print_row, started
from benchmarks.speed.upstream import SLOW_CHUNKS, SLOW_PAUSE_SECONDS, SLOWLY, STREAM_CHUNKS

# Node goes on compiling Portkey for about this long, and doubles its rate meanwhile.
_WARM_UP_SECONDS = 25
# It also slows down again while it waits for its turn.
_LEAD_IN_SECONDS = 2
# One wave of its answers takes a second or more, so its turns are this many times as long.
_SLOW_PEER, _SLOW_TURN, _FEW_CONNECTIONS = "LiteLLM", 4, 4
_WARM_UP_PROMPTS, _OPEN_STREAMS = 3000, 2000


def compare(names: list[str], prompts: list[str], rounds: int, seconds: int) -> None:
    contenders.configure_carrot()
    everyone = (contenders.carrot(), *(contenders.PEERS[name]() for name in names))
    warm_up, fresh = prompts[:_WARM_UP_PROMPTS], prompts[_WARM_UP_PROMPTS:]
    plain = [asking("chat", prompt) for prompt in fresh]
    lead_in = [asking("chat", prompt) for prompt in warm_up]
    streamed = [body | {"stream": True} for body in plain]
    history = Load("200 kB history", 4, [agent_history("chat", warm_up)])
    image = Load("5 MB image", 1, [large_image("chat")])
    with ExitStack() as stack:
        gateways = [stack.enter_context(started(contender)) for contender in everyone]
        for gateway in gateways:
            gateway.measure(Load("", 64, lead_in), _WARM_UP_SECONDS)
        figures = (">Requests/s (range)", ">Carrot's ratio", ">Median ms", ">CPU ms each", ">MB", ">Load core")
        print_head("Load", "Gateway", *figures, ">Errors")
        for load in (
            Load("64 connections", 64, plain, lead_in=lead_in),
            Load("1 connection", 1, plain, lead_in=lead_in),
            Load(f"streams of {STREAM_CHUNKS} chunks", 16, streamed),
            history,
            image,
        ):
            _print_throughput(gateways, load, rounds, seconds)
        print(f"\nCarrot was sent {gateways[0].sent[len(fresh)]:,} prompts from a list of {len(fresh):,}, in order.")
        starts = (f"{gateway.contender.name} {gateway.start_seconds:.2f} s" for gateway in gateways)
        print(f"From launch to the first answer: {'; '.join(starts)}.")

        print_head("Small requests beside", "Gateway", ">Median ms", ">99th percentile", ">Errors")
        for large in (history._replace(connections=1), image):
            for gateway, results in _in_turns(gateways, Load("", 1, plain), rounds, seconds, large):
                small = Result.of_rounds(results)
                print_row(
                    large.title, gateway.contender.name, f"{small.median_ms:.1f}", f"{small.slow_ms:.1f}", small.errors
                )
        # LiteLLM would take most of a minute just to open them.
        _print_open_streams([each for each in gateways if each.contender.name != _SLOW_PEER], fresh)


def _in_turns(
    gateways: list[Running], load: Load, rounds: int, seconds: int, beside: Load | None = None
) -> list[tuple[Running, tuple[Result, ...]]]:
    def turn(gateway: Running) -> Result:
        if load.lead_in:
            gateway.measure(load._replace(bodies=load.lead_in), _LEAD_IN_SECONDS)
        slow = gateway.contender.name == _SLOW_PEER and load.connections > _FEW_CONNECTIONS
        return gateway.measure(load, seconds * (_SLOW_TURN if slow else 1), beside)

    # The first round is not counted, where no lead-in warms the gateways to this load.
    results = [list(map(turn, gateways)) for _ in range(rounds + (not load.lead_in))][-rounds:]
    return list(zip(gateways, zip(*results, strict=True), strict=True))


def _print_throughput(gateways: list[Running], load: Load, rounds: int, seconds: int) -> None:
    measured = _in_turns(gateways, load, rounds, seconds)
    ours = measured[0][1]
    for gateway, results in measured:
        usual, rates = Result.of_rounds(results), [result.rate for result in results]
        ratios = [our.rate / rate for our, rate in zip(ours, rates, strict=True) if rate and not usual.errors]
        print_row(
            load.title if results is ours else "",
            gateway.contender.name,
            f"{usual.rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
            f"{statistics.median(ratios):.2f}" if ratios else "failed",
            f"{usual.median_ms:.2f}",
            f"{usual.cpu_ms:.2f}",
            f"{usual.megabytes:.0f}",
            f"{usual.load_core_busy:.0f}%",
            usual.errors,
        )


def _print_open_streams(gateways: list[Running], prompts: list[str]) -> None:
    lasting = SLOW_CHUNKS * SLOW_PAUSE_SECONDS
    load = Load("", _OPEN_STREAMS, [asking("chat", f"{prompt} {SLOWLY}", stream=True) for prompt in prompts])
    figures = (">Streams ended", ">Median s", ">99th percentile", ">CPU ms each", ">MB", ">Errors")
    print_head(f"{_OPEN_STREAMS:,} open streams of {lasting:g} s", *figures)
    seconds = round(3.8 * lasting)
    for gateway in gateways:
        result = gateway.measure(load, seconds)
        durations = (f"{milliseconds / 1000:.2f}" for milliseconds in (result.median_ms, result.slow_ms))
        costs = f"{result.cpu_ms:.1f}", f"{result.megabytes:.0f}"
        print_row(gateway.contender.name, f"{result.answers:,}", *durations, *costs, result.errors)
