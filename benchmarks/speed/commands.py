"""Each command and the page, on small and large inputs."""

import os
import random
import shutil
import statistics
import time
from pathlib import Path

import httpx
import msgspec
from sqlalchemy import Engine

from app.storage.answers import add_answers
from app.storage.database import open_database
from app.storage.ids import day_of, id_at
from app.storage.ledger import add_rows, latest_rows
from app.storage.schema import answers, ledger
from benchmarks.speed import contenders
from benchmarks.speed.contenders import CARROT, CONFIG, FOLDER, PROFILE
from benchmarks.speed.harness import GATEWAY_CORE, print_head, print_row, started
from benchmarks.timing import time_command
from config.loading import load_settings

_LEDGER_DAYS, _LEDGER_KEYS, _GRADED_ONE_IN = 29, 20, 50
_ROWS_AT_ONCE = 1000


def time_commands(data_root: Path, prompts: list[str]) -> None:
    contenders.configure_carrot()
    models = [model.name for model in load_settings(CONFIG).models]
    print_head("Command", "Input", ">Seconds", ">MB")
    _time("", "--help")
    _time("one prompt", "route", "--profile", PROFILE, prompts[0])
    for count in (100, 40_000):
        _time(f"{count:,} prompts", "route", "--prompts", _file_of(prompts[:count]), "--profile", PROFILE, "--json")
    for name in ("zeroeval", "open-llm-lb-v2"):
        _time(name, "train", data_root / name, "--out", FOLDER / "trained.profile")
        _time(name, "eval", data_root / name, "--report", FOLDER / "report.html")
    for count in (20, 2000):
        shutil.rmtree(FOLDER / "collected", ignore_errors=True)
        options = ["--config", CONFIG, "--out", FOLDER / "collected", "--yes", *(f"--model={m}" for m in models[:3])]
        _time(f"{count:,} prompts, 3 models", "collect", _file_of(prompts[:count]), *options, "--grader", "exact")
    for count in (1000, 1_000_000):
        contenders.configure_carrot()
        contender = contenders.carrot("--admin")
        with started(contender) as gateway:
            httpx.get(f"{gateway.url}/requests", headers=contender.headers, trust_env=False)  # stores its first row
        _fill_ledger(open_database(load_settings(CONFIG)), count, models)
        rows = f"{count:,} ledger rows"
        _time(rows, "report", "--config", CONFIG)
        with started(contender) as gateway, httpx.Client(headers=contender.headers, trust_env=False) as client:
            print_row("`serve`, to its first answer", rows, f"{gateway.start_seconds:.2f}", "")
            seconds = statistics.median(_load_page(client, gateway.url) for _ in range(3))
            print_row("the page's figures", rows, f"{seconds:.2f}", "")


def _time(given: str, *arguments: str | Path) -> None:
    seconds, megabytes = time_command("taskset", "-c", str(GATEWAY_CORE), CARROT, *arguments)
    print_row(f"`{arguments[0]}`", given, f"{seconds:.2f}", f"{megabytes:.0f}")


def _file_of(prompts: list[str]) -> Path:
    path = FOLDER / "prompts.jsonl"
    path.write_bytes(msgspec.json.Encoder().encode_lines({"prompt": prompt, "answer": "word"} for prompt in prompts))
    return path


def _load_page(client: httpx.Client, url: str) -> float:
    began = time.perf_counter()
    for path in ("overview?days=30", "requests?limit=25"):
        client.get(f"{url}/{path}", timeout=120).raise_for_status()
    return time.perf_counter() - began


def _fill_ledger(engine: Engine, count: int, models: list[str]) -> None:
    """Spread copies of the ledger's one real row over days, keys and models, and grade some."""
    real = latest_rows(engine, None, "req_g", 1)[0]._asdict()
    row = {name: real[name] for name in ledger.c.keys()}  # noqa: SIM118 (iterating gives columns)
    answer = {column.name: column.type.python_type() for column in answers.c if not column.nullable}
    choose, now = random.Random(0).choice, time.time()
    for start in range(0, count, _ROWS_AT_ONCE):
        rows = [
            row
            | {"id": id_at(moment) + os.urandom(10).hex(), "day": day_of(moment)}
            | {"key": f"team-{choose(range(_LEDGER_KEYS))}", "model": choose(models)}
            for moment in (now - 86_400 * _LEDGER_DAYS * (1 - n / count) for n in range(start, start + _ROWS_AT_ONCE))
        ]
        add_rows(engine, rows)
        add_answers(engine, [answer | {"id": each["id"], "score": 1, "graded": now} for each in rows[::_GRADED_ONE_IN]])
