"""The ordering and delivery promises, under random workloads on the simulator."""

import os
import random

import numpy as np
import pytest

import chares


def seeds():
    """Returns the seeds to try. CHARES_SEEDS=7 replays one, and CHARES_SEEDS=0-999 tries many.

    The usual ones take 64 ranks once, which is slow, and each other count at least twice.
    """
    first, _, last = os.environ.get("CHARES_SEEDS", "13-37").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", seeds())
def test_every_promise_holds_through_migrations_and_restarts(storm, monkeypatch, seed):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(f"pickle.{name}", None)
    witness = storm(seed)
    assert witness.unrun == 0
    assert not witness.crash_at


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


class Term(chares.Chare):
    async def name(self, seed):
        await chares.sleep(random.Random(seed * 100 + self.index).random() / 100)
        return str(self.index)

    def value(self):
        return np.random.default_rng(self.index).normal(size=300) * 10.0 ** (self.index % 9)


def tree(low, high):
    if high - low == 1:
        return str(low)
    middle = low + (1 << (high - low - 1).bit_length() - 1)
    return f"({tree(low, middle)} {tree(middle, high)})"


@pytest.mark.parametrize("size", [1, 2, 7, 16, 37])
def test_a_reduction_is_one_fixed_tree_whatever_the_ranks_and_timing(simulate, size):
    class Main(chares.Chare):
        async def main(self):
            terms = chares.create_array(Term, size)
            calls = terms.name.reduce(bracket, seed), terms.value.reduce(chares.SUM), terms.name(1)
            return await chares.gather(*calls)

    sums = set()
    for seed, ranks in enumerate([1, 2, 3, 7, 20, 64]):
        shape, total, names = simulate(Main, ranks=ranks, seed=seed)
        assert shape == tree(0, size)
        assert names == list(map(str, range(size)))
        sums.add(total.tobytes())
    assert len(sums) == 1


def test_a_seed_replays_its_run(simulate):
    class Log(chares.Chare):
        def __init__(self):
            self.order = []

        def add(self, index):
            self.order.append(index)

        def tell(self, log):
            log.add.send(self.index)

        def read(self):
            return self.order

    class Main(chares.Chare):
        async def main(self):
            log = chares.create(Log)
            chares.create_group(Log).tell.send(log)
            await chares.quiescence()
            return tuple(await log.read())

    orders = [simulate(Main, ranks=8, seed=seed) for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2]
