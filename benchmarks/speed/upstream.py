"""An upstream that answers in any protocol at once, and costs as little as Python allows."""

import asyncio
import json
from typing import Any

import httptools
import uvloop

PORT = 18000
STREAM_CHUNKS = 100
# Every answer ends with this, so that the load generator can tell a whole one.
LAST_WORD = "finished"
# A prompt that holds this gets a chat stream with a pause before each chunk.
SLOWLY = "(answer slowly)"
SLOW_CHUNKS, SLOW_PAUSE_SECONDS = 20, 0.5

_LARGE_BYTES = 100_000
_WORDS = ["word "] * (STREAM_CHUNKS - 1) + [LAST_WORD]
_TEXT = "".join(_WORDS)
_USAGE = {"input_tokens": 150, "output_tokens": 100}
_CHAT = {"id": "chatcmpl-1", "created": 1, "model": "model"}
_CHAT_USAGE = {"prompt_tokens": 150, "completion_tokens": 100, "total_tokens": 250}
_STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def _plain(answer: dict[str, Any]) -> bytes:
    body = json.dumps(answer).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)


def _framed(text: str) -> bytes:
    return f"{len(text):x}\r\n{text}\r\n".encode()


def _named(*events: dict[str, Any]) -> bytes:
    frames = (_framed(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n") for event in events)
    return _STREAM_HEAD + b"".join(frames) + _framed("")


def _chat_frames(words: list[str]) -> list[bytes]:
    def chunk(delta: dict[str, str], reason: str | None = None, **more: object) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
        payload = _CHAT | {"object": "chat.completion.chunk", "choices": choices} | more
        return _framed(f"data: {json.dumps(payload)}\n\n")

    *frames, last = (chunk({"content": word}) for word in words)
    return [*frames, last + chunk({}, "stop", usage=_CHAT_USAGE) + _framed("data: [DONE]\n\n") + _framed("")]


def _chat() -> tuple[bytes, bytes]:
    choice = {"index": 0, "message": {"role": "assistant", "content": _TEXT}, "finish_reason": "stop"}
    whole = _CHAT | {"object": "chat.completion", "choices": [choice], "usage": _CHAT_USAGE}
    return _plain(whole), _STREAM_HEAD + b"".join(_chat_frames(_WORDS))


def _messages() -> tuple[bytes, bytes]:
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "model", "content": [], "usage": _USAGE}
    return _plain(message | {"content": [{"type": "text", "text": _TEXT}], "stop_reason": "end_turn"}), _named(
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}} for w in _WORDS),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": _USAGE},
        {"type": "message_stop"},
    )


def _responses() -> tuple[bytes, bytes]:
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": _TEXT}]}
    response = {"id": "resp_1", "object": "response", "model": "model", "status": "completed", "output": [item]}
    response |= {"usage": _USAGE}
    at = {"output_index": 0, "content_index": 0, "item_id": "msg_1"}
    return _plain(response), _named(
        {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        *({"type": "response.output_text.delta", "delta": word} | at for word in _WORDS),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    )


_VECTOR = {"object": "embedding", "index": 0, "embedding": [round(index / 1537, 8) for index in range(1536)]}
_EMBEDDING = _plain({"object": "list", "data": [_VECTOR], "id": LAST_WORD, "usage": {"prompt_tokens": 150}})
# Plain and streamed.
_ANSWERS = {
    b"/v1/chat/completions": _chat(),
    b"/v1/messages": _messages(),
    b"/v1/responses": _responses(),
    b"/v1/embeddings": (_EMBEDDING, _EMBEDDING),
}
_SLOW_FRAMES = _chat_frames(_WORDS[-SLOW_CHUNKS:])


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._parser = httptools.HttpRequestParser(self)
        self._body: list[bytes] = []

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_url(self, url: bytes) -> None:
        self._path = url

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        # Large bodies are never streamed here, and searching them would take longer than the gateway does.
        body, self._body = b"".join(self._body) if sum(map(len, self._body)) < _LARGE_BYTES else b"", []
        if SLOWLY.encode() in body:
            self._write_slowly([_STREAM_HEAD, *_SLOW_FRAMES])
        else:
            self._transport.write(_ANSWERS[self._path][b'"stream":true' in body or b'"stream": true' in body])

    def _write_slowly(self, frames: list[bytes]) -> None:
        if frames and not self._transport.is_closing():
            self._transport.write(frames[0])
            asyncio.get_running_loop().call_later(SLOW_PAUSE_SECONDS, self._write_slowly, frames[1:])


async def _serve() -> None:
    server = await asyncio.get_running_loop().create_server(_Connection, "127.0.0.1", PORT, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
