import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares.learners import column, discrete, ngrams, read, real
from chares.learners.classifier.settings import named_features
from chares.learners.data import lexicon
from chares.learners.data.blocks import write_block
from chares.learners.data.folds import fold_of, shard_members
from chares.learners.data.row import Row
from chares.learners.features.extraction import INDICES, Extractor, Supervision
from chares.learners.features.feature import FeatureError


def block_of(examples, using, label=None):
    return Extractor(named_features(using)).block(
        enumerate(examples), "row {}".format, Supervision(label)
    )


def named(block):
    rows = block.rows
    values = np.ones(len(rows.ids)) if rows.values is None else rows.values
    names = [block.keys.key(at).decode().replace("\0", "=").replace("\x1f", "+") for at in rows.ids]
    spans = map(slice, rows.offsets[:-1], rows.offsets[1:])
    return [list(zip(names[span], values[span].tolist(), strict=True)) for span in spans]


@discrete
def same(example):
    return example


@real
def amount(example):
    return example


@pytest.mark.parametrize(
    ("feature", "example", "expected"),
    [
        (same, "word", {"same=word": 1}),
        (same, ["b", "a", "b"], {"same=a": 1, "same=b": 1}),
        (same, [3, 3.0, "3", np.int8(3), None, float("nan")], {"same=3": 1}),
        (same, [True, ("a", 1)], {"same=True": 1, "same=a+1": 1}),
        (same, {"size": 2}, {"same=size+2": 1}),
        (same, {"k": ["a", "b"], "t": (1, 2)}, {"same=k+a": 1, "same=k+b": 1, "same=t+1+2": 1}),
        (same, None, {}),
        (amount, " 2.5", {"amount=0": 2.5}),
        (amount, np.array([4, 0, 5]), {"amount=0": 4, "amount=2": 5}),
        (amount, [("a", 1), ("b", 2), ("a", 3), ("c", None)], {"amount=a": 4, "amount=b": 2}),
        (ngrams(same, 2), [*"abca"], {f"ngrams(same, 2)={g}": 1 for g in ("a+b", "b+c", "c+a")}),
        (ngrams(same, 3), [*"ab"], {}),
        (column("a") & column("b"), {"a": " x ", "b": [1, 2]}, {"a & b=x+1": 1, "a & b=x+2": 1}),
        (column("a") & real(column("b")), {"a": ["x", "x"], "b": "7"}, {"a & b=x+0": 7}),
        ([column("a"), real(column("a"))], {"a": 2}, {"a=2": 1, "a#2=0": 2}),
    ],
)
def test_what_a_feature_returns_becomes_sorted_names_and_values(feature, example, expected):
    assert named(block_of([example], feature)) == [list(expected.items())]


@pytest.mark.parametrize(
    ("feature", "example", "message"),
    [
        (same, object(), "same gave a object"),
        (amount, "1,5", "amount gave '1,5', which is not a number"),
        (amount, float("nan"), "amount gave nan"),
        (amount, 1e39, "amount gave 1e"),
        (ngrams(column("txt"), 2), Row({"text": ""}), "txt, .* no field 'txt', only 'text'"),
    ],
)
def test_an_unusable_result_names_the_feature_and_the_example(feature, example, message):
    with pytest.raises(FeatureError, match=f"^row 0: (in )?the feature {message}"):
        block_of([example], feature)


def test_a_feature_used_twice_runs_once_an_example():
    calls = []
    counted = discrete(lambda example: calls.append(example) or example)
    block_of(["a", "b"], [counted, ngrams(counted, 2), counted & counted])
    assert calls == ["a", "b"]


@pytest.mark.parametrize("largest", [9, 2**31 - 1])
def test_libsvm_gives_the_same_block_in_c_as_through_python(write, tmp_path, largest):
    source = read.libsvm(write(f"1 {largest}:2 0:1\n2.5\n1 3:4\n"))
    [piece] = source.split(tmp_path)
    fast = source.block(piece, "classes")
    slow = block_of([row for _, row in source.examples(piece)], INDICES, column("label"))
    assert named(fast) == named(slow)
    assert repr(fast.labels.values) == repr(slow.labels.values) == "[1, 2.5]"


words = st.lists(st.text("aé\U0001f600\uffff", max_size=2), max_size=4)


@given(st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=5), st.integers(1, 3))
def test_the_lexicon_is_the_same_however_it_is_cut(tmp_path, monkeypatch, pieces, least):
    monkeypatch.setattr(lexicon, "_PARTITION_KEYS", 4)
    monkeypatch.setattr(lexicon, "_SAMPLES_A_PARTITION", 2)
    paths = [tmp_path / str(number) for number in range(len(pieces))]
    for path, piece in zip(paths, pieces, strict=True):
        write_block(path, block_of(piece, same, discrete(len)))
    cuts = lexicon.choose_cuts(paths, 99)
    ranges = zip([b"", *cuts], [*cuts, None], strict=True)
    keys = lexicon.join([lexicon.merge_partition(paths, *ends, least)[0] for ends in ranges])
    seen = [f"same\0{word}".encode() for piece in pieces for row in piece for word in set(row)]
    expected = sorted({key for key in seen if seen.count(key) >= least})
    assert [keys.key(at) for at in range(len(keys))] == expected


@given(st.integers(0, 300), st.integers(0, 300), st.integers(1, 20))
def test_shards_hold_every_example_once_however_the_input_is_cut(cut, more, shards):
    whole = [shard_members(0, cut + more, shard, shards).tolist() for shard in range(shards)]
    assert sorted(example for members in whole for example in members) == list(range(cut + more))
    assert max(map(len, whole)) - min(map(len, whole)) <= 1
    for shard, members in enumerate(whole):
        halves = shard_members(0, cut, shard, shards), shard_members(cut, cut + more, shard, shards)
        assert np.concatenate(halves).tolist() == members


def test_folds_are_even_ignore_periods_and_keep_groups_together():
    examples = np.arange(1000)
    folds = fold_of(examples, None, 2)
    assert folds.sum() == 500
    assert 200 < folds[::2].sum() < 300
    assert 200 < folds[shard_members(0, 1000, 0, 2)].sum() < 300
    assert (np.ptp(fold_of(examples, examples // 10, 3).reshape(100, 10), axis=1) == 0).all()
