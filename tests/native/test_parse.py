import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from chares.native.parse import ParseError, format_table, parse_libsvm


def as_dicts(rows):
    values = np.ones(len(rows.ids)) if rows.values is None else rows.values
    spans = map(slice, rows.offsets[:-1], rows.offsets[1:])
    return [
        dict(zip(rows.ids[span].tolist(), values[span].tolist(), strict=True)) for span in spans
    ]


numbers = st.floats(-1e30, 1e30).filter(lambda number: abs(number) > 1e-30)
lines = st.tuples(st.integers(-9, 9), st.dictionaries(st.integers(0, 2**31 - 1), numbers))


@given(st.lists(lines), st.sampled_from(["r", ".3e", "+.25f"]), st.sampled_from([" ", "\t", "  "]))
def test_the_parser_agrees_with_python(examples, style, gap):
    def shown(value):
        return repr(value) if style == "r" else format(value, style)

    text = "\n".join(
        gap.join([str(label), *(f"{index}:{shown(value)}" for index, value in pairs.items())])
        for label, pairs in examples
    )
    parsed = parse_libsvm(text.encode())
    assert parsed.labels.tolist() == [label for label, _ in examples]
    for found, (_, pairs) in zip(as_dicts(parsed.rows), examples, strict=True):
        expected = {index: float(shown(value)) for index, value in pairs.items()}
        assert list(found) == sorted(index for index in expected if expected[index])
        assert found == pytest.approx({index: expected[index] for index in found}, rel=1.2e-7)


def test_comments_blank_lines_groups_and_zeros():
    parsed = parse_libsvm(b"# a: b\r\n+1 qid:3 2:.5 1:1e-1 7:0 # 9:9\r\n\r\n-1.0\n 4:2.\n")
    assert as_dicts(parsed.rows) == [{1: pytest.approx(0.1), 2: 0.5}, {}, {4: 2}]
    np.testing.assert_array_equal(parsed.labels, [1, -1, np.nan])
    assert parsed.groups.tolist() == [3, -1, -1]
    assert parsed.lines.tolist() == [1, 3, 4]


def test_values_that_are_all_one_are_not_stored():
    assert parse_libsvm(b"1 1:1 2:1.0\n").rows.values is None


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"ham 1:1", "label, found 'ham'"),
        (b"nan 1:1", "label, found 'nan'"),
        (b"1,x 1:1", "label, found '1,x'"),
        (b"1 5", "index:value, found '5'"),
        (b"1 -5:1", "index:value, found '-5:1'"),
        (b"1 5:", "'5:' is not a finite"),
        (b"1 5:nan", "'5:nan' is not a finite"),
        (b"1 5:inf", "'5:inf' is not a finite"),
        (b"1 5:1e39", "'5:1e39' is not a finite"),
        (b"1 5:1,5", "'5:1,5' is not a finite"),
        (b"1 5:0 3:1 5:2", "index 5 occurs twice"),
        (b"1 2147483648:1", "past the limit"),
        (b"1 " + b"9" * 30 + b":1", "past the limit"),
        (b"1 qid:x", "qid"),
    ],
)
def test_a_fault_names_its_line_and_token(line, reason):
    with pytest.raises(ParseError, match=reason) as caught:
        parse_libsvm(b"1 1:1\n\n" + line)
    assert caught.value.line == 2


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
@example(
    [0.0, 1.0, -0.5, 1e9, 123456789.0, 1e-4, 9.9999997e-5, 1e-45, -3.4e38, -1.2345678e-4, 100.0]
)
def test_written_floats_read_back_the_same_and_look_like_printfs(numbers):
    table = np.array([numbers, numbers], np.float32)
    first, second, end = bytes(format_table(table)).decode().split("\n")
    assert (first, end, first[-1]) == (second, "", " ")
    for word, value in zip(first.split(), table[0], strict=True):
        assert np.float32(word) == value
        assert word[:8] == f"{value + 0.0:.9g}"[:8]
