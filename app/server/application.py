"""The ASGI application. Every request passes the access check; the frequent POSTs then skip FastAPI's layers."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import msgspec
from starlette.types import Message, Receive, Scope, Send

from app.chat.body import decode_body
from app.chat.from_caller import read_weight
from app.chat.request import CHAT, ChatRequest, Json
from app.errors import ApiError, log_bug
from app.gateway.gateway import Gateway
from app.keys.policy import Key
from app.protocols.dialects import DIALECTS, MESSAGES, Dialect
from app.server.access import identify
from app.server.endpoints import OPEN_PATHS, create_api
from app.server.exchange import CallerLeft, Exchange
from app.server.feedback import take_feedback

_MOST_ADMIN_BYTES = 2**20
_DIALECT_BY_PATH = {f"/v1/{dialect.path}": dialect for dialect in DIALECTS.values()}
# They say which version of the protocol the body is in, so they go where the body goes.
_MESSAGES_HEADERS = ("anthropic-version", "anthropic-beta")


class Application:
    def __init__(self, gateway: Gateway, operator_key: str | None, config: Path | None = None) -> None:
        """With `config`, changes to that file and its profile are followed."""
        self._gateway = gateway
        self._operator_key = operator_key
        self._api = create_api(gateway, operator_key is not None, config)
        self._posts: dict[str, Callable[[Exchange, Json, Key], Awaitable[None]]] = {
            **{f"/v1/{dialect.path}": partial(self._complete, dialect) for dialect in DIALECTS.values()},
            "/v1/messages/count_tokens": self._count_tokens,
            "/v1/route": self._route,
            "/v1/feedback": self._feedback,
        }
        self._requests_in_flight = self._bytes_in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
            return await self._api(scope, receive, send)
        exchange = Exchange(scope, receive, send)
        dialect = _DIALECT_BY_PATH.get(exchange.path.removesuffix("/count_tokens"), DIALECTS[CHAT])
        try:
            key = identify(exchange, self._operator_key, self._gateway.keys)
            if exchange.path in self._posts:
                await self._post(exchange, key)
            else:
                await self._api({**scope, "carrot.key": key}, await _within_limits(exchange, receive), send)
        except ApiError as error:
            self._gateway.metrics.count_error(error.status)
            await exchange.send_error(error, dialect)
        except CallerLeft:
            pass
        except asyncio.CancelledError:  # the time to drain is over, or the caller left and will not hear this
            await exchange.send_error(ApiError(503, "the gateway is stopping; send it again", "shutting_down"), dialect)
        except Exception as error:
            log_bug("request failed", error, exchange.headers.get("x-carrot-request-id"))
            self._gateway.metrics.count_error(500)
            await exchange.send_error(
                ApiError(500, "the gateway failed; its log says where", "internal_error"), dialect
            )

    async def _post(self, exchange: Exchange, key: Key) -> None:
        if exchange.method != "POST":
            raise ApiError(405, f"use POST for {exchange.path}", "method_not_allowed", headers={"allow": "POST"})
        limits = self._gateway.serving.settings.limits
        if self._requests_in_flight >= limits.max_in_flight or self._bytes_in_flight >= limits.max_bytes_in_flight:
            raise ApiError(
                503, "the gateway is at its limit of open requests", "overloaded", headers={"retry-after": "1"}
            )
        size = exchange.stated_size()
        self._requests_in_flight += 1
        self._bytes_in_flight += size
        try:
            content = await exchange.read_body(limits.max_body_bytes)
            self._bytes_in_flight += len(content) - size
            size, body = len(content), decode_body(content)
            del content
            await self._posts[exchange.path](exchange, body, key)
        finally:
            exchange.stop_watching()
            self._requests_in_flight -= 1
            self._bytes_in_flight -= size

    def _complete(self, dialect: Dialect, exchange: Exchange, body: Json, key: Key) -> Awaitable[None]:
        exchange.cancel_when_caller_leaves()
        return self._gateway.complete(_read(dialect, exchange, body), key, exchange)

    async def _count_tokens(self, exchange: Exchange, body: Json, key: Key) -> None:
        counted = await self._gateway.count_tokens(_read(DIALECTS[MESSAGES], exchange, body), key)
        await exchange.send_json(200, msgspec.json.encode(counted))

    async def _route(self, exchange: Exchange, body: Json, key: Key) -> None:
        decision = await self._gateway.route(_read(DIALECTS[CHAT], exchange, {"model": "auto"} | body), key)
        await exchange.send_json(200, msgspec.json.encode(decision))

    async def _feedback(self, exchange: Exchange, body: Json, key: Key) -> None:
        await exchange.send_json(200, await take_feedback(self._gateway.serving.learner, body, key.name))


def _read(dialect: Dialect, exchange: Exchange, body: Json) -> ChatRequest:
    request = dialect.read_request(body)
    if (conversation := exchange.header(b"x-conversation-id")) is not None:
        request.conversation, request.continues = conversation, True
    if request.native and request.protocol == MESSAGES:
        sent = {name: exchange.header(name.encode()) for name in _MESSAGES_HEADERS}
        request.native.headers = {name: value for name, value in sent.items() if value and value.isascii()}
    request.traceparent = exchange.header(b"traceparent")
    if (header := exchange.header(b"x-cost-weight")) is not None:
        weight = read_weight(header, "X-Cost-Weight")
        request.cost_weight = weight if request.cost_weight is None else request.cost_weight
    return request


async def _within_limits(exchange: Exchange, receive: Receive) -> Receive:
    """FastAPI would read a body of any size and depth, so it gets one that has been checked."""
    if exchange.method != "POST":
        return receive
    content = await exchange.read_body(_MOST_ADMIN_BYTES)
    if content:
        decode_body(content)
    waiting: list[Message] = [{"type": "http.request", "body": content}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
