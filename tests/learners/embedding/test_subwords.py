"""With subwords any string has a vector, and fastText's models give fastText's vectors."""

import contextlib
import gzip
import random
from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    CBOW,
    Downpour,
    Hogwild,
    SkipGram,
    Vectors,
    embed,
    learn,
    load,
    read,
    tokens,
)
from chares.learners.commands import word2vec

STEMS = {"a": "garden", "b": "mëtal", "c": "字体", "d": "ship"}
UNSEEN = ["gardening", "mëtallic", "字体字", "", "x", "😀", "</s>", "two words", "long" * 99]
SMALL = SkipGram(20, sample=0, subwords=(2, 4), buckets=5000)


@pytest.fixture
def text(write, topics):
    """Each topic's words share a stem."""
    return write(topics(1200).translate(str.maketrans(STEMS)), "text")


def topic_of(vectors, word):
    return {near.rstrip("0123456789") for near, _ in vectors.nearest(word, 5)}


@pytest.mark.parametrize(
    ("learner", "parallel"),
    [
        (SMALL, None),
        (SMALL, Hogwild(deterministic=True)),
        (SMALL, Downpour()),
        (SkipGram(20, sample=0, subwords=(2, 4), kernel="pairs"), None),
        (CBOW(20, sample=0, subwords=[2, 4]), None),
    ],
    ids=["batches", "replicas", "downpour", "pairs", "cbow"],
)
def test_an_unseen_word_lands_beside_those_that_it_resembles(build, text, learner, parallel):
    report = build(learn(data=read.text(text), learner=learner, parallel=parallel), ranks=2)
    vectors = load(report.model)
    assert report.warnings == []
    for word, stem in zip(UNSEEN, STEMS.values(), strict=False):
        if word:
            assert word not in vectors
            assert topic_of(vectors, word) == topic_of(vectors, f"{stem}0") == {stem}
    assert vectors.similarity("gardener", "garden1") > vectors.similarity("gardener", "ship1") + 0.2
    assert vectors.analogy("ship1", "ship2", "gardens", 1)[0][0].startswith("garden")
    assert not vectors["😀"].any()


def test_unseen_words_count_in_a_feature_and_in_a_test(text, write):
    words = learn(data=read.text(text), learner=SMALL)
    words.train()
    vectors = words.vectors
    values = [x for _, x in embed(tokens("text"), vectors)({"text": "gardening ship1"})]
    total = sum(vectors[x] / np.linalg.norm(vectors[x]) for x in ("gardening", "ship1"))
    assert values == pytest.approx(total / np.linalg.norm(total), abs=1e-6)
    rated = write("gardens\tgarden1\t9\ngardens\tships\t1\n", "rated.tsv")
    score = vectors.evaluate(read.similarities(rated))
    assert (score.used, score.figures["spearman"]) == (2, pytest.approx(1))


@pytest.mark.parametrize("earlier", [SMALL, SkipGram(20), SkipGram(20, subwords=(3, 3))], ids=repr)
def test_training_further_starts_from_the_same_vectors(text, write, earlier):
    first = learn(data=read.text(text), learner=earlier, epochs=1, name="first")
    still = SkipGram(20, sample=0, subwords=(2, 4), buckets=5000, rate=1e-9)
    second = learn(data=read.text(write("ship1 boat\n" * 9)), learner=still, start=first)
    second.train()
    for word in first.vectors.words + ["gardenship"] * (earlier == SMALL):
        np.testing.assert_allclose(second(word), first(word), atol=1e-5)


def test_the_command_takes_fasttexts_flags_and_saves_the_whole_model(text):
    word2vec.main(f"-train {text} -output out --model model -size 8 -minn 2 -bucket 99".split())
    whole, plain = load("model"), Vectors.load("out")
    assert list(vars(whole.subwords.hashing).values()) == [2, 6, 99]
    assert whole["gardens"].any()
    np.testing.assert_array_equal(whole.array, plain.array)
    word2vec.main(f"-train {text} --model model -size 8 -minn 3 -maxn 0".split())
    assert load("model").subwords is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"subwords": 3}, "two lengths"),
        ({"subwords": (4, 3)}, "longest subword takes a whole number from 4"),
        ({"subwords": (0, 3)}, "shortest subword"),
        ({"subwords": (3, 6), "buckets": 0}, "buckets takes"),
        ({"buckets": 9}, "buckets are for subwords"),
        ({"subwords": (3, 6), "device": "cuda"}, "cannot train subwords with device='cuda'"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        SkipGram(**settings)


def vector_of(model, word):
    """This build's `get_word_vector` scales to a length of 1, which fastText itself does not."""
    rows = [model.get_input_vector(each) for each in model.get_subwords(word)[1]]
    return np.mean(rows, axis=0) if rows else np.zeros(model.get_dimension())


@pytest.fixture
def fasttext_model(text, write):
    import fasttext

    def train(is_supervised=False, **settings):
        settings |= {"dim": 7, "epoch": 1, "thread": 1, "verbose": 0, "bucket": 3001}
        if is_supervised:
            lines = text.read_text().splitlines(keepends=True)
            labelled = write("".join(f"__label__{each[0]} {each}" for each in lines))
            model = fasttext.train_supervised(str(labelled), **settings)
        else:
            model = fasttext.train_unsupervised(str(text), **settings)
        model.save_model("model.bin")
        return model

    return train


@pytest.mark.parametrize(
    "settings", [{}, {"minn": 1, "maxn": 2}, {"is_supervised": True, "minn": 2, "maxn": 5}], ids=str
)
def test_a_fasttext_model_gives_its_own_vectors(fasttext_model, write, settings):
    theirs, draw = fasttext_model(**settings), random.Random(0)
    packed = write(gzip.compress(Path("model.bin").read_bytes()), "model.bin.gz")
    Vectors.load(packed).save("saved")
    strings = ["".join(draw.choices("aé字😀<>", k=draw.randrange(9))) for _ in range(99)]
    for ours in Vectors.load("model.bin"), load("saved"):
        assert ours.words == theirs.words
        for word in ours.words + UNSEEN + strings:
            np.testing.assert_allclose(ours[word], vector_of(theirs, word), atol=1e-6)


def test_a_fasttext_model_without_subwords_has_only_its_words(fasttext_model):
    theirs = fasttext_model(is_supervised=True, wordNgrams=2)
    ours = Vectors.load("model.bin")
    np.testing.assert_array_equal(ours["ship1"], vector_of(theirs, "ship1"))
    with pytest.raises(KeyError):
        ours["ships"]


def test_a_quantised_or_damaged_fasttext_model_is_refused(fasttext_model, write):
    theirs, draw = fasttext_model(is_supervised=True, minn=2, maxn=3), random.Random(0)
    whole = Path("model.bin").read_bytes()
    for size in 4, 60, 300, len(whole) // 2:
        with pytest.raises(InputError, match="cut short or damaged"):
            Vectors.load(write(whole[:size], "cut.bin"))
    for at in range(4, 120):
        damaged = write(whole[:at] + bytes([draw.randrange(256)]) + whole[at + 1 :], "damaged.bin")
        with contextlib.suppress(InputError):
            assert Vectors.load(damaged).dimension == 7
    theirs.quantize()
    theirs.save_model("model.ftz")
    with pytest.raises(InputError, match="is a quantised fastText model"):
        Vectors.load("model.ftz")
