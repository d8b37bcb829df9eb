"""Endpoints on the ledger and the keys. A caller sees its own requests, and an admin everyone's."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import Field

from app.errors import ApiError
from app.gateway.gateway import Gateway
from app.keys.policy import KEY_NAME, Key, Policy
from app.ledger.rows import shown
from app.server.access import KEY_VARIABLE
from app.storage import keys, ledger
from app.storage.ids import REQUEST_ID, day_of
from app.upstreams.deployment import every_address
from config.errors import InputError


class NewKey(Policy):
    name: Annotated[str, Field(pattern=KEY_NAME)]


async def _caller(request: Request) -> Key:
    key: Key = request.scope["carrot.key"]
    return key


Caller = Annotated[Key, Depends(_caller)]


async def _require_admin(caller: Caller) -> None:
    if not caller.policy.admin:
        raise ApiError(403, "this needs an admin key", "admin_required")


def _visible_to(caller: Key) -> str | None:
    return None if caller.policy.admin else caller.name


def ledger_routes(gateway: Gateway) -> APIRouter:
    routes = APIRouter(prefix="/v1")

    @routes.get("/requests")
    async def list_requests(
        caller: Caller,
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        before: Annotated[str | None, Query(pattern=REQUEST_ID)] = None,
    ) -> dict[str, Any]:
        await gateway.ledger.settle_now()
        rows = await asyncio.to_thread(
            ledger.latest_rows, gateway.engine, _visible_to(caller), before or "req_g", limit
        )
        return {"object": "list", "data": list(map(shown, rows))}

    @routes.get("/requests/{request_id}")
    async def retrieve_request(caller: Caller, request_id: Annotated[str, Path(pattern=REQUEST_ID)]) -> dict[str, Any]:
        await gateway.ledger.settle_now()
        row = await asyncio.to_thread(ledger.find_row, gateway.engine, _visible_to(caller), request_id)
        if row is None:
            raise ApiError(
                404, "this key made no request with that id, or it is not in the ledger yet", "request_not_found"
            )
        return shown(row)

    @routes.get("/overview")
    async def overview(caller: Caller, days: Annotated[int, Query(ge=1, le=366)] = 30) -> dict[str, Any]:
        await gateway.ledger.settle_now()
        now, key, serving = time.time(), _visible_to(caller), gateway.serving
        start = 86_400 * (now // 86_400 - days + 1)
        return {
            "key": keys.describe(caller),
            "spend": await asyncio.to_thread(
                ledger.totals, gateway.engine, key, ("day", "model"), day_of(start), day_of(now)
            ),
            "quality": await asyncio.to_thread(ledger.graded_quality, gateway.engine, key, start),
            "health": [
                serving.health.describe(each)
                for each in every_address(serving.planner.deployments.values())
                if caller.policy.allows(each.settings)
            ],
        }

    return routes


def admin_routes(gateway: Gateway, has_operator_key: bool) -> APIRouter:
    routes = APIRouter(dependencies=[Depends(_require_admin)])

    @routes.get("/metrics")
    def metrics() -> Response:
        return Response(gateway.metrics.exposition(), media_type="text/plain; version=0.0.4")

    @routes.get("/admin/keys")
    def list_keys() -> dict[str, Any]:
        return {"object": "list", "data": list(map(keys.describe, keys.read_keys(gateway.engine).values()))}

    @routes.post("/admin/keys", status_code=201)
    async def create_key(wanted: NewKey) -> dict[str, Any]:
        if not (has_operator_key or gateway.keys or wanted.admin):
            message = (
                f"the first key closes the gateway to keyless callers, so make it an admin key or set {KEY_VARIABLE}"
            )
            raise ApiError(400, message, "admin_key_first")
        policy = Policy(**wanted.model_dump(exclude={"name"}))
        try:
            policy.check_models(gateway.serving.settings.models)
            key = await asyncio.to_thread(keys.create_key, gateway.engine, wanted.name, policy)
        except InputError as error:
            raise ApiError(400, str(error), "invalid_value") from None
        await gateway.reread_keys()
        return {"key": key, **wanted.model_dump()}

    @routes.delete("/admin/keys/{name}")
    async def revoke_key(name: Annotated[str, Path(pattern=KEY_NAME)]) -> dict[str, Any]:
        try:
            await asyncio.to_thread(keys.revoke_key, gateway.engine, name)
        except InputError as error:
            raise ApiError(404, str(error), "key_not_found") from None
        await gateway.reread_keys()
        return {"name": name, "revoked": True}

    return routes
