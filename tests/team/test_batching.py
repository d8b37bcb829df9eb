"""Database work that is done for many requests at once."""

import asyncio
import threading

import pytest

from app.batching import Batcher
from app.storage.budgets import Hold, Raise, raise_holds
from app.storage.counters import Count, count_in_windows


def test_those_who_come_meanwhile_share_a_batch_and_those_who_left_are_skipped():
    batches, started, release = [], threading.Event(), threading.Event()

    def double(items):
        batches.append(items)
        started.set()
        release.wait(60)
        return [2 * item for item in items]

    async def run():
        batcher = Batcher(double, None, most=2)
        first = asyncio.create_task(batcher.submit(1))
        await asyncio.to_thread(started.wait)
        leaving, *others = [asyncio.create_task(batcher.submit(item)) for item in (2, 3, 4, 5)]
        await asyncio.sleep(0)
        leaving.cancel()
        release.set()
        return await asyncio.gather(first, *others)

    assert asyncio.run(run()) == [2, 6, 8, 10]
    assert batches == [[1], [3, 4], [5]]


def test_a_batch_that_fails_or_hangs_does_not_stop_the_next():
    release = threading.Event()

    def work(items):
        if items == ["hang"]:
            release.wait(60)
        return [{"sound": 1, "hang": 2}[item] for item in items]

    async def run():
        batcher = Batcher(work, patience=2)
        for item, error in (("unknown", KeyError), ("hang", TimeoutError)):
            with pytest.raises(error):
                await batcher.submit(item)
        try:
            return await batcher.submit("sound")
        finally:
            release.set()

    assert asyncio.run(run()) == 1


def test_a_batch_of_holds_is_granted_in_order_and_by_account(database, database_url):
    engine = database(database_url)
    asked = [("a", 0.5), ("b", 1), ("a", 0.75), ("a", 0.5), ("b", 0.25)]
    wishes = [
        Raise(Hold(f"req_{n}", key, "2027-01", more, "large", "w"), more, 1) for n, (key, more) in enumerate(asked)
    ]
    answers = [(granted, balance.held) for granted, balance in raise_holds(engine, wishes)]
    assert answers == [(True, 0.5), (True, 1), (False, 0.5), (True, 1), (False, 1)]
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT id FROM holds ORDER BY id").scalars().all() == [
            "req_0",
            "req_1",
            "req_3",
        ]
        assert connection.exec_driver_sql("SELECT held FROM spend").scalars().all() == [1, 1]


def test_a_batch_of_counts_fills_each_window_and_no_more(database, database_url):
    engine = database(database_url)
    counts = [Count("a", 2, 3), Count("b", 3, 3), Count("a", 2, 3), Count("a", 1, 3)]
    assert [wait > 0 for wait in count_in_windows(engine, 600, counts)] == [False, False, True, False]
    assert all(0 < wait <= 600 for wait in count_in_windows(engine, 600, counts))
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE counters SET ends = 1 WHERE name = 'b'")
    assert [wait > 0 for wait in count_in_windows(engine, 600, counts)] == [True, False, True, True]
