import numpy as np
import pytest

import chares
from chares.runtime import scheduler
from chares.runtime.checkpoints.store import CheckpointStore


class Box(chares.Chare):
    def __init__(self, value=None):
        self.value = value

    def read(self):
        return self.value

    def key(self):
        return self.index

    def where(self):
        return chares.rank()

    def noise(self):
        scale = 10.0 ** (self.index[0] % 9)
        return np.random.default_rng(self.index).normal(size=400) * scale

    async def ask(self, other):
        return await other.read()

    async def linger(self):
        await chares.sleep(0.01)
        return self.value

    def refuse(self):
        raise KeyError(self.index)


class Striped(Box, placement=lambda key, shape, ranks: key % ranks if shape is None else -1):
    pass


def test_a_broadcast_gives_a_dict_in_the_order_of_the_keys(run):
    async def body():
        boxes = chares.create_array(Box, None)
        assert await boxes.read() == {}
        for key in [("b", 1), "b", 10, (2, "x"), np.int32(-3), np.str_("a"), (2, np.int64(1))]:
            assert chares.insert(boxes, key, value=[key]) == boxes[key]
        assert await boxes[2, 1].read() == [(2, 1)]
        assert await boxes[["b", 10]].key() == ["b", 10]
        found = await boxes.key()
        assert await chares.keys(boxes) == list(found)
        return found

    found = run(body)
    assert repr(list(found.values())) == "[-3, 10, 'a', 'b', (2, 1), (2, 'x'), ('b', 1)]"


def test_a_reduction_has_the_bits_of_an_array_of_the_sorted_keys(run_on):
    keys = [(number, number % 3) for number in range(37)]

    async def body():
        boxes = chares.create_array(Box, None)
        for key in keys[::-1]:
            chares.insert(boxes, key)
        await chares.migrate(boxes[keys[5]], 0)
        return await boxes.noise.reduce(chares.SUM), list((await boxes.noise()).values())

    for seed, ranks in enumerate([1, 3, 9]):
        total, values = run_on(ranks, body, seed)
        while len(values) > 1:
            pairs = zip(values[::2], values[1::2], strict=False)
            values = [left + right for left, right in pairs] + values[len(values) // 2 * 2 :]
        assert total.tobytes() == values[0].tobytes()


def test_a_call_waits_for_an_insertion_that_comes_later(run):
    async def body():
        boxes = chares.create_array(Box, None)
        early = chares.insert(boxes, "asker").ask(boxes["late"])
        await chares.quiescence()
        chares.insert(boxes, "late", 5)
        return await early

    assert run(body) == 5


@pytest.mark.parametrize("ending", ["await", "checkpoint", "return"])
def test_a_call_to_a_key_that_never_comes_is_an_error(run, ending):
    async def body():
        boxes = chares.create_array(Box, None)
        chares.destroy(chares.insert(boxes, ("gone", 1)))
        if ending == "await":
            await boxes["gone", 1].read()
        boxes["gone", 1].read.send()
        if ending == "checkpoint":
            await chares.checkpoint()
            await chares.sleep(3600)

    with pytest.raises(ReferenceError, match=r"Box\['gone', 1\] was never inserted, or was destr"):
        run(body)


def test_a_key_is_used_again_once_its_element_has_answered(run):
    async def body():
        boxes = chares.create_array(Box, None)
        old = chares.insert(boxes, 1, "old").linger()
        chares.destroy(boxes[1])
        chares.insert(boxes, 1, "new")
        return await chares.gather(old, boxes[1].read.options(priority=-1)(), boxes.read())

    assert run(body) == ["old", "new", {1: "new"}]


def test_a_future_among_the_constructors_arguments_is_awaited(run):
    async def body():
        boxes = chares.create_array(Box, None)
        chares.insert(boxes, 2, chares.insert(boxes, 1, "first").linger())
        return await boxes.read()

    assert run(body) == {1: "first", 2: "first"}


def test_an_exception_reaches_the_caller_and_the_whole_array_can_be_destroyed(run):
    async def body():
        boxes = chares.create_array(Box, None)
        chares.insert(boxes, "only")
        with pytest.raises(KeyError, match="only"):
            await boxes.refuse()
        await chares.destroy(boxes)
        for call in boxes.read, boxes["only"].read:
            with pytest.raises(ReferenceError, match="was destroyed before"):
                await call()

    run(body)


async def misuse(name):
    boxes = chares.create_array(Box, None)
    chares.insert(boxes, 0)
    mistakes = {
        "twice": lambda: chares.insert(boxes, 0),
        "float": lambda: chares.insert(boxes, (1, 2.0)),
        "bool": lambda: boxes[True],
        "slice": lambda: boxes[1:3],
        "huge": lambda: boxes[1 << 63],
        "length": lambda: len(boxes),
        "dense": lambda: chares.insert(chares.create_array(Box, 2), 0),
        "arguments": lambda: chares.create_array(Box, None, 1),
        "unsendable": lambda: chares.insert(boxes, 1, iter([])),
        "empty": lambda: chares.create_array(Box, None).read.reduce(chares.SUM),
    }
    mistakes[name]()


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("twice", ValueError, r"cannot insert Box\[0\], as it exists already"),
        ("float", TypeError, "a key is a whole number, a string or a tuple of them; found 2.0"),
        ("bool", TypeError, "a key is a whole number"),
        ("slice", TypeError, "a key is a whole number"),
        ("huge", ValueError, "must fit in 64 bits"),
        ("length", TypeError, "chares.keys"),
        ("dense", TypeError, "insert takes a sparse array"),
        ("arguments", TypeError, "give chares.insert the arguments"),
        ("unsendable", TypeError, r"the argument value of Box\[1\].__init__"),
        ("empty", ValueError, "the array has no elements"),
    ],
)
def test_a_mistake_is_named(run_on, name, error, message):
    with pytest.raises(error, match=message):
        run_on(2, lambda: misuse(name))


def test_a_placement_rule_is_given_the_key(run_on):
    async def body():
        boxes = chares.create_array(Striped, None)
        for key in range(3, 9):
            chares.insert(boxes, key)
        return await boxes.where()

    assert run_on(3, body) == {key: key % 3 for key in range(3, 9)}


def test_the_placement_forgets_the_keys_that_moved_and_are_gone(run_on):
    async def body():
        boxes = chares.create_array(Striped, None)
        for key in range(0, 60, 3):
            await chares.migrate(chares.insert(boxes, key), 1)
            await chares.destroy(boxes[key])
        return sum(map(len, scheduler.current().placement.moved.values()))

    assert run_on(3, body) == 1


class CrashError(Exception):
    pass


class Saving(chares.Chare):
    def __init__(self):
        self.boxes, self.empty = (chares.create_array(Box, None) for _ in range(2))
        self.places = None

    async def main(self):
        if self.places:
            return self.places, await self.boxes.where(), await self.empty.read(), self.kept
        for key in range(12):
            self.kept = chares.insert(self.boxes, ("box", key), np.full(500, key))
        chares.destroy(self.boxes["box", 0])
        await chares.balance(lambda loads: loads.ranks * 0, force=True)
        self.places = await self.boxes.where()
        await chares.checkpoint()
        raise CrashError


@pytest.mark.parametrize("ranks", [3, 5])
def test_a_checkpoint_keeps_the_elements_and_an_empty_array(simulate, shell, run_directory, ranks):
    with pytest.raises(CrashError):
        simulate(Saving, ranks=3)
    [folder] = CheckpointStore.of(run_directory).newest_first()
    described = shell(f"chares inspect {folder}").stdout
    assert "Box: sparse array, 11 chares" in described
    assert "Box: sparse array, 0 chares" in described

    before, after, empty, kept = simulate(Saving, ranks=ranks)
    assert list(after) == [("box", key) for key in range(1, 12)]
    assert (before == after) == (ranks == 3)
    assert (empty, repr(kept)) == ({}, "<proxy to Box['box', 11]>")


def add_in_place(left, right):
    left += right
    return left


class Summand(chares.Endpoint):
    async def total(self, among, size=1):
        value = np.full(size, 10.0**self.index)
        return (await chares.allreduce(self, add_in_place, value, among=among))[-1]

    async def large_total(self, among):
        value = np.full(1 << 17, 10.0**self.index)
        return (await chares.allreduce(self, chares.SUM, value, among=among))[-1]


def test_allreduces_among_keys_with_the_same_python_hash_are_kept_apart(run):
    async def body():
        summands = chares.create_array(Summand, None)
        for key in (-2, -1, 0):
            chares.insert(summands, key)
        return [await part.total(part) for part in (summands[[-1, 0]], summands[[-2, 0]])]

    assert run(body) == [[1.1, 1.1], [1.01, 1.01]]


@pytest.mark.parametrize("rounds_before", [1, 2])
@pytest.mark.parametrize("replaced", [[0], [4], [0, 1], [2, 3], [1, 2, 3, 4], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("large", [False, True])
def test_keys_that_are_inserted_again_rejoin_an_allreduce(run_on, large, replaced, rounds_before):
    async def body():
        summands = chares.create_array(Summand, None)
        everyone = chares.section(chares.insert(summands, key) for key in range(5))

        def totals():
            return everyone.large_total(everyone) if large else everyone.total(everyone, 1000)

        for _ in range(rounds_before):
            await totals()
        for key in replaced:
            chares.destroy(summands[key])
            chares.insert(summands, key)
        return [await totals(), await totals()]

    assert run_on(3, body, seed=len(replaced)) == [[11111] * 5] * 2


@pytest.mark.parametrize("shape", [None, 1])
def test_an_array_can_be_destroyed_while_an_elements_destruction_waits(run, shape):
    async def body():
        boxes = chares.create_array(Box, shape)
        box = boxes[0] if shape else chares.insert(boxes, 0)
        return await chares.gather(box.linger(), chares.destroy(box), chares.destroy(boxes))

    assert run(body) == [None, None, None]
