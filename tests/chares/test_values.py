"""What can be sent, moved and saved, and what a checkpoint may not name."""

import array
import collections
import dataclasses
import functools
import multiprocessing.pool
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import chares
from chares.runtime.checkpoints.state_decoding import decode_state
from chares.runtime.codec import Payload, Tag, decode, encode, functions, own_code, wire
from chares.runtime.codec.sharing import encode_state

from ..kinds import KINDS, Account, Job, Name, Reduced, adder, assert_same, double


@pytest.fixture(autouse=True)
def own_registrations(monkeypatch):
    monkeypatch.setattr(own_code, "registered", dict(own_code.registered))
    yield
    wire.form_of.cache_clear()


class Holder(chares.Chare):
    def __init__(self, value=None):
        self.value = value

    def give(self):
        return self.value

    def where(self):
        return chares.rank()


class Samples(np.ndarray):
    pass


class Pool(multiprocessing.pool.ThreadPool):
    pass


@dataclasses.dataclass
class Command:
    """It stands for a library's dataclass."""

    __module__ = "subprocess"
    line: str

    def __call__(self):
        raise AssertionError


def kept(simulate, make):
    """Sends a value, moves the chare that has it, and resumes that on another number of ranks."""

    class Main(chares.Chare):
        async def main(self):
            if not hasattr(self, "holder"):
                self.holder = chares.create(Holder, make())
                self.group = chares.create_group(Holder, await self.holder.give())
                await chares.migrate(self.holder, (await self.holder.where() + 1) % 3)
                await chares.checkpoint()
                raise SystemExit
            return await self.holder.give(), await self.group[1].give()

    with pytest.raises(SystemExit):
        simulate(Main, ranks=3)
    return simulate(Main, ranks=2)


def saved(value):
    payload = encode_state(value)
    return decode_state(Payload(payload.data, [each.copy() for each in payload.buffers]))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_sent_moved_and_saved(kind, simulate):
    value = KINDS[kind]()
    for found in kept(simulate, lambda: value):
        assert_same(found, value)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_can_be_held_twice_and_be_an_argument_of_a_job(kind):
    class Main(chares.Chare):
        def __init__(self, value):
            self.value = value

        async def main(self):
            return self.value

    value, other = KINDS[kind](), []
    assert_same(saved([value, other, value, other]), [value, other, value, other])
    assert_same(chares.run(Main, value), value)


def test_a_proxys_methods_and_a_reducer_travel(simulate):
    class Main(chares.Chare):
        async def main(self):
            if not hasattr(self, "callbacks"):
                cells = chares.create_array(Holder, 3, 7)
                callbacks = [cells[1].give, cells.give.reduce, cells[:2].give, chares.SUM]
                self.callbacks = await chares.create(Holder, callbacks).give()
                assert self.callbacks[::2] == callbacks[::2]
                await chares.checkpoint()
                raise SystemExit
            one, reduce, some, reducer = self.callbacks
            return await one(), await reduce(reducer), await some()

    with pytest.raises(SystemExit):
        simulate(Main)
    assert simulate(Main, ranks=2) == (7, 21, [7, 7])


def test_an_instance_keeps_the_objects_that_it_shares_even_in_a_message():
    weights, dice = np.ones(600), np.random.default_rng(0)
    one, two = Account(weights, dice), Account(weights, dice)
    one.peer = two
    for first, second in (decode(encode([one, two])), saved([one, two])):
        assert first.peer is second
        assert first.owner is second.owner
        assert first.balance is second.balance
        assert not np.shares_memory(first.owner, weights)


def test_a_frame_that_comes_back_is_writable_and_apart_from_its_columns():
    frame = pd.DataFrame({"a": np.arange(500.0), "b": np.arange(500)})
    whole, column = saved([frame, frame["a"]])
    whole.loc[0, "a"] = -1
    assert (whole["a"][0], column[0], frame["a"][0]) == (-1, 0, 0)


@pytest.mark.parametrize(
    "kind", ["sparse arrays", "pandas' frames", "polars", "Arrow", "PyTorch", "array"]
)
def test_large_buffers_travel_beside_the_envelope(kind):
    import polars as pl
    import pyarrow as pa
    import torch
    from scipy import sparse

    numbers = np.arange(1.0, 100_000)
    make = {
        "sparse arrays": lambda: sparse.csr_array(numbers[None]),
        "pandas' frames": lambda: pd.DataFrame({"a": numbers, "b": numbers > 5}),
        "polars": lambda: pl.DataFrame({"a": numbers}),
        "Arrow": lambda: pa.table({"a": numbers}),
        "PyTorch": lambda: torch.from_numpy(numbers),
        "array": lambda: array.array("d", numbers),
    }
    payload = encode(make[kind]())
    assert len(payload.data) < 1000 < numbers.nbytes <= payload.size()


def test_no_library_is_imported_until_the_program_imports_it():
    script = (
        "import chares, collections, datetime, numpy, sys\n"
        "class Main(chares.Chare):\n"
        "    async def main(self):\n"
        "        return datetime.date.max, collections.Counter('a'), numpy.dtype('f4'), len\n"
        "chares.run(Main); print(*sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    modules = set(done.stdout.split())
    assert "chares.runtime.codec.standard" in modules
    assert not modules & {"cloudpickle", "joblib", "pandas", "polars", "pyarrow", "scipy", "torch"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Account([threading.Lock()]), r"value\.owner\[0\] of Holder.* type lock"),
        (lambda: adder(threading.Lock()), r"value's variable amount of Holder"),
        (lambda: collections.deque([1, object()]), r"value\[1\] of Holder.*chares.register"),
        (lambda: threading.Event(), r"type Event, .* call chares.register"),
        (lambda: (x for x in "ab"), r"type generator.*make a list"),
        (lambda: ",".join, r"wrap it in a lambda"),
        (lambda: np.ones(1).view(Samples), r"extends ndarray; give chares.register an encode"),
    ],
)
def test_what_cannot_travel_is_named(make, message, run):
    async def body():
        chares.create(Holder, make())

    with pytest.raises(TypeError, match=message):
        run(body)


def test_a_function_that_captures_its_chare_is_refused():
    class Main(chares.Chare):
        async def main(self):
            chares.submit(lambda: self.index)

    with pytest.raises(TypeError, match=r"variable self .* travels as self.proxy"):
        chares.run(Main)


def test_a_librarys_function_travels_but_is_saved_only_once_registered(simulate):
    assert decode(encode(os.path.join)) is os.path.join
    with pytest.raises(TypeError, match=r"holds posixpath.join.*chares.register"):
        kept(simulate, lambda: os.path.join)
    chares.register(os.path.join)
    assert kept(simulate, lambda: os.path.join) == (os.path.join,) * 2


def test_a_librarys_callable_dataclass_is_saved_only_once_registered(simulate):
    with pytest.raises(TypeError, match=r"holds subprocess.Command.*chares.register"):
        kept(simulate, lambda: Command("a"))
    chares.register(Command)
    assert kept(simulate, lambda: Command("a")) == (Command("a"),) * 2


def test_a_groups_instances_keep_what_their_constructors_gave_them(simulate):
    class Counter(chares.Chare):
        def __init__(self):
            self.reduced, self.plain = Reduced(0), Account("a")
            self.name = Name(f"run {len(runs)}")

        def change(self):
            self.reduced.size += 1
            self.plain.balance += 1
            return self.reduced.size, self.plain.balance, self.name

    class Main(chares.Chare):
        async def main(self):
            if not runs:
                self.counters = chares.create_group(Counter)
                await self.counters.change()
                await chares.checkpoint()
                raise SystemExit
            return await self.counters.change()

    runs = []
    with pytest.raises(SystemExit):
        simulate(Main)
    runs.append(1)
    assert simulate(Main) == [(2, 2, "run 0")] * 3


def test_a_shared_dataclass_that_was_saved_by_its_fields_is_read_although_it_has_a_getstate():
    shell = wire.tagged(Tag.SHELL, wire.tagged(Tag.RECORD, ["tests.kinds:Job", {}]))
    state = wire.tagged(Tag.DEFINITION, [shell, {"name": "a", "log": 1}])
    assert decode_state(encode(state)) == Job("a", 1)


def test_a_tree_whose_nodes_have_hashes_is_not_searched_once_for_each_node():
    class Node:
        def __init__(self, parent):
            self.parent, self.children = parent, []

        def __hash__(self):
            return 0

    root = Node(None)
    root.children = [Node(root) for _ in range(10_000)]
    found, children = saved([root, root.children[:]])
    assert all(each.parent is found for each in children)


def test_lambdas_that_differ_only_in_their_stars_stay_apart():
    by_position, by_name = saved([lambda *given: given, lambda **given: given])
    assert (by_position(1), by_name(a=1)) == ((1,), {"a": 1})


def test_a_network_and_its_optimiser_go_on_training_together():
    import torch

    chares.register(torch.nn.Module)
    chares.register(torch.optim.Optimizer)
    layer = torch.nn.TransformerEncoderLayer(2, 1, 2, dropout=0)
    pairs = [(layer, torch.optim.Adam(layer.parameters()))]
    for _ in range(2):
        for network, optimiser in pairs:
            network(torch.eye(2)).pow(3).sum().backward()
            optimiser.step()
        pairs.append(saved(pairs[0]))
    assert_same(pairs[1][0].state_dict(), layer.state_dict())


def test_a_failure_of_the_programs_own_code_is_not_taken_for_damage(simulate, run_directory):
    class Fragile:
        is_broken = False

        def __getstate__(self):
            return 1

        def __setstate__(self, state):
            if Fragile.is_broken:
                raise OSError("no such table")

    class Main(chares.Chare):
        async def main(self):
            self.fragile = Fragile()
            await chares.checkpoint()
            raise SystemExit

    with pytest.raises(SystemExit):
        simulate(Main)
    Fragile.is_broken = True
    with pytest.raises(chares.InputError, match=r"cannot restore .* Fragile .*no such table"):
        simulate(Main)
    assert os.listdir(run_directory / "checkpoints") == ["1"]


def code(name):
    return wire.tagged(Tag.CODE, name)


def value(*parts):
    return wire.tagged(Tag.VALUE, list(parts))


def doubled(items):
    return (2 * each for each in items)


OWN = __name__
COMPREHENSION = list(functions.nested_code(doubled.__code__))[1]
UNWANTED = {
    "a function": code("posix:system"),
    "a function by way of the program": code(f"{OWN}:os.system"),
    "eval": code("builtins:eval"),
    "getattr": code("builtins:getattr"),
    "a class as a factory": code("subprocess:Popen"),
    "the type of functions": code("builtins:type"),
    "a function of chares": code(f"{chares.remove_run.__module__}:remove_run"),
    "a method": value("method", code("pathlib:Path.unlink"), "a"),
    "a partial": value("partial", code("posix:system"), (), {}, {}),
    "an instance": wire.tagged(Tag.INSTANCE, ["subprocess:Popen", [], None, {}]),
    "a constructor": wire.tagged(Tag.INSTANCE, ["pathlib:PosixPath", [True, "a"], None, None]),
    "a chare": wire.tagged(Tag.INSTANCE, [f"{OWN}:Holder", [], None, {}]),
    "a decoder": wire.tagged(Tag.REGISTERED, ["subprocess:Popen", "true"]),
    "an enum that is none": value("enum", "subprocess:Popen", "true"),
    "a library's closure": value(
        "closure", "os:x", functions.digest_of(os.makedirs.__code__), {}, None, None, {}, "x"
    ),
    "an array of addresses": wire.tagged(
        Tag.INSTANCE, [f"{OWN}:Samples", [True, 1, "O", b"12345678"], None, None]
    ),
    "a library's constructor": wire.tagged(Tag.INSTANCE, [f"{OWN}:Pool", [True, 1], None, None]),
    "a class that has a decoder": wire.tagged(Tag.INSTANCE, ["tests.kinds:Opaque", [], None, {}]),
    "a library's callable": Command("true"),
    "a comprehension": value(
        "closure", f"{OWN}:x", functions.digest_of(COMPREHENSION), {}, None, None, {}, "x"
    ),
    "a file as a time zone": value("pandas:Timestamp", np.datetime64(0, "s"), "dateutil/UTC"),
    "a vast list": wire.tagged(Tag.DEFINITION, [wire.tagged(Tag.SHELL, []), range(10**6)]),
    "a module": value("this:x"),
    "an offset that is none": value("pandas:BaseOffset", "__builtins__", {}),
}


@pytest.mark.parametrize("what", UNWANTED)
def test_a_checkpoint_cannot_name_code_of_its_choosing(what):
    payload = encode(UNWANTED[what])
    with pytest.raises((LookupError, TypeError, ValueError)) as refusal:
        decode_state(payload)
    # Code that is merely absent would prove nothing. Only closures are refused in those words.
    assert ("not defined" in str(refusal.value)) == (
        what in ("a library's closure", "a comprehension")
    )
    assert "this" not in sys.modules
    assert decode_state(encode(code("tests.kinds:double"))) is double


def test_a_saved_exception_cannot_smuggle_in_a_function():
    inner = encode(functools.partial(os.system, "true"))
    smuggled = [0, inner.data, [], "text"]
    error = decode_state(
        encode(value("exception", ["builtins:KeyError"], "'text'", [smuggled], {}))
    )
    assert error.args == ("text",)


@pytest.mark.parametrize(
    "arguments", [(3,), (dict,), (object,), (Account, repr), (double, repr, repr), (Account, 1, 2)]
)
def test_register_refuses_what_makes_no_sense(arguments):
    with pytest.raises(TypeError, match="register takes"):
        chares.register(*arguments)


def test_a_group_that_cannot_be_saved_says_so_once(simulate, capsys):
    class Trainer(chares.Chare):
        def __init__(self):
            self.model = threading.Event()

    class Main(chares.Chare):
        async def main(self):
            chares.create_group(Trainer)
            for _ in range(2):
                await chares.checkpoint()

    simulate(Main)
    [warning] = capsys.readouterr().err.splitlines()
    assert "Trainer would start afresh after a restart, as its state['model'] has the" in warning
