"""A configured model with every gap filled in from the capability table, the price list and the profile."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from app.upstreams.catalog import Listing, find_listing
from config.capabilities import provider_of, traits_of
from config.errors import InputError
from config.settings import Address, ModelSettings, Settings, Traits
from models.prices import Price
from models.profile import Description, Profile
from routers.pool import PoolModel, place
from routers.router import Router

_SELF_HOSTED = ("ollama", "vllm", "llama.cpp")


@dataclass(frozen=True)
class Deployment:
    name: str
    settings: ModelSettings
    traits: Traits
    price: Price
    price_source: str
    # Deployments with the same quota are rate-limited together.
    quota: str
    # The model's name, with a number if it has several deployments.
    id: str
    # Those deployments. This one then stands for the model as a whole.
    replicas: "tuple[Deployment, ...]" = ()


def resolve_deployments(settings: Settings, profile: Description | None) -> dict[str, Deployment]:
    return {model.name: _resolve(model, profile) for model in settings.models}


def every_address(models: Iterable[Deployment]) -> list[Deployment]:
    """A model with replicas only stands for them."""
    return [each for model in models for each in model.replicas or (model,)]


def build_router(deployments: dict[str, Deployment], profile: Profile) -> Router:
    pool = [
        PoolModel(name, deployment.price, deployment.traits, *place(deployment.settings, profile.description))
        for name, deployment in deployments.items()
        if deployment.settings.routed
    ]
    if not pool:
        raise InputError("every model has `routed: false`, which leaves auto nothing to choose from")
    return Router(profile, pool)


def _resolve(model: ModelSettings, profile: Description | None) -> Deployment:
    traits, provider = traits_of(model), provider_of(model)
    listing = None
    incomplete = None in (model.input_per_mtok, model.output_per_mtok, traits.context_window)
    # A model on one's own hardware shares only its name with the maker's service.
    if incomplete and (provider not in _SELF_HOSTED or model.known_as):
        listing = find_listing(model.public_name, model.base_url, provider)
    if listing and traits.context_window is None:
        traits = traits.model_copy(update={"context_window": listing.context_window})
    price, source = _price(model, listing, profile)
    whole = Deployment(model.name, model, traits, price, model.price_note or source, _quota(model), model.name)
    if not model.also_at:
        return whole
    # A key is never sent to an address that did not name it.
    elsewhere = (model.model_copy(update=_address(model, address)) for address in model.also_at)
    replicas = (
        replace(whole, settings=each, quota=_quota(each), id=f"{model.name}#{number}")
        for number, each in enumerate((model, *elsewhere), 1)
    )
    return replace(whole, replicas=tuple(replicas))


def _address(model: ModelSettings, address: Address) -> dict[str, object]:
    return address.model_dump() | {"upstream_model": address.upstream_model or model.upstream_model}


def _quota(model: ModelSettings) -> str:
    return model.quota or f"{model.base_url} {model.api_key_env} {model.upstream_name}"


def _price(model: ModelSettings, listing: Listing | None, profile: Description | None) -> tuple[Price, str]:
    given = {
        "input": model.input_per_mtok,
        "output": model.output_per_mtok,
        "cache_read": model.cache_read_per_mtok,
        "cache_write": model.cache_write_per_mtok,
    }
    if model.input_per_mtok is not None and model.output_per_mtok is not None:
        base, source = Price(model.input_per_mtok, model.output_per_mtok), "configuration"
    else:
        base, source = _known_price(model, listing, profile)
    overrides = {name: rate for name, rate in given.items() if rate is not None}
    long_context = tuple((size, replace(price, **overrides)) for size, price in base.long_context)  # type: ignore[arg-type]
    return replace(base, **overrides, long_context=long_context), source


def _known_price(model: ModelSettings, listing: Listing | None, profile: Description | None) -> tuple[Price, str]:
    listed = listing.price_now() if listing else None
    # The starter's prices belong to old benchmark runs, not to this user's host.
    trained = profile.models.get(model.name) if profile and not profile.tiered else None
    if listing and listed and (listing.same_host or not trained):
        return listed, f"genai-prices {listing.id}"
    if trained:
        return trained.price, "profile"
    raise InputError(
        f"model {model.name!r}: no price is known; set input_per_mtok and output_per_mtok (0 if it is free), "
        "or known_as with its public name"
    )
