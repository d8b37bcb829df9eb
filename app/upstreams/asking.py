"""Ask one model for one whole answer, outside any caller's request."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

import msgspec

from app.chat.answer import Answer
from app.chat.outgoing import outgoing_body
from app.chat.request import LIMIT_FIELDS, ChatRequest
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
    return copy


def worst_cost(request: ChatRequest, deployment: Deployment) -> float:
    demand = request.demand
    assert demand.output_limit is not None
    inputs = min(request.most_input_tokens, deployment.traits.context_window or request.most_input_tokens)
    outputs = min(demand.output_limit, deployment.traits.max_output_tokens or demand.output_limit) * demand.choices
    # Writing to the prompt cache can cost more than plain input.
    return max(deployment.price.charge(Usage(inputs, outputs, cache_write_tokens=written)) for written in (0, inputs))


async def ask(upstreams: Upstreams, deployment: Deployment, request: ChatRequest, seconds: float = 600) -> Asked:
    answer = Answer(deployment.name, request.demand.input_tokens)
    try:
        async with asyncio.timeout(seconds):
            response = await upstreams.post(deployment, msgspec.json.encode(outgoing_body(request, deployment)[0]))
            usage = answer.read_completion(await read_json(response))
    except TimeoutError:
        raise UpstreamFailure(Fault.TIMEOUT, f"no answer in {seconds:g} s") from None
    return Asked(answer.text, usage, deployment.price.charge(usage))
