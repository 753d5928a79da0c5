import pytest

import chares


def main_of(body):
    class Main(chares.Chare):
        async def main(self):
            return await body()

    return Main


@pytest.fixture(params=["in-process", "simulated"])
def run(request, simulate):
    """Runs a coroutine function as the body of `main`, on one real rank and on 4 simulated."""
    if request.param == "in-process":
        return lambda body: chares.run(main_of(body))
    return lambda body: simulate(main_of(body), ranks=4)


@pytest.fixture
def run_on(simulate):
    return lambda ranks, body, seed=0: simulate(main_of(body), ranks=ranks, seed=seed)
