"""Carry out a plan: try each model in turn until one answers, and relay that answer."""

import asyncio
import math
from collections.abc import Iterator
from typing import Protocol

import httpx
import msgspec

from app.chat.answer import Answer
from app.chat.outgoing import outgoing_body
from app.chat.request import ChatRequest
from app.chat.sse import KEEP_ALIVE, EventReader
from app.chat.stream import ChunkRelay
from app.errors import ApiError, log
from app.gateway.pins import ToolCallPins
from app.gateway.plan import NAMED, Option
from app.gateway.records import ANSWERED, Attempt, Record
from app.gateway.verdict import all_failed, all_resting
from app.upstreams.client import Upstreams, chunks_of, read_json
from app.upstreams.failures import Fault, UpstreamFailure
from app.upstreams.health import Health
from config.settings import Limits


class Recipient(Protocol):
    """Where an answer goes. `headers` are sent with its first bytes."""

    headers: dict[str, str]

    async def send_json(self, status: int, content: bytes) -> None: ...

    async def send_events(self, content: bytes, *, last: bool = False) -> None: ...


class Forwarding:
    """One request on its way through its options."""

    def __init__(
        self,
        request: ChatRequest,
        record: Record,
        caller: Recipient,
        upstreams: Upstreams,
        health: Health,
        pins: ToolCallPins,
        limits: Limits,
    ) -> None:
        self._request = request
        self._record = record
        self._caller = caller
        self._upstreams = upstreams
        self._health = health
        self._pins = pins
        self._limits = limits
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + limits.total_seconds
        self._failures: list[tuple[Option, UpstreamFailure]] = []
        self._output_began = False

    async def run(self) -> Answer:
        """Raise ApiError when no model answers."""
        if not self._request.stream:
            return await self._try_options()
        keep_alive = self._loop.create_task(self._keep_alive())
        try:
            return await self._try_options()
        finally:
            keep_alive.cancel()

    async def _try_options(self) -> Answer:
        plan = self._record.plan
        for option in self._usable_options():
            try:
                return await self._attempt(option)
            except UpstreamFailure as failure:
                self._failures.append((option, failure))
                self._health.failed(option.deployment, failure)
                log.warning("%s: %s failed: %s", self._record.id, option.deployment.name, failure.fault)
                if self._output_began or failure.fault is Fault.BAD_REQUEST or not self._request.fallback:
                    break
        raise self._error(had_fallback=plan.reason != NAMED and self._request.fallback)

    def _usable_options(self) -> Iterator[Option]:
        """Health is read afresh before each attempt, since a failure may rest other deployments too."""
        untried = list(self._record.plan.options)
        too_small = 0
        while len(self._failures) < self._limits.max_attempts and self._loop.time() < self._deadline:
            chosen = None
            for option in untried:
                deployment = option.deployment
                if (deployment.traits.context_window or math.inf) > too_small and not self._health.rest_left(
                    deployment
                ):
                    if not self._health.is_shaky(deployment):
                        chosen = option
                        break
                    chosen = chosen or option
            if chosen is None:
                return
            yield chosen
            untried = [option for option in untried if option is not chosen]
            if self._failures[-1][1].fault is Fault.CONTEXT_OVERFLOW:
                too_small = max(too_small, chosen.deployment.traits.context_window or 0)
                untried.sort(key=lambda option: option.deployment.traits.context_window is None)

    async def _attempt(self, option: Option) -> Answer:
        deployment = option.deployment
        body, changes = outgoing_body(self._request, deployment)
        attempt = Attempt(deployment.name)
        self._record.attempts.append(attempt)
        self._caller.headers = self._headers(option, changes)
        answer = Answer(deployment.name, self._request.demand.input_tokens)
        billable = True
        try:
            async with asyncio.timeout_at(self._first_output_deadline()) as timeout:
                response = await self._upstreams.post(deployment.name, msgspec.json.encode(body))
                if self._request.stream:
                    last_bytes = await self._relay_stream(response, answer, timeout)
                else:
                    completion = await read_json(response)
                    attempt.usage = answer.read_completion(completion)
                    last_bytes = msgspec.json.encode(completion)
            attempt.outcome = ANSWERED
        except TimeoutError:
            attempt.outcome = Fault.TIMEOUT
            raise UpstreamFailure(Fault.TIMEOUT, "it did not answer in time") from None
        except UpstreamFailure as failure:
            attempt.outcome = failure.fault
            billable = bool(answer.output or answer.reported_usage)
            raise
        finally:
            if billable:
                attempt.usage = attempt.usage or answer.usage()
                attempt.cost = deployment.price.charge(attempt.usage)

        self._health.succeeded(deployment)
        self._pin(answer)
        if self._request.stream:
            await self._caller.send_events(last_bytes, last=True)
        else:
            self._caller.headers["x-carrot-cost"] = _dollars(self._record.cost)
            await self._caller.send_json(200, last_bytes)
        return answer

    async def _relay_stream(self, response: httpx.Response, answer: Answer, timeout: asyncio.Timeout) -> bytes:
        """Relay chunks as they come, and return the closing events."""
        relay, reader = ChunkRelay(answer, self._request.wants_usage), EventReader()
        try:
            if response.headers.get("content-type", "").startswith("application/json"):
                relay.read_completion(await read_json(response))
                return relay.closing_events()
            async for chunk in chunks_of(response):
                for data in reader.feed(chunk):
                    relay.read(data)
                if relay.ended:
                    break
                if ready := relay.take():
                    self._output_began = True
                    # Only real events move the deadline; an upstream's keep-alives do not.
                    timeout.reschedule(self._loop.time() + self._limits.idle_seconds)
                    self._pin(answer)
                    await self._caller.send_events(ready)
            for data in reader.finish():
                relay.read(data)
            return relay.closing_events()
        except UpstreamFailure as failure:
            # A connection that breaks after the last word has lost only the usage.
            if relay.complete and failure.status is None:
                return relay.closing_events()
            if ready := relay.take():
                self._output_began = True
                await self._caller.send_events(ready)
            raise
        finally:
            await response.aclose()

    def _pin(self, answer: Answer) -> None:
        """Before the caller sees a call, since it may come back with the result at once."""
        if answer.call_ids:
            self._pins.remember(self._request, answer.call_ids, answer.model)
            answer.call_ids.clear()

    def _first_output_deadline(self) -> float:
        """The last attempt has nothing to save time for."""
        most = min(self._limits.max_attempts, len(self._record.plan.options)) if self._request.fallback else 1
        if len(self._record.attempts) >= most and not self._request.stream:
            return self._deadline
        return min(self._deadline, self._loop.time() + self._limits.first_output_seconds)

    async def _keep_alive(self) -> None:
        """Load balancers drop a connection that stays silent while a model thinks."""
        while True:
            await asyncio.sleep(self._limits.keepalive_seconds)
            await self._caller.send_events(KEEP_ALIVE)

    def _headers(self, option: Option, changes: list[str]) -> dict[str, str]:
        headers = {
            "x-carrot-request-id": self._record.id,
            "x-carrot-model": option.deployment.name,
            "x-carrot-reason": self._record.plan.reason,
        }
        if predicted := option.prediction:
            headers["x-carrot-predicted-quality"] = f"{predicted.quality:.4f}"
            headers["x-carrot-predicted-cost"] = _dollars(predicted.cost)
            if predicted.assumed:
                headers["x-carrot-prediction"] = "assumed"
        if would_choose := self._record.plan.would_choose:
            headers["x-carrot-would-choose"] = would_choose.model.name
            headers["x-carrot-would-cost"] = _dollars(would_choose.cost)
        if changes:
            headers["x-carrot-adjusted"] = ", ".join(changes)
        if self._failures:
            headers["x-carrot-failed"] = self._failed()
        return headers

    def _failed(self) -> str:
        return ", ".join(f"{option.deployment.name}={failure.fault}" for option, failure in self._failures)

    def _error(self, had_fallback: bool) -> ApiError:
        self._caller.headers = {"x-carrot-request-id": self._record.id}
        wait = min(self._health.rest_left(option.deployment) for option in self._record.plan.options)
        if not self._failures:
            return all_resting(wait)
        self._caller.headers["x-carrot-failed"] = self._failed()
        failures = [(option.deployment.name, failure) for option, failure in self._failures]
        return all_failed(failures, wait, had_fallback, self._upstreams.redact)


def _dollars(amount: float) -> str:
    return f"{amount:.12f}".rstrip("0").rstrip(".")
