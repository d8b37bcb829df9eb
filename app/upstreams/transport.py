"""An httpx transport on aiohttp's connections.

httpx's own pool collapses under concurrency, and aiohttp's session, which httpx-aiohttp goes through, would take a
tenth of a request's time for cookies, redirects and tracing. So this uses the layer below it: aiohttp still pools,
connects, tunnels, writes and parses. That layer is only partly documented, so pyproject.toml holds its minor version.
"""

import asyncio
import ssl
from functools import cache, cached_property, lru_cache
from typing import Self, cast

import aiohttp
import httpx
import yarl
from aiohttp.connector import Connection
from aiohttp.http import StreamWriter

# Below the five seconds after which uvicorn, and so vLLM, closes an idle connection.
_KEEPALIVE_SECONDS = 4
_LINGER_SECONDS = 0.5
_HEADS_KEPT = 256


class Body(httpx.AsyncByteStream):
    def __init__(self, connection: Connection, content: aiohttp.StreamReader) -> None:
        self._connection = connection
        self._content = content
        self._lingers = False
        content.on_eof(connection.release)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        try:
            chunk = await self._content.readany()
        except Exception as error:
            raise _as_httpx(error) from None
        if not chunk:
            raise StopAsyncIteration
        return chunk

    def linger(self) -> None:
        """All that matters has been read. Closing then waits a moment for the body's end, to reuse the connection."""
        self._lingers = True

    async def aclose(self) -> None:
        if self._lingers and not self._connection.closed:
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._connection.close)
        else:
            self._connection.close()


class Transport(httpx.AsyncBaseTransport):
    """For requests whose body is a ByteStream. Bodies are not decompressed, as httpx expects."""

    def __init__(self, proxy: str | None, connect_seconds: float) -> None:
        self._proxy = proxy
        self._timeout = aiohttp.ClientTimeout(connect=connect_seconds, sock_connect=connect_seconds)
        self._head = lru_cache(_HEADS_KEPT)(self._make_head)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        content = b"".join(cast(httpx.ByteStream, request.stream))
        try:
            line, head = self._head(request.method, str(request.url), *request.headers.raw)
            connection = await self._connector.connect(head, [], self._timeout)
            try:
                protocol = connection.protocol
                assert protocol is not None
                protocol.set_response_params(read_until_eof=True, auto_decompress=False)
                headers = head.headers.copy()
                headers["Content-Length"] = str(len(content))
                writer = StreamWriter(protocol, head.loop)
                await writer.write_headers(line, headers)
                await writer.write(content, drain=False)
                answer, body = await protocol.read()
                while answer.code < 200:
                    answer, body = await protocol.read()
            except BaseException:
                connection.close()
                raise
        except Exception as error:
            raise _as_httpx(error) from None
        response = httpx.Response(answer.code, headers=answer.raw_headers, stream=Body(connection, body))
        response.headers.encoding = "latin-1"  # or httpx would search every header for one
        return response

    async def aclose(self) -> None:
        if "_connector" in vars(self):
            await self._connector.close()

    @cached_property
    def _connector(self) -> aiohttp.TCPConnector:
        """Made at first use, since it needs the running loop."""
        return aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS, ssl=_tls_context())

    def _make_head(self, method: str, address: str, *headers: tuple[bytes, bytes]) -> tuple[str, aiohttp.ClientRequest]:
        """The request line, and the request less its body."""
        url = yarl.URL(address, encoded=True)
        head = aiohttp.ClientRequest(
            method,
            url,
            headers={name.decode(): value.decode() for name, value in headers},
            proxy=yarl.URL(self._proxy) if self._proxy else None,
            loop=asyncio.get_running_loop(),
        )
        target = url if self._proxy and not head.is_ssl() else url.raw_path_qs
        return f"{method} {target} HTTP/1.1", head


@cache
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _as_httpx(error: Exception) -> httpx.TransportError:
    """Only the error's name is kept: its message may quote a URL that holds a key."""
    return (httpx.TimeoutException if isinstance(error, TimeoutError) else httpx.NetworkError)(type(error).__name__)
