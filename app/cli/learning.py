"""`carrot learning`: see and steer what the gateway learns from traffic."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import Engine

from app.cli.terminal import print_table
from app.keys.policy import OPERATOR
from app.learning.lessons import SHARED, Lessons
from app.storage import allowance
from app.storage.answers import forget_caller, observed_choices
from app.storage.database import open_database
from app.storage.keys import read_keys
from app.storage.versions import discard_versions
from app.upstreams.deployment import build_router, resolve_deployments
from config.errors import InputError
from config.loading import load_settings
from models.learning.correction import Correction
from models.profile_file import load_profile
from routers.router import KNOWN_EVIDENCE, Router

# Below this share of the traffic, a model's mean quality on all of it is not known.
_KNOWN_SHARE = 0.9


def _open(config: Path) -> tuple[Engine, Router, Lessons]:
    settings = load_settings(config)
    profile = load_profile(settings.profile)
    engine, router = open_database(settings), build_router(resolve_deployments(settings, profile.description), profile)
    return engine, router, Lessons(engine, router)


def status(config: Path, as_json: bool) -> None:
    engine, router, lessons = _open(config)
    state = lessons.versions.state()
    shown: dict[str, Any] = {
        "version": state.live_version,
        "versions": list(lessons.versions.history()),
        "paused": state.paused,
        "spent_today": allowance.spent(engine, allowance.today()),
        "models": _models(router, lessons, lessons.corrections(state).get(SHARED, Correction())),
        "observed": [row._asdict() for row in observed_choices(engine)],
    }
    if as_json:
        print(msgspec.json.encode(shown).decode())
        return
    paused = " Refits are paused: `carrot learning resume`." if state.paused else ""
    print(
        f"Version {state.live_version} is live.{paused} Exploring and judging cost ${shown['spent_today']:.4f} today.\n"
    )
    print_table(
        ("model", ">answers", ">graded", ">traffic with evidence", ">quality on all traffic", ">recent shift"),
        (
            (
                each["model"],
                f"{each['answers']:,}",
                f"{each['graded']:,}",
                f"{each['evidence_share']:.0%}",
                "unknown" if each["quality"] is None else f"{each['quality']:.3f}",
                f"{each['shift']:+.2f}" if each["shift"] else "",
            )
            for each in shown["models"]
        ),
    )
    if shown["observed"]:
        print("\nObserved requests. The last two columns are predictions, in dollars.\n")
        print_table(
            ("served by", "would have chosen", ">requests", ">cost", ">predicted", ">with routing"),
            (
                (
                    row["model"],
                    row["would_choose"],
                    f"{row['requests']:,}",
                    *(
                        "unknown" if row[name] is None else f"{row[name]:.4f}"
                        for name in ("cost", "predicted_cost", "would_cost")
                    ),
                )
                for row in shown["observed"]
            ),
        )


def _models(router: Router, lessons: Lessons, correction: Correction) -> list[dict[str, Any]]:
    seen = lessons.shared_observations()
    shares = qualities = np.zeros(len(router.pool))
    if len(seen.models) and correction.quality:
        quality, _, evidence, _ = correction(seen.vectors, seen.quality, seen.output_tokens)
        shares, qualities = (np.asarray(evidence) >= KNOWN_EVIDENCE).mean(axis=0), quality.mean(axis=0)
    return [
        {
            "model": model.name,
            "answers": int((seen.models == column).sum()),
            "graded": int((~np.isnan(seen.scores[seen.models == column])).sum()),
            "evidence_share": float(shares[column]),
            "quality": float(qualities[column]) if shares[column] >= _KNOWN_SHARE else None,
            "shift": 0.0 if correction.shifts is None else float(correction.shifts[column]),
        }
        for column, model in enumerate(router.pool)
    ]


def roll_back(config: Path, version: int | None) -> None:
    version = _open(config)[2].versions.roll_back(version)
    print(f"Version {version} is live, and refits are paused until `carrot learning resume`.")


def resume(config: Path) -> None:
    _open(config)[2].versions.resume()
    print("Refits are on.")


def forget(config: Path, name: str) -> None:
    engine = open_database(load_settings(config))
    if name not in (OPERATOR, *(key.name for key in read_keys(engine).values())):
        raise InputError(f"there is no key named {name!r}; requests without one are stored under {OPERATOR!r}")
    deleted = forget_caller(engine, name)
    discard_versions(engine)
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:  # the write-ahead log still holds the deleted rows
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    print(f"Deleted {deleted:,} stored answers and every fitted version. A running gateway refits from what remains.")
