import shutil

import numpy as np
import pytest

from chares import InputError
from chares.learners import SVM, KMeans, Vectors, discrete, learn
from chares.learners.embedding.k_means import k_means

GROUPS, SIZE = 8, 40


def planted(seed=0):
    """The word `3-7` is the eighth of the fourth group. Lengths differ, and must not count."""
    random = np.random.default_rng(seed)
    array = np.repeat(np.eye(GROUPS), SIZE, axis=0) + random.normal(
        0, 0.05, (GROUPS * SIZE, GROUPS)
    )
    words = [f"{group}-{at}" for group in range(GROUPS) for at in range(SIZE)]
    return Vectors(words, array * random.uniform(0.1, 10, (len(words), 1)))


@pytest.mark.parametrize("seed", range(5))
def test_planted_groups_are_recovered(seed):
    vectors = planted(seed)
    classes = k_means(vectors.unit_vectors(np.arange(len(vectors))), GROUPS, 20, seed).reshape(
        -1, SIZE
    )
    assert (classes == classes[:, :1]).all()
    assert len(set(classes[:, 0])) == GROUPS


def test_a_word_has_a_class_for_each_count_or_none():
    classes = learn(data=planted(), learner=KMeans(2, GROUPS))
    report = classes.train()
    assert (report.words, report.classes) == (GROUPS * SIZE, [2, GROUPS])
    assert [each.split("/")[1] for each in classes("0-0")] == ["2", "8"]
    assert classes("0-0") == classes("0-1") != classes("1-0")
    assert classes("unknown") == ()
    classes.save("classes.model")
    assert learn(data=planted(), learner=KMeans()).load("classes.model")("5-5") == classes("5-5")


def test_vectors_that_are_all_alike_or_zero_still_get_classes():
    classes = learn(
        data=Vectors(list("abcd"), np.array([[1.0, 0]] * 3 + [[0, 0]])), learner=KMeans(4)
    )
    classes.train()
    assert classes("a") == classes("b") == classes("c")
    assert len(classes("d")) == 1


def test_a_model_carries_the_classes_that_it_reads(run_directory):
    def declare():
        classes = learn(data=planted(), learner=KMeans(GROUPS), name="classes")
        data = [{"word": f"{group}-0", "label": group % 2} for group in range(GROUPS)]
        return learn(using=discrete(lambda row: classes(row.word)), data=data, learner=SVM())

    parity = declare()
    parity.train()
    parity.save("parity.model")
    shutil.rmtree(run_directory)
    unseen = [{"word": f"{group}-9"} for group in range(GROUPS)]
    assert declare().load("parity.model").predict(unseen) == [0, 1] * 4


def test_wrong_counts_are_refused():
    for count in (1, 2.5, [64, 512]):
        with pytest.raises(InputError, match="KMeans takes a whole number"):
            KMeans(count)
    with pytest.raises(InputError, match="321 classes are too many for 320 vectors"):
        learn(data=planted(), learner=KMeans(321)).train()
