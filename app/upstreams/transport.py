"""An httpx transport on aiohttp's connections.

httpx's own pool collapses under concurrency. httpx-aiohttp does not, but it works out timeouts, TLS and proxy again for
each request, which costs as much as sending it. Here they are fixed for the transport's life.
"""

import asyncio
import ssl
from functools import cache, cached_property
from typing import Self, cast

import aiohttp
import httpx
import yarl

# Below the five seconds after which uvicorn, and so vLLM, closes an idle connection.
_KEEPALIVE_SECONDS = 4
_LINGER_SECONDS = 0.5


class Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._lingers = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except Exception as error:
            raise _as_httpx(error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def linger(self) -> None:
        """All that matters has been read. Closing then waits a moment for the body's end, to reuse the connection."""
        self._lingers = True

    async def aclose(self) -> None:
        if self._lingers and not self._response.closed:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._response.release)
        else:
            self._response.release()


class Transport(httpx.AsyncBaseTransport):
    def __init__(self, proxy: str | None, connect_seconds: float) -> None:
        self._proxy = proxy
        self._timeout = aiohttp.ClientTimeout(connect=connect_seconds, sock_connect=connect_seconds)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made at first use, since it needs the running loop."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, ssl=_tls_context()),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=self._timeout,
            proxy=self._proxy,
            auto_decompress=False,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            answer = await self._session.request(
                request.method,
                yarl.URL(str(request.url), encoded=True),
                headers=[(name.decode(), value.decode()) for name, value in request.headers.raw],
                data=b"".join(cast(httpx.ByteStream, request.stream)),
                allow_redirects=False,
            )
        except Exception as error:
            raise _as_httpx(error) from None
        response = httpx.Response(answer.status, headers=answer.raw_headers, stream=Body(answer))
        response.headers.encoding = "latin-1"  # or httpx would search every header for one
        return response

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


@cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _as_httpx(error: Exception) -> httpx.TransportError:
    """Only the error's name is kept: its message may quote a URL that holds a key."""
    return (httpx.TimeoutException if isinstance(error, TimeoutError) else httpx.NetworkError)(type(error).__name__)
