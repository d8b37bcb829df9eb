"""One HTTP request and its response, straight on ASGI."""

import asyncio
from collections.abc import Awaitable

import msgspec
from starlette.types import Receive, Scope, Send

from app.errors import ApiError
from app.protocols.dialects import Dialect

_JSON = [(b"content-type", b"application/json")]
_EVENTS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]
# Watching for a disconnect takes a task, which a request that is over sooner than this never pays for.
_WATCH_AFTER_SECONDS = 0.1


class CallerLeft(Exception):
    pass


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[str, str] = {}
        self._request_headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive = receive
        self._send = send
        self._streaming = False
        self._finished = False
        self._watching: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def header(self, name: bytes) -> str | None:
        value = self._request_headers.get(name)
        return None if value is None else value.decode("latin-1")

    def stated_size(self) -> int:
        return int(self._request_headers.get(b"content-length", 0))

    async def read_body(self, most: int) -> bytes:
        parts, size = [], self.stated_size()
        received = 0
        while max(size, received) <= most:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise CallerLeft
            parts.append(message.get("body", b""))
            received += len(parts[-1])
            if received <= most and not message.get("more_body"):
                return b"".join(parts)
        raise ApiError(413, f"the body is larger than {most} bytes", "body_too_large")

    def cancel_when_caller_leaves(self) -> None:
        """Applies to the current task, until `stop_watching`."""
        loop = asyncio.get_running_loop()
        work = asyncio.current_task(loop)
        assert work
        self._watching = loop.call_later(_WATCH_AFTER_SECONDS, self._start_watching, work)

    def stop_watching(self) -> None:
        if self._watching:
            self._watching.cancel()
            self._watching = None

    async def send_json(self, status: int, content: bytes) -> None:
        self._finished = True
        await self._start(status, [*_JSON, (b"content-length", b"%d" % len(content))])
        await self._send({"type": "http.response.body", "body": content})

    async def send_events(self, content: bytes, *, last: bool = False) -> None:
        if self._finished:
            return
        self._finished = last
        if not self._streaming:
            self._streaming = True
            await self._start(200, _EVENTS)
        await self._send({"type": "http.response.body", "body": content, "more_body": not last})

    async def send_error(self, error: ApiError, dialect: Dialect) -> None:
        """Once a stream has begun, its status is spent and only an error event is left."""
        if self._streaming:
            await self.send_events(dialect.error_event(error), last=True)
        elif not self._finished:
            self.headers.update(error.headers)
            await self.send_json(error.status, msgspec.json.encode(dialect.error_body(error)))

    def _start(self, status: int, fixed: list[tuple[bytes, bytes]]) -> Awaitable[None]:
        headers = fixed + [(name.encode(), value.encode()) for name, value in self.headers.items()]
        return self._send({"type": "http.response.start", "status": status, "headers": headers})

    def _start_watching(self, work: asyncio.Task[None]) -> None:
        async def watch() -> None:
            await self._receive()
            if not self._finished:
                work.cancel()

        self._watching = asyncio.create_task(watch())
