"""A call is sent when it is made, although the method that made it goes on."""

import pytest

import chares
from chares.runtime import scheduler

# Each wait ends only once the other rank has acted on every call, and none lets the scheduler run.
PROGRAM = """
    import ctypes, os, time
    import numpy as np
    import chares

    class Part(chares.Chare):
        def take(self, name, value):
            if name:
                open(name, "w").close()

        def solve(self):
            from mpi4py import MPI
            return MPI.COMM_WORLD.allreduce(1)

    def wait_holding_the_gil(name):
        line = f"timeout 30 sh -c 'until [ -e {name} ]; do sleep 0.01; done'"
        assert ctypes.PyDLL(None).system(line.encode()) == 0

    def wait_computing(name):
        deadline = time.monotonic() + 30
        while not os.path.exists(name):
            assert time.monotonic() < deadline

    class Main(chares.Chare):
        async def main(self):
            from mpi4py import MPI
            far = chares.create_group(Part)[1]
            for name, count, value, wait in [
                ("halos", 8, 1.0, wait_holding_the_gil),
                ("flood", 5003, 1.0, wait_computing),
                ("large", 3, np.ones(1 << 21), wait_computing),
            ]:
                await far.take(None, None)
                for left in reversed(range(count)):
                    far.take.send(None if left else name, value)
                wait(name)
            for _ in range(1000):
                far.take.send(None, None)
            other = far.solve()
            print(MPI.COMM_WORLD.allreduce(1), await other)

    chares.run(Main)
"""


def test_calls_leave_before_long_work_and_before_an_mpi_collective(shell, write):
    write(PROGRAM, "app.py")
    assert shell("mpirun -n 2 python app.py").stdout == "2 2\n"


class Log(chares.Chare):
    def __init__(self):
        self.heard = []

    def add(self, number):
        self.heard.append(number)

    def read(self):
        return self.heard


@pytest.mark.parametrize("seed", range(8))
def test_a_few_calls_leave_singly_and_a_flood_in_batches(run_on, seed):
    async def body():
        post, far = scheduler.current().aggregator, chares.create_group(Log)[1]
        for step in range(50):
            await far.read()
            for number in range(6):
                far.add.send(6 * step + number)
                assert not post.batches
        sent = post.sent
        for number in range(300, 5300):
            far.add.send(number)
        is_batched = post.sent - sent < 4000 or post.transport.tuning.batch_size == 1
        return is_batched, await far.read()

    assert run_on(2, body, seed) == (True, list(range(5300)))
