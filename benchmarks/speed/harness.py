"""Start a gateway on its core, and put load on it from the other."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import msgspec
import psutil

from benchmarks.speed.contenders import FOLDER, Contender
from benchmarks.speed.upstream import LAST_WORD

LOAD_CORE, GATEWAY_CORE = sorted(os.sched_getaffinity(0))[:2]


class Load(NamedTuple):
    title: str
    connections: int
    bodies: list[dict[str, Any]]
    path: str = "chat/completions"
    # An answer without this is an error.
    expected: str = LAST_WORD
    # Other bodies to send just before each turn, uncounted.
    lead_in: list[dict[str, Any]] | None = None


class Result(NamedTuple):
    answers: int
    rate: float
    median_ms: float
    # The 99th percentile.
    slow_ms: float
    cpu_ms: float
    megabytes: float
    load_core_busy: float
    errors: int

    @classmethod
    def of_rounds(cls, rounds: Sequence["Result"]) -> "Result":
        medians = cls._make(map(statistics.median, zip(*rounds, strict=True)))
        return medians._replace(errors=sum(each.errors for each in rounds))


@dataclass
class Running:
    contender: Contender
    process: psutil.Process
    url: str
    # From launch to the first answer.
    start_seconds: float
    # By the number of bodies in a load. Loads on the same prompts go on where the last one stopped.
    sent: Counter[int] = field(default_factory=Counter)

    def measure(self, load: Load, seconds: int, beside: Load | None = None) -> Result:
        """With `beside`, that load runs at the same time."""
        commands = [self._wrk(each, seconds, number) for number, each in enumerate(filter(None, (load, beside)))]
        cpu = sum(self.process.cpu_times()[:2])
        runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        time.sleep(0.2 * seconds)
        psutil.cpu_percent(percpu=True)
        time.sleep(0.7 * seconds)
        busy, memory = psutil.cpu_percent(percpu=True)[LOAD_CORE], self.process.memory_info().rss
        result, *_ = [json.loads(run.communicate()[0].splitlines()[-1]) for run in runs]
        cpu = sum(self.process.cpu_times()[:2]) - cpu
        # Requests still in flight must not take from the next turn.
        while self.process.cpu_percent(0.2) > 10:
            pass
        self.sent[len(load.bodies)] += result["answers"] + load.connections
        cpu_ms = 1000 * cpu / seconds / (result["rate"] or math.nan)
        return Result(**result, cpu_ms=cpu_ms, megabytes=memory / 1e6, load_core_busy=busy)

    def _wrk(self, load: Load, seconds: int, number: int) -> list[str | Path]:
        bodies = FOLDER / f"bodies-{number}.jsonl"
        model = {"model": self.contender.model}
        bodies.write_bytes(msgspec.json.Encoder().encode_lines(model | body for body in load.bodies))
        headers = {"content-type": "application/json"} | self.contender.headers
        command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s", "--timeout", "60s"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        script = ["-s", Path(__file__).with_name("load.lua"), f"{self.url}/{load.path}"]
        return [*command, *script, "--", bodies, str(self.sent[len(load.bodies)]), load.expected, str(load.connections)]


@contextmanager
def started(contender: Contender, core: int = GATEWAY_CORE) -> Iterator[Running]:
    log = FOLDER / f"{contender.name}.log"
    body = {"model": contender.model, "messages": [{"role": "user", "content": "Hello"}]}
    with httpx.Client(headers=contender.headers, timeout=60, trust_env=False) as client, log.open("w") as output:
        launched = time.perf_counter()
        command = ["taskset", "-c", str(core), *contender.command]
        process = psutil.Popen(command, env=os.environ | contender.environment, stdout=output, stderr=output)
        try:
            # TensorZero chooses its own port.
            while not (ports := [c.laddr.port for c in process.net_connections("tcp") if c.status == "LISTEN"]):
                if process.poll() is not None:
                    sys.exit(f"{contender.name} stopped; see {log}")
                time.sleep(0.02)
            url = f"http://127.0.0.1:{ports[0]}{contender.root}"
            client.post(f"{url}/chat/completions", json=body).raise_for_status()
            yield Running(contender, process, url, time.perf_counter() - launched)
        finally:
            process.kill()
            process.wait()


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles: str) -> None:
    """A title that begins with > heads a column of figures."""
    print()
    print_row(*(title.removeprefix(">") for title in titles))
    print("|" + "".join("--:|" if title.startswith(">") else "---|" for title in titles))
