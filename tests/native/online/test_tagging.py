"""The search for tags beside trying them all, and its learning beside a plain perceptron."""

import functools
import itertools

import numpy as np
import pytest

from chares.native.arrays import Rows, offsets_of
from chares.native.online import OnlineUpdater, UpdateRule
from chares.native.online.decoder import MAX_LAG, Decoder, rows_for
from chares.native.online.table import WeightTable

PLAIN = 12  # how many of a corpus's features read no tags

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


class Corpus:
    """Each token has some plain features, and some of two for each of `lags`. If `steady`, it has
    the first of those two and no other, so that one table scores a tag after another."""

    def __init__(self, labels, lags, lengths, steady=False, share=1.0, seed=0):
        self.labels, self.starts = labels, offsets_of(lengths)
        self.order = max([1, *lags]).bit_length()
        random = np.random.default_rng([labels, seed])
        self.lags = np.array([0] * PLAIN + sorted(lags * 2))
        self.bases = offsets_of(rows_for(self.lags, labels))
        self.ends = self.bases[self.lags.searchsorted(range(1 << MAX_LAG), "right")].tolist()
        shape = sum(lengths), len(self.lags)
        self.dense = (random.normal(size=shape) * (random.random(shape) < 0.6)).astype(np.float32)
        if steady:
            self.dense[:, PLAIN:] = [1, 0] * len(lags)
        tokens, features = self.dense.nonzero()
        offsets = offsets_of(np.bincount(tokens, minlength=shape[0]))
        self.rows = Rows(offsets, np.int32(self.bases[features]), self.dense[tokens, features])
        self.weights = random.normal(size=(self.bases[-1] + 1, labels)).astype(np.float32)
        self.weights[:-1:5] = 0
        self.allowed = random.random((labels + 1, labels + 1)) < share
        self.truth = np.int32(random.integers(labels, size=shape[0]))
        self.sentences = [range(*pair) for pair in itertools.pairwise(self.starts)]

    def decoder(self, beam):
        return Decoder(beam, self.ends, self.allowed)

    def tag(self, beam):
        tags = self.decoder(beam).tag(WeightTable.of(self.weights), self.rows, self.starts)
        return [tags[sentence].tolist() for sentence in self.sentences]

    def features(self, token, before):
        """The rows of weights and their values, given the earlier tags or arrays of them."""
        padded = [self.labels] * MAX_LAG + list(before)
        for feature in self.dense[token].nonzero()[0]:
            read = [padded[-1 - k] for k in range(MAX_LAG) if self.lags[feature] >> k & 1]
            state = np.ravel_multi_index(read, [self.labels + 1] * len(read)) if read else 0
            yield self.bases[feature] + state, float(self.dense[token, feature])
        yield -1, 1

    def score(self, token, before, tag, margin=0):
        own = sum(value * self.weights[row, tag] for row, value in self.features(token, before))
        return own - margin * (tag == self.truth[token])

    def permits(self, tags):
        edges = itertools.pairwise([self.labels, *tags, self.labels])
        return functools.reduce(np.logical_and, [self.allowed[edge] for edge in edges])

    def best(self, sentence, margin=0):
        if not sentence:
            return []
        tags = np.indices([self.labels] * len(sentence)).reshape(len(sentence), -1)
        tags = tags[:, self.permits(tags)]
        scores = sum(self.score(at, tags[:t], tags[t], margin) for t, at in enumerate(sentence))
        return tags[:, scores.argmax()].tolist() if tags.size else [-1] * len(sentence)

    def searched(self, sentence, beam, margin=0):
        """For a corpus in which all tags are allowed."""
        paths = [(0, ())]
        for token in sentence:
            longer = [
                (score + own, (*tags, tag))
                for score, tags in paths
                for tag, own in enumerate(self.score(token, tags, np.arange(self.labels), margin))
            ]
            merged = {tags[-self.order :]: (score, tags) for score, tags in sorted(longer)}
            paths = sorted(merged.values())[-beam:]
        return list(paths[-1][1])


# The labels, the lags, the longest sentence, and whether it is steady.
SHAPES = [
    *[
        (labels, [1], 3, steady)
        for labels in [1, 4, 5, 8, 9, 16, 17, 32, 33]
        for steady in [False, True]
    ],
    (3, [], 6, False),
    (3, [1], 7, True),
    (2, [2], 7, False),
    (5, [1, 2, 3], 5, False),
    (17, [1, 3], 3, True),
    (3, [4], 7, False),
    (4, [1, 3, 5, 6, 7], 6, False),
    (2, [1, 8, 13], 9, False),
]


@functools.cache
def solved(number, share):
    labels, lags, longest, steady = SHAPES[number]
    corpus = Corpus(labels, lags, [0, longest, 1, 0, 2, longest - 1, 0], steady, share, number)
    return corpus, [corpus.best(sentence) for sentence in corpus.sentences]


@pytest.mark.parametrize("share", [1, 0.7, 0.35, 0.15])
def test_a_full_beam_finds_the_best_tags(isa, share):
    for number, shape in enumerate(SHAPES):
        corpus, expected = solved(number, share)
        for spare in [0, 3]:
            assert corpus.tag(corpus.labels**corpus.order + spare) == expected, shape


@pytest.mark.parametrize("share", [0.7, 0.35, 0.15])
def test_a_narrow_beam_finds_allowed_tags_if_there_are_any(isa, share):
    for number, beam in itertools.product(range(len(SHAPES)), [1, 2, 5]):
        corpus, expected = solved(number, share)
        for tags, best in zip(corpus.tag(beam), expected, strict=True):
            if not best or -1 in best:
                assert tags == best
            else:
                assert min(tags) >= 0
                assert corpus.permits(tags)


@pytest.mark.parametrize("beam", [1, 3])
def test_tags_that_must_go_round_fit_only_some_lengths(isa, beam):
    corpus = Corpus(3, [1], range(20), steady=True, share=0)
    corpus.allowed[[3, 0, 1, 2, 2], [0, 1, 2, 0, 3]] = True
    assert corpus.tag(beam) == [[-1] * n if n % 3 else [0, 1, 2] * (n // 3) for n in range(20)]


@pytest.mark.parametrize(("labels", "lags"), [(9, [1]), (17, [1, 3]), (3, [1, 2, 7])], ids=str)
def test_a_narrow_beam_keeps_the_best_paths(isa, labels, lags):
    corpus = Corpus(labels, lags, [12, 1, 7])
    for beam in [1, 2, 6]:
        assert corpus.tag(beam) == [corpus.searched(each, beam) for each in corpus.sentences]


@pytest.mark.parametrize("lengths", [[], [0, 0]], ids=str)
def test_no_tokens_get_no_tags(isa, lengths):
    corpus = Corpus(3, [1], lengths)
    assert corpus.tag(3) == [[]] * len(lengths)
    assert not corpus.decoder(3).given(corpus.rows, corpus.starts, corpus.truth).ids.size


@pytest.mark.parametrize("lags", [[], [1], [2], [1, 3, 5, 6], [8, 15]], ids=str)
def test_given_tags_pick_the_rows_of_the_features_that_read_them(lags):
    corpus = Corpus(3, lags, [0, 1, 6, 0, 2, 5])
    expected = [
        row
        for sentence in corpus.sentences
        for token in sentence
        for row, _ in corpus.features(token, corpus.truth[sentence.start : token])
        if row >= 0
    ]
    assert (
        corpus.decoder(1).given(corpus.rows, corpus.starts, corpus.truth).ids.tolist() == expected
    )


def violations(corpus, sentence, truth, guess, margin):
    """Of each run of errors and the tokens that read them, the longest start the guess wins."""
    touched = [t for t in range(len(truth)) if truth[t] != guess[t]]
    for run in np.split(touched, np.flatnonzero(np.diff(touched) > corpus.order) + 1):
        places = range(len(truth))[run[0] : run[-1] + corpus.order + 1] if len(run) else []
        own, right = (
            np.cumsum([corpus.score(sentence[t], tags[:t], tags[t], margin) for t in places])
            for tags in [guess, truth]
        )
        yield from places[: np.flatnonzero(own >= right).max(initial=-1) + 1]


def perceptron(corpus, beam, step, order):
    """Changes the corpus's weights, and returns their mean and the number of errors."""
    total, errors = 0, 0
    for sentence in (corpus.sentences[number] for number in order):
        truth = corpus.truth[sentence].tolist()
        if beam < corpus.labels**corpus.order:
            guess = corpus.searched(sentence, beam, step.margin)
            places = list(violations(corpus, sentence, truth, guess, step.margin))
        else:
            guess = corpus.best(sentence, step.margin)
            places = [] if -1 in guess else range(len(truth))
        for t, (tags, sign) in itertools.product(places, [(truth, 1), (guess, -1)]):
            for row, value in corpus.features(sentence[t], tags[:t]):
                corpus.weights[row, tags[t]] += sign * step.rate * value
        total = total + corpus.weights
        errors += 0 if -1 in guess else np.not_equal(truth, guess).sum()
    return total / len(order), errors


def lesson_of(corpus, beam, rows=None):
    sentences = corpus.decoder(beam), corpus.starts
    return OnlineUpdater(rows or corpus.rows, corpus.truth, corpus.labels, sentences=sentences)


@pytest.mark.parametrize(
    ("labels", "lags", "beam", "longest", "steady", "share"),
    [
        (3, [], 3, 5, False, 1),
        (4, [1], 4, 5, True, 0.4),
        (17, [1], 17, 3, True, 1),
        (5, [1], 5, 4, False, 0.3),
        (3, [1, 2, 7], 27, 6, False, 1),
        (9, [1], 1, 9, True, 1),
        (2, [1, 3], 1, 14, False, 1),
        (3, [1, 6], 3, 14, False, 1),
    ],
    ids=str,
)
def test_learning_sentences_matches_a_plain_perceptron(
    isa, averaged, labels, lags, beam, longest, steady, share
):
    corpus = Corpus(labels, lags, [longest, 0, 1, 2, longest - 1], steady, share)
    table = averaged(corpus.weights)
    step = UpdateRule("mistake", 0.4, 0.8)
    order = np.int32([3, 0, 1, 4, 2] * 3)
    loss = lesson_of(corpus, beam).update(table, step, order, 0)
    mean, errors = perceptron(corpus, beam, step, order)
    assert loss == errors > 0
    assert_close(table.dense(labels), corpus.weights)
    assert_close(table.mean().dense(labels), mean)


def test_dropout_spares_the_features_that_read_tags(isa, kept_by, only):
    corpus, order = Corpus(3, [1, 2], [6] * 10), np.int32(range(10))
    kept = kept_by(5, 0.3, len(corpus.rows.ids)) | (corpus.rows.ids >= PLAIN)
    tables = [WeightTable.of(corpus.weights) for _ in range(2)]
    lesson_of(corpus, 9).update(tables[0], UpdateRule("mistake", dropout=0.3), order, 5)
    lesson_of(corpus, 9, only(corpus.rows, kept)).update(tables[1], UpdateRule("mistake"), order, 0)
    assert_close(tables[0].dense(3), tables[1].dense(3))


def test_long_sentences_are_learned_by_heart_while_the_table_grows(isa):
    size, order = 15_000, np.int32(range(3))
    rows = Rows(np.arange(0, size + 1, 5), np.int32(range(size)), None)
    starts, truth = np.arange(0, len(rows) + 1, 1000), np.int32(np.arange(len(rows)) % 7)
    decoder = Decoder(7, [size] * (1 << MAX_LAG), np.ones((8, 8), bool))
    updater = OnlineUpdater(rows, truth, 7, sentences=(decoder, starts))
    table = WeightTable.blank(size, 7, True)
    losses = [updater.update(table, UpdateRule("mistake", margin=1), order, 0) for _ in range(60)]
    assert (losses[0], losses[-1], table.clock) == (pytest.approx(len(rows), rel=0.2), 0, 180)
    assert (decoder.tag(table, rows, starts) == truth).all()
