"""Send a body to a model's endpoint."""

import urllib.request
from collections.abc import AsyncIterator, Iterable
from functools import cache
from typing import Any, cast

import httpx
import msgspec

from app.upstreams.deployment import Deployment
from app.upstreams.failures import MAX_ANSWER_BYTES, Fault, UpstreamFailure, classify
from app.upstreams.transport import Body, Transport
from config.loading import read_key
from config.settings import Limits, ModelSettings

_SHORTEST_SECRET = 6
# Anthropic's earlier API versions take the key in their own header.
_BEARER_SINCE = "2026-10-21"


class Endpoint:
    def __init__(self, model: ModelSettings) -> None:
        base = httpx.URL(model.base_url)
        root = base.path.rstrip("/").removesuffix("/chat/completions")
        self.url = cache(lambda path: base.copy_with(path=f"{root}/{path}"))
        self.key = None
        self.proxy = _proxy_for(base)
        self.secrets = [value for name, value in base.params.multi_items() if name != "api-version"]
        self.secrets += [part.partition("=")[2] for part in base.query.decode().split("&") if "%" in part]
        headers = {"content-type": "application/json", "accept-encoding": "identity", "user-agent": "carrot-gateway"}
        if model.api_key_env:
            key = self.key = read_key(model.api_key_env, f"model {model.name!r}")
            self.secrets.append(key)
            headers["authorization"] = f"Bearer {key}"
        self._headers = httpx.Headers(headers)

    def headers(self, more: dict[str, str]) -> httpx.Headers:
        if not more:
            return self._headers
        headers = httpx.Headers({**self._headers, **more})
        if self.key and more.get("anthropic-version", _BEARER_SINCE) < _BEARER_SINCE:
            del headers["authorization"]
            headers["x-api-key"] = self.key
        return headers


class Upstreams:
    """Calls httpx's transport directly: its client layer would cost more than the transport under it."""

    def __init__(self, models: Iterable[Deployment], limits: Limits) -> None:
        self._endpoints = {each.id: Endpoint(each.settings) for model in models for each in (model, *model.replicas)}
        secrets = {secret for endpoint in self._endpoints.values() for secret in endpoint.secrets}
        self._secrets = sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
        proxies = {endpoint.proxy for endpoint in self._endpoints.values()}
        self._transports = {proxy: Transport(proxy, limits.connect_seconds) for proxy in proxies}

    async def post(self, deployment: Deployment, path: str, body: Any, headers: dict[str, str]) -> httpx.Response:
        """Return a successful response with its body unread; the caller closes it."""
        endpoint = self._endpoints[deployment.id]
        content = httpx.ByteStream(msgspec.json.encode(body))
        request = httpx.Request("POST", endpoint.url(path), headers=endpoint.headers(headers), stream=content)
        try:
            response = await self._transports[endpoint.proxy].handle_async_request(request)
        except httpx.RequestError as error:
            raise broken_connection(error) from None
        if response.status_code >= 300:
            raise classify(response.status_code, await read_json(response), response.headers)
        return response

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def body_of(response: httpx.Response) -> Body:
    return cast(Body, response.stream)


def chunks_of(response: httpx.Response) -> AsyncIterator[bytes]:
    """Reading raises httpx.RequestError. httpx's decoding layers are skipped where there is nothing to decode."""
    return response.aiter_bytes() if "content-encoding" in response.headers else body_of(response)


async def read_json(response: httpx.Response) -> Any:
    """Read and close a response. What is not JSON comes back as text."""
    content = bytearray()
    try:
        async for chunk in chunks_of(response):
            content += chunk
            if len(content) > MAX_ANSWER_BYTES:
                raise UpstreamFailure(Fault.UNAVAILABLE, "its answer was too large")
    except httpx.RequestError as error:
        raise broken_connection(error) from None
    finally:
        await body_of(response).aclose()
    try:
        return msgspec.json.decode(content)
    except (ValueError, RecursionError):
        return content.decode(errors="replace")


def broken_connection(error: httpx.RequestError) -> UpstreamFailure:
    fault = Fault.TIMEOUT if isinstance(error, httpx.TimeoutException) else Fault.UNAVAILABLE
    return UpstreamFailure(fault, f"the connection failed ({error})")


@cache
def _proxy_for(url: httpx.URL) -> str | None:
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.host):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"
