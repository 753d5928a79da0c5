"""A state keeps its sharing, through a move and through a file."""

import dataclasses
import threading
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares.cli import outline
from chares.runtime.checkpoints.state_decoding import decode_state
from chares.runtime.codec import Payload, UnsendableError, decode
from chares.runtime.codec.sharing import encode_state


@dataclasses.dataclass(eq=False)
class Node:
    links: object = None


@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    name: str
    notes: dict = dataclasses.field(compare=False, default_factory=dict)


class Pair(NamedTuple):
    left: object
    right: object


def copies(state):
    payload = encode_state(state)
    for decoder in (decode, decode_state):
        yield decoder(Payload(payload.data, [each.copy() for each in payload.buffers]))


def shape_of(value, numbers):
    """Describes a value, with each mutable object numbered where it is first met."""
    if isinstance(value, int | tuple):
        return type(value), value if type(value) is int else [shape_of(x, numbers) for x in value]
    if id(value) in numbers:
        return numbers[id(value)]
    numbers[id(value)] = len(numbers)
    if isinstance(value, np.ndarray | bytearray):
        return type(value), bytes(value)
    items = value.links if type(value) is Node else value
    items = [x for pair in items.items() for x in pair] if type(items) is dict else items
    return type(value), [shape_of(each, numbers) for each in items]


@given(st.data())
def test_any_graph_of_objects_comes_back_with_the_same_sharing(data):
    makers = [list, dict, lambda: Node([]), lambda: bytearray(b"ab"), lambda: np.arange(300)]
    objects = [make() for make in data.draw(st.lists(st.sampled_from(makers), min_size=1))]
    picks = st.integers(0, len(objects) - 1)
    wrappers = st.sampled_from([lambda x: x, lambda x: (x, 1), lambda x: Pair(2, (x,))])
    for source, target, wrap in data.draw(st.lists(st.tuples(picks, picks, wrappers))):
        holder, item = objects[source], wrap(objects[target])
        if type(holder) is dict:
            holder[objects[target] if type(objects[target]) is Node else len(holder)] = item
        elif type(holder) in (list, Node):
            getattr(holder, "links", holder).append(item)
    for copy in copies(objects):
        assert shape_of(copy, {}) == shape_of(objects, {})
    assert outline.brief(decode_state(encode_state(objects), outline.outline))


def test_sets_and_keys_hold_the_shared_objects():
    node, key, members = Node(), Key("a"), set()
    node.links = members
    members |= {node, key}
    for node_now, members_now, by_key in copies([node, members, {key: 1}]):
        assert node_now.links is members_now
        assert node_now in members_now
        assert any(each is next(iter(by_key)) for each in members_now)


def test_a_read_only_view_follows_its_array():
    series = np.zeros(5)
    windows = np.lib.stride_tricks.sliding_window_view(series, 4)
    for series_now, windows_now, rows in copies([series, windows, np.broadcast_to(series, (2, 5))]):
        series_now[3] = 7
        assert windows_now.tolist() == [[0, 0, 0, 7], [0, 0, 7, 0]]
        assert rows[:, 3].tolist() == [7, 7]


def test_the_culprit_is_found_beyond_a_cycle():
    node = Node()
    node.links = [[node], threading.Lock()]
    with pytest.raises(UnsendableError, match=r"^\['a'\]\.links\[1\] has the type lock"):
        encode_state({"a": node})


def test_what_could_not_be_read_back_is_refused_when_it_is_written():
    key = Key("a")
    key.notes[key] = 1
    with pytest.raises(UnsendableError, match="a key within one of its own attributes"):
        encode_state(key)


def test_an_array_that_writes_to_a_file_is_refused(tmp_path):
    np.save(path := tmp_path / "table.npy", np.arange(4))
    with pytest.raises(UnsendableError, match="writes to a mapped file"):
        encode_state([np.asarray(np.load(path, mmap_mode="r+"))[1:]])
    for array in (np.load(path, mmap_mode="r"), np.load(path, mmap_mode="r+").copy()):
        assert next(copies(array)).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("view", [memoryview, lambda raw: np.frombuffer(raw, np.uint8)])
def test_a_view_that_would_part_from_its_bytearray_is_refused(view):
    raw = bytearray(4)
    with pytest.raises(UnsendableError, match="would part from its buffer"):
        encode_state({"raw": raw, "view": view(raw)})


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_row_of_a_structured_array_stays_a_view_of_its_table(rows):
    table = np.zeros(rows, [("count", "i4"), ("weight", "f8")])
    for copy in copies({"row": table[1], "table": table, "apart": table[2].copy()}):
        copy["row"]["count"] = copy["apart"]["count"] = 7
        assert copy["table"]["count"][:3].tolist() == [0, 7, 0]


@pytest.mark.parametrize("size", [3, 3000])
def test_a_read_only_array_stays_so(size):
    whole, alone = np.arange(size), np.arange(size)
    view = whole[1:]
    view.flags.writeable = alone.flags.writeable = False
    for copy in copies([whole, view, alone, alone]):
        assert [each.flags.writeable for each in copy] == [True, False, False, False]
        copy[0][1] = -1
        assert copy[1][0] == -1
    assert decode_state(encode_state(alone), outline.outline) == f"int64 array of shape ({size},)"
