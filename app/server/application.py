"""The ASGI application. Every request passes the access check; the frequent POSTs then skip FastAPI's layers."""

from collections.abc import Awaitable, Callable

import msgspec
from starlette.types import Receive, Scope, Send

from app.chat.body import decode_body
from app.chat.request import Json, parse_chat
from app.errors import ApiError, log_bug
from app.gateway.gateway import Gateway
from app.server.access import PROBES, identify
from app.server.endpoints import create_api
from app.server.exchange import CallerLeft, Exchange
from app.server.feedback import take_feedback


class Application:
    def __init__(self, gateway: Gateway, key: str | None) -> None:
        self._gateway = gateway
        self._key = key
        self._api = create_api(gateway)
        self._posts: dict[str, Callable[[Exchange, str], Awaitable[None]]] = {
            "/v1/chat/completions": self._complete,
            "/v1/route": self._route,
            "/v1/feedback": self._feedback,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._api(scope, receive, send)
        exchange = Exchange(scope, receive, send)
        try:
            caller = identify(exchange, self._key, self._gateway.keys)
            if handle := self._posts.get(exchange.path):
                await handle(exchange, caller)
            else:
                await self._api(scope, receive, send)
        except ApiError as error:
            await exchange.send_error(error)
        except CallerLeft:
            pass
        except Exception as error:
            log_bug("request failed", error)
            await exchange.send_error(ApiError(500, "the gateway failed; its log says where", "internal_error"))

    async def _complete(self, exchange: Exchange, caller: str) -> None:
        request = parse_chat(await self._read(exchange))
        await exchange.while_connected(
            self._gateway.complete(request, exchange.header(b"x-cost-weight"), caller, exchange)
        )

    async def _route(self, exchange: Exchange, caller: str) -> None:
        request = parse_chat({"model": "auto"} | await self._read(exchange))
        decision = await self._gateway.route(request, exchange.header(b"x-cost-weight"), caller)
        await exchange.send_json(200, msgspec.json.encode(decision))

    async def _feedback(self, exchange: Exchange, caller: str) -> None:
        await exchange.send_json(200, await take_feedback(self._gateway.learner, await self._read(exchange), caller))

    async def _read(self, exchange: Exchange) -> Json:
        if exchange.method != "POST":
            raise ApiError(405, f"use POST for {exchange.path}", "method_not_allowed", headers={"allow": "POST"})
        return decode_body(await exchange.read_body(self._gateway.settings.limits.max_body_bytes))
