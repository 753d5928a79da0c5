import pytest
from hypothesis import given, strategies as st

from chares.learners.data.blocks import merged_spellings, spelling


@pytest.mark.parametrize(
    "same", [[1, "1", "1.0", "+1", "1.00"], ["0", "0.0", "-0.0"], ["-2", "-2.0"], [0.5, "0.5"]]
)
def test_the_spellings_of_a_number_become_the_shortest(same):
    assert merged_spellings(reversed(same)) == dict.fromkeys(same, same[0])


def test_codes_and_versions_stay_apart():
    labels = ["1", "01", "1.1", "1.10", "1e0", "1_0", "10", "nan", "NaN", "inf", "Infinity", "-1"]
    assert merged_spellings(labels) == {label: label for label in labels}


@given(st.integers(-(10**30), 10**30), st.integers(1, 3))
def test_two_integers_are_never_one_class(number, step):
    assert spelling(f"{number}.0") == spelling(number) != spelling(str(number + step))
