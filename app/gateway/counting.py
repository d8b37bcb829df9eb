"""`POST /v1/messages/count_tokens`."""

import asyncio
from contextlib import suppress

from app.chat.request import ChatRequest, Json
from app.gateway.plan import Plan
from app.protocols.dialects import MESSAGES
from app.protocols.outgoing import outgoing
from app.upstreams.client import Upstreams, read_json
from app.upstreams.failures import UpstreamFailure

_PATIENCE_SECONDS = 10


async def count_tokens(request: ChatRequest, plan: Plan, upstreams: Upstreams) -> Json:
    """Ask the model that would answer, if it can count. Otherwise estimate, also for a prompt that fits no model."""
    if plan.options and MESSAGES in (deployment := plan.options[0].deployment).traits.protocols:
        _, body, headers, _ = outgoing(request, deployment)
        del body["max_tokens"]
        with suppress(UpstreamFailure, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                counted = await read_json(await upstreams.post(deployment, "messages/count_tokens", body, headers))
            if isinstance(counted, dict) and "input_tokens" in counted:
                return counted
    return {"input_tokens": request.demand.input_tokens, "estimated": True}
