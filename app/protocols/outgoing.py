"""Choose the protocol that carries a request to a model, and write the body in it."""

from collections.abc import Iterable
from typing import NamedTuple

from app.chat.request import CHAT, ChatRequest, Json
from app.chat.to_upstream import drop_refused, outgoing_body
from app.protocols.dialects import EMBEDDINGS, MESSAGES, RESPONSES
from app.protocols.messages import to_upstream as messages_to_upstream
from app.protocols.responses import to_upstream as responses_to_upstream
from app.protocols.translation import SHAPE_ERRORS, Untranslatable, is_packed
from app.upstreams.deployment import Deployment
from config.settings import Traits

_TRANSLATE = {MESSAGES: messages_to_upstream.translated, RESPONSES: responses_to_upstream.translated}
_PASS_THROUGH = {MESSAGES: messages_to_upstream.passed_through, RESPONSES: responses_to_upstream.passed_through}
_LIMIT_FIELD = {MESSAGES: "max_tokens", RESPONSES: "max_output_tokens"}


class Outgoing(NamedTuple):
    protocol: str
    body: Json
    headers: dict[str, str]
    # Changes of meaning, to report to the caller.
    changes: list[str]


def protocol_for(request: ChatRequest, traits: Traits) -> str:
    """The caller's own if the model speaks it, or else the first that can carry the request. Raises Untranslatable."""
    own = request.protocol
    if own == EMBEDDINGS:
        return own
    obstacle = None
    for protocol in (own, *traits.protocols) if own in traits.protocols else traits.protocols:
        obstacle = _obstacle(request, protocol, traits)
        if obstacle is None:
            return protocol
    raise Untranslatable(f"cannot take {obstacle} over {' or '.join(traits.protocols)}")


def obstacles(request: ChatRequest, deployments: Iterable[Deployment]) -> dict[str, str]:
    """Why each model that no protocol can carry this request to is out."""
    found = {}
    for deployment in deployments:
        try:
            protocol_for(request, deployment.traits)
        except Untranslatable as error:
            found[deployment.name] = str(error)
    return found


def _obstacle(request: ChatRequest, protocol: str, traits: Traits) -> str | None:
    if protocol != request.protocol and request.native and request.native.untranslatable:
        return request.native.untranslatable
    if protocol == CHAT:
        if traits.chat_tools is True or not request.body.get("tools"):
            return None
        if not traits.chat_tools:
            return "tools"
        return None if request.body.get("reasoning_effort") in (None, "none") else "tools with reasoning"
    if protocol == request.protocol:
        return None
    if protocol not in request.translations:
        changes: list[str] = []
        try:
            request.translations[protocol] = _TRANSLATE[protocol](request, "", changes), changes
        except Untranslatable as error:
            request.translations[protocol] = str(error)
        except SHAPE_ERRORS:
            request.translations[protocol] = "a tool or message of this shape"
    return tried if isinstance(tried := request.translations[protocol], str) else None


def _translated(request: ChatRequest, protocol: str, model: str, changes: list[str]) -> Json:
    """The trial translation serves every model, unless the history holds some model's own reasoning."""
    tried = request.translations[protocol]
    if isinstance(tried, str) or any("reasoning_state" in message for message in request.body["messages"]):
        return _TRANSLATE[protocol](request, model, changes)
    changes += tried[1]
    return dict(tried[0])


def outgoing(request: ChatRequest, deployment: Deployment) -> Outgoing:
    traits, native = deployment.traits, request.native
    protocol = protocol_for(request, traits)
    changes: list[str] = []
    if native and protocol != native.protocol:
        changes += [f"{name}=dropped" for name in native.hints + ["reasoning"] * bool(native.signatures)]
    if protocol == CHAT:
        body, more = outgoing_body(request, deployment)
        return Outgoing(protocol, body, {}, changes + more)

    headers = {"anthropic-version": messages_to_upstream.VERSION} if protocol == MESSAGES else {}
    if native and protocol == native.protocol:

        def is_foreign(signature: str) -> bool:
            return is_packed(signature) or native.signers.get(signature, deployment.id) != deployment.id

        body = (
            _PASS_THROUGH[protocol](native.body, is_foreign, changes)
            if protocol in _PASS_THROUGH
            else dict(native.body)
        )
        headers |= native.headers
    else:
        body = _translated(request, protocol, deployment.name, changes)
        if protocol == RESPONSES and traits.reasoning:
            body["include"] = ["reasoning.encrypted_content"]
    body["model"] = deployment.settings.upstream_name
    drop_refused(body, traits, request.body.get("reasoning_effort"), changes)
    if protocol in _LIMIT_FIELD:
        _set_limit(body, protocol, request.demand.output_limit, traits, changes)
    return Outgoing(protocol, body, headers, list(dict.fromkeys(changes)))


def _set_limit(body: Json, protocol: str, asked: int | None, traits: Traits, changes: list[str]) -> None:
    limit = asked or (messages_to_upstream.DEFAULT_LIMIT if protocol == MESSAGES else None)
    if limit:
        body[_LIMIT_FIELD[protocol]] = limit = min(limit, traits.max_output_tokens or limit)
        if limit != asked:
            changes.append(f"{_LIMIT_FIELD[protocol]}={limit}")
