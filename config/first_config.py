"""Write a first configuration for the providers whose keys are in the environment."""

from collections.abc import Mapping
from importlib.resources import files

import yaml

from config.errors import InputError

_HEAD = """\
# Written by `carrot init` from a model list of {as_of}. Test it with `carrot check`, then run `carrot serve`.
# Keys stay in the environment. Prices and context windows come from genai-prices unless you set them here.

# 0 asks for the best predicted answer and 1 for the cheapest. Each request can set its own.
cost_weight: 0.5

# Model names that your applications already send, to be routed like "auto":
# aliases: [our-old-model]

# A tier (small, medium, large, frontier) is an assumption. To route on measurements, train a profile:
# profile: team.profile

models:
"""


def first_config(environment: Mapping[str, str]) -> str:
    known = yaml.safe_load(files("config").joinpath("providers.yaml").read_bytes())
    found = [provider for provider in known["providers"] if environment.get(provider["api_key_env"], "").strip()]
    if not found:
        variables = ", ".join(provider["api_key_env"] for provider in known["providers"])
        raise InputError(
            f"found no provider key; set one of {variables}, or see docs/configuration.md for local models"
        )
    entries = [
        f"  - name: {name}\n    tier: {tier}\n"
        f"    base_url: {provider['base_url']}\n    api_key_env: {provider['api_key_env']}\n"
        for provider in found
        for name, tier in provider["models"].items()
    ]
    return _HEAD.format(as_of=known["as_of"]) + "\n".join(entries)
