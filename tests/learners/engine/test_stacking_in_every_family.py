"""A part of any family answers out of fold when it is another part's feature."""

from pathlib import Path

import numpy as np
import pytest

from chares.learners import (
    RBM,
    SVM,
    Dense,
    Interpolation,
    KneserNey,
    Network,
    learn,
    read,
    real,
)


@pytest.mark.parametrize("is_mixed", [False, True])
def test_language_models_of_each_class_answer_out_of_fold(write, babble, is_mixed):
    lines = {label: babble(150, label) for label in (0, 1)}

    def model_of(label):
        text = read.text(write("\n".join(lines[label])))
        parts = [learn(data=text, learner=KneserNey(n), name=f"kn{n}-{label}") for n in (3, 4)]
        if not is_mixed:
            return parts[0]
        return learn(data=parts, dev=text, learner=Interpolation(), name=f"mixed-{label}")

    first, second = model_of(0), model_of(1)

    @real
    def ratio(row):
        return (first(row.text) - second(row.text)) / 10

    rows = [{"label": label, "text": line} for label in lines for line in lines[label]]
    assert 0.38 < learn(using=ratio, data=rows, learner=SVM(), cv=3).train().cv.mean < 0.62
    assert all(first(line) > second(line) for line in lines[0])  # The whole models know them.


@pytest.mark.parametrize("asks", ["a fragment", "the next word"])
def test_whatever_a_feature_asks_about_a_line_is_held_out(write, babble, asks):
    lines = {label: babble(150, label) for label in (0, 1)}
    first = learn(data=read.text(write("\n".join(lines[0]))), learner=KneserNey(4))

    @real
    def likelihood(row):
        words = row.text.split()
        if asks == "a fragment":
            return first(words[:6]) / 10
        probabilities = first.model.next_word(words[:5])
        assert probabilities.sum() == pytest.approx(1)
        return np.log10(probabilities[first.model.words.index(words[5])])

    rows = [{"label": label, "text": line} for label in lines for line in lines[label]]
    assert learn(using=likelihood, data=rows, learner=SVM(), cv=3).train().cv.mean < 0.62


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: x * 0.99, lambda x: x * (np.arange(12) > 2)[:, None, None]],
    ids=["whole", "darker", "cropped"],
)
def test_a_networks_answers_are_held_out(noise, change):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)

    @real
    def confidence(row):
        return net.probabilities(change(row.image))[1]

    assert learn(using=confidence, data=data, learner=SVM(), cv=3).train().cv.mean < 0.62


@pytest.mark.parametrize(("below", "above"), [(10, None), (None, 20)])
def test_an_image_is_held_out_whatever_size_each_part_reads_it_at(below, above):
    draw = np.random.default_rng(0)
    arrays = draw.integers(256, size=(300, 12, 12), dtype=np.uint8), draw.integers(2, size=300)
    net = learn(data=read.images(*arrays, size=below), learner=Network([Dense(64)]), epochs=40)
    report = learn(using=net, data=read.images(*arrays, size=above), learner=SVM(), cv=3).train()
    assert report.cv.mean < 0.62


def test_hidden_units_are_held_out_for_the_folds_and_not_for_the_model(noise, finished):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)
    plain = learn(using=net, data=data, test=data, learner=SVM(), name="plain").train()
    assert [each.kind for each in finished].count("train") == 2  # No fold was needed.
    validated = learn(using=net, data=data, learner=SVM(), cv=3, name="validated").train()
    assert (plain.test.accuracy > 0.99, validated.cv.mean < 0.62) == (True, True)
    assert Path(validated.model).read_bytes() == Path(plain.model).read_bytes()


def test_the_folds_of_a_third_layer_do_not_see_through_hidden_units(noise):
    data = noise(300, 0)
    net = learn(data=data, learner=Network([Dense(64)]), epochs=20)
    middle = learn(using=net, data=data, learner=SVM())
    assert learn(using=middle, data=data, learner=SVM(), cv=3, name="top").train().cv.mean < 0.62


def test_features_that_were_learned_without_labels_need_no_folds(images, finished):
    machine = learn(data=images(), learner=RBM(8), epochs=1)
    learn(using=machine, data=images(), learner=SVM(), cv=2).train()
    assert "hold out" not in [each.kind for each in finished]
