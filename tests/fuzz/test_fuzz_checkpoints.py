"""Damages checkpoints at random, and mostly mends their checksums, so that the damage gets in.

CHARES_FUZZ_CASES sets the number of cases. Each is seeded by its number, which a failure gives.
"""

import contextlib
import copy
import dataclasses
import json
import os
import random
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgpack
import numpy as np
import pytest
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

import chares
from chares.cli import inspect, outline
from chares.runtime import codec, scheduler
from chares.runtime.checkpoints import manifest, state_decoding
from chares.runtime.codec import own_code
from chares.runtime.codec.sharing import encode_state

from ..kinds import KINDS

CASES = int(os.environ.get("CHARES_FUZZ_CASES", "60"))
STATES_A_CASE = 10  # A state alone is much quicker to try than a whole job.
MOST_BYTES = 32 << 20  # This bounds the memory for a checkpoint of some 20 kB.

pytestmark = pytest.mark.timeout(120 + CASES)

NUMBERS = [0, 1, 2, 3, -1, -8, 64, 255, 10**8, 2**31 - 1, 2**31, 2**32, 2**40, 2**61, 2**63 - 1]
NUMBERS += [-(2**63), 2**64 - 1]
WORDS = ["", "|O", "T", "<U999999999", "|V0", "|S0", "<U1", "<M8[0s]", "<M8[s/0]", "<m8", "|b1"]
WORDS += ["(99999,9999)f8", "f8,O", "<f3", "../manifest", "part-9", "part-0", "\0", "\ud800"]
WORDS += ["os:system", "builtins:dict", "chares:Slice", "chares:Loads", "chares.chare:Chare"]
WORDS += ["posix:system", "subprocess:Popen", "builtins:eval", "partial", "pandas:Index", "enum"]
WORDS += ["__class__", "__dict__", "index", "_chares_collection", "f" * 20_000, "\x1b[2J"]
ODDITIES = [None, True, False, 0.5, float("nan"), [], [[]], [0] * 70, [2**40] * 3, [2**61, 8]]
# These are lists, maps, strings, bytes and extensions that claim to be vast, a timestamp, and deep
# nesting.
SNIPPETS = [lead + b"\x7f\xff\xff\xff" for lead in (b"\xdd", b"\xdf", b"\xdb", b"\xc6", b"\xc9")]
SNIPPETS += [b"\xd6\xff\0\0\0\1", b"\xc1", b"\x91" * 1000, b"\x91" * 5000, b"[" * 5000, b"9" * 5000]
SNIPPETS += [b"\x81\xc7\0\0\x91" * 500, b"\xdc\xff\xff" * 1000 + bytes(70_000)]


@dataclasses.dataclass(frozen=True)
class Note:
    text: str
    weight: float


class Pair(NamedTuple):
    left: object
    right: object


def belongings():
    table = np.arange(300.0).reshape(20, 15)
    note, ring = Note("b", 2.0), [bytearray(b"ab")]
    ring.append({"ring": ring, "notes": {note}})
    return {
        "shared": [ring, ring[0], note, table],
        "views": [table, table[::-2, 3], table.T],
        "arrays": [np.ones((30, 10)).T, np.arange(3, dtype="u2"), np.array(["é"]), np.empty(0)],
        "records": np.zeros(2, [("when", "M8[s]"), ("where", [("at", "f4", (2,))])]),
        "scalars": (np.float32(1), np.str_("a"), np.timedelta64(1, "D"), 2**70, 1j, b"", None),
        "others": [
            KINDS[x]() for x in ("dates and times", "defaultdict", "own classes", "lambdas")
        ],
        "keyed": {Note("a", 1.0): {1, (2, 3)}, frozenset("b"): Pair(1, [2])},
    }


class Cell(chares.Chare):
    def __init__(self):
        self.values = np.full(300 if self.index == (0, 0) else 2, 1.0)


class Keeper(chares.Chare):
    def __getstate__(self):
        return belongings()

    def __setstate__(self, state):
        self.state = state


class Local(chares.Chare):
    def __init__(self, /, *args, **kwargs):
        self.arguments = args, kwargs


is_resuming = False


class Main(chares.Chare):
    async def main(self):
        if is_resuming:
            for chare in scheduler.current().chare_table.live_chares():
                touch(vars(chare))
            return vars(self).get("step")
        self.cells, self.keeper = chares.create_array(Cell, (2, 3)), chares.create(Keeper)
        self.locals = chares.create_group(Local, np.ones(300), word="hi")
        self.shared, self.some = await chares.create_shared(5), self.cells[0, :2]
        await chares.destroy(self.cells[1, 1])
        for self.step in (1, 2):
            await chares.checkpoint()
        raise SystemExit


def touch(value):
    """Reads the ends of every array, where a sanitiser would see one that is out of bounds."""
    waiting, seen = [value], set()
    while waiting:
        if id(item := waiting.pop()) in seen:
            continue
        seen.add(id(item))
        assert not isinstance(item, codec.wire.TagBuilder | msgpack.Timestamp)
        if isinstance(item, np.ndarray):
            if item.dtype == object:
                waiting += item.flat
            elif item.nbytes:
                item[ends(item)].tobytes()
        elif callable(item) and hasattr(item, "__name__"):
            assert own_code.may_be_saved(getattr(item, "__func__", item))
        elif isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list | tuple | set | frozenset):
            waiting += item


def ends(array):
    return (*(slice(None, None, max(extent - 1, 1)) for extent in array.shape), ...)


class Map(list):
    """A msgpack map as a list of pairs, so that any key can be tried."""


def pack(tree):
    packer = msgpack.Packer(unicode_errors="surrogatepass")
    if isinstance(tree, Map):
        pairs = [pair for pair in tree if type(pair) is list and len(pair) == 2]
        return packer.pack_map_header(len(pairs)) + b"".join(pack(x) + pack(y) for x, y in pairs)
    if isinstance(tree, list):
        return packer.pack_array_header(len(tree)) + b"".join(map(pack, tree))
    return packer.pack(min(max(tree, -(2**63)), 2**64 - 1) if type(tree) is int else tree)


def unpack(data):
    return msgpack.unpackb(
        data, object_pairs_hook=lambda pairs: Map(map(list, pairs)), strict_map_key=False
    )


def places(tree):
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(item, list | dict):
            yield from places(item)


def mutated_tree(tree, dice, extras=()):
    root = [copy.deepcopy(tree)]
    for _ in range(dice.choice([1, 1, 1, 2, 3])):
        everywhere = list(places(root))
        (owner, key), (other, other_key) = dice.choice(everywhere), dice.choice(everywhere)
        old, way = owner[key], dice.random()
        if way < 0.1 and owner is not root:
            del owner[key]
        elif way < 0.2 and isinstance(owner, list):
            owner.insert(key, copy.deepcopy(old))
        elif way < 0.3:
            owner[key] = copy.deepcopy(other[other_key])
        elif way < 0.8 and type(old) is int:
            owner[key] = dice.choice([*NUMBERS, *[old + 1, old - 1, -old, old * 8] * 3])
        elif way < 0.8 and type(old) is str:
            owner[key] = dice.choice(WORDS)
        elif way < 0.8 and type(old) is msgpack.ExtType:
            owner[key] = msgpack.ExtType(dice.choice([*range(20), 127]), b"")
        else:
            owner[key] = copy.deepcopy(dice.choice([*ODDITIES, *extras, -1, 2**40, "|O"]))
    return root[0]


def mutated_bytes(data, dice):
    at, way = dice.randrange(len(data) + 1), dice.random()
    if way < 0.15:
        return data[:at]
    if way < 0.45:
        return data[:at] + dice.choice(SNIPPETS) + data[at + dice.randrange(2) :]
    return data[:at] + dice.randbytes(1) + data[at + 1 :]


def mutated_msgpack(data, dice):
    if not data or dice.random() < 0.3:
        return mutated_bytes(data, dice)
    return pack(mutated_tree(unpack(data), dice, [b"", bytes(8), Map(), msgpack.ExtType(3, b"")]))


def damage(folder, dice):
    heading, body, _ = (folder / "manifest").read_bytes().splitlines(keepends=True)
    fields, layer = json.loads(body), dice.choice(["file", "manifest", "manifest", "head", "state"])
    if layer == "file":
        data = (path := dice.choice(sorted(folder.iterdir()))).read_bytes()
        path.unlink()
        if (way := dice.random()) < 0.1:
            dice.choice([os.mkdir, os.mkfifo, lambda path: os.symlink(path, path)])(path)
        elif way < 0.95:
            path.write_bytes(mutated_bytes(data, dice))
        return
    if layer != "manifest":
        _damage_chunk(folder, dice.choice(fields["chunks"]), layer, dice)
        body = json.dumps(fields).encode()
    elif dice.random() < 0.8:
        body = json.dumps(mutated_tree(fields, dice, [{}])).encode()
    else:
        body = mutated_bytes(body.rstrip(), dice)
    text = heading + body + b"\n"
    (folder / "manifest").write_bytes(text + f"{xxh3_64_hexdigest(text)}\n".encode())


def _damage_chunk(folder, chunk, layer, dice):
    """Damages a chunk, and moves it to the end of its part so that the others stay in place."""
    data = (folder / chunk["part"]).read_bytes()
    old = data[chunk["offset"] :][: chunk["size"]]
    head, arrays = old[: chunk["head_size"]], old[chunk["head_size"] :]
    if layer == "head":
        head = mutated_msgpack(head, dice)
    else:
        entry = dice.choice(entries := unpack(head))
        entry[1] = mutated_msgpack(entry[1], dice)
        if dice.random() < 0.1:  # This gives a sound array of another size.
            extra = bytes(dice.choice([0, 8]))
            entries[-1][2].append([len(extra), xxh3_64_intdigest(extra)])
            arrays += extra
        head = pack(entries)
    (folder / chunk["part"]).write_bytes(data + head + arrays)
    chunk.update(offset=len(data), head_size=len(head), size=len(head + arrays))
    chunk["checksum"] = xxh3_64_hexdigest(head)


@contextlib.contextmanager
def case(number):
    tracemalloc.start()
    try:
        yield random.Random(number)
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    except BaseException as error:
        error.add_note(f"in case {number}")
        raise
    finally:
        tracemalloc.stop()


def test_a_damaged_checkpoint_is_passed_over_or_refused_in_plain_words(
    simulate, run_directory, tmp_path, monkeypatch, capsys
):
    with pytest.raises(SystemExit):
        simulate(Main, ranks=2)
    checkpoints, outcomes = run_directory / "checkpoints", Counter()
    sound = checkpoints.rename(tmp_path / "sound")
    monkeypatch.setitem(globals(), "is_resuming", True)
    for number in range(CASES):
        shutil.rmtree(checkpoints, ignore_errors=True)
        shutil.copytree(sound, checkpoints)
        with case(number) as dice:
            damage(checkpoints / "2", dice)
            try:
                inspect.main([str(checkpoints / "2"), *dice.choice([[], ["--json"]])])
            except chares.InputError as error:
                assert str(checkpoints / "2") in str(error)  # noqa: PT017
            assert "\x1b" not in capsys.readouterr().out
            try:
                step = simulate(Main, ranks=dice.choice([1, 1, 2, 3]), seed=number)
            except chares.InputError as error:
                said, outcome = str(error), "refused"
                assert sorted(os.listdir(checkpoints)) == ["1", "2"]
                assert str(checkpoints / "2") in said
            else:
                said = capsys.readouterr().err
                outcome = "passed over" if "falling back to checkpoint 1" in said else "taken"
                assert step == 1 or outcome == "taken"
            assert len(said) < 1000
            assert said.replace("\n", "").isprintable()
            outcomes[outcome] += 1
    print(outcomes)
    assert outcomes["passed over"] >= CASES // 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [None, *KINDS])
def test_a_damaged_state_is_refused_or_stays_within_its_memory(kind):
    sound, refusals = encode_state(KINDS[kind]() if kind else belongings()), 0
    states = CASES if kind else CASES * STATES_A_CASE
    state_decoding.decode_state(codec.Payload(sound.data, [x.copy() for x in sound.buffers]))
    for number in range(states):
        data = mutated_msgpack(sound.data, dice := random.Random(number))
        parcel = codec.Payload(data, [buffer.copy() for buffer in sound.buffers])
        if parcel.buffers and dice.random() < 0.3:
            buffer = dice.choice(parcel.buffers)
            parcel.data, buffer[dice.randrange(len(buffer))] = sound.data, dice.randrange(256)
        build = dice.choice([codec.wire.build, outline.outline])
        with case(number):
            try:
                with manifest.attributing_errors_to(Path("part-0")):
                    state = state_decoding.decode_state(parcel, build)
            except chares.InputError:
                refusals += 1
            else:
                touch(state)
                assert build is codec.wire.build or len(outline.brief(state)) < 10_000
    assert states // (6 if kind else 3) <= refusals < states
