"""Stream mmlu-pro through a real gateway, with feedback on the chosen model only: python -m benchmarks.replay DATA_ROOT

The gateway starts from tiers alone, on a starter that is fitted without mmlu-pro. A stand-in upstream replays each
model's recorded token counts, and its recorded score is sent as feedback.
"""

import argparse
import asyncio
import os
import socket
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import numpy as np
import yaml
from aiohttp import web

from app.report import charts
from app.report.figures import per_thousand, points
from app.report.page import render_chart
from benchmarks.routing import table
from benchmarks.starter import route_by_tier
from models.arrays import Floats, Integers
from models.outcomes.dataset import Outcomes
from models.outcomes.loading import load_outcomes
from models.profile_file import save_profile
from models.starter.build import SOURCES, build_starter
from models.starter.tiers import TIER_OF
from routers.evaluation.fold import WEIGHTS
from routers.evaluation.metrics import Curve, upper_hull
from routers.evaluation.scoring import Interval, Results, results_of

_EXPLORING = {"explore_share": 0.05, "daily_cap": 100}
# Learning runs beside the traffic, so the replay must not outrun it by more than real feedback would.
_REQUESTS_PER_SECOND, _IN_FLIGHT = 120, 4
_FALTERING_MODEL, _FALTERS, _RECOVERS = "gemini-1.5-pro-002", 3000, 5500
_DRIFT_REQUESTS = 9000
_WINDOW = 1500

Grade = Callable[[int, int], float]


class Run(NamedTuple):
    name: str
    choices: Integers


async def replay(outcomes: Outcomes, starter: Path, learning: dict[str, Any], grade: Grade) -> Integers:
    async def answer(request: web.Request) -> web.Response:
        body = await request.json()
        row, column = int(body["user"]), outcomes.models.index(body["model"])
        usage = {
            "prompt_tokens": outcomes.input_tokens[row, column],
            "completion_tokens": outcomes.output_tokens[row, column],
        }
        return web.json_response({"choices": [{"message": {"content": "."}, "finish_reason": "stop"}], "usage": usage})

    upstream = web.Application()
    upstream.router.add_post("/chat/completions", answer)
    runner = web.AppRunner(upstream, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    with tempfile.TemporaryDirectory() as folder:
        models = [
            {"name": name, "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}", "tier": TIER_OF[name]}
            | {"input_per_mtok": price.input, "output_per_mtok": price.output, "context_window": 100_000}
            for name, price in zip(outcomes.models, outcomes.prices, strict=True)
        ]
        config = Path(folder, "carrot.yaml")
        config.write_text(yaml.safe_dump({"profile": str(starter), "models": models, "learning": learning}))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CARROT_")}
        gateway = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("carrot"), "serve", "--config", config, "--port", str(port)),
            env=environment | {"CARROT_STATE_DIR": folder},
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            assert gateway.stderr
            while b"serving on" not in (line := await gateway.stderr.readline()):
                assert line, "the gateway did not start"
            return await _send(outcomes, f"http://127.0.0.1:{port}", grade)
        finally:
            gateway.terminate()
            print((await gateway.communicate())[1].decode(), end="", file=sys.stderr)
            await runner.cleanup()


async def _send(outcomes: Outcomes, url: str, grade: Grade) -> Integers:
    choices, rows = np.zeros(len(outcomes), int), iter(range(len(outcomes)))
    clock = asyncio.get_running_loop().time
    started = clock()

    async def send(session: aiohttp.ClientSession) -> None:
        for row in rows:
            await asyncio.sleep(started + row / _REQUESTS_PER_SECOND - clock())
            body = {"model": "auto", "messages": [{"role": "user", "content": outcomes.prompts[row]}], "user": str(row)}
            async with session.post("/v1/chat/completions", json=body) as response:
                choices[row] = outcomes.models.index((await response.json())["model"])
            feedback = {"request_id": response.headers["x-carrot-request-id"], "score": grade(row, choices[row])}
            async with session.post("/v1/feedback", json=feedback) as response:
                await response.read()

    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        await asyncio.gather(*(send(session) for _ in range(_IN_FLIGHT)))
    return choices


def bandit(outcomes: Outcomes, mean_cost: float) -> Integers:
    """Thompson sampling that ignores the prompt, and adjusts its price of quality to spend `mean_cost` a request."""
    random = np.random.default_rng(0)
    costs = outcomes.costs
    wins, plays, spent = np.zeros((3, len(outcomes.models)))
    choices, price = np.zeros(len(outcomes), int), 0.0
    for row in range(len(outcomes)):
        worth = random.beta(1 + wins, 1 + plays - wins) - price * spent / np.maximum(plays, 1) / mean_cost
        model = choices[row] = worth.argmax()
        wins[model] += outcomes.scores[row, model]
        plays[model] += 1
        spent[model] += costs[row, model]
        price = max(0.0, price + 0.0005 * (costs[row, model] / mean_cost - 1))
    return choices


def margin(outcomes: Outcomes, ours: Integers, theirs: Integers, rows: slice) -> str:
    """Our score less the best that any mix of their runs (one in each row) reaches at our cost."""
    both = results_of(outcomes, np.vstack([ours, theirs]))
    part = Results(both.costs[:, rows], both.scores[:, rows])
    curves = part.resampled(np.arange(part.costs.shape[1]))
    gains = [s[0] - np.interp(c[0], *upper_hull(Curve(c[1:], s[1:]))) for c, s in curves]
    return points(*Interval.reflected(100 * np.array(gains)))


def over_time(title: str, series: dict[str, Floats], scale: float, window: int, path: Path) -> None:
    means = {
        name: scale * np.convolve(values, np.ones(window) / window, "valid")[::50] for name, values in series.items()
    }
    count = max(map(len, series.values()))
    path.write_text(render_chart(charts.line_chart(title, "Requests", window + 50 * np.arange(count), means)))


def report_learning(outcomes: Outcomes, runs: list[Run], frozen: Integers, plots: Path | None) -> None:
    late = slice(2 * len(outcomes) // 3, None)
    rows, shown = [], list(runs)
    for name, choices in runs:
        own = results_of(outcomes, choices[None])
        bandits = np.array([bandit(outcomes, float(own.costs.mean()) * factor) for factor in (0.5, 0.8, 1, 1.25, 2)])
        if len(shown) == len(runs):
            nearest = np.abs(results_of(outcomes, frozen).curve().costs - own.costs.mean()).argmin()
            shown += [Run(f"frozen, weight {WEIGHTS[nearest]:g}", frozen[nearest]), Run("bandit", bandits[2])]
        for part, span in (("whole run", slice(None)), ("last third", late)):
            figures = [f"{100 * own.scores[0, span].mean():.1f}", per_thousand(own.costs[0, span].mean())]
            rows.append(
                [f"{name}, {part}", *figures, *(margin(outcomes, choices, other, span) for other in (frozen, bandits))]
            )
    table("Learning from tiers", ["", "Score", "$ per 1,000", "Over frozen", "Over the bandit"], rows)
    if plots:
        results = results_of(outcomes, np.array([run.choices for run in shown]))
        names = [run.name for run in shown]
        over_time("Mean score", dict(zip(names, results.scores, strict=True)), 100, _WINDOW, plots / "replay-score.svg")
        over_time(
            "Dollars per 1,000 requests",
            dict(zip(names, results.costs, strict=True)),
            1000,
            _WINDOW,
            plots / "replay-cost.svg",
        )


def report_drift(runs: list[Run], column: int) -> None:
    rows = []
    for name, choices in runs:
        used = choices == column
        before = used[_FALTERS - 1000 : _FALTERS].mean()
        share = np.convolve(used, np.ones(100) / 100)[: len(used)]
        left = _FALTERS + int((share[_FALTERS:] < before / 4).argmax())
        spans = (slice(left, _RECOVERS), slice(-1500, None))
        rows.append(
            [name, f"{before:.0%}", str(used[_FALTERS:left].sum()), *(f"{used[span].mean():.0%}" for span in spans)]
        )
    header = ["", "Share before", "Its answers until under a quarter of that", "Share while halved", "Share at the end"]
    table(
        f"{_FALTERING_MODEL} scores half from request {_FALTERS:,} to {_RECOVERS:,} of {_DRIFT_REQUESTS:,}",
        header,
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="the order of the prompts")
    parser.add_argument("--plots", type=Path, help="a folder for the two charts")
    options = parser.parse_args()
    outcomes = load_outcomes(options.data_root / "mmlu-pro")
    outcomes = outcomes.take(np.random.default_rng(options.seed).permutation(len(outcomes)))
    starter = build_starter([load_outcomes(options.data_root / name) for name in SOURCES if name != "mmlu-pro"])
    column = outcomes.models.index(_FALTERING_MODEL)

    def recorded(row: int, model: int) -> float:
        return float(outcomes.scores[row, model])

    def faltering(row: int, model: int) -> float:
        return recorded(row, model) / (2 if model == column and _FALTERS <= row < _RECOVERS else 1)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "starter.profile")
        save_profile(starter, path)

        async def both_settings(stream: Outcomes, grade: Grade) -> list[Run]:
            settings = {"exploring 5%": _EXPLORING, "default settings": {}}
            return [Run(name, await replay(stream, path, learning, grade)) for name, learning in settings.items()]

        frozen = route_by_tier(starter, outcomes).choices
        report_learning(outcomes, asyncio.run(both_settings(outcomes, recorded)), frozen, options.plots)
        report_drift(asyncio.run(both_settings(outcomes.take(np.arange(_DRIFT_REQUESTS)), faltering)), column)


if __name__ == "__main__":
    main()
