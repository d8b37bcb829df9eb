"""The transport against servers that speak raw HTTP, since it stands on a low layer of aiohttp."""

import asyncio
import base64
import gzip
import re
import ssl
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
import trustme

from app.upstreams import transport as transport_module
from app.upstreams.client import _proxy_for, body_of, read_json
from app.upstreams.failures import UpstreamFailure
from app.upstreams.transport import Transport

OK = b'HTTP/1.1 200 OK\r\ncontent-length: 8\r\n\r\n{"a": 1}'
CHUNKED = b'HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n8\r\n{"a": 1}\r\n'
ZIPPED = gzip.compress(b'{"a": 1}')
CREDENTIALS = b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss")


class Server:
    """Writes `answer` to each request, closes if that is followed by None, and tunnels a CONNECT to `tunnel_to`."""

    def __init__(self, *answer, tunnel_to=None):
        self.answer, self.tunnel_to = answer, tunnel_to
        self.heads, self.bodies, self.writers = [], [], []
        self.hung_up = asyncio.Event()

    @asynccontextmanager
    async def running(self, tls=None):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        self.port = server.sockets[0].getsockname()[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        try:
            yield self
        finally:
            server.close()

    async def _serve(self, reader, writer):
        self.writers.append(writer)
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while not writer.is_closing():
                self.heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                if head.startswith(b"CONNECT"):
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.tunnel_to.port)
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
                    break
                self.bodies.append(await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1])))
                for part in self.answer:
                    writer.close() if part is None else writer.write(part)
        self.hung_up.set()


async def pipe(reader, writer):
    while data := await reader.read(2**16):
        writer.write(data)
    writer.close()


@asynccontextmanager
async def posting(url, proxy=None):
    async with Transport(proxy, connect_seconds=60) as transport:

        def post(content=b"{}", **headers):
            request = httpx.Request("POST", f"{url}/v1/x?y=%20", headers=headers, stream=httpx.ByteStream(content))
            return transport.handle_async_request(request)

        yield post


@pytest.fixture
def tls(monkeypatch, tmp_path):
    """A server's context, whose authority the transport trusts."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    transport_module._tls_context.cache_clear()
    yield context
    transport_module._tls_context.cache_clear()


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        pytest.param([OK], 1, id="length"),
        pytest.param([CHUNKED, b"0\r\n\r\n"], 1, id="chunked"),
        pytest.param([b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n", OK], 1, id="interim"),
        pytest.param([OK.replace(b"OK", b"OK\r\nx-name: caf\xe9")], 1, id="latin-1 header"),
        pytest.param(
            [b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: %d\r\n\r\n" % len(ZIPPED), ZIPPED],
            1,
            id="gzip",
        ),
        pytest.param([OK.replace(b"OK", b"OK\r\nconnection: close"), None], 2, id="connection: close"),
        pytest.param([b'HTTP/1.0 200 OK\r\n\r\n{"a": 1}', None], 2, id="until closed"),
    ],
)
def test_each_framing_is_read_and_connections_are_reused_where_they_can_be(answer, connections):
    contents = [b"x" * 5_000_000, b"{}"]

    async def run():
        async with Server(*answer).running() as server, posting(server.url) as post:
            assert [await read_json(await post(content)) for content in contents] == [{"a": 1}] * 2
        return server

    server = asyncio.run(run())
    assert (server.bodies, len(server.writers)) == (contents, connections)
    assert server.heads[0].startswith(b"POST /v1/x?y=%%20 HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n" % server.port)


@pytest.mark.parametrize("answer", [[None], [b"not HTTP\r\n\r\n"], [OK[:-2], None], [CHUNKED, None]])
def test_a_broken_answer_is_an_error(answer):
    async def run():
        async with Server(*answer).running() as server, posting(server.url) as post:
            with pytest.raises((httpx.NetworkError, UpstreamFailure)):
                await read_json(await post())

    asyncio.run(run())


def test_a_header_cannot_start_another():
    async def run():
        async with Server(OK).running() as server, posting(server.url) as post:
            with pytest.raises(httpx.NetworkError):
                await post(beta="one\r\nx-planted: two")
            assert server.heads == []

    asyncio.run(run())


@pytest.mark.parametrize("answer", [[], [CHUNKED]], ids=["before the answer", "within it"])
def test_giving_up_hangs_up(answer):
    async def run():
        async with Server(*answer).running() as server, posting(server.url) as post:

            async def ask():
                await read_json(await post())

            asking = asyncio.create_task(ask())
            while not server.bodies:
                await asyncio.sleep(0.01)
            asking.cancel()
            await asyncio.wait_for(server.hung_up.wait(), 60)

    asyncio.run(run())


@pytest.mark.parametrize("ends", [True, False])
def test_a_stream_whose_end_comes_after_its_last_event_keeps_its_connection(ends, monkeypatch):
    monkeypatch.setattr(transport_module, "_LINGER_SECONDS", 60 if ends else 0)

    async def run():
        async with Server(CHUNKED).running() as server, posting(server.url) as post:
            body = body_of(await post())
            assert await anext(body) == b'{"a": 1}'
            body.linger()
            await body.aclose()
            if ends:
                server.writers[0].write(b"0\r\n\r\n")
                assert [chunk async for chunk in body] == []
            else:
                await asyncio.wait_for(server.hung_up.wait(), 60)
            await (await post()).aclose()
            return len(server.writers)

    assert asyncio.run(run()) == (1 if ends else 2)


def test_only_a_trusted_certificate_is_accepted(tls):
    stranger = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(stranger)

    async def run(context):
        async with Server(OK).running(context) as server, posting(server.url) as post:
            return await read_json(await post())

    assert asyncio.run(run(tls)) == {"a": 1}
    with pytest.raises(httpx.NetworkError, match="Certificate"):
        asyncio.run(run(stranger))


@pytest.mark.parametrize("secure", [False, True])
def test_a_proxy_gets_its_credentials_and_a_tunnel_hides_the_key(tls, secure):
    async def run():
        async with (
            Server(OK).running(tls if secure else None) as server,
            Server(OK, tunnel_to=server).running() as proxy,
            posting(server.url, f"http://me:p%40ss@127.0.0.1:{proxy.port}") as post,
        ):
            for key in ("one", "two"):
                assert await read_json(await post(authorization=key)) == {"a": 1}
        return server, proxy

    server, proxy = asyncio.run(run())
    assert all(CREDENTIALS in head for head in proxy.heads)
    if secure:
        assert [head.split()[:2] for head in proxy.heads] == [[b"CONNECT", b"127.0.0.1:%d" % server.port]]
        assert b"\nauthorization" not in proxy.heads[0]
        assert [(b"authorization: " in head, CREDENTIALS in head) for head in server.heads] == [(True, False)] * 2
    else:
        assert [head.split()[1].decode() for head in proxy.heads] == [f"{server.url}/v1/x?y=%20"] * 2


def test_the_environment_names_the_proxy_and_its_exceptions(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", "near.invalid")
    hosts = ("far.invalid", "near.invalid", "localhost")
    proxies = [_proxy_for.__wrapped__(httpx.URL(f"https://{host}/v1")) for host in hosts]
    assert proxies == ["http://proxy.invalid:3128", None, None]
