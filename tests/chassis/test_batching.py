"""Requests that share a transaction, and writes that share a statement."""

import asyncio
import random

from crossdock_chassis.batching import Batcher
from crossdock_chassis.deferring import Deferred


def doubling(batches, **options):
    async def work(numbers):
        batches.append(numbers)
        if "stuck" in numbers:
            await asyncio.Event().wait()
        return [2 * int(number) for number in numbers]

    return Batcher(work, **options)


async def test_what_arrives_together_is_one_batch_but_for_repeats():
    double = doubling(batches := [], key=abs)
    assert await asyncio.gather(*map(double, [1, 2, -1, 3])) == [2, 4, -2, 6]
    assert batches == [[1, 2, 3], [-1]]


async def test_an_error_reaches_only_the_request_that_caused_it():
    one, bad, two = await asyncio.gather(*map(doubling([]), [1, "x", 2]), return_exceptions=True)
    assert (one, type(bad), two) == (2, ValueError, 4)


async def test_a_batch_that_times_out_is_not_tried_again_item_by_item():
    async def work(numbers):
        tried.append(numbers)
        raise TimeoutError

    tried = []
    answers = await asyncio.gather(*map(Batcher(work), [1, 2, 3]), return_exceptions=True)
    assert ([type(each) for each in answers], tried) == ([TimeoutError] * 3, [[1, 2, 3]])


async def test_a_batch_that_is_stuck_does_not_hold_up_later_ones():
    double = doubling(batches := [])
    stuck = asyncio.create_task(double("stuck"))
    while not batches:
        await asyncio.sleep(0)
    assert await asyncio.wait_for(double(1), 30) == 2
    assert not stuck.done()
    stuck.cancel()


def test_writes_are_grouped_by_statement():
    deferred = Deferred()
    for key in "ab":
        for query in ("insert", "update"):
            deferred.add(key, query, (key,), None)
    assert [(group.query, len(group.rows)) for group in deferred.groups] == [("insert", 2), ("update", 2)]


def test_the_writes_under_each_key_keep_their_order():
    dice = random.Random(1)
    for _ in range(200):
        deferred, writes = Deferred(), [(dice.choice("abc"), dice.choice("xyz"), n) for n in range(20)]
        for write in writes:
            deferred.add(write[0], write[1], write, None)
        sent = [row for group in deferred.groups for row in group.rows if row[1] == group.query]
        assert sorted(sent, key=lambda write: write[0]) == sorted(writes, key=lambda write: write[0])
