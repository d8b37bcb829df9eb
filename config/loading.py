"""Read a configuration file, and the keys that it names."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from config.errors import InputError, describe_invalid
from config.settings import Settings

_SQLITE = "sqlite:///"


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, so a forgotten dash would silently merge two models."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in mapping.value:
            if str(key.value) in seen:
                raise InputError(f"line {key.start_mark.line + 1}: {key.value} is set twice")
            seen.add(str(key.value))
        return mapping


def load_settings(path: Path) -> Settings:
    if not path.is_file():
        raise InputError(f"no configuration file at {path}; write one with `carrot init`")
    try:
        document = yaml.load(path.read_bytes(), _UniqueKeyLoader)
        if not isinstance(document, dict):
            raise InputError("expected settings such as `models:`")
        settings = Settings.model_validate(document)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a key
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}: line {line} is not valid YAML (check indentation, tabs and quotes)") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        raise InputError(f"{path}: {describe_invalid(error)}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _with_paths_from(path.parent, settings)


def _with_paths_from(folder: Path, settings: Settings) -> Settings:
    profile, url = settings.profile, settings.database_url
    if url and url.startswith(_SQLITE) and (file := url.removeprefix(_SQLITE)) not in ("", ":memory:"):
        url = f"{_SQLITE}{folder / Path(file).expanduser()}"
    return settings.model_copy(
        update={
            "profile": profile and folder / profile.expanduser(),
            "state_dir": folder / (settings.state_dir or Path(".carrot")).expanduser(),
            "database_url": os.environ.get("CARROT_DATABASE_URL") or url,
            "valkey_url": os.environ.get("CARROT_VALKEY_URL") or settings.valkey_url,
        }
    )


def read_key(variable: str, owner: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        # People paste the key itself into api_key_env; only a conventional name is safe to print.
        shown = variable if variable.isupper() else "named in api_key_env"
        raise InputError(f"{owner} needs a key: set the environment variable {shown}")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key of {owner} holds a character that cannot be sent in a header")
    return key


def state_folder(settings: Settings) -> Path:
    folder = Path(os.environ.get("CARROT_STATE_DIR") or settings.state_dir or ".carrot")
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(
            f"cannot keep state in {folder}: {error.strerror}; set state_dir or CARROT_STATE_DIR"
        ) from None
    return folder
