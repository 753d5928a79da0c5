"""Against scikit-learn's MultinomialNB."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from chares.learners import (
    Average,
    Chain,
    NaiveBayes,
    column,
    folds,
    history,
    learn,
    multilabel,
    read,
    real,
)


@real
def counts(example):
    return [(word, 1) for word in example.words]


def peer(data, labels, smoothing=1):
    words = CountVectorizer(analyzer=lambda example: example["words"])
    return make_pipeline(words, MultinomialNB(alpha=smoothing)).fit(data, labels)


def centred(scores):
    return np.array(scores) - np.mean(scores, axis=1, keepdims=True)


@pytest.mark.parametrize(("parallel", "shards"), [(None, None), (Chain(), 3), (Average(), 7)])
def test_scores_are_its_log_chances_on_any_shards(examples, monkeypatch, parallel, shards):
    monkeypatch.setattr("chares.learners.online.bayes._BATCH", 16)
    data = examples(90, noise=0.3)
    data += [{"words": ["a0", "a0", "b1"], "label": "c"}]
    settings = {"learner": NaiveBayes(smoothing=0.3), "parallel": parallel, "shards": shards}
    model = learn(using=counts, data=data, epochs=2, **settings)
    model.train()
    expected = peer(data, [each["label"] for each in data], 0.3).predict_log_proba(data[-9:])
    scores = [list(model.scores(each).values()) for each in data[-9:]]
    assert centred(scores) == pytest.approx(centred(expected), abs=1e-5)


def test_with_several_labels_each_is_weighed_against_the_rest(examples):
    data = [each | {"tags": [*each["tags"], "always"]} for each in examples(60)]
    model = learn(multilabel(column("tags")), using=counts, data=data, learner=NaiveBayes())
    model.train()
    for tag in "xyz":
        logs = peer(data, [tag in each["tags"] for each in data]).predict_log_proba(data[:5])
        scores = [model.scores(each)[tag] for each in data[:5]]
        assert scores == pytest.approx(logs[:, 1] - logs[:, 0], abs=1e-5)
    assert "always" in model({"words": [f"filler{at}" for at in range(30)] * 99})


def test_a_fold_knows_only_the_features_and_classes_that_it_met(examples):
    data = [
        each | {"words": [*each["words"], f"once{at}", f"twice{at // 2}"], "fold": at % 2}
        for at, each in enumerate(examples(41, noise=0.5))
    ]
    rare = [f"twice{at}" for at in range(20)] * 50
    data += [{"words": rare, "label": "d", "fold": 1}]
    found = []

    def record(truth, predicted):
        found.append(predicted)
        return 0

    learn(using=counts, data=data, learner=NaiveBayes(), cv=folds(by="fold"), metric=record).train()
    for fold in (0, 1):
        held, rest = ([x for x in data if (x["fold"] == fold) == side] for side in (True, False))
        assert peer(rest, [each["label"] for each in rest]).predict(held).tolist() in found


def test_in_a_tagger_the_tag_before_is_one_more_feature():
    sentences = [[("a", "X"), ("b", "Y"), ("a", "Y")], [("b", "X"), ("b", "Z")], [("c", "Z")]] * 2
    data, features = read.sentences(sentences, "form tag"), [column("form"), history(1)]
    tagger = learn(column("tag"), using=features, data=data, learner=NaiveBayes())
    tagger.train()

    def tokens(sentence):
        before = ["start", *(tag for _, tag in sentence)]
        return [{"words": [form, before[at]]} for at, (form, _) in enumerate(sentence)]

    model = peer([x for s in sentences for x in tokens(s)], [x for s in sentences for _, x in s])
    forms = ["b", "a", "c"]
    expected = model.predict_log_proba(tokens(list(zip(forms, tagger(forms), strict=True))))
    scores = [list(each.values()) for each in tagger.scores(forms)]
    assert centred(scores) == pytest.approx(centred(expected), abs=1e-5)
