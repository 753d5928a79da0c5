"""The promises, under a random mix of insertions, sections, priorities and `at_sync`.

Chares move and the job restarts throughout. The last test takes out each rule that these features
added to the protocols, and expects the workload to fail.
"""

import os
import random
import shutil
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest

import chares
from chares.runtime import multicast
from chares.runtime.chare_table import ChareTable
from chares.runtime.checkpoints import part_files
from chares.runtime.keys import sorted_keys
from chares.runtime.priorities import PriorityQueue
from chares.runtime.services import checkpoint_saving, migration, syncing
from chares.runtime.services.load_balancing import LoadBalancingService
from chares.runtime.sync_points import SyncPoints
from chares.runtime.undelivered import UndeliveredCalls

RANK_COUNTS = [1, 2, 2, 3, 3, 4, 5, 5, 8, 9, 13, 21, 64]
FIRST_KEYS = [7, -1, "a", "\udc80", (), (0, "b"), (0, (1, 2))]
STEPS, WALKERS = 4, 3


@dataclass
class Witness:
    """Records what no chare could know. All simulated ranks share it, as they share a process."""

    crash_at: set = field(default_factory=set)
    arrived: dict = field(default_factory=dict)  # This has the step of each loop's last at_sync.
    moves_in_loops: int = 0
    resumed_in_loops: int = 0


witness = Witness()


class CrashError(Exception):
    pass


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


def tree(names):
    if len(names) == 1:
        return names[0]
    middle = 1 << (len(names) - 1).bit_length() - 1
    return f"({tree(names[:middle])} {tree(names[middle:])})"


class Node(chares.Endpoint):
    """An element of a sparse array. It passes rumours on, and logs what it sends and hears."""

    def __init__(self, seed):
        self.seed, self.draws = f"{seed} {self.index!a}", 0
        self.sent, self.heard, self.children = [], [], []

    def hear(self, sender, priority, number, hops, known, payload):
        assert (payload == number).all()
        payload += 1  # Nobody else may see this change.
        self.heard.append((sender, priority, number))
        if hops:
            self.draws += 1
            self._spread(random.Random(f"{self.seed} {self.draws}"), hops - 1, known)

    def _spread(self, dice, hops, known):
        nodes = chares.array_of(self.proxy)
        if dice.random() < 0.4:
            self.children.append(f"{self.index!a}/{len(self.children)}")
            chares.insert(nodes, self.children[-1], dice.random())
            known = [*known[-3:], self.children[-1]]
        for _ in range(4):
            priority, chance = dice.choice([0, 0, -1, -1, 2.5, 2.5]), dice.random()
            if chance < 0.2:  # A broadcast must reach at least this node's own insertions.
                target, reached, left = nodes, [self.index, *self.children], 0
            elif chance < 0.45:
                reached, left = dice.sample(known, dice.randint(1, 3)), min(hops, 1)
                target = chares.section(nodes[key] for key in reached)
            else:
                reached, left = [dice.choice([known[-1], dice.choice(known)])], hops
                target = nodes[reached[0]]
            number = len(self.sent)
            payload = np.full(dice.choice([1, 300]), number)
            hear = target.hear.options(priority=priority)
            hear.send(self.index, priority, number, left, known, payload)
            payload += 1
            self.sent.append((priority, reached, target is nodes))
        if dice.random() < 0.15:
            chares.migrate(nodes[dice.choice(known)], dice.randrange(chares.rank_count()))

    def logs(self):
        return self.sent, self.heard, self.children

    def name(self):
        return ascii(self.index)

    async def agree(self, among):
        return await chares.allreduce(self, bracket, ascii(self.index), among=among)


class Guest(chares.Chare):
    """An element that is inserted, greeted and destroyed again and again, under one key."""

    def __init__(self, visit):
        self.visit = visit

    def greet(self, visit):
        assert visit == self.visit
        return visit


class Walker(chares.Endpoint):
    """Runs its own loop. One array's is started once, by `send`, and the other's by `main`."""

    def __init__(self, seed, nodes, guests):
        self.seed, self.nodes, self.guests = seed, nodes, guests
        self.step, self.sums, self.endings = 0, [], 0

    def __migrated__(self):
        witness.moves_in_loops += 0 < self.step < STEPS

    async def walk(self, name):
        while self.step < STEPS:
            others = [step for (kind, _), step in witness.arrived.items() if kind == name]
            assert all(step >= self.step for step in others)
            await self._take_step(
                name, random.Random(f"{self.seed} {name} {self.index} {self.step}")
            )
            self.step += 1
            witness.arrived[name, self.index] = self.step
            await chares.at_sync(self, every_seconds=0)
        self.endings += 1
        return self.sums

    async def _take_step(self, name, dice):
        if self.step in witness.crash_at:
            witness.crash_at.remove(self.step)
            raise CrashError
        self.sums.append(await chares.allreduce(self, chares.SUM, self.step))
        if self.index == 0:
            node = self.nodes[dice.choice(FIRST_KEYS)]
            node.hear.send(None, 0, 0, 2, FIRST_KEYS, np.zeros(1))
            await self._stir(dice)
        else:
            await self._host_guests((name, self.index), dice)
        await chares.sleep(dice.random() / 10)

    async def _stir(self, dice):
        keys = dice.sample(FIRST_KEYS, 5)
        section, names = self.nodes[keys], list(map(ascii, keys))
        calls = section.name(), section.name.options(priority=-1).reduce(bracket)
        whole = self.nodes.name.reduce(bracket), self.nodes.name.options(priority=1)()
        await chares.balance()
        assert await chares.gather(*calls) == [names, tree(names)]
        shape, by_key = await chares.gather(*whole)
        assert set(FIRST_KEYS) <= set(by_key)
        assert list(by_key.values()) == list(map(ascii, sorted_keys(by_key)))
        assert all(ascii(key) in shape for key in FIRST_KEYS)

    async def _host_guests(self, key, dice):
        greetings = []
        for visit in range(3):
            guest = chares.insert(self.guests, key, visit)
            if dice.random() < 0.5:
                await chares.migrate(guest, dice.randrange(chares.rank_count()))
            greetings.append(guest.greet.options(priority=dice.choice([0, 5]))(visit))
            chares.destroy(guest)
        assert await chares.gather(*greetings) == [0, 1, 2]

    def report(self):
        return self.sums, self.endings


class Tempest(chares.Chare):
    def __init__(self, seed):
        self.nodes, self.guests = chares.create_array(Node, None), chares.create_array(Guest, None)
        for key in FIRST_KEYS:
            chares.insert(self.nodes, key, seed)
        self.sent, self.called, self.resent = (
            chares.create_array(Walker, WALKERS, seed, self.nodes, self.guests) for _ in range(3)
        )
        self.sent.walk.send("sent")
        self.entries = 0

    async def main(self):
        witness.resumed_in_loops += self.entries > 0
        self.entries += 1
        self.resent.walk.send("sent again")
        sums = [WALKERS * step for step in range(STEPS)]
        assert await self.called.walk("called") == [sums] * WALKERS
        await chares.quiescence()
        for walkers in self.sent, self.called, self.resent:
            assert await walkers.report() == [(sums, 1)] * WALKERS
        assert await chares.keys(self.guests) == []
        logs = await self.nodes.logs()
        children = [key for _, _, own in logs.values() for key in own]
        assert list(logs) == sorted_keys([*FIRST_KEYS, *children])
        names = list(map(ascii, logs))
        assert await self.nodes.name.reduce(bracket) == tree(names)
        among = self.nodes[list(logs)[:9]]
        assert set(await among.agree(among)) == {tree(names[:9])}
        check_order(logs)


def check_order(logs):
    """Each call ran once, and in order among those of its sender, receiver and priority."""
    heard = defaultdict(list)
    for me, (_, arrivals, _) in logs.items():
        for sender, priority, number in arrivals:
            if sender is not None:
                heard[sender, me, priority].append(number)
                _, reached, is_broadcast = logs[sender][0][number]
                assert is_broadcast or me in reached
    assert all(numbers == sorted(set(numbers)) for numbers in heard.values())
    for me, (sent, _, _) in logs.items():
        for number, (priority, reached, _) in enumerate(sent):
            for receiver in reached:
                assert number in heard[me, receiver, priority], (me, receiver, sent[number])
    assert sum(map(len, heard.values())) > 100


@pytest.fixture
def tempest(simulate, monkeypatch, run_directory):
    """Runs the workload to its end, through crashes and other rank counts, all from one seed."""
    balance = LoadBalancingService.balance

    def run(seed, most_ranks=64):
        dice = random.Random(seed)

        def shuffle(loads):
            return [dice.randrange(len(loads.speeds)) for _ in loads.work]

        monkeypatch.setattr(
            LoadBalancingService, "balance", lambda self, *_, **__: balance(self, shuffle, True)
        )
        monkeypatch.setattr(syncing, "_SPACING", 0)
        monkeypatch.setattr(part_files, "_CHUNK_BYTES", dice.choice([1, 1 << 20]))
        shutil.rmtree(run_directory, ignore_errors=True)
        witness.__init__(set(dice.choice([[], [1], [2], [1, 3]])))
        ranks, crashes = RANK_COUNTS[seed % len(RANK_COUNTS)], len(witness.crash_at)
        while True:
            witness.arrived = {}
            try:
                simulate(Tempest, seed, ranks=min(ranks, most_ranks), seed=seed)
            except CrashError:
                ranks = dice.choice([ranks, dice.choice(RANK_COUNTS[:-2])])
            except Exception as error:
                error.add_note(f"Replay it with CHARES_SEEDS={seed} pytest -k irregular_program")
                raise
            else:
                assert witness.resumed_in_loops == crashes
                assert witness.moves_in_loops or ranks == 1 or crashes
                return

    return run


def seeds():
    """CHARES_SEEDS=7 replays one seed, and CHARES_SEEDS=0-999 tries many."""
    first, _, last = os.environ.get("CHARES_SEEDS", "0-16").partition("-")
    return range(int(first), int(last or first) + 1)


@pytest.mark.parametrize("seed", seeds())
def test_every_promise_holds_in_an_irregular_program(tempest, seed):
    tempest(seed)
    assert not witness.crash_at


def calls_do_not_wait_for_their_insertion(patch):
    on_absent_key = UndeliveredCalls._on_absent_key

    def hasty(self, collection, call):
        on_absent_key(self, collection, call)
        self.refuse_before_insertion()

    patch(UndeliveredCalls, "_on_absent_key", hasty)


def broadcasts_ignore_held_insertions(patch):
    insertions = multicast.Multicast._insertions
    patch(
        multicast.Multicast,
        "_insertions",
        lambda self, number, is_ahead: insertions(self, number, True) if is_ahead else [],
    )


def urgent_broadcasts_ignore_queued_insertions(patch):
    insertions = multicast.Multicast._insertions
    patch(multicast.Multicast, "_insertions", lambda self, at, _: insertions(self, at, False))


def members_share_their_arguments(patch):
    patch(multicast, "_for_members", lambda arguments, token: wrapped(arguments))


def wrapped(arguments):
    return dict(arguments) if type(arguments) is dict else {"arguments": arguments}


def a_multicasts_calls_lose_their_place(patch):
    patch(multicast, "prioritized", lambda record, order: record)


def waiting_calls_lose_their_priority(patch):
    patch(PriorityQueue, "put_back", lambda self, held: self._queue.extendleft(reversed(held)))


def moving_calls_lose_their_priority(patch):
    patch(migration, "to_send", tuple)


def destruction_overtakes_later_priorities(patch):
    patch(PriorityQueue, "_promote_calls_before", lambda self, head: None)


def a_key_with_waiting_calls_is_forgotten(patch):
    list_vacated = ChareTable.list_vacated
    patch(ChareTable, "list_vacated", lambda self, held: list_vacated(self, []))


def loops_stay_behind(patch):
    patch(migration.MigrationService, "_calls_on_arrival", lambda self, number, index: [])


def moved_loops_do_not_wait_for_the_sync(patch):
    async def at_once(self, chare, why, call):
        return await call()

    patch(SyncPoints, "enter_again", at_once)


def sent_loops_are_not_saved(patch):
    patch(checkpoint_saving, "notes_of", lambda scheduler, methods: [])


def saved_loops_run_beside_new_ones(patch):
    patch(SyncPoints, "take_over", lambda self, task: None)


def sleepers_are_not_waited_for(patch):
    patch(syncing.SyncService, "_is_asleep", lambda self, task: False)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "take_out",
    [
        calls_do_not_wait_for_their_insertion,
        broadcasts_ignore_held_insertions,
        urgent_broadcasts_ignore_queued_insertions,
        members_share_their_arguments,
        a_multicasts_calls_lose_their_place,
        waiting_calls_lose_their_priority,
        moving_calls_lose_their_priority,
        destruction_overtakes_later_priorities,
        a_key_with_waiting_calls_is_forgotten,
        loops_stay_behind,
        moved_loops_do_not_wait_for_the_sync,
        sent_loops_are_not_saved,
        saved_loops_run_beside_new_ones,
        sleepers_are_not_waited_for,
    ],
)
def test_the_workload_fails_without_the_rule(tempest, take_out):
    def fails(seed):
        try:
            tempest(seed, most_ranks=4)
        except (AssertionError, LookupError, ReferenceError, RuntimeError, ValueError):
            return True
        return False

    with pytest.MonkeyPatch.context() as mutation:
        take_out(mutation.setattr)
        seed = next(filter(fails, range(1, 30)), None)
    assert seed is not None
    assert not fails(seed)
