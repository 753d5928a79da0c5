"""The programs that the runtime's tests share.

`storm` is a random workload that uses the whole model at once, and checks its promises as it goes.
`app` and `census` are small programs for real, supervised jobs.
"""

import contextvars
import random
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import chares
from chares.runtime import codec
from chares.runtime.checkpoints import part_files

RANK_COUNTS = [1, 2, 2, 3, 3, 4, 5, 5, 8, 8, 13, 21, 64]


@dataclass
class Witness:
    """Records what no chare could know. All simulated ranks share it, as they share a process."""

    unrun: int = 0
    inside: object = None
    moves: int = 0
    crash_at: set = field(default_factory=set)


witness = Witness()
identity = contextvars.ContextVar("identity", default=None)


class CrashError(Exception):
    pass


class RefusalError(Exception):
    __slots__ = ("number",)

    def __init__(self, *, number):
        self.number = number


class Tally(chares.Chare):
    """A group that counts, and so must keep its count through every restart."""

    count = 0

    def __merge_state__(self, index, state):
        self.count += state.get("count", 0)

    def add(self, amount):
        self.count += amount
        return self.count


@chares.reducer
def bracket(left, right):
    return f"({left} {right})"


def tree(low, high):
    if high - low == 1:
        return str(low)
    middle = low + (1 << (high - low - 1).bit_length() - 1)
    return f"({tree(low, middle)} {tree(middle, high)})"


class Gossip(chares.Endpoint):
    """Passes rumours on at random, and logs what it sends and hears."""

    def __init__(self, seed):
        self.seed, self.draws = f"{seed} {self.index}", 0
        self.sent, self.heard, self.made, self.promised = [], [], [], []
        self.aliases = {"heard": self.heard, "both": (self.sent, self.heard)}

    def __setstate__(self, state):
        witness.moves += 1
        vars(self).update(state)

    def _dice(self):
        self.draws += 1
        return random.Random(f"{self.seed} {self.draws}")

    def hear(self, sender, number, hops, known, payload):
        assert witness.inside is None
        witness.inside = self
        witness.unrun -= 1
        assert (payload == number).all()
        payload += 1  # Nobody else may see this change.
        self.aliases["heard"].append((sender, number))
        if hops:
            self._spread(self._dice(), hops - 1, known)
        witness.inside = None

    def _spread(self, dice, hops, known):
        if dice.random() < 0.15:
            cls, shape = dice.choice([Gossip, Scattered]), dice.choice([1, 3, (2, 2), None])
            seed = dice.random()
            made = chares.create_array(cls, shape, seed) if shape else chares.create(cls, seed)
            self.made.append(made if shape else [made])
            known = [*known, self.made[-1]]
        for _ in range(3):
            collection = dice.choice([known[0], known[-1]])
            broadcast = type(collection) is not list and dice.random() < 0.2
            target = collection if broadcast else dice.choice(list(collection))
            payload = np.full(dice.choice([1, 300]), len(self.sent))
            target.hear.send(self.proxy, len(self.sent), hops, known, payload)
            payload += 1
            self.sent.append(list(collection) if broadcast else [target])
            witness.unrun += len(self.sent[-1])
        other, chance = dice.choice(list(known[-1])), dice.random()
        if chance < 0.1:
            chares.migrate(dice.choice([other, self.proxy]), dice.randrange(chares.rank_count()))
        elif chance < 0.3:
            self.promised.append((other, other.identify(dice.random() / 100)))

    async def identify(self, seconds):
        assert identity.get() is None
        identity.set(seconds)
        await chares.sleep(seconds)
        assert identity.get() == seconds
        return self.proxy

    async def agree(self, number, culprits):
        if self.index in culprits:
            raise RefusalError(number=number)
        try:
            return await chares.allreduce(self, chares.SUM, (number, np.True_))
        except RefusalError as error:
            refused = error.number
        assert refused == number

    async def settle(self):
        """Awaits the chare's outstanding calls, which it may have made on another rank."""
        while self.promised:
            other, reply = self.promised.pop()
            assert await reply == other

    def name(self):
        if self._dice().random() < 0.3:
            return self._name_late()
        return str(self.index)

    async def _name_late(self):
        rank = chares.rank()
        await chares.sleep(self._dice().random() / 20)
        assert chares.rank() == rank
        return str(self.index)

    def where(self):
        return chares.rank()

    def refuse(self, culprits):
        if self.index in culprits:
            raise KeyError(self.index)

    def logs(self):
        return self.proxy, self.sent, self.heard, self.made


class Scattered(Gossip, placement=lambda index, shape, ranks: (np.sum(index) * 7 + 1) % ranks):
    pass


class Storm(chares.Chare):
    def __init__(self, seed):
        self.seed, self.round = seed, 0
        self.crowd = chares.create_array(Gossip, random.Random(seed).choice([2, 7, 11]), seed)
        self.tally, self.total, self.places = chares.create_group(Tally), 0, {}

    async def main(self):
        if places := self.places.get(chares.rank_count()):
            assert await self.crowd.where() == places
        while self.round < 3:
            await self._stir(random.Random(f"{self.seed} {self.round}"))
            await chares.quiescence()
            assert witness.unrun == 0
            self._check(await self._logs())
            self.total += chares.rank_count()
            assert await self.tally.add.reduce(chares.SUM, 1) == self.total
            self.places = {chares.rank_count(): await self.crowd.where()}
            self.round += 1
            if self.round in witness.crash_at:
                witness.crash_at.remove(self.round)
                raise CrashError
            await chares.checkpoint()

    async def _stir(self, dice):
        crowd, ranks = self.crowd, chares.rank_count()
        witness.unrun += 1
        dice.choice(crowd).hear.send(None, 0, 3, [crowd], np.zeros(1))
        names, shapes = crowd.name(), [crowd.name.reduce(bracket) for _ in range(2)]
        culprits = dice.sample(range(len(crowd)), 2)
        refusal = crowd.refuse(culprits)
        broken, agreed = crowd.agree(1, culprits[:1]), crowd.agree(2, [])
        passing = chares.create_array(Gossip, 3, dice.random())

        def shuffle(loads):
            return [dice.randrange(ranks) for _ in loads.work]

        await chares.balance(shuffle, force=True)
        shapes.append(crowd[:].name.reduce(bracket))
        moved = chares.migrate(dice.choice(crowd), dice.randrange(ranks))
        last, destroyed = passing.name(), chares.destroy(passing)
        shapes.append(crowd.name.reduce(bracket))
        await chares.gather(moved, destroyed, chares.balance(shuffle, force=True))

        assert await last == ["0", "1", "2"]
        assert await names == [str(index) for index in range(len(crowd))]
        assert set(await chares.gather(*shapes)) == {tree(0, len(crowd))}
        with pytest.raises(KeyError, match=f"^{min(culprits)}$") as raised:
            await refusal
        assert "in refuse" in str(raised.value.__cause__)
        with pytest.raises(RefusalError):
            await broken
        assert await agreed == [(2 * len(crowd), len(crowd))] * len(crowd)
        with pytest.raises(TypeError, match="cannot be sent"):
            crowd.refuse.send(object())

    async def _logs(self):
        logs, collections = [], [self.crowd]
        for collection in collections:
            await chares.gather(*(each.settle() for each in collection))
            for *log, made in await chares.gather(*(each.logs() for each in collection)):
                logs.append(log)
                collections += made
        return logs

    def _check(self, logs):
        sent, heard = defaultdict(list), defaultdict(list)
        for me, calls, arrivals in logs:
            for number, receivers in enumerate(calls):
                for receiver in receivers:
                    sent[me, receiver].append(number)
            for sender, number in arrivals:
                if sender is not None:
                    heard[sender, me].append(number)
        assert sum(map(len, sent.values())) >= 39 * (self.round + 1)
        assert heard == sent


@pytest.fixture
def storm(simulate, monkeypatch, run_directory):
    """Runs the workload to its end, through crashes and other rank counts, all from one seed."""

    def run(seed, most_ranks=64):
        dice = random.Random(seed)
        monkeypatch.setattr(codec.wire, "INLINE_BYTES", dice.choice([1, 2048, 1 << 20]))
        monkeypatch.setattr(part_files, "_CHUNK_BYTES", dice.choice([1, 1 << 20]))
        shutil.rmtree(run_directory, ignore_errors=True)
        witness.crash_at, witness.moves = set(dice.choice([[], [2], [3], [1, 3]])), 0
        ranks = RANK_COUNTS[seed % len(RANK_COUNTS)]
        while True:
            witness.unrun, witness.inside = 0, None
            try:
                simulate(Storm, seed, ranks=min(ranks, most_ranks), seed=seed)
            except CrashError:
                ranks = dice.choice([ranks, dice.choice(RANK_COUNTS[:-2])])
            except Exception as error:
                error.add_note(f"Replay it with CHARES_SEEDS={seed} pytest -k every_promise")
                raise
            else:
                return witness

    return run


# It counts until a file named `go` exists, and then to 20 more. `during` is part of each step.
PROGRAM = """
import os, signal, sys, time
import chares

def once(name):
    return not os.path.exists(name) and not open(name, "w").close()

class Part(chares.Chare):
    count = 0

    def work(self, step):
        assert self.count == step
        self.count += 1
        time.sleep(0.002)
        {during}
        return self.count

class Main(chares.Chare):
    def __init__(self):
        self.parts, self.step, self.left = chares.create_array(Part, 4), 0, 20

    async def main(self):
        print("from", self.step, "on", chares.rank_count())
        while self.left:
            total = await self.parts.work.reduce(chares.SUM, self.step)
            self.step += 1
            self.left -= os.path.exists("go")
            assert total == 4 * self.step
            await chares.checkpoint(every_seconds={every})
        print("done")

chares.run(Main)
{after}
"""


@pytest.fixture
def app(write):
    def make(during="", *, every=0, after="", held=False):
        write(PROGRAM.format(during=during, every=every, after=after), "app.py")
        if not held:
            write("", "go")

    return make


@pytest.fixture
def cluster(write):
    """Returns the words that put a command on the host `near`."""
    if not shutil.which("ip") or subprocess.run(["unshare", "-nm", "true"]).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    write((Path(__file__).parent / "supervisor" / "network.py").read_text(), "network.py")
    return "unshare -nm python network.py"


@pytest.fixture
def census(write):
    """Writes a program that prints each rank's host, or the value there of a variable."""
    program = """
        import os, sys
        import chares

        class Main(chares.Chare):
            async def main(self):
                print(*await chares.create_group(Main).where())

            def where(self):
                return os.environ.get(sys.argv[1], "unset") if sys.argv[1:] else chares.host()

        chares.run(Main)
    """
    write(program, "census.py")
