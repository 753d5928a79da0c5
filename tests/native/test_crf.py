"""The field's kernels agree with sums over every sequence of tags."""

import itertools

import numpy as np
import pytest

from chares.native.arrays import Rows, aligned_zeros, offsets_of
from chares.native.crf import FeatureSurvey, Lattice, TaggedSentences, WeightLayout, add_and_dot
from chares.native.online.decoder import Decoder

PLAIN, COMMON = 7, 3


class Case:
    """Random sentences and weights. Some features read the tag before, and some tags are barred."""

    def __init__(self, seed, size=1.0):
        dice = np.random.default_rng(seed)
        self.labels = labels = [2, 3, 4, 5, 8, 9, 17][seed % 7]
        longest = 6 if labels < 4 else 4 if labels < 9 else 3
        self.starts = offsets_of(dice.integers(1, longest + 1, 3))
        self.tags = dice.integers(0, labels, self.starts[-1]).astype(np.int32)
        allowed = dice.random((labels + 1, labels + 1)) < (0.7 if seed % 2 else 2)
        for first, stop in itertools.pairwise(self.starts):
            path = [labels, *self.tags[first:stop], labels]
            allowed[path[:-1], path[1:]] = True
        self.decoder = Decoder(labels, [PLAIN] + [PLAIN + 2 * (labels + 1)] * 15, allowed)

        lists = []
        for _ in self.tags:
            reading = (
                [PLAIN]
                if seed % 3
                else [x for x in (PLAIN, PLAIN + labels + 1) if dice.random() < 0.6]
            )
            lists.append([*np.flatnonzero(dice.random(PLAIN) < 0.5), *reading])
        ids = np.array([each for own in lists for each in own], np.int32)
        values = dice.normal(size=len(ids)).astype(np.float32) if seed % 5 < 2 else None
        self.rows = Rows(offsets_of(list(map(len, lists))), ids, values)

        rare, tags = (dice.random((PLAIN - COMMON, labels)) < 0.5).nonzero()
        pair_starts = offsets_of(np.bincount(rare, minlength=PLAIN - COMMON)).astype(np.int32)
        self.layout = WeightLayout(
            labels, COMMON, 2 * (labels + 1), pair_starts, tags.astype(np.uint16)
        )
        self.weights = dice.normal(0, size, self.layout.size).astype(np.float32)

    def sequences(self, number):
        """Returns every allowed sequence of a sentence, and how much of each weight each has."""
        first, stop = self.starts[number : number + 2]
        places = self.layout.table_of(np.arange(1, self.layout.size + 1, dtype=np.float32))
        places = places.dense(self.labels).astype(int)
        paths = np.array(list(itertools.product(range(self.labels), repeat=stop - first)))
        edged = np.pad(paths, [(0, 0), (1, 1)], constant_values=self.labels)
        edged = edged[self.decoder.allowed[edged[:, :-1], edged[:, 1:]].all(axis=1)]
        counts, every = np.zeros((len(edged), self.layout.size + 1)), np.arange(len(edged))
        for t, token in enumerate(range(first, stop)):
            counts[every, places[-1, edged[:, t + 1]]] += 1
            for at in range(*self.rows.offsets[token : token + 2]):
                row = self.rows.ids[at] + edged[:, t] * (self.rows.ids[at] >= PLAIN)
                value = 1 if self.rows.values is None else self.rows.values[at]
                counts[every, places[row, edged[:, t + 1]]] += value
        return edged[:, 1:-1], counts[:, 1:]

    def distribution(self, number, margin=0):
        paths, counts = self.sequences(number)
        is_right = paths == self.tags[self.starts[number] : self.starts[number + 1]]
        scores = counts @ self.weights + margin * (~is_right).sum(axis=1)
        return paths, counts, scores - np.logaddexp.reduce(scores), is_right.all(axis=1).argmax()

    def lattice(self, first=0, stop=3):
        rows = self.rows.take(np.arange(self.starts[first], self.starts[stop]))
        starts = self.starts[first : stop + 1] - self.starts[first]
        return Lattice(self.decoder, self.layout.table_of(self.weights), rows, starts)

    def gradient(self, margin=0):
        layout, table = self.layout, self.layout.blank_table()
        table.weights[1:, : self.labels], pairs = layout.split(self.weights)
        of_rows, of_pairs = aligned_zeros(table.weights.shape), np.zeros_like(pairs)
        sentences = TaggedSentences(self.rows, self.tags, self.starts, self.decoder, margin)
        order = np.arange(3, dtype=np.int32)
        loss = sentences.add_gradient((of_rows, of_pairs), (table, pairs), layout, order)
        return loss, np.concatenate([of_rows[1:, : self.labels].ravel(), of_pairs])


@pytest.mark.parametrize("seed", range(42))
@pytest.mark.parametrize(("size", "margin"), [(1, 0), (1, 1.5), (8, 0)])
def test_the_loss_and_its_gradient(isa, seed, size, margin):
    case, loss, gradient = Case(seed, size), 0, 0
    for number in range(3):
        _, counts, logs, right = case.distribution(number, margin)
        loss, gradient = loss - logs[right], gradient + np.exp(logs) @ counts - counts[right]
    found = case.gradient(margin)
    assert found[0] == pytest.approx(loss, rel=1e-5, abs=1e-5)
    assert found[1] == pytest.approx(gradient, abs=1e-4)


@pytest.mark.parametrize("seed", range(42))
@pytest.mark.parametrize("size", [1, 8])
def test_the_marginals_and_the_best_sequences(isa, seed, size):
    case = Case(seed, size)
    types = (np.arange(case.labels) // 2).astype(np.int32)
    marginals, apart = case.lattice().marginals(types), np.zeros((case.labels,) * 2, bool)
    chances = case.lattice().span_chances(case.tags, types, apart)
    for number in range(3):
        paths, _, logs, right = case.distribution(number)
        own, shares = slice(*case.starts[number : number + 2]), np.exp(logs)
        has_tag = paths[:, :, None] == np.arange(case.labels)
        is_like = np.pad(types[paths[:, 1:]] == types[paths[:, :-1]], [(0, 0), (1, 1)])[:, :, None]
        events = np.stack([has_tag, has_tag & is_like[:, :-1], has_tag & is_like[:, 1:]], axis=2)
        assert marginals[own] == pytest.approx(np.tensordot(shares, events, 1), abs=1e-4)
        is_right = types[paths] == types[paths[right]]
        assert chances[own] == pytest.approx(shares @ is_right, rel=1e-3)

        best, probabilities = case.lattice(number, number + 1).best_sequences(6)
        assert probabilities == pytest.approx(np.sort(shares)[::-1][:6], rel=1e-3)
        places = [(paths == each).all(axis=1).argmax() for each in best]
        assert len(set(places)) == len(best)
        assert shares[places] == pytest.approx(probabilities, rel=1e-3)


@pytest.mark.parametrize("seed", range(14))
def test_huge_weights_give_finite_results(isa, seed):
    case = Case(seed, 1e4)
    loss, gradient = case.gradient()
    assert np.isfinite([loss, *gradient]).all()
    marginals = case.lattice().marginals(np.zeros(case.labels, np.int32))
    assert ((marginals >= 0) & (marginals < 1.001)).all()


def test_a_long_sentence_neither_underflows_nor_overflows(isa):
    length, decoder = 50_000, Decoder(3, [1] + [5] * 15, np.ones((4, 4), bool))
    rows = Rows(2 * np.arange(length + 1), np.tile(np.int32([0, 1]), length), None)
    layout = WeightLayout(3, 1, 4, np.zeros(1, np.int32), np.zeros(0, np.uint16))
    weights = np.zeros(layout.size, np.float32)
    weights[:3] = 100 + np.log([0.5, 0.3, 0.2])
    lattice = Lattice(decoder, layout.table_of(weights), rows, np.array([0, length]))
    assert lattice.marginals(np.int32([0, 1, 2]))[:, 0, 1] == pytest.approx(0.3, rel=1e-4)


def test_the_survey_finds_each_features_tags_count_and_size():
    case = Case(6)
    survey = FeatureSurvey(np.zeros((43, 3), np.uint8), np.zeros((43, 2), np.float32))
    sentences = TaggedSentences(case.rows, case.tags, case.starts, case.decoder)
    sentences.add_survey(survey, np.arange(3, dtype=np.int32))
    seen, ids = np.zeros((43, 24), np.uint8), case.rows.ids
    seen[ids, np.repeat(case.tags, np.diff(case.rows.offsets))] = 1
    assert np.array_equal(np.unpackbits(survey.seen, axis=1, bitorder="little"), seen)
    sums = [np.bincount(ids, each, 43) for each in (None, case.rows.values**2)]
    assert survey.sums == pytest.approx(np.transpose(sums))


@pytest.mark.parametrize("size", [0, 5, 1024, 5000])
def test_add_and_dot(isa, size):
    to, added, other = np.random.default_rng(size).normal(size=(3, size)).astype(np.float32)
    expected = to + np.float32(0.5) * added
    assert add_and_dot(to, 0.5, added, other) == pytest.approx(expected @ other, abs=1e-3)
    assert to == pytest.approx(expected)
