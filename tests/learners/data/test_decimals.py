"""Decimal commas, which files with semicolons have."""

from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from chares import InputError
from chares.learners import SVR, column, learn, read, real
from chares.learners.data.decimals import NotationError, notations_of


@pytest.fixture
def rows(write):
    def of(text, **options):
        source = read.table(write(text), **options)
        return [row for piece in source.split(Path("spool")) for _, row in source.examples(piece)]

    return of


def prices(rows):
    return [real(column("Price")).evaluate(row, {})[1] for row in rows]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "-,25", "2", "1,5E-2"], [1.5, -0.25, 2, 0.015]),
        (["1.234,5", "1 234,5", "1\u00a0234", "1.234.567"], [1234.5, 1234.5, 1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "0.5", "1,234.5"], [1.234, 0.5, 1234.5]),
    ],
)
def test_a_real_column_and_a_target_take_them_and_cells_stay_strings(rows, cells, numbers):
    found = rows("name;price\n" + "".join(f"a;{cell}\n" for cell in cells))
    assert prices(found) == [[each] for each in numbers]
    assert [column("price").as_target(row) for row in found] == numbers
    assert [(type(row.price), column("price")(row)) for row in found] == [(str, x) for x in cells]
    assert list(found[0]) == ["name", "price"]


def test_a_column_that_shows_no_mark_takes_that_of_the_others(rows):
    assert prices(rows("size;price\n0,5;1,250\n2;\n")) == [[1.25], []]


@pytest.mark.parametrize("cells", ["1.250 3", "1,250 3", "1.250 0,5", "1,250 0.5", "1,250 0,5 0.5"])
def test_a_mark_that_may_group_thousands_is_not_guessed_at(rows, cells):
    found = rows("name;price\n" + "".join(f"a;{cell}\n" for cell in cells.split()))
    with pytest.raises(InputError, match=r"may be 1\.250 or 1250; .* decimal="):
        prices(found)


def test_the_mark_can_be_named_under_any_delimiter(rows):
    text = "name\tprice\na\t1.250\nb\t1,250\n"
    assert prices(rows(text, decimal=",")) == [[1250], [1.25]]
    assert prices(rows(text, decimal=".")) == [[1.25], [1250]]
    with pytest.raises(InputError, match=r"'1,250', which is not a number; .* decimal="):
        prices(rows(text))
    with pytest.raises(InputError, match=r"'1\.5', but decimal=','"):
        prices(rows("name;price\na;1.5\n", decimal=","))


def test_the_same_model_comes_of_either_notation(write):
    text = "x,y\n" + "".join(f"{at / 8},{at / 4 + 0.5}\n" for at in range(20))
    answers = []
    for saved in (text, text.replace(",", ";").replace(".", ",")):
        part = learn(
            column("y"), using=real(column("x")), data=read.table(write(saved)), learner=SVR()
        )
        part.train()
        answers.append(part({"x": 1}))
    assert answers[0] == answers[1] == pytest.approx(2.5, abs=0.2)


@settings(max_examples=300)
@given(
    numbers=st.lists(st.tuples(st.integers(-(10**7), 10**7), st.integers(0, 4)), max_size=4),
    marks=st.sampled_from([",.", ".,", " ,"]),
    is_grouped=st.booleans(),
)
def test_a_number_is_read_rightly_or_refused(numbers, marks, is_grouped):
    values = [Decimal(digits).scaleb(-places) for digits, places in numbers]
    spelling = str.maketrans(",.", marks)
    cells = [format(each, ",f" if is_grouped else "f").translate(spelling) for each in values]
    notations = notations_of([[cell] for cell in cells])
    for cell, value in zip(cells, values, strict=True):
        try:
            found = notations[0].number(cell)
        except NotationError:
            assert cell.lstrip("-")[-4] in ".,"
        else:
            assert found == float(value)
