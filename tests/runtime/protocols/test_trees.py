"""Broadcasts and reductions cross each host's link once."""

import random
from collections import Counter

import pytest

import chares
from chares.runtime.protocols.tree import Hosts, SpanningTree
from chares.runtime.scheduler import Scheduler


@pytest.mark.parametrize("seed", range(20))
def test_a_tree_reaches_every_rank_once_and_enters_every_other_host_once(seed):
    dice = random.Random(seed)
    hosts = Hosts(dice.randrange(1 + seed // 2) for _ in range(dice.randint(1, 40)))
    ranks, width = len(hosts.of_rank), dice.choice([1, 2, 4])
    trees = [SpanningTree(rank, hosts, width) for rank in range(ranks)]
    for root in range(ranks):
        reached, entered = [root], [hosts.of_rank[root]]
        for rank in reached:
            for child in trees[rank].children(root):
                assert trees[child].parent(root) == rank
                reached.append(child)
                if hosts.of_rank[child] != hosts.of_rank[rank]:
                    entered.append(hosts.of_rank[child])
        assert sorted(reached) == list(range(ranks))
        assert sorted(entered) == list(range(len(hosts)))


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


def tree(low, high):
    if high - low == 1:
        return str(low)
    middle = low + (1 << (high - low - 1).bit_length() - 1)
    return f"({tree(low, middle)} {tree(middle, high)})"


class Term(chares.Chare):
    async def name(self):
        await chares.sleep(random.Random(self.index).random() / 100)
        return str(self.index)


class Main(chares.Chare):
    def __init__(self, size):
        self.terms = chares.create_array(Term, size)

    async def main(self):
        return await self.terms.name.reduce(bracket)


@pytest.mark.parametrize(("ranks", "size"), [(23, 100), (23, 3), (17, 17), (41, 29), (9, 1000)])
def test_each_host_sends_one_message_in_a_reduction(simulate, monkeypatch, ranks, size):
    leaving, send = Counter(), Scheduler._send_partial_results

    def counting(self, destination, reduction, nodes):
        if reduction[1] == "name" and destination // 4 != self.rank // 4:
            leaving[self.rank // 4] += 1
        send(self, destination, reduction, nodes)

    monkeypatch.setattr(Scheduler, "_send_partial_results", counting)
    assert simulate(Main, size, ranks=ranks) == tree(0, size)
    assert set(leaving.values()) == {1}
