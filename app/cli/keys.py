"""`carrot keys`."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec

from app.cli.terminal import print_table
from app.storage.database import open_database
from app.storage.keys import create_key, list_keys, revoke_key
from config.loading import load_settings


def create(config: Path, name: str, trusted: bool, as_json: bool) -> None:
    key = create_key(open_database(load_settings(config)), name, trusted)
    if as_json:
        print(msgspec.json.encode({"key": key, "name": name, "trusted": trusted}).decode())
    else:
        print(f"{key}\n\nIt is shown only now. From here on, every caller of this gateway needs a key.")


def show(config: Path) -> None:
    rows = (
        (
            key.name,
            f"{datetime.fromtimestamp(key.created, UTC):%Y-%m-%d}",
            "yes" if key.trusted else "",
            "yes" if key.revoked else "",
        )
        for key in list_keys(open_database(load_settings(config)))
    )
    print_table(("name", "created", "trusted", "revoked"), rows)


def revoke(config: Path, name: str) -> None:
    revoke_key(open_database(load_settings(config)), name)
    print(f"Revoked {name}.")
