"""Waiting for threads, and for `concurrent.futures`."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

import chares

from .callees import Log, fail


def test_methods_run_while_a_thread_works():
    class Main(chares.Chare):
        async def main(self):
            event = threading.Event()
            waiting = chares.to_thread(event.wait, 30)
            await chares.create(Log).add(1)
            await chares.sleep(0.3)  # A job that only waits for a thread is not deadlocked.
            threading.Timer(0.3, event.set).start()
            with pytest.raises(KeyError):
                await chares.to_thread(fail, "a")
            many = [chares.to_thread(abs, -x) for x in range(200)]
            return await waiting, await chares.gather(*many)

    assert chares.run(Main) == (True, list(range(200)))


def test_a_concurrent_future_can_be_awaited_and_cancelled(run):
    async def body():
        with ThreadPoolExecutor(1) as pool:
            results = await chares.gather(pool.submit(time.sleep, 0.01), pool.submit(abs, -1))
            results += [x async for _, x in chares.as_completed(pool.submit(abs, -2))]
        with pytest.raises(TimeoutError):
            await chares.wait_for(never := Future(), 0.01)
        return results, never.cancelled()

    assert run(body) == ([None, 1, 2], True)
