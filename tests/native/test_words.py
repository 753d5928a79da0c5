import collections

from hypothesis import example, given, strategies as st

from chares.native.parse import split_words

PARTS = [
    b"a",
    b"b",
    b"abcdefgh",
    "é\u00a0字".encode(),
    b"\x01",
    b" ",
    b"\t",
    b"\n",
    b"\r\n",
    b"\x0c",
]


@given(st.lists(st.sampled_from(PARTS), max_size=200).map(b"".join))
@example(b" ".join(b"%d" % number for number in range(5000)))
@example(b"a\nb\nc\n")
@example(b" ".join(b"p" * size + b"%d" % x for size in (7, 8, 64, 900) for x in range(99, 0, -1)))
@example(b" ".join(b"a" + b"\0" * (size * 37 % 101) for size in range(101)))
def test_words_are_those_of_a_plain_split(text):
    found, counts = split_words(text), collections.Counter(text.split())
    assert list(zip(found.keys, found.counts, strict=True)) == sorted(counts.items())
    lines = [line.split() for line in text.splitlines() if line.split()]
    rebuilt = b"".join(found.keys.key(at) + b" " if at >= 0 else b"\n" for at in found.tokens)
    assert [line.split() for line in rebuilt.splitlines()] == lines
