"""A scripted OpenAI-compatible upstream on a loopback socket."""

import asyncio
import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field

from aiohttp import web

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
DONE = b"data: [DONE]\n\n"


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


class Stream:
    """Steps are chunks (dicts), raw bytes, pauses in seconds, or CUT to drop the connection."""

    CUT = object()

    def __init__(self, *steps):
        self.steps = steps


@dataclass
class Call:
    body: dict
    headers: dict
    query: dict
    path: str = ""
    abandoned: bool = False


def completion(content="Hello", usage=USAGE, **message):
    reason = "tool_calls" if message.get("tool_calls") else "stop"
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": reason}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "their-name", "choices": [choice]}
    return body | ({"usage": usage} if usage else {})


def chunk(finish=None, usage=None, **delta):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}] if delta or finish else []
    body = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "their-name"}
    return body | {"choices": choices} | ({"usage": usage} if usage else {})


def streamed(*words, usage=USAGE):
    ending = [chunk(finish="stop"), *([chunk(usage=usage)] if usage else []), DONE]
    return Stream(chunk(role="assistant", content=""), *(chunk(content=word) for word in words), *ending)


def error(status, message="it went wrong", headers=None, **fields):
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def tool_call(call_id, name="weather", arguments='{"city": "Paris"}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


class FakeUpstream:
    def __init__(self):
        self.reset()
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**27)
        for path in ("chat/completions", "responses", "messages", "messages/count_tokens"):
            app.router.add_post(f"/v1/{path}", self._complete)
        app.router.add_post("/v1/embeddings", self._embed)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def reset(self):
        self.calls = []
        self._scripts = defaultdict(deque)
        # Answers whatever no script covers. It takes the body and returns a completion, a Reply or a Stream.
        self.default = lambda body: streamed("Hel", "lo") if body.get("stream") else completion()

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def script(self, model, *answers):
        self._scripts[model].extend(answers)

    @property
    def models_called(self):
        return [call.body["model"] for call in self.calls]

    async def _complete(self, request):
        call = Call(await request.json(), {k.lower(): v for k, v in request.headers.items()}, dict(request.query))
        call.path = request.path.removeprefix("/v1/")
        self.calls.append(call)
        script = self._scripts[call.body["model"]]
        answer = script.popleft() if script else self.default(call.body)
        try:
            if isinstance(answer, Stream):
                return await self._stream(request, answer)
            reply = answer if isinstance(answer, Reply) else Reply(answer)
            await asyncio.sleep(reply.delay)
            text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
            return web.Response(text=text, status=reply.status, headers=reply.headers, content_type="application/json")
        except (asyncio.CancelledError, ConnectionError):
            call.abandoned = True
            raise asyncio.CancelledError from None

    async def _stream(self, request, stream):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for step in stream.steps:
            if step is Stream.CUT:
                request.transport.close()
            elif isinstance(step, int | float):
                await asyncio.sleep(step)
            else:
                raw = step if isinstance(step, bytes) else f"data: {json.dumps(step, ensure_ascii=False)}\n\n".encode()
                await response.write(raw)
        return response

    async def _embed(self, request):
        call = Call(await request.json(), {k.lower(): v for k, v in request.headers.items()}, {})
        self.calls.append(call)
        vectors = [
            [text.lower().count(letter) for letter in "abcdefghijklmnopqrstuvwxyz?"] for text in call.body["input"]
        ]
        # Out of order, as the protocol allows.
        return web.json_response(
            {
                "data": [{"index": i, "embedding": v} for i, v in reversed(list(enumerate(vectors)))],
                "usage": {"prompt_tokens": 9},
            }
        )
