"""Carry out a plan: try each model in turn until one answers, and relay that answer."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

import httpx
import msgspec

from app.chat.answer import Answer
from app.chat.request import ChatRequest
from app.chat.sse import KEEP_ALIVE, EventReader
from app.errors import ApiError, log
from app.gateway.attempts import Queue
from app.gateway.headers import attempt_headers, dollars
from app.gateway.plan import NAMED, PREVIOUS_RESPONSE, Option
from app.gateway.records import ANSWERED, Attempt, Record
from app.gateway.serving import Serving
from app.gateway.verdict import all_failed, all_resting
from app.keys.budget import BudgetHold
from app.protocols.dialects import DIALECTS, MESSAGES, RESPONSES
from app.protocols.outgoing import outgoing
from app.protocols.relay import Relay
from app.upstreams.client import body_of, broken_connection, chunks_of, read_json
from app.upstreams.deployment import Deployment
from app.upstreams.failures import Fault, UpstreamFailure


class Recipient(Protocol):
    """Where an answer goes. `headers` are sent with its first bytes."""

    headers: dict[str, str]

    async def send_json(self, status: int, content: bytes) -> None: ...

    async def send_events(self, content: bytes, *, last: bool = False) -> None: ...


class Forwarding:
    """One request on its way through its options."""

    def __init__(
        self, request: ChatRequest, record: Record, caller: Recipient, serving: Serving, hold: BudgetHold | None
    ) -> None:
        self._request = request
        self._record = record
        self._caller = caller
        self._hold = hold
        self._keep_in_step = serving.keep_in_step
        self._upstreams, self._health, self._conversations = serving.upstreams, serving.health, serving.conversations
        self._limits = limits = serving.settings.limits
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.time() + limits.total_seconds
        self._failures: list[tuple[Option, UpstreamFailure]] = []
        self._unaffordable: list[str] = []
        self._noted_calls = 0
        self._output_began = False

    def run(self) -> Awaitable[Answer]:
        """Raise ApiError when no model answers."""
        return self._try_options_keeping_alive() if self._request.stream else self._try_options()

    async def _try_options_keeping_alive(self) -> Answer:
        keep_alive = self._loop.create_task(self._keep_alive())
        try:
            return await self._try_options()
        finally:
            keep_alive.cancel()

    async def _try_options(self) -> Answer:
        queue = Queue(self._record.plan, self._health)
        for option in queue:
            request = await self._hold.cover(self._request, option) if self._hold else self._request
            if request is None:
                self._unaffordable.append(option.deployment.name)
                continue
            try:
                return await self._attempt(request, option)
            except UpstreamFailure as failure:
                self._note_failure(option, failure)
                if failure.fault is Fault.CONTEXT_OVERFLOW:
                    queue.overflowed(option.deployment.traits.context_window)
                spent = len(self._failures) >= self._limits.max_attempts or self._loop.time() >= self._deadline
                if spent or self._output_began or failure.fault is Fault.BAD_REQUEST or not self._request.fallback:
                    break
        raise self._error()

    def _note_failure(self, option: Option, failure: UpstreamFailure) -> None:
        self._failures.append((option, failure))
        self._health.failed(option.deployment, failure)
        fields = {"request_id": self._record.id, "deployment": option.deployment.id, "fault": failure.fault}
        log.warning("%s: %s failed: %s", *fields.values(), extra={"fields": fields})

    async def _attempt(self, request: ChatRequest, option: Option) -> Answer:
        deployment = option.deployment
        protocol, body, headers, changes = outgoing(request, deployment)
        if request.demand.output_limit != self._request.demand.output_limit:
            changes.append(f"max_tokens={request.demand.output_limit}")
        attempt = Attempt(deployment.name, began=self._record.age())
        self._record.attempts.append(attempt)
        self._caller.headers = attempt_headers(self._record, option, changes)
        if self._failures or self._unaffordable:
            self._caller.headers["x-carrot-failed"] = self._failed()
        answer = Answer(deployment.name, request.demand.input_tokens)
        relay = Relay(request, protocol, answer)
        self._noted_calls = 0
        billable = True
        self._health.in_flight[deployment.id] += 1
        try:
            await self._keep_in_step()
            async with asyncio.timeout_at(self._first_output_deadline()) as timeout:
                response = await self._upstreams.post(deployment, DIALECTS[protocol].path, body, headers)
                if request.stream:
                    last_bytes = await self._relay_stream(response, relay, answer, deployment, timeout)
                else:
                    last_bytes = msgspec.json.encode(relay.whole_for_caller(await read_json(response)))
            attempt.outcome = ANSWERED
        except TimeoutError:
            attempt.outcome = Fault.TIMEOUT
            raise UpstreamFailure(Fault.TIMEOUT, "it did not answer in time") from None
        except UpstreamFailure as failure:
            attempt.outcome = failure.fault
            billable = bool(answer.output or answer.reported_usage)
            raise
        finally:
            self._health.in_flight[deployment.id] -= 1
            attempt.ended = self._record.age()
            if billable:
                attempt.usage = answer.usage()
                attempt.cost = deployment.price.charge(attempt.usage)

        await self._note_answer(attempt, deployment, protocol, relay, answer)
        if request.stream:
            await self._caller.send_events(last_bytes, last=True)
        else:
            self._caller.headers["x-carrot-cost"] = dollars(self._record.cost)
            await self._keep_in_step()
            await self._caller.send_json(200, last_bytes)
        return answer

    async def _relay_stream(
        self, response: httpx.Response, relay: Relay, answer: Answer, deployment: Deployment, timeout: asyncio.Timeout
    ) -> bytes:
        """Relay events as they come, and return the closing ones."""
        reader, heard = EventReader(), 0
        try:
            if response.headers.get("content-type", "").startswith("application/json"):
                relay.read_whole(await read_json(response))
                return relay.closing_events()
            async for chunk in chunks_of(response):
                for data in reader.feed(chunk):
                    relay.read(data)
                if relay.ended:
                    body_of(response).linger()
                    break
                if len(answer.output) > heard:
                    if not heard:
                        self._health.speeds.observe(
                            deployment.name, 0, self._record.age() - self._record.attempts[-1].began
                        )
                    heard = len(answer.output)
                    # Only real output moves the deadline; an upstream's keep-alives do not.
                    timeout.reschedule(self._loop.time() + self._limits.idle_seconds)
                if ready := relay.take():
                    self._output_began = True
                    await self._note_marks(deployment, relay, answer)
                    await self._caller.send_events(ready)
            for data in reader.finish():
                relay.read(data)
            return relay.closing_events()
        except (UpstreamFailure, httpx.RequestError) as error:
            failure = error if isinstance(error, UpstreamFailure) else broken_connection(error)
            # A connection that breaks after the last word has lost only the usage.
            if relay.complete and failure.status is None:
                return relay.closing_events()
            if ready := relay.take():
                self._output_began = True
                await self._caller.send_events(ready)
            raise failure from None
        finally:
            await body_of(response).aclose()

    async def _note_marks(self, deployment: Deployment, relay: Relay, answer: Answer) -> None:
        """Before the caller sees a call or a signature, since it may come back with them at once."""
        calls, signatures = answer.call_ids[self._noted_calls :], relay.reader.signatures if relay.reader else []
        if calls or signatures:
            self._noted_calls = len(answer.call_ids)
            await self._conversations.note_marks(self._request, self._record.caller, deployment, calls, signatures)
            signatures.clear()

    async def _note_answer(
        self, attempt: Attempt, deployment: Deployment, protocol: str, relay: Relay, answer: Answer
    ) -> None:
        request, caller, usage = self._request, self._record.caller, attempt.usage
        assert usage
        self._health.succeeded(deployment)
        self._health.speeds.observe(
            deployment.name, usage.output_tokens / request.demand.choices, attempt.ended - attempt.began
        )
        await self._note_marks(deployment, relay, answer)
        await self._conversations.note_turn(request, caller, deployment, answer, usage, unasked=protocol != MESSAGES)
        if (
            protocol == request.protocol == RESPONSES
            and request.native
            and request.native.body.get("store") is not False
        ):
            assert relay.reader
            await self._conversations.note_response(caller, relay.reader.id, deployment, usage)

    def _first_output_deadline(self) -> float:
        """The last attempt has nothing to save time for."""
        most = min(self._limits.max_attempts, self._deployment_count()) if self._request.fallback else 1
        if len(self._record.attempts) >= most and not self._request.stream:
            return self._deadline
        return min(self._deadline, self._loop.time() + self._limits.first_output_seconds)

    def _deployment_count(self) -> int:
        options = self._record.plan.options
        return len(options) if len(options) > 1 else len(options[0].deployment.replicas) or 1

    async def _keep_alive(self) -> None:
        """Load balancers drop a connection that stays silent while a model thinks."""
        while True:
            await asyncio.sleep(self._limits.keepalive_seconds)
            await self._caller.send_events(KEEP_ALIVE)

    def _failed(self) -> str:
        failed = [f"{option.deployment.id}={failure.fault}" for option, failure in self._failures]
        return ", ".join(failed + [f"{name}=over_budget" for name in self._unaffordable])

    def _error(self) -> ApiError:
        self._caller.headers = {"x-carrot-request-id": self._record.id}
        wait = min(self._health.rest_left(option.deployment) for option in self._record.plan.options)
        if not self._failures:
            return self._hold.refusal() if self._hold and self._unaffordable else all_resting(wait)
        self._caller.headers["x-carrot-failed"] = self._failed()
        failures = [(option.deployment.name, failure) for option, failure in self._failures]
        had_fallback = self._record.plan.reason not in (NAMED, PREVIOUS_RESPONSE) and self._request.fallback
        return all_failed(failures, wait, had_fallback, self._upstreams.redact)
