"""A request may narrow its key's permissions, and never widen them."""

import re
from collections.abc import Sequence

from app.chat.request import ChatRequest
from app.errors import ApiError
from app.keys.policy import OPERATOR, Key
from config.settings import ModelSettings

# Each picks another model or rate, buys something beside tokens, or lifts the output limit, on some upstream.
_UNPRICED_FIELDS = frozenset(
    (
        *("models", "route", "provider", "preset", "plugins", "fallbacks", "extra_body"),
        *("web_search_options", "search_parameters", "prediction", "audio", "speed"),
        *("best_of", "n_cmpl", "n_predict", "max_new_tokens", "max_output_tokens", "options"),
        *("conversation", "prompt", "container", "mcp_servers", "inference_geo"),
    )
)
# Tools that the caller runs. Those that the provider runs are billed apart.
_CLIENT_TOOL = re.compile(r"function|custom|namespace|local_shell|apply_patch|bash_|text_editor_|memory_|computer")


def unpriced_field(request: ChatRequest) -> str | None:
    """A field whose effect on the bill the gateway cannot work out, or that reaches what other keys have stored."""
    body = request.native.body if request.native else request.body
    for field in _UNPRICED_FIELDS.intersection(body):
        if body[field] is not None and (field, request.protocol) != ("max_output_tokens", "responses"):
            return field
    if body.get("service_tier") not in (None, "auto", "default", "standard_only"):
        return "service_tier"
    if body.get("modalities") not in (None, ["text"]):
        return "modalities"
    tools = body.get("tools")
    if (
        tools
        and isinstance(tools, list)
        and not all(isinstance(tool, dict) and _CLIENT_TOOL.match(str(tool.get("type") or "custom")) for tool in tools)
    ):
        return "tools"
    items = body.get("input") if request.protocol == "responses" else None
    if isinstance(items, list) and any(item.get("type") == "item_reference" for item in items):
        return "input"
    return None


def narrow(request: ChatRequest, key: Key, models: Sequence[ModelSettings]) -> None:
    if key.name != OPERATOR and (field := unpriced_field(request)):
        message = f"{field}: this can change the model or its price in a way that the gateway cannot account for"
        raise ApiError(400, message, "unpriced_field", field)
    if key.policy.models is not None or key.policy.tags or request.tags:
        asked = request.demand.allowed
        allowed = frozenset(
            model.name for model in models if key.policy.allows(model) and request.tags.issubset(model.tags)
        )
        request.demand.allowed = allowed if asked is None else asked & allowed
