"""Look a model up in the dated capability table."""

import re
from datetime import date
from functools import cache
from importlib.resources import files

import yaml

from config.errors import InputError
from config.settings import ModelSettings, Section, Traits


class _Rule(Section):
    traits: Traits
    provider: tuple[str, ...] = ()
    model: str = ""
    only_chat: bool = False


class CapabilityTable(Section):
    as_of: date
    providers: dict[str, str | None]
    rules: list[_Rule]


@cache
def capability_table() -> CapabilityTable:
    return CapabilityTable.model_validate(yaml.safe_load(files("config").joinpath("capabilities.yaml").read_bytes()))


def provider_of(model: ModelSettings) -> str | None:
    providers = capability_table().providers
    if model.provider is None:
        return next((name for name, url in providers.items() if url and re.search(url, model.base_url + "/")), None)
    if model.provider not in providers:
        raise InputError(f"model {model.name!r}: provider must be one of {', '.join(providers)}")
    return model.provider


def traits_of(model: ModelSettings) -> Traits:
    provider = provider_of(model)
    name = model.public_name.lower().rpartition("/")[2]
    traits = {}
    for rule in capability_table().rules:
        if rule.only_chat and not ("protocols" in model.model_fields_set and model.protocols == ("chat",)):
            continue
        if (not rule.provider or provider in rule.provider) and re.search(rule.model, name):
            traits.update(rule.traits.model_dump(exclude_unset=True))
    traits.update(model.model_dump(include=set(Traits.model_fields), exclude_unset=True))
    return Traits(**traits)
