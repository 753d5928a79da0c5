"""A feature with `batch=` takes a list, and must otherwise behave as the plain one does."""

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    SVM,
    AveragedPerceptron,
    column,
    discrete,
    learn,
    ngrams,
    read,
    real,
    scaled,
    tokens,
    window,
)

pytestmark = pytest.mark.usefixtures("no_syncing")


def encode(text):
    return np.array([text.count(letter) for letter in "aeilnps"], np.float32)


def trained(using, rows, **more):
    part = learn(using=using, data=rows, learner=SVM(), calibrate=False, **more)
    part.train()
    return part


@pytest.mark.parametrize(
    ("kind", "function", "wrap"),
    [
        (real, encode, lambda feature: feature),
        (real, encode, scaled),
        (discrete, str.split, lambda feature: [feature, ngrams(feature, 2)]),
        (discrete, str.upper, tokens),
    ],
    ids=["real", "scaled", "ngrams", "tokens"],
)
def test_it_gets_full_lists_without_missing_cells_and_gives_the_plain_model(
    texts, kind, function, wrap
):
    rows, sizes = texts(50), []
    rows[3]["text"] = rows[40]["text"] = None

    @kind(of="text", batch=20)
    def feature(cells):
        sizes.append(len(cells))
        return np.stack(list(map(function, cells))) if kind is real else map(function, cells)

    batched, plain = (trained(wrap(x), rows) for x in (feature, kind(function, of="text")))
    assert max(sizes) == 20
    sizes.clear()
    assert batched.predict(rows) == plain.predict(rows)
    assert sizes == [20, 20, 8]
    for row in rows[:5]:
        assert batched(row) == plain(row)
        assert batched.scores(row) == pytest.approx(plain.scores(row), abs=1e-5)


def test_without_of_it_gets_whole_examples(texts):
    words = discrete(lambda rows: [row.text.split() for row in rows], batch=8)
    assert trained(words, texts(40)).predict([{"text": "plum"}, {"Text": "saw"}]) == [
        "fruit",
        "tools",
    ]


def test_a_feature_that_reads_another_part_runs_in_batches_and_out_of_fold():
    labels = np.random.default_rng(0).integers(2, size=120).tolist()
    rows = [{"label": label, "name": f"n{at}"} for at, label in enumerate(labels)]
    memory = learn(using=column("name"), data=rows, learner=SVM(10), name="memory")
    recalled = discrete(lambda some: memory.predict(some), batch=16)
    assert learn(using=recalled, data=rows, learner=SVM(), cv=2).train().cv.mean < 0.7


@pytest.mark.parametrize(
    ("function", "found"),
    [
        (lambda cells: cells[:-1], r"\d+ results? for \d+ items?"),
        (lambda cells: cells[:1], r"1 result for \d+ items"),
        (lambda cells: "text", "a str"),
        (lambda cells: None, "a NoneType"),
    ],
)
def test_a_wrong_count_of_results_is_refused(texts, function, found):
    with pytest.raises(InputError, match=f"gave {found}.* one result for each item"):
        trained(discrete(function, of="text", batch=7), texts(20))


def test_an_error_names_the_example_that_caused_it(write):
    data = read.table(write("a\t1\nb\t2\na\t0\nb\t4\n"), "label size")
    inverse = real(lambda cells: [1 / int(each) for each in cells], of="size", batch=4)
    with pytest.raises(InputError, match=r"(?s)line 3: .*ZeroDivisionError"):
        trained(inverse, data)


def test_the_size_of_a_batch_is_checked():
    with pytest.raises(InputError, match="batch="):
        real(len, batch=0)


@pytest.mark.parametrize("of", ["form", None])
def test_a_tagger_takes_it_too(of):
    sentences = [[("Ana", "N"), ("saw", "V"), ("Bo", "N")], [("go", "V"), ("Cy", "N")]] * 5
    sizes = []

    @discrete(of=of, batch=3)
    def is_title(items):
        sizes.append(len(items))
        return [(each if of else each.form).istitle() for each in items]

    data = read.sentences(sentences, "form label")
    tagger = learn(using=window(is_title, -1, 1), data=data, learner=AveragedPerceptron())
    tagger.train()
    sizes.clear()
    assert tagger(["Di", "met", "Ed", "run", "Flo"]) == [*"NVNVN"]
    assert sizes == [3, 2]


SPEC = """
    from chares.learners import *

    @real(of="text", batch=16)
    def counts(texts):
        return [[text.count(letter) for letter in "aeilnps"] for text in texts]

    topic = learn(using=counts, data=read.table("train.tsv", "label text"), learner=SVM())
"""


def test_a_saved_model_serves_at_another_size_and_refuses_other_outputs(
    write, load, messages, real_fresh_processes
):
    write(messages(60), "train.tsv")
    topic = load(write(SPEC, "spec.py"))["topic"]
    model, example = topic.train().model, {"text": "apple pie"}
    resized = load(write(SPEC.replace("16", "3"), "spec.py"))["topic"].load(model)
    assert resized.scores(example) == topic.scores(example)
    with pytest.raises(InputError, match="another definition of the feature counts"):
        load(write(SPEC.replace("text.count", "text.find"), "spec.py"))["topic"].load(model)
