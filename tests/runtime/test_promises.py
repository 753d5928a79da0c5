"""The ordering and delivery promises, under random workloads on the simulator."""

import random
from collections import defaultdict

import numpy as np
import pytest

import chares


class Gossip(chares.Chare):
    """Passes rumours on at random, and logs what it sends and hears."""

    def __init__(self, seed):
        self.random = random.Random(f"{seed} {self.proxy} {self.proxy._chares_family.id}")
        self.sent, self.heard, self.made = [], [], []

    def hear(self, sender, number, hops, known, payload):
        assert (payload == number).all()
        payload += 1  # which nobody else may see
        self.heard.append((sender, number))
        if self.random.random() < 0.05 and hops:
            size = self.random.randint(1, 5)
            self.made.append(chares.create_array(Gossip, size, self.random.random()))
            known = [*known, self.made[-1]]
        for _ in range(3 if hops else 0):
            family = self.random.choice([known[0], known[-1]])
            broadcast = self.random.random() < 0.25
            target = family if broadcast else self.random.choice(list(family))
            payload = np.full(self.random.choice([1, 500]), len(self.sent))
            target.hear.send(self.proxy, len(self.sent), hops - 1, known, payload)
            payload += 1
            self.sent.append(list(family) if broadcast else [target])

    def logs(self):
        return self.proxy, self.sent, self.heard, self.made


class Rumours(chares.Chare):
    def __init__(self, seed):
        self.families = [chares.create_array(Gossip, 7, seed)]

    async def main(self):
        self.families[0][3].hear.send(None, 0, 4, self.families, np.zeros(1))
        await chares.quiescence()
        logs = []
        for family in self.families:
            for me, sent, heard, made in await family.logs():
                logs.append((me, sent, heard))
                self.families += made
        return logs


@pytest.mark.parametrize("seed", range(40))
def test_calls_run_once_in_order_on_their_own_values_before_quiescence(simulate, seed):
    logs = simulate(Rumours, seed, ranks=[1, 2, 3, 5, 8, 13][seed % 6], seed=seed)
    sent, heard = defaultdict(list), defaultdict(list)
    for me, calls, arrivals in logs:
        for number, receivers in enumerate(calls):
            for receiver in receivers:
                sent[me, receiver].append(number)
        for sender, number in arrivals:
            if sender is not None:
                heard[sender, me].append(number)
    assert sum(map(len, sent.values())) >= 120
    assert heard == sent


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
