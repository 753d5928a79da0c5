import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

litbank = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "docs/examples/litbank.py"))
# Entities of five, two and five mentions.
TRUTH = "aaaaabbccccc"


@pytest.mark.parametrize(
    ("predicted", "muc", "b_cubed"),
    [
        (TRUTH, (1, 1), (1, 1)),
        ("aaaaabbbbbbb", (1, 9 / 10), (1, 16 / 21)),
        ("aaaaabbaaaaa", (1, 9 / 10), (1, 7 / 12)),
        ("aaaddbbccccc", (8 / 9, 1), (4 / 5, 1)),
        ("abcdefghijkl", (0, 0), (1 / 4, 1)),
    ],
)
def test_recall_and_precision_are_as_defined(predicted, muc, b_cubed):
    for measure, expected in ((litbank.muc, muc), (litbank.b_cubed, b_cubed)):
        assert (measure(TRUTH, predicted), measure(predicted, TRUTH)) == pytest.approx(expected)


def test_documents_are_pooled_and_their_entities_kept_apart():
    assert litbank.f1(litbank.muc, ["aaa", "aa"], ["xxx", "xy"]) == pytest.approx(4 / 5)
    assert litbank.f1(litbank.muc, ["aa"], ["xy"]) == 0


def test_links_are_closed_under_transitivity():
    a, b, c, d, e = litbank.entities_from([(0, 3), (1, 4), (3, 4)], range(5))
    assert a == b == d == e != c


def test_nested_mentions_are_read_outermost_first():
    tokens = [("Her", "(1|(0)"), ("friend", ""), ("of", ""), ("Rome", "(2)|1)"), ("left", "")]
    text = "".join(f"doc\t0\t{at}\t{word}\t_\t{mark}\n" for at, (word, mark) in enumerate(tokens))
    assert [(x.entity, x.text, x.head) for x in litbank.mentions_in(text)] == [
        (1, "her friend of rome", "friend"),
        (0, "her", "she"),
        (2, "rome", "rome"),
    ]


def test_all_of_litbank_is_read(real_data):
    splits = litbank.read_splits(real_data("conll/litbank/litbank-coref.conll.gz"))
    assert list(map(len, splits)) == [80, 10, 10]
    assert sum(len(mentions) for split in splits for mentions in split) == 29_103
