"""The schema of the configuration file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

Tier = Literal["small", "medium", "large", "frontier"]
TIERS: tuple[Tier, ...] = get_args(Tier)
AUTO = "auto"
DEFAULT_COST_WEIGHT = 0.5
WEIGHT_PRESETS = {"quality": 0.0, "balanced": DEFAULT_COST_WEIGHT, "cheap": 1.0}


def parse_cost_weight(value: object) -> float:
    """Read a weight given as a number, as a number in text, or as a preset's name."""
    try:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError
        weight = float(WEIGHT_PRESETS.get(value, value) if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        weight = -1.0
    if not 0 <= weight <= 1:
        raise ValueError(f"the cost weight must be a number from 0 to 1, or one of {', '.join(WEIGHT_PRESETS)}")
    return weight


def is_auto(name: str) -> bool:
    return name.partition(":")[0] == AUTO


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its message would quote the address, which may hold a key
        valid = False
    if not valid:
        raise ValueError("must be an http:// or https:// address, such as http://127.0.0.1:8001/v1")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or password; name the key's variable in api_key_env")
    return url


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


Amount = Annotated[float, BeforeValidator(_not_bool), Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[Amount, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_not_bool), Field(gt=0)]
CostWeight = Annotated[float, BeforeValidator(parse_cost_weight)]
# Names travel in response headers, so they are printable ASCII.
Name = Annotated[str, Field(pattern=r"^[!-~]([ -~]*[!-~])?$", max_length=200)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Traits(Section):
    """What a model accepts and how it wants it. The capability table and the configuration both set these."""

    context_window: Count | None = None
    max_output_tokens: Count | None = None

    protocols: Annotated[tuple[Literal["chat", "responses", "messages"], ...], Field(min_length=1)] = ("chat",)
    cache_seconds: Amount = 300

    tools: bool = True
    forced_tool_choice: bool = True
    json_schema: bool = True
    json_mode: bool = True
    stop: bool = True
    multiple_choices: bool = True
    # None is "not known": such a model is a candidate only when none is known to accept the input.
    images: bool | None = None
    audio: bool | None = None
    files: bool | None = None

    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    drop_params: tuple[str, ...] = ()
    reasoning: bool = False
    chat_tools: bool | Literal["without_reasoning"] = True
    developer_role: bool = False
    single_system_message: bool = False
    reasoning_content: Literal["keep", "remove", "require"] = "keep"
    thought_signatures: bool = False
    max_tool_call_id: Annotated[int, Field(ge=9)] | None = None
    stream_usage: bool = True
    truncates_silently: bool = False


class Address(Section):
    """Where one deployment of a model is."""

    base_url: Annotated[str, AfterValidator(_check_url), Field(repr=False)]
    api_key_env: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    upstream_model: str | None = None
    quota: str | None = None


class ModelSettings(Traits, Address):
    name: Name
    tags: tuple[Name, ...] = ()
    also_at: tuple[Address, ...] = ()
    provider: Annotated[str | None, BeforeValidator(_lower)] = None
    known_as: str | None = None

    like: str | None = None
    tier: Annotated[Tier | None, BeforeValidator(_lower)] = None
    routed: bool = True

    input_per_mtok: Amount | None = None
    output_per_mtok: Amount | None = None
    cache_read_per_mtok: Amount | None = None
    cache_write_per_mtok: Amount | None = None
    price_note: str | None = None

    @property
    def upstream_name(self) -> str:
        return self.upstream_model or self.name

    @property
    def public_name(self) -> str:
        """The name under which the price list and the capability table know this model."""
        return self.known_as or self.upstream_name

    @model_validator(mode="after")
    def _check_placement_and_name(self) -> Self:
        if self.like and self.tier:
            raise ValueError("set like or tier, not both")
        if is_auto(self.name):
            raise ValueError("the name auto is reserved for routing")
        return self


class Limits(Section):
    max_body_bytes: Count = 50 * 2**20
    max_in_flight: Count = 4096
    max_bytes_in_flight: Count = 512 * 2**20
    max_attempts: Count = 3
    connect_seconds: Seconds = 5
    keepalive_seconds: Seconds = 15
    first_output_seconds: Seconds = 300
    idle_seconds: Seconds = 300
    total_seconds: Seconds = 600
    drain_seconds: Count = 30


class LedgerSettings(Section):
    baseline: str | None = None
    retention_days: Annotated[Amount, Field(gt=0)] = 400
    spool_bytes: Count = 2**30
    dead_after_seconds: Seconds = 60


class Learning(Section):
    enabled: bool = True
    explore_share: Annotated[Amount, Field(le=0.5)] = 0
    shadow_share: Annotated[Amount, Field(le=1)] = 0
    judge: str | None = None
    rubric: str | None = None
    daily_cap: Amount | None = None
    retention_days: Annotated[Amount, Field(gt=0)] = 30
    store_prompts: bool = False

    @model_validator(mode="after")
    def _check_spending(self) -> Self:
        if (self.explore_share or self.shadow_share) and self.daily_cap is None:
            raise ValueError("exploring and shadowing cost money, so set daily_cap in dollars")
        if self.shadow_share and not self.judge:
            raise ValueError("shadow_share needs a judge")
        return self


class Settings(Section):
    models: Annotated[list[ModelSettings], Field(min_length=1)]
    profile: Path | None = None
    cost_weight: CostWeight = DEFAULT_COST_WEIGHT
    aliases: dict[Name, str] = {}
    database_url: Annotated[str | None, Field(repr=False)] = None
    state_dir: Path | None = None
    valkey_url: Annotated[str | None, Field(repr=False)] = None
    observe: bool = False
    log_requests: bool = False
    ledger: LedgerSettings = LedgerSettings()
    learning: Learning = Learning()
    limits: Limits = Limits()

    @field_validator("aliases", mode="before")
    @classmethod
    def _expand_alias_list(cls, aliases: Any) -> Any:
        return dict.fromkeys(map(str, aliases), AUTO) if isinstance(aliases, list) else aliases or {}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [model.name for model in self.models]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"models: the name {name!r} is used twice")
        if self.learning.judge and self.learning.judge not in names:
            raise ValueError("learning.judge must name a configured model")
        if self.ledger.baseline and self.ledger.baseline not in names:
            raise ValueError("ledger.baseline must name a configured model")
        if self.observe and not self.learning.enabled:
            raise ValueError("observe records requests, so it needs learning.enabled")
        for alias, target in self.aliases.items():
            if alias in names or is_auto(alias):
                raise ValueError(
                    f"aliases: {alias!r} already names a model; give that model another name and set its upstream_model"
                )
            if is_auto(target) and target != AUTO:
                parse_cost_weight(target.partition(":")[2])
            elif target != AUTO and target not in names:
                raise ValueError(f"aliases: {alias!r} must point to auto, auto:WEIGHT or a configured model")
        return self
