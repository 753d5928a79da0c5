"""Each behaviour that Python documents for `Executor` and `Future`, and what ours adds."""

import asyncio
import concurrent.futures as cf
import gc
import logging
import operator
import os
import pickle  # noqa: TID251
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import chares


def wait_for_file(path):
    deadline = time.monotonic() + 60
    while not os.path.exists(path):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return os.path.basename(path)


@pytest.fixture(scope="module", autouse=True)
def importable():
    """The ranks import this module, as they would a user's."""
    sys.path.append(root := str(Path(__file__).parents[3]))
    yield
    sys.path.remove(root)


@pytest.fixture(scope="module")
def pool(importable, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("pool"))
        executor = chares.Executor(2)
        executor.submit(int).result(60)
    with executor:
        yield executor


@pytest.fixture
def gate(tmp_path):
    """Tasks wait for this file."""
    yield (path := tmp_path / "open")
    path.touch()


def blocked(executor, gate, count=2):
    futures = [executor.submit(wait_for_file, gate) for _ in range(count)]
    deadline = time.monotonic() + 60
    while not all(each.running() for each in futures):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return futures


def test_submit_gives_a_future_for_the_result(pool):
    future = pool.submit(lambda fn, self=0: (fn, self, os.getpid()), fn=1, self=2)
    assert isinstance(pool, cf.Executor)
    assert isinstance(future, cf.Future)
    assert future.result()[:2] == (1, 2)
    assert future.result()[2] != os.getpid()
    assert (future.done(), future.running(), future.cancelled()) == (True, False, False)
    assert (future.exception(), future.cancel()) == (None, False)


@pytest.mark.parametrize("error", [KeyError("a"), SystemExit(3), KeyboardInterrupt()])
def test_an_exception_is_raised_by_result_and_returned_by_exception(error, pool):
    def fail():
        raise error

    future = pool.submit(fail)
    with pytest.raises(type(error)):
        future.result()
    assert future.exception().args == error.args
    assert "raise error" in str(future.exception().__cause__)


def test_a_running_future_times_out_and_cannot_be_cancelled_and_a_waiting_one_can(pool, gate):
    running, waiting = blocked(pool, gate)[0], pool.submit(os.mkdir, gate.with_name("made"))
    for wait in (running.result, running.exception):
        with pytest.raises(TimeoutError):
            wait(timeout=0.01)
    assert (running.cancel(), running.done(), waiting.running()) == (False, False, False)
    assert (waiting.cancel(), waiting.cancelled(), waiting.done()) == (True, True, True)
    for wait in (waiting.result, waiting.exception):
        with pytest.raises(cf.CancelledError):
            wait()
    gate.touch()
    assert cf.wait([running, waiting], 60).not_done == set()
    assert not gate.with_name("made").exists()


def test_callbacks_run_in_order_and_one_that_raises_is_logged(pool, gate, caplog):
    futures, calls, ended = blocked(pool, gate), [], threading.Event()
    cancelled = pool.submit(int)
    cancelled.add_done_callback(calls.append)
    for callback in (
        lambda _: 1 / 0,
        calls.append,
        lambda _: calls.append(2),
        lambda _: ended.set(),
    ):
        futures[0].add_done_callback(callback)
    cancelled.cancel()
    with caplog.at_level(logging.ERROR, "concurrent.futures"):
        gate.touch()
        assert ended.wait(60)
    futures[0].add_done_callback(lambda _: calls.append("at once"))
    assert calls == [cancelled, futures[0], 2, "at once"]
    assert "ZeroDivisionError" in caplog.text


def test_wait_and_as_completed(pool, gate):
    [slow] = blocked(pool, gate, 1)
    quick, failing = pool.submit(int), pool.submit(int, "a")
    assert cf.wait([slow, quick], 60, cf.FIRST_COMPLETED) == ({quick}, {slow})
    assert cf.wait([slow, failing], 60, cf.FIRST_EXCEPTION) == ({failing}, {slow})
    with pytest.raises(TimeoutError):
        list(cf.as_completed([slow, quick], 0.01))
    completed = cf.as_completed([slow, quick, quick])
    assert next(completed) is quick
    gate.touch()
    assert list(completed) == [slow]


@pytest.mark.parametrize("chunksize", [1, 7])
def test_map_keeps_the_order_and_raises_when_the_value_is_reached(chunksize, pool):
    found = pool.map(operator.mul, range(5000), range(9000), chunksize=chunksize)
    assert list(found) == [x * x for x in range(5000)]
    numbers = iter([1, 0, 2])
    results = pool.map(operator.truediv, [1, 1, 1], numbers)
    assert list(numbers) == []  # The items are collected at once.
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_map_times_out(pool, gate):
    with pytest.raises(TimeoutError):
        next(pool.map(wait_for_file, [gate], timeout=0.01))


def test_shutdown_waits_for_pending_work_and_refuses_more(gate):
    with chares.Executor(1) as executor:
        futures = [executor.submit(wait_for_file, gate), executor.submit(os.getpid)]
        executor.shutdown(wait=False)
        assert not futures[0].done()
        for start in (executor.submit, lambda f: executor.map(f, [1])):
            with pytest.raises(RuntimeError, match="after shutdown"):
                start(int)
        gate.touch()
    assert all(each.done() for each in futures)
    assert not os.path.exists(f"/proc/{futures[1].result()}")
    executor.shutdown()


def test_shutdown_can_cancel_what_has_not_started(gate):
    executor = chares.Executor(1)
    [running], waiting = blocked(executor, gate, 1), executor.submit(int)
    dependent = executor.submit(str, running)
    threading.Timer(0.1, gate.touch).start()
    executor.shutdown(cancel_futures=True)
    assert (running.result(0), waiting.cancelled(), dependent.cancelled()) == ("open", True, True)


def test_an_executor_that_is_dropped_finishes_its_work_and_ends():
    future = chares.Executor(1).submit(os.getpid)
    gc.collect()
    path, deadline = f"/proc/{future.result(60)}", time.monotonic() + 60
    while os.path.exists(path):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_an_initializer_that_fails_breaks_the_executor():
    with chares.Executor(1, initializer=int, initargs=["a"]) as executor:
        with pytest.raises(cf.BrokenExecutor, match="initializer failed: ValueError"):
            executor.submit(int).result(60)
        with pytest.raises(cf.BrokenExecutor):
            executor.submit(int)


@pytest.mark.parametrize("ranks", [0, -1, True])
def test_a_count_of_ranks_that_makes_no_sense_is_refused(ranks):
    with pytest.raises(ValueError, match="at least 1 rank"):
        chares.Executor(ranks)


def test_what_cannot_travel_fails_its_own_future_alone(pool):
    list(pool.map(bool, range(100)))  # They are now known to be quick, and so go in batches.
    futures = [pool.submit(bool, threading.Lock() if x == 50 else x) for x in range(100)]
    assert type(futures.pop(50).exception()) is pickle.PicklingError
    assert [each.result() for each in futures] == [False] + [True] * 98
    with pytest.raises(TypeError, match=r"the result of \w*lock .*chares.register"):
        pool.submit(threading.Lock).result()


def test_a_task_that_changes_its_argument_or_its_result_affects_no_other(pool):
    def grow(items, array):
        items.append(1)
        array += 1
        return len(items), array

    items, array = [], np.zeros(5000)
    results = list(pool.map(grow, [items] * 300, [array] * 300))
    assert {(size, found.sum()) for size, found in results} == {(1, 5000)}
    assert (items, array.sum()) == ([], 0)


def maybe_wait(path):
    return path and wait_for_file(path)


def test_no_task_waits_for_a_slow_one_in_its_batch(pool, gate):
    list(pool.map(maybe_wait, [""] * 3000))
    futures = [pool.submit(maybe_wait, str(gate) if x == 40 else "") for x in range(3000)]
    slow = futures.pop(40)
    assert not cf.wait(futures, 50).not_done
    assert not slow.done()


def test_a_future_can_be_an_argument(pool, gate):
    [name] = blocked(pool, gate, 1)
    joined = pool.submit(lambda x, y: x + y, name, y=pool.submit(str.upper, name))
    failed = pool.submit(str, pool.submit(int, name))
    gate.touch()
    assert joined.result(60) == "openOPEN"
    assert type(failed.exception(60)) is ValueError


def test_a_task_knows_its_rank_and_may_be_async(pool, gate):
    async def nested():
        return await chares.map(abs, [-1, -2])

    def place():
        gate.with_name(str(chares.rank())).touch()
        wait_for_file(gate.with_name(str(1 - chares.rank())))
        return chares.rank(), chares.rank_count(), chares.usable_cores()

    futures = [pool.submit(place), pool.submit(place), pool.submit(nested)]
    assert sorted(each.result(60) for each in futures[:2]) == [(0, 2, 1), (1, 2, 1)]
    assert futures[2].result(60) == [1, 2]


def test_a_future_can_be_awaited_in_a_chare_and_under_asyncio(pool):
    class Main(chares.Chare):
        async def main(self):
            return await pool.submit(abs, -1)

    async def under_asyncio():
        loop = asyncio.get_running_loop()
        return await pool.submit(abs, -2), await loop.run_in_executor(pool, abs, -3)

    assert (chares.run(Main), asyncio.run(under_asyncio())) == (1, (2, 3))


def test_a_callback_that_would_wait_for_the_executor_is_refused(gate, caplog):
    with chares.Executor(1) as executor:
        executor.submit(wait_for_file, gate).add_done_callback(lambda _: executor.shutdown())
        gate.touch()
    assert "callback cannot wait for the executor" in caplog.text


def test_shutdown_cancels_tasks_that_a_slow_batch_has_given_back(gate):
    executor = chares.Executor(1)
    executor._queue.note_seconds(maybe_wait.__code__, 1e-6)
    blocked(executor, first := gate.with_name("first"), 1)
    slow, *others = [executor.submit(maybe_wait, x) for x in (str(gate), "", "")]
    first.touch()
    deadline = time.monotonic() + 60
    while not (others[-1].running() and executor._queue._ready):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    executor.shutdown(wait=False, cancel_futures=True)
    gate.touch()
    executor.shutdown()
    assert slow.result(0) == "open"
    assert [type(each.exception(0)) for each in others] == [cf.CancelledError] * 2


def test_under_python_3_12_the_ranks_are_served_before_the_program_can_exit(monkeypatch):
    monkeypatch.setattr("chares.executor.pool._MUST_START_EARLY", True)
    with chares.Executor(2) as executor:
        assert sorted(executor._pool._workers) == [0, 1]
