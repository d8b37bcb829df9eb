"""A request may narrow its key's permissions, and never widen them."""

from app.chat.request import ChatRequest, Json
from app.errors import ApiError
from app.keys.policy import OPERATOR, Key

# Each picks another model or rate, buys something beside tokens, or lifts the output limit, on some upstream.
_UNPRICED_FIELDS = frozenset(
    (
        *("models", "route", "provider", "preset", "plugins", "fallbacks", "extra_body"),
        *("web_search_options", "search_parameters", "prediction", "audio", "speed"),
        *("best_of", "n_cmpl", "n_predict", "max_new_tokens", "max_output_tokens", "options"),
    )
)


def unpriced_field(body: Json) -> str | None:
    """A field whose effect on the bill the gateway cannot work out."""
    for field in _UNPRICED_FIELDS.intersection(body):
        if body[field] is not None:
            return field
    if body.get("service_tier") not in (None, "auto", "default"):
        return "service_tier"
    if body.get("modalities") not in (None, ["text"]):
        return "modalities"
    if any(
        not isinstance(tool, dict) or tool.get("type") not in ("function", "custom") for tool in body.get("tools") or ()
    ):
        return "tools"
    return None


def narrow(request: ChatRequest, key: Key) -> None:
    if key.name != OPERATOR and (field := unpriced_field(request.body)):
        message = f"{field}: this can change the model or its price in a way that the gateway cannot account for"
        raise ApiError(400, message, "unpriced_field", field)
    if key.policy.models is not None:
        asked = request.demand.allowed
        request.demand.allowed = (
            frozenset(key.policy.models) if asked is None else asked.intersection(key.policy.models)
        )
