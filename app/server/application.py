"""The ASGI application. Every request passes the access check; those that carry a prompt then skip FastAPI's layers."""

from collections.abc import Awaitable, Callable

import msgspec
from starlette.types import Receive, Scope, Send

from app.chat.body import decode_body
from app.chat.request import ChatRequest, parse_chat
from app.errors import ApiError, log_bug
from app.gateway.gateway import Gateway
from app.server.access import check_access
from app.server.endpoints import create_api
from app.server.exchange import CallerLeft, Exchange


class Application:
    def __init__(self, gateway: Gateway, key: str | None) -> None:
        self._gateway = gateway
        self._key = key
        self._api = create_api(gateway)
        self._prompt_routes: dict[str, Callable[[Exchange], Awaitable[None]]] = {
            "/v1/chat/completions": self._complete,
            "/v1/route": self._route,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        exchange = Exchange(scope, receive, send)
        try:
            check_access(exchange, self._key)
            if handle := self._prompt_routes.get(exchange.path):
                await handle(exchange)
            else:
                await self._api(scope, receive, send)
        except ApiError as error:
            await exchange.send_error(error)
        except CallerLeft:
            pass
        except Exception as error:
            log_bug("request failed", error)
            await exchange.send_error(ApiError(500, "the gateway failed; its log says where", "internal_error"))

    async def _complete(self, exchange: Exchange) -> None:
        request = await self._read_chat(exchange)
        await exchange.while_connected(self._gateway.complete(request, exchange.header(b"x-cost-weight"), exchange))

    async def _route(self, exchange: Exchange) -> None:
        request = await self._read_chat(exchange, model="auto")
        decision = await self._gateway.route(request, exchange.header(b"x-cost-weight"))
        await exchange.send_json(200, msgspec.json.encode(decision))

    async def _read_chat(self, exchange: Exchange, **defaults: str) -> ChatRequest:
        if exchange.method != "POST":
            raise ApiError(405, f"use POST for {exchange.path}", "method_not_allowed", headers={"allow": "POST"})
        return parse_chat(
            defaults | decode_body(await exchange.read_body(self._gateway.settings.limits.max_body_bytes))
        )
