"""The most that a request can cost, and the output limit that bounds it."""

from dataclasses import replace

import msgspec

from app.chat.from_caller import DEFINITIONS, media_tokens
from app.chat.request import LIMIT_FIELDS, ChatRequest, text_of
from app.protocols.dialects import MESSAGES
from app.upstreams.deployment import Deployment
from models.prices import Usage

# What a chat template adds, and how far media may exceed their estimate.
_TEMPLATE_TOKENS, _MEDIA_MARGIN = 64, 6


def with_limit(request: ChatRequest, output_limit: int) -> ChatRequest:
    """Upstreams differ in which of the two limit fields wins, so every one that is sent says the same."""
    fields = [field for field in LIMIT_FIELDS if field in request.body] or ["max_tokens"]
    body = request.body | dict.fromkeys(fields, output_limit)
    return replace(request, body=body, demand=replace(request.demand, output_limit=output_limit))


def limited(request: ChatRequest, output_limit: int) -> ChatRequest:
    """A plain copy of a request, with `output_limit` if it has no limit of its own."""
    copy = with_limit(request, request.demand.output_limit or output_limit)
    copy.body.pop("stream", None)
    copy.stream = False
    if copy.native:
        copy.native = replace(copy.native, body={**copy.native.body, "stream": False})
    return copy


def worst_cost(request: ChatRequest, deployment: Deployment, output_limit: int | None = None) -> float:
    """`output_limit` stands in where the request has none."""
    demand = request.demand
    limit = demand.output_limit or output_limit
    assert limit is not None
    request.most_input_tokens = request.most_input_tokens or _most_input_tokens(request)
    inputs = min(request.most_input_tokens, deployment.traits.context_window or request.most_input_tokens)
    outputs = min(limit, deployment.traits.max_output_tokens or limit) * demand.choices
    # Writing to the prompt cache can cost more than plain input.
    for_an_hour = inputs if request.protocol == MESSAGES else 0
    cached = Usage(inputs, outputs, cache_write_tokens=inputs, hour_cache_write_tokens=for_an_hour)
    return max(deployment.price.charge(Usage(inputs, outputs)), deployment.price.charge(cached))


def _most_input_tokens(request: ChatRequest) -> int:
    """No tokenizer makes more than one token of a byte."""
    tokens = _TEMPLATE_TOKENS + len(msgspec.json.encode([request.body.get(name) for name in DEFINITIONS]))
    for message in request.body["messages"]:
        parts = message.get("content")
        if isinstance(parts, list):
            tokens += _MEDIA_MARGIN * sum(media_tokens(part, set()) for part in parts)
        tokens += len(msgspec.json.encode({**message, "content": text_of(parts)}))
    if request.native and request.native.untranslatable:
        tokens += request.native.stored_tokens + len(msgspec.json.encode(request.native.body))
    return tokens
