"""The FastAPI application: all endpoints but the frequent POSTs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException

from app.errors import ApiError, database_away, invalid
from app.gateway.gateway import Gateway
from app.keys.policy import Key
from app.periodic import repeating
from app.server.accounts import Caller, admin_routes, ledger_routes
from app.server.openapi import full_schema
from app.server.process import TRIM_SECONDS, return_freed_memory
from app.server.reloading import WATCH_SECONDS, Reloader
from config.settings import AUTO, WEIGHT_PRESETS

_WEB = Path(__file__).parents[1] / "web"
_PAGE_FILES = {"/": _WEB / "index.html"} | {
    f"/{path.name}": path for path in _WEB.iterdir() if path.suffix in (".js", ".css")
}
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
# These say nothing that needs a key.
OPEN_PATHS = frozenset(("/healthz", "/readyz", *_PAGE_FILES))


def create_api(gateway: Gateway, has_operator_key: bool, config: Path | None) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with (
            gateway.running(),
            repeating({return_freed_memory: TRIM_SECONDS}),
            repeating({Reloader(gateway, config).reload_if_changed: WATCH_SECONDS} if config else {}),
        ):
            yield

    api = FastAPI(title="Carrot Gateway", lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    for kind in (ApiError, HTTPException, RequestValidationError, SQLAlchemyError):
        api.add_exception_handler(kind, _error_response)
    api.include_router(ledger_routes(gateway))
    api.include_router(admin_routes(gateway, has_operator_key))

    @api.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/readyz")
    async def ready() -> dict[str, str]:
        gateway.ledger.check_room()
        return {"status": "ok", "database": "ok" if gateway.ledger.reachable else "away"}

    @api.get("/v1/models")
    async def list_models(caller: Caller) -> dict[str, Any]:
        return {"object": "list", "data": [_model_entry(name) for name in _model_names(gateway, caller)]}

    @api.get("/v1/models/{name:path}")
    async def retrieve_model(caller: Caller, name: str) -> dict[str, Any]:
        if name not in _model_names(gateway, caller):
            raise ApiError(404, f"there is no model {name[:100]!r}", "model_not_found", "model")
        return _model_entry(name)

    @api.get("/openapi.json", include_in_schema=False)
    async def schema() -> dict[str, Any]:
        return full_schema(api)

    async def page(request: Request) -> FileResponse:
        return FileResponse(_PAGE_FILES[request.scope["path"]], headers=_PAGE_HEADERS)

    for path in _PAGE_FILES:
        api.add_route(path, page, include_in_schema=False)
    return api


async def _error_response(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        message = f"{request.method} {request.scope['path'][:100]}: {error.detail.lower()}; the base URL ends in /v1"
        error = ApiError(error.status_code, message, headers=dict(error.headers or {}))
    elif isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"][1:]))[:100].encode(errors="replace").decode()
        error = invalid(place or None, problem["msg"].removeprefix("Value error, "))
    elif not isinstance(error, ApiError):
        error = database_away(error)
    return JSONResponse(error.body(), error.status, error.headers)


def _model_names(gateway: Gateway, caller: Key) -> list[str]:
    settings = gateway.serving.settings
    barred = {model.name for model in settings.models if not caller.policy.allows(model)}
    aliases = [alias for alias, target in settings.aliases.items() if "*" not in alias and target not in barred]
    models = [model.name for model in settings.models if model.name not in barred]
    return [AUTO, *(f"{AUTO}:{preset}" for preset in WEIGHT_PRESETS), *models, *aliases]


def _model_entry(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "carrot"}
