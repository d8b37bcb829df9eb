"""Routed throughput beside Portkey's and LiteLLM's pass-through: python -m benchmarks.speed DATA_ROOT

Needs Linux, two cores, wrk, npm, ip and unshare. The gateways share one core and take turns; the upstream and the
load generator have the other. All run in a network namespace of their own, since Portkey listens on every interface.
"""

import argparse
import base64
import json
import os
import pickle
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
import psutil

from benchmarks.speed import contenders
from benchmarks.speed.contenders import UPSTREAM_PORT, Contender
from benchmarks.speed.upstream import STREAM_CHUNKS
from models.outcomes.loading import load_outcomes

_FOLDER = Path(".cache/speed").resolve()
_LOAD_CORE, _GATEWAY_CORE = sorted(os.sched_getaffinity(0))[:2]


class Load(NamedTuple):
    title: str
    connections: int
    bodies: list[dict[str, Any]]


def loads(prompts: list[str]) -> list[Load]:
    def chat(content: Any, **more: Any) -> dict[str, Any]:
        return {"messages": [{"role": "user", "content": content}], **more}

    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(prompts[:281])]
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "pattern", "text")}}
    tools = [
        {"type": "function", "function": {"name": f"tool_{index}", "description": text[:200], "parameters": schema}}
        for index, text in enumerate(prompts[:40])
    ]
    image = "data:image/png;base64," + base64.b64encode(random.Random(0).randbytes(3_750_000)).decode()
    return [
        Load("plain, 64 connections", 64, [chat(prompt) for prompt in prompts]),
        Load("plain, 1 connection", 1, [chat(prompt) for prompt in prompts]),
        Load(
            f"streamed, {STREAM_CHUNKS} chunks, 16 connections", 16, [chat(prompt, stream=True) for prompt in prompts]
        ),
        Load("200 kB history with 40 tools, 4 connections", 4, [{"messages": turns, "tools": tools}]),
        Load("5 MB image, 1 connection", 1, [chat([{"type": "image_url", "image_url": {"url": image}}])]),
    ]


@contextmanager
def started(contender: Contender, core: int) -> Iterator[tuple[psutil.Process, float]]:
    """Yield the process, and the seconds from its launch to its first answer."""
    launched = time.perf_counter()
    command = ["taskset", "-c", str(core), *contender.command]
    with (_FOLDER / f"{contender.port}.log").open("w") as log:
        process = psutil.Popen(command, env=os.environ | contender.environment, stdout=log, stderr=log)
    try:
        with httpx.Client(headers=contender.headers, timeout=60, verify=False) as client:
            body = {"model": contender.model, "messages": [{"role": "user", "content": "Hello"}]}
            while True:
                if process.poll() is not None:
                    sys.exit(f"{contender.name} stopped; see {log.name}")
                with suppress(httpx.TransportError):
                    client.post(_url(contender), json=body).raise_for_status()
                    break
                time.sleep(0.02)
        yield process, time.perf_counter() - launched
    finally:
        process.kill()
        process.wait()


def measure(contender: Contender, process: psutil.Process, load: Load, seconds: int, offset: int) -> dict[str, float]:
    bodies = _FOLDER / "bodies.jsonl"
    bodies.write_text("\n".join(json.dumps({"model": contender.model} | body) for body in load.bodies))
    headers = {"content-type": "application/json"} | contender.headers
    command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s", "--timeout", "30s"]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    command += ["-s", str(Path(__file__).with_name("load.lua")), _url(contender), "--", str(bodies), str(offset)]
    cpu = sum(process.cpu_times()[:2])
    result = json.loads(subprocess.check_output(command).splitlines()[-1])
    cpu = sum(process.cpu_times()[:2]) - cpu
    # Requests still in flight must not take from the next gateway's turn.
    while process.cpu_percent(0.2) > 10:
        pass
    return result | {
        "rate": (result["requests"] - result["errors"]) / result["seconds"],
        "cpu_ms": 1000 * cpu / max(1, result["requests"]),
    }


def compare(gateways: list[Contender], prompts: list[str], rounds: int, seconds: int, most_loads: int) -> None:
    os.sched_setaffinity(0, {_LOAD_CORE})
    upstream = Contender(
        "upstream", UPSTREAM_PORT, [sys.executable, "-m", "benchmarks.speed.upstream", str(UPSTREAM_PORT)]
    )
    all_loads = loads(prompts)[:most_loads]
    with ExitStack() as stack:
        bare = measure(upstream, stack.enter_context(started(upstream, _LOAD_CORE))[0], all_loads[0], 2, 0)
        print(f"The load generator and the upstream alone reach {bare['rate']:,.0f} requests/s.\n")
        running = [stack.enter_context(started(gateway, _GATEWAY_CORE)) for gateway in gateways]
        print("| Load | Gateway | Requests/s (range) | Carrot's ratio | Median ms | CPU ms each | Errors | Memory MB |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        for load in all_loads:
            # The first round warms up and is not counted.
            results = [
                [
                    measure(gateway, process, load, seconds, turn * len(prompts) // (rounds + 1))
                    for gateway, (process, _) in zip(gateways, running, strict=True)
                ]
                for turn in range(rounds + 1)
            ][1:]
            ours = statistics.median(turn[0]["rate"] for turn in results)
            for gateway, (process, _), turns in zip(gateways, running, zip(*results, strict=True), strict=True):
                rates = [turn["rate"] for turn in turns]
                rate, median, cpu = (
                    statistics.median(t[key] for t in turns) for key in ("rate", "median_ms", "cpu_ms")
                )
                ratio = f"{ours / rate:.2f}" if rate > 0 else "failed"
                print(
                    f"| {load.title} | {gateway.name} | {rate:,.0f} ({min(rates):,.0f} to {max(rates):,.0f}) "
                    f"| {ratio} | {median:.2f} | {cpu:.2f} | {sum(t['errors'] for t in turns)} "
                    f"| {process.memory_info().rss / 1e6:.0f} |",
                    flush=True,
                )
        starts = (f"{gateway.name} {took:.2f} s" for gateway, (_, took) in zip(gateways, running, strict=True))
        print(f"\nFrom launch to first answer: {'; '.join(starts)}.")


def _url(contender: Contender) -> str:
    return f"http://127.0.0.1:{contender.port}/v1/chat/completions"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path, help="the folder that holds mmlu-pro")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=4)
    parser.add_argument("--loads", type=int, default=5, help="run only the first few loads")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.isolated:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        compare(*pickle.load(sys.stdin.buffer), options.rounds, options.seconds, options.loads)
        return

    _FOLDER.mkdir(parents=True, exist_ok=True)
    outcomes = load_outcomes(options.data_root / "mmlu-pro")
    rows = np.random.default_rng(0).permutation(len(outcomes))
    trained, unseen = (outcomes.take(half) for half in np.array_split(rows, 2))
    gateways = [contenders.carrot(_FOLDER, trained), contenders.portkey(_FOLDER), contenders.litellm(_FOLDER)]
    command = [
        "unshare",
        "--net",
        "--map-root-user",
        sys.executable,
        "-m",
        "benchmarks.speed",
        *sys.argv[1:],
        "--isolated",
    ]
    sys.exit(subprocess.run(command, input=pickle.dumps((gateways, unseen.prompts))).returncode)


if __name__ == "__main__":
    main()
