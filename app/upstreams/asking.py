"""Ask one model for one whole answer, outside any caller's request."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from app.chat.answer import Answer
from app.chat.request import LIMIT_FIELDS, ChatRequest
from app.protocols.dialects import DIALECTS, MESSAGES, outgoing
from app.protocols.relay import Relay
from app.protocols.translation import Untranslatable
from app.upstreams.client import Upstreams, read_json
from app.upstreams.deployment import Deployment
from app.upstreams.failures import Fault, UpstreamFailure
from models.prices import Usage


class Asked(NamedTuple):
    text: str
    usage: Usage
    cost: float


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


def worst_cost(request: ChatRequest, deployment: Deployment) -> float:
    demand = request.demand
    assert demand.output_limit is not None
    inputs = min(request.most_input_tokens, deployment.traits.context_window or request.most_input_tokens)
    outputs = min(demand.output_limit, deployment.traits.max_output_tokens or demand.output_limit) * demand.choices
    # Writing to the prompt cache can cost more than plain input.
    for_an_hour = inputs if request.protocol == MESSAGES else 0
    cached = Usage(inputs, outputs, cache_write_tokens=inputs, hour_cache_write_tokens=for_an_hour)
    return max(deployment.price.charge(Usage(inputs, outputs)), deployment.price.charge(cached))


async def ask(upstreams: Upstreams, deployment: Deployment, request: ChatRequest, seconds: float = 600) -> Asked:
    answer = Answer(deployment.name, request.demand.input_tokens)
    try:
        protocol, body, headers, _ = outgoing(request, deployment)
        async with asyncio.timeout(seconds):
            response = await upstreams.post(deployment, DIALECTS[protocol].path, body, headers)
            Relay(request, protocol, answer).whole_for_caller(await read_json(response))
    except Untranslatable as error:
        raise UpstreamFailure(Fault.UNSUPPORTED, str(error), 400) from None
    except TimeoutError:
        raise UpstreamFailure(Fault.TIMEOUT, f"no answer in {seconds:g} s") from None
    usage = answer.usage()
    return Asked(answer.text, usage, deployment.price.charge(usage))
