"""The endpoints that only report."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from app.errors import ApiError
from app.gateway.gateway import Gateway
from config.settings import AUTO, WEIGHT_PRESETS


def create_api(gateway: Gateway) -> FastAPI:
    api = FastAPI(title="Carrot Gateway", lifespan=lambda _: gateway.running(), openapi_url=None)

    @api.exception_handler(ApiError)
    async def api_error(_: Request, error: ApiError) -> JSONResponse:
        return JSONResponse(error.body(), error.status, error.headers)

    @api.exception_handler(HTTPException)
    async def no_such_endpoint(request: Request, error: HTTPException) -> JSONResponse:
        message = f"{request.method} {request.scope['path'][:100]}: {error.detail.lower()}; the base URL ends in /v1"
        return await api_error(request, ApiError(error.status_code, message, headers=dict(error.headers or {})))

    @api.get("/healthz")
    @api.get("/readyz")
    async def probe() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [_model_entry(name) for name in _model_names(gateway)]}

    @api.get("/v1/models/{name:path}")
    async def retrieve_model(name: str) -> dict[str, Any]:
        if name not in _model_names(gateway):
            raise ApiError(404, f"there is no model {name[:100]!r}", "model_not_found", "model")
        return _model_entry(name)

    return api


def _model_names(gateway: Gateway) -> list[str]:
    aliases = [alias for alias in gateway.settings.aliases if "*" not in alias]
    return [AUTO, *(f"{AUTO}:{preset}" for preset in WEIGHT_PRESETS), *gateway.planner.deployments, *aliases]


def _model_entry(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "carrot"}
