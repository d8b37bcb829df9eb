"""Ask one model for one whole answer, outside any caller's request."""

import asyncio
from typing import NamedTuple

from app.chat.answer import Answer
from app.chat.request import ChatRequest
from app.protocols.dialects import DIALECTS
from app.protocols.outgoing import outgoing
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
