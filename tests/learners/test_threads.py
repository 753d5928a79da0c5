import threading

import pytest

from chares.learners.threads import map_in_threads, run_in_threads


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_and_so_do_errors(threads):
    assert list(map_in_threads(abs, range(0, -20, -1), threads)) == list(range(20))
    with pytest.raises(ValueError, match="'a'"):
        list(map_in_threads(int, "12ab", threads))


def test_a_failure_ends_the_other_tasks():
    started = threading.Event()

    def endless():
        while True:
            started.set()
            yield

    def failing():
        assert started.wait(30)
        yield
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_in_threads([failing(), endless()], 2)
