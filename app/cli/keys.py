"""`carrot keys`."""

from pathlib import Path
from typing import Any

import msgspec
from pydantic import ValidationError

from app.cli.terminal import print_table
from app.keys.policy import Policy
from app.storage.database import open_database
from app.storage.ids import day_of
from app.storage.keys import create_key, describe, read_keys, revoke_key
from config.errors import InputError, describe_invalid
from config.loading import load_settings


def create(config: Path, name: str, as_json: bool, **permissions: Any) -> None:
    settings = load_settings(config)
    try:
        policy = Policy(**permissions)
    except ValidationError as error:
        raise InputError(describe_invalid(error)) from None
    policy.check_models(settings.models)
    key = create_key(open_database(settings), name, policy)
    if as_json:
        print(msgspec.json.encode({"key": key, "name": name, **policy.model_dump()}).decode())
    else:
        print(f"{key}\n\nIt is shown only now. From here on, every caller of this gateway needs a key.")


def show(config: Path, as_json: bool) -> None:
    keys = read_keys(open_database(load_settings(config))).values()
    if as_json:
        print(msgspec.json.encode(list(map(describe, keys))).decode())
        return
    rows = (
        (
            key.name,
            day_of(key.created),
            day_of(key.revoked) if key.revoked else "",
            "" if key.policy.budget is None else f"{key.spent:.4f} of {key.policy.budget:g} this {key.policy.period}",
            ", ".join(
                f"{k}={v}"
                for k, v in key.policy.model_dump(exclude_defaults=True, exclude={"budget", "period"}).items()
            ),
        )
        for key in keys
    )
    print_table(("name", "created", "revoked", ">spent ($)", "settings"), rows)


def revoke(config: Path, name: str) -> None:
    revoke_key(open_database(load_settings(config)), name)
    print(f"Revoked {name}.")
