"""Read a configuration file, and the keys that it names."""

import os
from pathlib import Path
from typing import Any

import yaml
from platformdirs import user_state_path
from pydantic import ValidationError

from config.errors import InputError, describe_invalid
from config.settings import Settings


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
    if settings.profile:
        return settings.model_copy(update={"profile": path.parent / settings.profile.expanduser()})
    return settings


def read_key(variable: str, owner: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        # People paste the key itself into api_key_env; only a conventional name is safe to print.
        shown = variable if variable.isupper() else "named in api_key_env"
        raise InputError(f"{owner} needs a key: set the environment variable {shown}")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key of {owner} holds a character that cannot be sent in a header")
    return key


def state_folder() -> Path:
    return Path(os.environ.get("CARROT_STATE_DIR") or user_state_path("carrot"))
