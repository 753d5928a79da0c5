"""The features that run in C, against a plain Python statement of their rules."""

import collections
import re
import unicodedata

import pytest
from hypothesis import example, given, strategies as st

from chares import InputError
from chares.learners import char_ngrams, column, discrete, ngrams, real, tfidf, tokens
from chares.learners.classifier.settings import named_features
from chares.learners.data.row import Row
from chares.learners.features.extraction import Extractor, Supervision

JOINER = "\x1f"
# Stored models depend on these ranges, so they are pinned here too.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u1950-\u1aaf\u1b00-\u1b7f\u3000-\u312f\u31a0-\ua4cf"
    "\ua980-\ua9ff\uf900-\ufaff\U00020000-\U0003ffff]"
)
AWKWARD = (
    "aZ9_ \t\n\0\x1f'\u2019.-ßİǅ\u0301\u200b\u200d\u00ad\u00a0字ก\u0e34\u0e51😀\ud800\U0010ffff"
)
TEXTS = st.text(st.sampled_from(AWKWARD) | st.characters(), max_size=30)
LONG = "p" * 70
VALUES = st.lists(
    st.sampled_from(["", "a", "b", "\0", "a\0", "\0\0", "é", "\udc80", JOINER, LONG, LONG + "q"]),
    max_size=6,
)
LENGTHS = st.tuples(st.integers(1, 4), st.integers(1, 4)).map(sorted)


def role(character):
    """Returns a space, `w` for part of a word, `m` for a mark, `i` if ignored, `'`, or else `s`."""
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc" or character == "\u200b":
        return " "
    if character in "'\u2019":
        return "'"
    if category[0] in "LN" or category == "Pc":
        return "s" if UNSPACED.match(character) and category != "Nd" else "w"
    return "m" if category[0] == "M" else "i" if category == "Cf" else "s"


def folded(text):
    return unicodedata.normalize("NFKC", text).casefold()


def plain_tokens(text):
    text = folded(text).replace("\u2019", "'")
    found = re.finditer(r"w(?:[wmi]|'(?=w))*|[s'][mi]*", "".join(map(role, text)))
    return ["".join(x for x in text[slice(*each.span())] if role(x) != "i") for each in found]


def runs(items, low, high, joiner=JOINER):
    sizes = range(low, high + 1)
    return [joiner.join(items[at : at + n]) for n in sizes for at in range(len(items) - n + 1)]


def plain_char_ngrams(text, low, high):
    kept = "".join(" " if role(x) == " " else x for x in folded(text) if role(x) != "i")
    words = list(filter(None, kept.split(" ")))
    return runs(f" {' '.join(words)} ", low, high, "") if words else []


def pairs(left, right):
    return [x + JOINER + y for x in dict.fromkeys(left) for y in dict.fromkeys(right)]


def extracted(feature, rows):
    """Returns each row's values by name, checking that keys are sorted and ids distinct."""
    examples = enumerate(map(Row, rows))
    block = Extractor(named_features(feature)).block(examples, "row {}".format, Supervision())
    keys, found = list(block.keys), block.rows
    assert keys == sorted(set(keys))
    names = [each.partition(b"\0")[2].decode("utf-8", "surrogatepass") for each in keys]
    values = [1] * len(found.ids) if found.values is None else found.values.tolist()
    result = []
    for span in map(slice, found.offsets[:-1], found.offsets[1:]):
        ids = found.ids[span].tolist()
        assert len(ids) == len(set(ids))
        result.append({names[x]: y for x, y in zip(ids, values[span], strict=True)})
    return result


def present(lists):
    return [dict.fromkeys(each, 1) for each in lists]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It wasn't GOOD... 'really'!", "it wasn't good . . . ' really ' !"),
        ("l\u2019été rock'n'roll dogs' a''b", "l'été rock'n'roll dogs ' a ' ' b"),
        ("snake_case x86 3.14 a-b", "snake_case x86 3 . 14 a - b"),
        ("Straße \ufb01n \uff21\uff22 ΟΔΟΣ cafe\u0301", "strasse fin ab οδοσ café"),
        (
            "soft\u00adhyphen zero\u200bwidth no\u00a0break a\0b",
            "softhyphen zero width no break a b",
        ),
        ("我爱北京2024年ok", "我 爱 北 京 2024 年 ok"),
        ("今日はｶﾞｽ。", "今 日 は ガ ス 。"),
        ("สวัสดี ๑๒", "ส วั ส ดี ๑๒"),
        ("안녕 하세요 नमस्ते مرحبا", "안녕 하세요 नमस्ते مرحبا"),
        ("hi😀😀 \u0301 \ud800", "hi 😀 😀 \ud800"),
        (" \t\n", ""),
    ],
    ids=range(11),
)
def test_what_a_token_is(text, expected):
    assert tokens("text")(Row({"text": text})) == expected.split() == plain_tokens(text)


def test_character_ngrams_see_one_space_at_each_edge_of_a_word():
    found = char_ngrams("text", 2, 3)(Row({"text": "É \n b"}))
    assert found == [" é", "é ", " b", "b ", " é ", "é b", " b "]


@given(st.lists(TEXTS, max_size=4), LENGTHS)
@example([AWKWARD, AWKWARD[::-1], "", "a'"], [1, 2])
def test_tokens_and_their_ngrams_follow_the_rules(texts, lengths):
    rows, words = [{"text": each} for each in texts], list(map(plain_tokens, texts))
    assert [tokens("text")(Row(each)) for each in rows] == words
    expected = present(runs(each, *lengths) for each in words)
    assert extracted(ngrams(tokens("text"), *lengths), rows) == expected


@given(st.lists(TEXTS, max_size=4), LENGTHS)
@example([AWKWARD, "", " ", "\u200d"], [1, 3])
def test_character_ngrams_follow_the_rules(texts, lengths):
    rows, feature = [{"text": each} for each in texts], char_ngrams("text", *lengths)
    expected = [plain_char_ngrams(each, *lengths) for each in texts]
    assert [feature(Row(each)) for each in rows] == expected
    assert extracted(feature, rows) == present(expected)


def test_the_characters_of_every_script_follow_the_rules():
    text = " ".join(f"a{chr(x)}{chr(x)}b" for x in [*range(0x3200), *range(0x3200, 0x110000, 191)])
    assert tokens("text")(Row({"text": text})) == plain_tokens(text)


# Each leaf is a feature, and the function that gives its values for a row.
LEAVES = [
    (discrete(lambda row: row.a), lambda row: row["a"]),
    (discrete(lambda row: row.b), lambda row: row["b"]),
    (tokens("text"), lambda row: plain_tokens(row["text"])),
    (char_ngrams("text", 2), lambda row: plain_char_ngrams(row["text"], 2, 2)),
]


def as_ngrams(inner, lengths):
    return ngrams(inner[0], *lengths), lambda row: runs(inner[1](row), *lengths)


def as_pairs(left, right):
    return left[0] & right[0], lambda row: pairs(left[1](row), right[1](row))


def around(trees):
    return st.builds(as_ngrams, trees, LENGTHS) | st.builds(as_pairs, trees, trees)


ROWS = st.fixed_dictionaries({"a": VALUES, "b": VALUES, "text": st.text("ab é.", max_size=6)})


@given(
    around(st.sampled_from(LEAVES) | around(st.sampled_from(LEAVES))), st.lists(ROWS, max_size=3)
)
def test_nested_ngrams_and_pairs_agree_with_python(tree, rows):
    feature, reference = tree
    expected = present(map(reference, rows))
    assert extracted(feature, rows) == expected == present(feature(Row(each)) for each in rows)


def test_a_feature_that_others_build_on_keeps_its_own_values():
    inner = ngrams(tokens("text"), 1, 2)
    features, rows = [inner, ngrams(inner, 2), ngrams(inner, 3), inner & inner], [{"text": "a b c"}]
    apart = {name for each in features for name in extracted(each, rows)[0]}
    assert set(extracted(features, rows)[0]) == apart


AMOUNTS = st.lists(
    st.tuples(st.sampled_from(["", "a", "\0", LONG]), st.integers(-3, 3)), max_size=5
)


@given(st.lists(st.fixed_dictionaries({"x": AMOUNTS, "a": VALUES, "y": AMOUNTS}), max_size=3))
def test_real_pairs_multiply_and_equal_names_add_up(rows):
    feature = real(lambda row: row.x) & LEAVES[0][0] & real(lambda row: row.y)
    expected = []
    for row in rows:
        sums = collections.Counter()
        for first, x in row["x"]:
            for second in set(row["a"]):
                for third, y in row["y"]:
                    sums[JOINER.join([first, second, third])] += x * y
        expected.append({name: total for name, total in sums.items() if total})
    assert extracted(feature, rows) == expected


@pytest.mark.parametrize("shared", [0, 7, 8, 63, 64, 5000])
def test_many_values_with_a_shared_prefix_stay_distinct_and_sorted(shared):
    ends = [*map(str, range(100)), *("\0" * size for size in range(80))]
    rows = [{"a": ["p" * shared + each for each in order]} for order in (ends, ends[::-2])]
    assert extracted(LEAVES[0][0], rows) == present(each["a"] for each in rows)


def test_a_cell_that_is_not_text_is_read_as_its_name_or_as_nothing():
    rows = [{"text": each} for each in (None, float("nan"), 12.0, ["A b", "c"])]
    assert extracted(tokens("text"), rows) == present([[], [], ["12"], [*"abc"]])


@pytest.mark.parametrize(
    ("feature", "row", "message"),
    [
        (tokens("a"), {"a": b"x"}, "row 1: .* gave bytes, and not text"),
        (tokens("a"), {"b": "x"}, "row 1: .* no field 'a'"),
        (real(column("a")) & real(column("a")), {"a": 1e30}, "row 1: .* give a finite number"),
        (column("a") & column("a"), {"a": list(range(12_000))}, "row 1: .* more values than"),
    ],
)
def test_a_fault_names_its_example(feature, row, message):
    with pytest.raises(InputError, match=message):
        extracted(feature, [{"a": "1"}, row])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: char_ngrams("a", 0), "a length of at least 1"),
        (lambda: ngrams(tokens("a"), 3, 2), "the longest length of ngrams"),
        (lambda: tokens(real(column("a"))), "needs text"),
        (lambda: ngrams(tfidf(tokens("a")), 2), "on the outside"),
        (lambda: tfidf(tokens("a")) & column("b"), "on the outside"),
        (lambda: column("b") & tfidf(tokens("a")), "on the outside"),
        (lambda: tfidf(tfidf(tokens("a"))), "on the outside"),
    ],
)
def test_a_feature_that_makes_no_sense_is_refused(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
