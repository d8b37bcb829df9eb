"""Fit a caller's request to one model. Each attempt starts again from the original, which is never changed."""

import hashlib
from itertools import takewhile
from typing import Any

from app.chat.request import LIMIT_FIELDS, ChatRequest, Json, text_of
from app.protocols.translation import unpack_reasoning
from app.upstreams.deployment import Deployment
from config.settings import Traits

_REFUSED_WHILE_REASONING = (
    *("temperature", "top_p", "presence_penalty", "frequency_penalty"),
    *("logit_bias", "logprobs", "top_logprobs"),
)
# An upstream that is itself a gateway would take these as an address or a key to use.
_NEVER_FORWARDED = ("api_base", "base_url", "api_key", "extra_headers", "user_config")
_NEVER_DROPPED = ("model", "messages", "tools", "response_format")
# Gemini accepts this in place of a signature on calls that it did not make (continuedev/continue#8865).
_FOREIGN_CALL_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def outgoing_body(request: ChatRequest, deployment: Deployment) -> tuple[Json, list[str]]:
    """Return the body to send, and the changes of meaning to report to the caller."""
    traits = deployment.traits
    body = {**request.body, "model": deployment.settings.upstream_name}
    changes: list[str] = []
    if traits.reasoning:
        _fit_reasoning(body, traits, changes)
    drop_refused(body, traits, body.get("reasoning_effort"), changes)
    if request.demand.output_limit:
        _fit_limit(body, request.demand.output_limit, traits, changes)
    if request.stream and traits.stream_usage:
        body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
    else:
        body.pop("stream_options", None)
    body["messages"] = _fit_messages(body["messages"], deployment.name, traits)
    return body, changes


def drop_refused(body: Json, traits: Traits, effort: object, changes: list[str]) -> None:
    sampling = _REFUSED_WHILE_REASONING if traits.reasoning and effort != "none" else ()
    for field in _NEVER_FORWARDED + traits.drop_params + sampling:
        if field in body and field not in _NEVER_DROPPED and body.pop(field) is not None:
            changes.append(f"{field}=dropped")


def _fit_reasoning(body: Json, traits: Traits, changes: list[str]) -> None:
    for field, default in (("n", 1), ("reasoning_effort", None)):
        if field in body and body[field] in (default, None):
            del body[field]
    if body.get("tools") and traits.chat_tools is not True and "reasoning_effort" not in body:
        body["reasoning_effort"] = "none"
        changes.append("reasoning_effort=none")


def _fit_limit(body: Json, limit: int, traits: Traits, changes: list[str]) -> None:
    if traits.limit_field:
        for field in LIMIT_FIELDS:
            body.pop(field, None)
        body[traits.limit_field] = limit
    if traits.max_output_tokens and limit > traits.max_output_tokens:
        for field in LIMIT_FIELDS:
            if body.get(field):
                body[field] = traits.max_output_tokens
                changes.append(f"{field}={traits.max_output_tokens}")


def _fit_messages(messages: list[Json], model: str, traits: Traits) -> list[Json]:
    fitted = [message if message["role"] == "user" else _fit_message(message, model, traits) for message in messages]
    if traits.single_system_message:
        leading = list(takewhile(lambda message: message["role"] == "system", fitted))
        if len(leading) > 1:
            merged = "\n\n".join(text_of(message.get("content")) for message in leading)
            fitted[: len(leading)] = [{"role": "system", "content": merged}]
    return fitted


def _fit_message(original: Json, model: str, traits: Traits) -> Json:
    message = dict(original)
    if message["role"] == "developer" and not traits.developer_role:
        message["role"] = "system"
    state = message.pop("reasoning_state", None)
    if traits.reasoning_content == "remove" or (state and unpack_reasoning(state, model) is None):
        message.pop("reasoning_content", None)
    if "tool_call_id" in message:
        message["tool_call_id"] = _fit_call_id(message["tool_call_id"], traits)
    if message.get("tool_calls"):
        calls = [
            {**call, "id": _fit_call_id(call["id"], traits)} if "id" in call else call for call in message["tool_calls"]
        ]
        if traits.thought_signatures and not any(call.get("extra_content") for call in calls):
            calls[0] = {**calls[0], "extra_content": _FOREIGN_CALL_SIGNATURE}
        message["tool_calls"] = calls
        if traits.reasoning_content == "require":
            message["reasoning_content"] = message.get("reasoning_content") or message.get("reasoning") or ""
    return message


def _fit_call_id(call_id: Any, traits: Traits) -> Any:
    if traits.max_tool_call_id and isinstance(call_id, str) and len(call_id) > traits.max_tool_call_id:
        return hashlib.sha256(call_id.encode()).hexdigest()[: traits.max_tool_call_id]
    return call_id
