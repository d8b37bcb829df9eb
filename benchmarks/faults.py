"""Two replicas under every kind of failure: python -m benchmarks.faults [--requests N]

Upstreams refuse, fail, hang and cut streams; callers leave; a replica is stopped and started; PostgreSQL restarts.
One of the three models never fails before its output begins, so no request has an excuse to. Exits 1 if a check fails.
"""

import argparse
import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import aiohttp
import psutil
import psycopg
import uvloop
import yaml
from aiohttp import web

from models.profile import train_profile
from models.profile_file import save_profile
from tests.support.data import PRICES, made_up_outcomes
from tests.support.gateway import CARROT, bearer, serving
from tests.support.servers import Postgres, Valkey, free_port
from tests.support.upstream import DONE, chunk, completion

_CALLERS = 48
_LIMIT = 60
_BUDGET_PER_REQUEST = 1.5e-5
_PIECE, _PIECES = "The sum is not hard to find. ", 5
_TOKENS_PER_PIECE = 8
_ESTIMATE_TOLERANCE = 0.25
_LEAVING = 0.01


class Upstream:
    """Counts tokens its own way, and remembers what it would bill for each request."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        self.billed: dict[str, list[int]] = {}
        self.faults: Counter[str] = Counter()

    async def answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        fault = self.random.choices(("none", "429", "500", "hang", "cut"), (96, 1, 1, 0.3, 1.7))[0]
        if (body["model"] == "medium" and fault != "cut") or (fault == "cut" and not body["stream"]):
            fault = "none"
        self.faults[fault] += 1
        if fault in ("429", "500"):
            return web.json_response({"error": {"message": "no"}}, status=int(fault), headers={"retry-after-ms": "20"})
        billed = self.billed.setdefault(body["user"], [0, 0])
        prompt_tokens = 4 + round(1.35 * len(body["messages"][0]["content"].split()))
        billed[0] += prompt_tokens
        await asyncio.sleep(600 if fault == "hang" else 0)
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": _PIECES * _TOKENS_PER_PIECE}
        if not body["stream"]:
            billed[1] += usage["completion_tokens"]
            return web.json_response(completion(_PIECE * _PIECES, usage))

        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        piece = f"data: {json.dumps(chunk(content=_PIECE))}\n\n".encode()
        billed[1] += 2 * _TOKENS_PER_PIECE
        await response.write(2 * piece)
        if fault != "cut":
            await asyncio.sleep(600 if body["leaving"] else 0)
            billed[1] += (_PIECES - 2) * _TOKENS_PER_PIECE
            await response.write(
                (_PIECES - 2) * piece + f"data: {json.dumps(chunk('stop', usage))}\n\n".encode() + DONE
            )
        return response


class Run:
    def __init__(self, count: int, folder: Path, stack: ExitStack) -> None:
        self.count, self.folder, self.stack = count, folder, stack
        self.upstream, self.port = Upstream(), free_port()
        self.postgres, valkey = Postgres(), Valkey()
        stack.callback(self.postgres.close)
        stack.callback(valkey.close)
        self.database = self.postgres.new_database()
        outcomes = made_up_outcomes()
        self.prompts = outcomes.prompts
        save_profile(train_profile(outcomes), folder / "team.profile")
        models = [{"name": name, "base_url": f"http://127.0.0.1:{self.port}"} for name in PRICES]
        settings = {
            "models": models,
            "profile": "team.profile",
            "database_url": self.database,
            "valkey_url": valkey.url,
        }
        (folder / "carrot.yaml").write_text(yaml.safe_dump(settings | {"limits": {"first_output_seconds": 2}}))
        self.replicas = [self.start_replica(name) for name in "ab"]
        self.in_service = list(self.replicas)
        self.budget = _BUDGET_PER_REQUEST * count
        self.keys = {
            "free": self.replicas[0].new_key("free", requests_per_minute=10**7),
            "budgeted": self.replicas[0].new_key("budgeted", budget=self.budget),
        }
        self.replicas[1].new_key("unused")
        self.ends: Counter[str] = Counter()
        self.numbers: dict[str, str] = {}
        self.memory: list[float] = []

    def start_replica(self, name: str) -> Any:
        command = [CARROT, "serve", "--config", self.folder / "carrot.yaml"]
        environment = {"CARROT_API_KEY": "operators", "CARROT_STATE_DIR": str(self.folder / name)}
        return self.stack.enter_context(serving(command, self.folder / f"{name}.log", **environment))

    async def send(self, session: aiohttp.ClientSession, number: int) -> None:
        chance = random.Random(number)
        stream, key = chance.random() < 0.5, "budgeted" if chance.random() < 0.1 else "free"
        leaving = stream and chance.random() < 2 * _LEAVING
        body = {
            "model": f"auto:{chance.choice((0, 0.5, 1))}",
            "stream": stream,
            "max_tokens": _LIMIT,
            "user": str(number),
        }
        body |= {"messages": [{"role": "user", "content": chance.choice(self.prompts)}], "leaving": leaving}
        try:
            url = f"{chance.choice(self.in_service).url}/v1/chat/completions"
            async with session.post(url, json=body, headers=self.keys[key]) as response:
                self.numbers[response.headers.get("x-carrot-request-id", "")] = str(number)
                if response.status != 200:
                    code = (await response.json())["error"]["code"]
                    tried = response.headers.get("x-carrot-failed", "")
                    # Near its end, the budget may bear only a cheaper model than the sound one, and that may fail.
                    for_budget = code.startswith(("budget", "insufficient")) or "medium=over_budget" in tried
                    end = f"refused: {code}" if key == "budgeted" and for_budget else f"FAILED: {code} after {tried}"
                elif leaving:
                    await response.content.readany()
                    end = "caller left"
                else:
                    end = "cut after output began" if b'"error"' in await response.read() else "answered"
        except aiohttp.ClientError as error:
            end = f"FAILED: {type(error).__name__}"
        self.ends[end] += 1

    async def trouble(self) -> None:
        for tenth in range(1, 11):
            while self.ends.total() < tenth * self.count // 10:
                await asyncio.sleep(0.1)
            self.memory.append(psutil.Process(self.replicas[0].process.pid).memory_info().rss / 1e6)
            if tenth == 2:
                await asyncio.to_thread(self.postgres.stop)
                await asyncio.sleep(5)
                await asyncio.to_thread(self.postgres.start)
            elif tenth == 4:
                # As a load balancer would: no new requests, then SIGTERM with others still open.
                self.in_service.remove(self.replicas[1])
                await asyncio.sleep(0.3)
                self.replicas[1].process.terminate()
                await asyncio.to_thread(self.replicas[1].process.wait)
                self.in_service.append(await asyncio.to_thread(self.start_replica, "b"))

    async def drive(self) -> None:
        app = web.Application()
        app.router.add_post("/chat/completions", self.upstream.answer)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        numbers = iter(range(self.count))

        async def caller() -> None:
            for number in numbers:
                await self.send(session, number)

        async with aiohttp.ClientSession() as session:
            await asyncio.gather(self.trouble(), *(caller() for _ in range(_CALLERS)))
        await asyncio.sleep(2)
        for replica in self.in_service:
            await asyncio.to_thread(replica.http.get, "/v1/requests", headers=bearer("operators"))
        await runner.cleanup()

    def checks(self) -> dict[str, bool]:
        with psycopg.connect(self.database) as connection:
            rows = connection.execute(
                "SELECT id, key, input_tokens, output_tokens, estimated, cost FROM ledger"
            ).fetchall()
            [(settled, held)] = connection.execute("SELECT sum(settled), sum(held) FROM spend").fetchall()
        pairs = [
            (row[4], list(row[2:4]), self.upstream.billed.get(self.numbers.get(row[0], ""), [0, 0])) for row in rows
        ]
        wrong = sum(ours != theirs for estimated, ours, theirs in pairs if not estimated)
        guessed, true = (sum(sum(pair[side]) for pair in pairs if pair[0]) for side in (1, 2))
        error = guessed / true - 1
        estimates = sum(row[4] for row in rows)
        charged = sum(row[5] for row in rows if row[1] == "budgeted")
        failed = sum(count for end, count in self.ends.items() if end.startswith("FAILED"))
        middle, last = max(self.memory[4:7]), max(self.memory[7:])
        return {
            f"{failed} requests failed that a healthy model could have answered": failed == 0,
            f"{len(rows):,} ledger rows for {self.count:,} requests": len(rows) == self.count,
            f"{wrong} of {len(rows) - estimates:,} rows differ from the usage that upstreams reported": wrong == 0,
            f"{estimates:,} estimated rows are off by {error:+.1%} in tokens": abs(error) < _ESTIMATE_TOLERANCE,
            f"${charged:.4f} of the ${self.budget:g} budget spent": charged <= self.budget,
            "the budget's account equals its ledger rows, with nothing held": abs(settled - charged) + abs(held) < 1e-9,
            f"a replica's memory at each tenth: {', '.join(f'{mb:.0f}' for mb in self.memory)} MB": last
            < 1.05 * middle,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        run, started = Run(parser.parse_args().requests, Path(folder), stack), time.monotonic()
        uvloop.run(run.drive())
        print(
            f"{time.monotonic() - started:.0f} s. Upstream faults: {dict(run.upstream.faults)}. "
            f"Requests: {dict(run.ends)}."
        )
        checks = run.checks()
    for claim, holds in checks.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
