"""What the gateway remembers of a conversation, within one key: who made its calls, who signed its reasoning, and
whose prompt cache holds its history."""

import asyncio
import hashlib
import struct
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from app.batching import Batcher
from app.chat.answer import Answer
from app.chat.request import ChatRequest, Json, text_of
from app.errors import ApiError, database_away, log_bug
from app.storage.database import patience
from app.storage.notes import Notes
from app.storage.responses import Stored, add_responses, find_response
from app.upstreams.deployment import Deployment, every_address
from models.prices import Usage

# A deployment's mark, when it last read the conversation, and how many tokens it cached. A note holds the last two.
_CACHE = struct.Struct("<III")
_MARK = struct.Struct("<I")
# Providers cache no shorter prefix.
_LEAST_CACHED_TOKENS = 1024
# Shorter call ids, such as call_0, recur in other conversations.
_UNIQUE_ID_LENGTH = 20
_OPENING_CHARACTERS = 200
_MOST_SIGNATURES = 1000
_DATABASE_PATIENCE_SECONDS = 2


@dataclass(slots=True)
class Recollection:
    # The deployment that made the calls being answered, or else signed the latest reasoning.
    maker: Deployment | None = None
    signer: Deployment | None = None
    # The deployments whose cache is still warm, the latest first, with the tokens that each holds.
    warm: list[tuple[Deployment, int]] = field(default_factory=list)


NO_PAST = Recollection()


def by_mark(deployments: Iterable[Deployment]) -> dict[int, Deployment]:
    return {_mark(each): each for each in every_address(deployments)}


class Conversations:
    def __init__(self, notes: Notes, engine: Engine) -> None:
        self._notes = notes
        self._engine = engine
        self._responses = Batcher(partial(add_responses, engine), patience(engine, _DATABASE_PATIENCE_SECONDS))

    async def recall(self, request: ChatRequest, caller: str, deployments: Mapping[int, Deployment]) -> Recollection:
        """Also tells the request who signed each piece of its reasoning."""
        signatures = request.native.signatures[-_MOST_SIGNATURES:] if request.native else []
        call = _call_name(request, caller, request.answered_calls[0]) if request.answered_calls else ""
        names = [_conversation_name(request, caller, None), call, *(f"signature {each}" for each in signatures)]
        caches, *marks = await self._notes.read(names)
        maker, *signers = (deployments.get(_MARK.unpack_from(note)[0]) if note else None for note in marks)
        found = Recollection(maker, signers[-1] if signers else None)
        if request.native:
            # A signer that is no longer configured is still not the model that answers now.
            known = zip(signatures, signers, marks[1:], strict=True)
            request.native.signers = {
                signature: signer.id if signer else "" for signature, signer, note in known if note
            }
        for mark, read_at, tokens in _CACHE.iter_unpack(caches or b""):
            deployment = deployments.get(mark)
            if deployment and time.time() - read_at < deployment.traits.cache_seconds:
                found.warm.append((deployment, tokens))
        return found

    async def note_marks(
        self, request: ChatRequest, caller: str, deployment: Deployment, calls: list[str], signatures: list[str]
    ) -> None:
        names = [*(_call_name(request, caller, call) for call in calls), *(f"signature {each}" for each in signatures)]
        for name in names:
            await self._notes.write(name, _MARK.pack(_mark(deployment)))

    async def note_turn(
        self, request: ChatRequest, caller: str, deployment: Deployment, answer: Answer, usage: Usage, unasked: bool
    ) -> None:
        """`unasked` tells whether this upstream caches without being told to."""
        tokens = usage.input_tokens if unasked else usage.cache_read_tokens + usage.cache_write_tokens
        if tokens < _LEAST_CACHED_TOKENS or deployment.price.cache_read is None:
            return
        name, mark = _conversation_name(request, caller, answer), _mark(deployment)
        [before] = await self._notes.read([name])
        others = [_CACHE.pack(*cache) for cache in _CACHE.iter_unpack(before or b"") if cache[0] != mark]
        await self._notes.write(name, _CACHE.pack(mark, int(time.time()), tokens) + b"".join(others[:1]))

    async def note_response(self, caller: str, response_id: str, deployment: Deployment, usage: Usage) -> None:
        tokens = usage.input_tokens + usage.output_tokens
        try:
            await self._responses.submit(Stored(_response_name(caller, response_id), deployment.id, tokens))
        except (SQLAlchemyError, TimeoutError) as error:  # the answer is still worth having
            log_bug("a response could not be noted, so it cannot be continued", error)

    async def previous_response(
        self, caller: str, response_id: str, deployments: Mapping[int, Deployment]
    ) -> tuple[Deployment, int]:
        """The deployment that holds a response of this key's, and the tokens of its history."""
        try:
            row = await asyncio.to_thread(find_response, self._engine, _response_name(caller, response_id))
        except SQLAlchemyError as error:
            raise database_away(error) from None
        if row is None or (deployment := deployments.get(zlib.crc32(row.deployment.encode()))) is None:
            message = "no upstream stores that response for this key; send the whole history, or ask for store: true"
            raise ApiError(400, message, "previous_response_not_found", "previous_response_id")
        return deployment, row.tokens


def _mark(deployment: Deployment) -> int:
    return zlib.crc32(deployment.id.encode())


def _response_name(caller: str, response_id: str) -> str:
    return hashlib.sha256(f"{caller} {response_id}".encode()).hexdigest()


def _first(messages: list[Json], role: str) -> Json:
    return next((message for message in messages if message["role"] == role), {})


def _call_name(request: ChatRequest, caller: str, call_id: str) -> str:
    opening = (
        "" if len(call_id) >= _UNIQUE_ID_LENGTH else text_of(_first(request.body["messages"], "user").get("content"))
    )
    return f"call {caller} {call_id} {opening}"


def _conversation_name(request: ChatRequest, caller: str, answer: Answer | None) -> str:
    """The first question and the start of its answer, which stay the same as the history grows."""
    if request.conversation:
        return f"conversation {caller} {request.conversation}"
    messages = request.body["messages"]
    if reply := _first(messages, "assistant"):
        text, calls = text_of(reply.get("content")), [str(call.get("id")) for call in reply.get("tool_calls") or ()]
    else:
        text, calls = (answer.text, answer.call_ids) if answer else ("", [])
    question = text_of(_first(messages, "user").get("content"))
    return f"opening {caller} {question} {text.strip()[:_OPENING_CHARACTERS]} {calls[:1]}"
