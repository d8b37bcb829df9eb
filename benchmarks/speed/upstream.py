"""An upstream that answers at once, and costs as little as Python allows."""

import asyncio
import json
import sys

import httptools
import uvloop

STREAM_CHUNKS = 100
_USAGE = {"prompt_tokens": 150, "completion_tokens": 100, "total_tokens": 250}
_COMMON = {"id": "chatcmpl-1", "created": 1, "model": "model"}


def _response(content_type: str, body: str) -> bytes:
    return f"HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


def _chunk(delta: dict[str, str], reason: str | None = None, **more: object) -> str:
    choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
    return f"data: {json.dumps(_COMMON | {'object': 'chat.completion.chunk', 'choices': choices} | more)}\n\n"


_CHOICE = {"index": 0, "message": {"role": "assistant", "content": "word " * 100}, "finish_reason": "stop"}
_PLAIN = _response(
    "application/json", json.dumps(_COMMON | {"object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE})
)
_STREAM = _response(
    "text/event-stream",
    _chunk({"content": "word "}) * STREAM_CHUNKS + _chunk({}, "stop", usage=_USAGE) + "data: [DONE]\n\n",
)


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        body, self._body = b"".join(self._body), []
        self._transport.write(_STREAM if b'"stream":true' in body or b'"stream": true' in body else _PLAIN)


async def _serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve(int(sys.argv[1])))
