"""Ask each model each prompt, and grade what comes back."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from app.chat.request import ChatRequest
from app.collect.graders import GRADERS
from app.collect.journal import Entry, Journal
from app.collect.judge import judge_request, read_verdict
from app.collect.pacing import Budget, Pace, SpentOut
from app.collect.prompts import JUDGE, Task
from app.upstreams.asking import ask
from app.upstreams.client import Upstreams
from app.upstreams.deployment import Deployment
from app.upstreams.failures import Fault, UpstreamFailure
from app.upstreams.worst_case import limited, worst_cost

_TRIES, _RATE_LIMITED_TRIES = 3, 8
_FIRST_RETRY_SECONDS = 0.5
# A model is given up for this run after this many prompts in a row have failed on its side.
_FAILURES_IN_A_ROW = 10
_ABOUT_THE_PROMPT = (Fault.BAD_REQUEST, Fault.UNSUPPORTED, Fault.CONTEXT_OVERFLOW)
_HOPELESS = (Fault.KEY_REFUSED, Fault.OUT_OF_CREDIT)


@dataclass(frozen=True)
class Terms:
    """How a collection is run."""

    max_spend: float
    max_tokens: int
    concurrency: int
    requests_per_minute: float | None
    judge: Deployment | None = None
    rubric: str | None = None


class Outcome(NamedTuple):
    prompt_id: str
    model: str
    score: float
    input_tokens: int
    output_tokens: int
    # The grader's name, or "model-labelled by" and the judge's.
    label: str


class Collection:
    def __init__(self, tasks: list[Task], models: list[Deployment], terms: Terms, journal: Journal) -> None:
        self.tasks = tasks
        self.models = models
        self.terms = terms
        self.budget = Budget(terms.max_spend, journal.spent)
        self.spent_out = False
        # Why outcomes are missing: the count, and the first message, of each model and cause.
        self.problems: Counter[tuple[str, str]] = Counter()
        self.messages: dict[tuple[str, str], str] = {}
        self._journal = journal
        self._pace = Pace(terms.requests_per_minute)
        self._streaks: Counter[str] = Counter()
        self._calling: dict[str, asyncio.Event] = {}

    def saved_answer(self, task: Task, model: Deployment) -> Entry | None:
        return self._journal.entries.get(self._answer_key(task, model))

    def outcome(self, task: Task, model: Deployment) -> Outcome | None:
        answer = self.saved_answer(task, model)
        if answer is None or answer.text is None:
            return None
        if task.grader == JUDGE:
            verdict = self._journal.entries.get(self._verdict_key(task, answer))
            score, label = verdict.score if verdict else None, f"model-labelled by {verdict and verdict.model}"
        else:
            score, label = GRADERS[task.grader](answer.text, task.gold or ""), task.grader
        return (
            None
            if score is None
            else Outcome(task.id, model.name, score, answer.input_tokens, answer.output_tokens, label)
        )

    def outcomes(self) -> list[Outcome]:
        return [outcome for task in self.tasks for model in self.models if (outcome := self.outcome(task, model))]

    def pending(self, model: Deployment) -> list[Task]:
        return [task for task in self.tasks if self.outcome(task, model) is None]

    async def run(self, upstreams: Upstreams, on_step: Callable[[], None]) -> None:
        async def work(model: Deployment, tasks: Iterator[Task]) -> None:
            for task in tasks:
                if self.spent_out:
                    return
                try:
                    await self._collect(upstreams, task, model)
                except SpentOut:
                    self.spent_out = True
                on_step()

        try:
            async with asyncio.TaskGroup() as workers:
                for model in self.models:
                    queue = iter(self.pending(model))
                    for _ in range(self.terms.concurrency):
                        workers.create_task(work(model, queue))
        except* OSError as errors:
            raise errors.exceptions[0] from None
        finally:
            await upstreams.aclose()

    async def _collect(self, upstreams: Upstreams, task: Task, model: Deployment) -> None:
        judge = self.terms.judge if task.grader == JUDGE else None
        if judge and self._streaks[judge.name] >= _FAILURES_IN_A_ROW:
            return
        answer = await self._call(
            upstreams, model, limited(task.request, self.terms.max_tokens), self._answer_key(task, model)
        )
        if judge and answer and answer.text is not None:
            request, token = judge_request(task.request.body["messages"], answer.text, task.gold, self.terms.rubric)
            verdict = await self._call(upstreams, judge, request, self._verdict_key(task, answer), token)
            if verdict and verdict.score is None:
                self._note_problem(judge, "unreadable verdict", "the judge gave no clear score")

    async def _call(
        self, upstreams: Upstreams, model: Deployment, request: ChatRequest, key: str, token: str | None = None
    ) -> Entry | None:
        """Return the saved entry, or make it. Two rows with the same prompt share one call."""
        while key in self._calling:
            await self._calling[key].wait()
        if key not in self._journal.entries:
            self._calling[key] = asyncio.Event()
            try:
                await self._try(upstreams, model, request, key, token)
            finally:
                self._calling.pop(key).set()
        return self._journal.entries.get(key)

    async def _try(
        self, upstreams: Upstreams, model: Deployment, request: ChatRequest, key: str, token: str | None
    ) -> None:
        worst = worst_cost(request, model)
        for attempt in range(1, _RATE_LIMITED_TRIES + 1):
            if self._streaks[model.name] >= _FAILURES_IN_A_ROW:
                return
            async with self.budget.holding(worst):
                await self._pace.turn(model)
                try:
                    text, usage, cost = await ask(upstreams, model, request)
                except UpstreamFailure as error:
                    failure = error
                    if failure.fault is Fault.TIMEOUT:  # the model may have written on, and billed it
                        self._save(Entry(key, model.name, worst))
                else:
                    score = read_verdict(text, token) if token else None
                    self._save(Entry(key, model.name, cost, text, usage.input_tokens, usage.output_tokens, score))
                    self._streaks[model.name] = 0
                    return
            limited_by_rate = failure.fault is Fault.RATE_LIMITED
            if limited_by_rate:
                self._pace.health.failed(model, failure)
            elif failure.fault in (*_ABOUT_THE_PROMPT, *_HOPELESS) or attempt >= _TRIES:
                break
            else:
                await asyncio.sleep(_FIRST_RETRY_SECONDS * 2 ** (attempt - 1))
        self._note_problem(model, failure.fault, upstreams.redact(failure.message))
        if failure.fault not in _ABOUT_THE_PROMPT:
            self._streaks[model.name] += _FAILURES_IN_A_ROW if failure.fault in _HOPELESS else 1

    def _save(self, entry: Entry) -> None:
        self._journal.add(entry)
        self.budget.spent += entry.cost

    def _note_problem(self, model: Deployment, cause: str, message: str) -> None:
        self.problems[model.name, cause] += 1
        self.messages.setdefault((model.name, cause), message)

    def _answer_key(self, task: Task, model: Deployment) -> str:
        return _digest(task.digest, model.name, model.settings.upstream_name, self.terms.max_tokens)

    def _verdict_key(self, task: Task, answer: Entry) -> str:
        judge = self.terms.judge
        return _digest(task.digest, answer.text, task.gold or self.terms.rubric, judge and judge.name)


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:32]
