"""Properties of definitions and probes, on generated features and examples."""

import itertools
import json
import keyword

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares.learners.classifier.outputs import agree, summary
from chares.learners.classifier.probes import FieldUsage, Probes, layout_of
from chares.learners.data.row import as_example
from chares.learners.fingerprints.definition import definition_for_caching, definition_for_serving

SOURCE = """
{table} = {words!r}
{memo} = {{}}
def {helper}({word}, {seen}=[]):
    {seen}.append({word})
    return {memo}.setdefault({word}, {word}[:{size}])
def feature({row}):
    return [{helper}({word}) for {word} in {row}.split() if {word} not in {table}]
"""
ROLES = "table", "memo", "helper", "word", "seen", "row"
NAMES = st.lists(
    st.from_regex(r"[a-z]{1,4}_", fullmatch=True).filter(lambda x: not keyword.iskeyword(x)),
    min_size=len(ROLES),
    max_size=len(ROLES),
    unique=True,
)
SETTINGS = st.tuples(st.frozensets(st.text("abc", max_size=2), min_size=1), st.integers(0, 99))


def test_a_definition_goes_by_values_and_not_by_names_or_by_use(tmp_path):
    numbers = itertools.count()

    def digests(names, settings):
        words, size = settings
        source = SOURCE.format(**dict(zip(ROLES, names, strict=True)), words=set(words), size=size)
        (path := tmp_path / f"spec{next(numbers)}.py").write_text(source)
        exec(compile(source, path, "exec"), space := {"__name__": path.stem})
        ways = definition_for_serving, definition_for_caching
        before = [each(space["feature"]) for each in ways]
        space["feature"]("some words")
        assert [each(space["feature"]).digest for each in ways] == [x.digest for x in before]
        assert all(each.has_source for each in before)
        return before[0].digest

    @given(NAMES, NAMES, SETTINGS, SETTINGS)
    def check(names, other_names, settings, other_settings):
        first = digests(names, settings)
        assert digests(other_names, settings) == first
        assert (digests(names, other_settings) == first) == (settings == other_settings)

    check()


def test_lambdas_on_one_line_are_told_apart():
    first, second, same = (lambda x: x.a), (lambda x: lambda: x.b), (lambda y: y.a)
    digests = [definition_for_serving(each).digest for each in (first, second, second(0), same)]
    assert (len(set(digests)), digests[0]) == (3, digests[3])


SIZE = 4
DRAWN = len(str(id(SIZE)))
TABLE = {"a", "b"}


@pytest.mark.parametrize(
    ("feature", "is_pure"),
    [
        (lambda x: [y[:SIZE] for y in x.split() if y not in TABLE and y not in {"c"}], True),
        (lambda x: np.log1p(len(x)), True),
        (lambda x: np.random.default_rng().random(), False),
        (lambda x: hash(x), False),
        (lambda x: x[:DRAWN], False),
        (lambda x: x in TABLE or "".join(TABLE), False),
        (lambda x: x in TABLE or TABLE.add(x), False),
        (lambda x: [*{y.lower() for y in x}][:1], False),
    ],
)
def test_only_what_plainly_depends_on_its_argument_alone_is_pure(feature, is_pure):
    assert definition_for_caching(feature).is_pure == is_pure


SCALARS = st.sampled_from(["secret text", "12.5", "2001-02-03", 7, 0.25, True, np.ones((2, 3))])
EXAMPLES = st.recursive(
    SCALARS,
    lambda inner: (
        inner.map(lambda x: [x, x]) | st.dictionaries(st.sampled_from("ab"), inner, min_size=1)
    ),
    max_leaves=4,
)


@given(EXAMPLES)
def test_probes_have_the_layout_of_the_examples_and_none_of_their_values(example):
    usage = FieldUsage(names=[["a", "b"]])
    layout = layout_of([as_example(example)] * 2, usage)
    probes = Probes.fixed(json.loads(json.dumps(layout)))
    assert "secret" not in repr(probes)
    assert layout_of(probes.inputs(as_sentences=False)[:5], usage) == layout


@given(st.lists(st.floats(-1e6, 1e6).filter(lambda x: abs(x) > 1e-3), min_size=1, max_size=50))
def test_rounding_is_told_from_a_change(values):
    def output(numbers):
        return summary(numbers, map(str, range(len(values))))

    assert agree(output(values), output(np.float32(values).tolist()), 1e-3)
    assert not agree(output(values), output([1.01 * each for each in values]), 1e-3)
