"""Ask one model for one whole answer, outside any caller's request."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

import msgspec

from app.chat.answer import Answer
from app.chat.outgoing import outgoing_body
from app.chat.request import ChatRequest
from app.upstreams.client import Upstreams, read_json
from app.upstreams.deployment import Deployment
from app.upstreams.failures import Fault, UpstreamFailure
from models.prices import Usage

# The input's size is an estimate.
_INPUT_MARGIN = 1.3


class Asked(NamedTuple):
    text: str
    usage: Usage
    cost: float


def limited(request: ChatRequest, output_limit: int) -> ChatRequest:
    """A plain copy of a request, with `output_limit` if it has no limit of its own."""
    body = {field: value for field, value in request.body.items() if field != "stream"}
    if request.demand.output_limit is None:
        body.pop("max_completion_tokens", None)
        body["max_tokens"] = output_limit
    demand = replace(request.demand, output_limit=request.demand.output_limit or output_limit)
    return replace(request, body=body, stream=False, demand=demand)


def worst_cost(request: ChatRequest, deployment: Deployment) -> float:
    demand = request.demand
    assert demand.output_limit is not None
    return deployment.price.charge(
        Usage(round(_INPUT_MARGIN * demand.input_tokens), demand.output_limit * demand.choices)
    )


async def ask(upstreams: Upstreams, deployment: Deployment, request: ChatRequest, seconds: float = 600) -> Asked:
    answer = Answer(deployment.name, request.demand.input_tokens)
    try:
        async with asyncio.timeout(seconds):
            response = await upstreams.post(deployment.name, msgspec.json.encode(outgoing_body(request, deployment)[0]))
            usage = answer.read_completion(await read_json(response))
    except TimeoutError:
        raise UpstreamFailure(Fault.TIMEOUT, f"no answer in {seconds:g} s") from None
    return Asked(answer.text, usage, deployment.price.charge(usage))
