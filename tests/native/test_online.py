"""The online kernels beside dense NumPy, and the search for tags beside trying them all."""

import functools
import itertools

import numpy as np
import pytest

from chares.native.arrays import Rows, offsets_of
from chares.native.online import Lesson, Step
from chares.native.online.decoder import MAX_LAG, Decoder, rows_for
from chares.native.online.table import Table

RULES = ["mistake", "factor", "distance", "logistic", "hinge", "square", "count"]
PLAIN = 12  # how many of a corpus's features read no tags

assert_close = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


def ints(values):
    return np.array(values, np.int32)


def averaged(weights):
    table = Table.of(weights.astype(np.float32))
    table.sums = np.zeros_like(table.weights)
    return table


def with_bias(dense):
    return np.column_stack([dense, np.ones(len(dense))])


def steps_for(step, leads, length):
    """The steps and the losses."""
    short = step.margin - leads
    match step.rule:
        case "mistake" | "factor":
            return step.rate * (short >= 0), short >= 0
        case "distance":
            return np.clip(short / length, 0, step.rate), np.maximum(short, 0)
        case "logistic":
            return step.rate / (1 + np.exp(leads)), np.logaddexp(0, -leads)
        case "hinge":
            return step.rate * (short > 0), np.maximum(short, 0)
        case "square":
            return (1 - leads) * min(step.rate, 1 / length), (1 - leads) ** 2


def one_winner(step, scores, label, length):
    rival = max(set(range(len(scores))) - {label}, key=scores.__getitem__)
    size, loss = steps_for(step, scores[label] - scores[rival], 2 * length)
    places = np.arange(len(scores))
    return size * (places == label) - size * (places == rival), loss


def each_class(step, scores, is_right, length):
    if step.rule == "count":
        return step.rate * np.append(is_right, 1), 0
    signs = np.where(is_right, 1, -1)
    sizes, losses = steps_for(step, signs * scores, length)
    return signs * sizes, losses.sum()


def regression(step, scores, target, length):
    [error] = target - scores
    if step.rule == "square":
        return error * min(step.rate, 1 / length), error**2
    loss = max(abs(error) - step.margin, 0)
    return np.sign(error) * min(loss / length, step.rate), loss


def check_examples(lesson, step, judge, dense, truth, columns):
    random = np.random.default_rng(columns)
    weights = random.normal(size=(dense.shape[1] + 1, columns)) / 8
    weights[:-1:3] = 0
    table, order = averaged(weights), ints(random.integers(len(dense), size=50))
    examples, total, loss = with_bias(dense), 0, 0
    for row in order:
        example = examples[row]
        steps, own = judge(step, example @ weights, truth[row], example @ example)
        change = np.outer(example, steps)
        is_factor = step.rule == "factor"
        weights = np.sinh(np.arcsinh(weights) + change) if is_factor else weights + change
        total, loss = total + weights, loss + own
    found = lesson.teach(table, step, order[:20], 0) + lesson.teach(table, step, order[20:], 0)
    assert found == pytest.approx(loss, rel=1e-4)
    assert_close(table.dense(columns), weights)
    assert_close(table.mean().dense(columns), total / len(order))
    assert not table.weights[0].any()
    assert not table.weights[:, columns:].any()


@pytest.mark.parametrize("rule", RULES)
def test_learning_classes_matches_numpy(isa, random_rows, rule):
    for classes in [2, 4, 5, 8, 9, 16, 17, 33]:
        dense, rows = random_rows(classes, ones=classes % 2, shape=(30, 150))
        labels = ints(np.random.default_rng(0).integers(classes, size=30))
        judge, truth = each_class, np.eye(classes)[labels]
        if rule in RULES[:3]:
            judge, truth = one_winner, labels
        lesson, columns = Lesson(rows, labels, classes), classes + (rule == "count")
        check_examples(lesson, Step(rule, 0.03, 0.7), judge, dense, truth, columns)


@pytest.mark.parametrize("rule", RULES)
def test_learning_sets_of_classes_matches_numpy(isa, random_rows, rule):
    for classes in [1, 4, 20]:
        dense, rows = random_rows(1, shape=(30, 40))
        members, sets = random_rows(2, ones=True, shape=(6, classes))
        labels = ints(np.arange(30) % 6)
        lesson, columns = Lesson(rows, labels, classes, sets), classes + (rule == "count")
        check_examples(lesson, Step(rule, 0.06, 0.7), each_class, dense, members[labels], columns)


@pytest.mark.parametrize("rule", ["distance", "square"])
@pytest.mark.parametrize("ones", [False, True])
def test_learning_numbers_matches_numpy(isa, random_rows, rule, ones):
    dense, rows = random_rows(0, ones)
    targets = np.random.default_rng(0).normal(size=len(rows)).astype(np.float32)
    check_examples(Lesson(rows, targets, 1), Step(rule, 0.03, 0.3), regression, dense, targets, 1)


def counting(size, per_row=100):
    """A lesson in which each non-zero has a feature of its own, and the order of its rows."""
    rows = Rows(np.append(np.arange(0, size, per_row), size), ints(np.arange(size)), None)
    order = ints(np.arange(len(rows)))
    return Lesson(rows, order % 2, 2), order


@pytest.mark.parametrize("per_row", [100, 15_000])
def test_a_table_outgrows_its_room(isa, per_row):
    (lesson, order), table = counting(30_000, per_row), Table.blank(30_000, 3, True)
    lesson.teach(table, Step("count"), order, 0)
    owners = np.arange(30_000) // per_row
    expected = np.column_stack([1 - owners % 2, owners % 2, np.ones(30_000)])
    assert (table.dense(3)[:-1] == expected).all()
    assert_close(table.mean().dense(3)[:-1], expected * (1 - owners / len(order))[:, None])
    assert (len(table.weights), table.clock) == (30_002, len(order))


def kept_by(key, dropout, size):
    (lesson, order), table = counting(size), Table.blank(size, 3, False)
    lesson.teach(table, Step("count", dropout=dropout), order, key)
    return table.dense(3)[:-1, 2] > 0


def only(rows, kept):
    values = None if rows.values is None else rows.values[kept]
    return Rows(offsets_of(kept)[rows.offsets], rows.ids[kept], values)


@pytest.mark.parametrize("dropout", [0.1, 0.5])
def test_dropout_drops_its_share_as_its_key_says(isa, dropout):
    first, again, *others = (kept_by(key, dropout, 20_000) for key in [7, 7, 8, 2**64 - 1])
    assert (first == again).all()
    assert (~first).mean() == pytest.approx(dropout, abs=0.015)
    for other in others:
        assert (~first & ~other).mean() == pytest.approx(dropout**2, abs=0.015)


def test_a_dropped_feature_is_neither_read_nor_changed(isa, random_rows):
    _, rows = random_rows(0)
    order, tables = ints(np.arange(len(rows))), [Table.blank(70, 3, False) for _ in range(2)]
    Lesson(rows, order % 3, 3).teach(tables[0], Step("distance", 1, 1, 0.3), order, 5)
    fewer = only(rows, kept_by(5, 0.3, len(rows.ids)))
    Lesson(fewer, order % 3, 3).teach(tables[1], Step("distance", 1, 1), order, 0)
    assert_close(tables[0].dense(3), tables[1].dense(3))


def sparse_weights(random, columns):
    weights = random.normal(size=(41, columns)) * (random.random((41, 1)) < 0.4)
    return weights.astype(np.float32)


@pytest.mark.parametrize("columns", [1, 5, 17])
def test_tables_do_arithmetic_as_arrays_do(columns):
    random = np.random.default_rng(columns)
    a, b, c = (sparse_weights(random, columns) for _ in range(3))
    first, second = Table.of(a), Table.of(b)
    assert len(first.weights) == a.any(axis=1).sum() + 1
    total = first + second
    copy = total.copy()
    total -= Table.of(c)
    total += total
    total /= 4
    total.scale(3)
    total += Table.blank(40, columns, False)
    for table, expected in [(first, a), (second, b), (copy, a + b), (total, (a + b - c) * 1.5)]:
        assert_close(table.dense(columns), expected)
        assert_close(table.mean().dense(columns), expected)


def test_the_mean_counts_scaling_from_when_it_was_done():
    (lesson, order), table = counting(1, 1), Table.blank(1, 3, True)
    for factor in [0.5, 2, 1]:
        lesson.teach(table, Step("count"), order, 0)
        table.scale(factor)
    assert_close(table.mean().dense(3)[:, 0], (1 + 1.5 + 4) / 3)


def test_teaching_goes_on_from_whatever_was_done_to_the_table(isa, random_rows):
    random, (dense, rows) = np.random.default_rng(0), random_rows(0, shape=(60, 40))
    labels = ints(np.arange(60) % 2)
    lessons, examples = [Lesson(rows, labels, 2) for _ in range(2)], with_bias(dense)
    table, weights, sums, clock = Table.blank(40, 3, True), np.zeros((41, 3)), np.zeros((41, 3)), 0
    snapshots, turns = [], ["add", "subtract", "divide", "scale", "copy", "restart", "swap"]
    for row, turn in enumerate(turns * 8):
        lessons[0].teach(table, Step("count"), ints([row]), 0)
        change = np.outer(examples[row], [1 - row % 2, row % 2, 1])
        weights, sums, clock = weights + change, sums + clock * change, clock + 1
        snapshots.append((table.copy(), weights, sums, clock))
        match turn:
            case "add":
                more = sparse_weights(random, 3)
                table += averaged(more)
                weights = weights + more
            case "subtract":
                other, *parts = snapshots[row // 2]
                table -= other
                weights, sums, clock = weights - parts[0], sums - parts[1], clock - parts[2]
            case "divide":
                table /= 2
                weights, sums, clock = weights / 2, sums / 2, clock / 2
            case "scale":
                table.scale(0.75)
                weights, sums = weights * 0.75, sums - weights * clock / 4
            case "copy":
                table = table.copy()
            case "restart":
                table = Table(table.slots.copy(), table.weights, np.zeros_like(table.weights))
                sums, clock = 0 * sums, 0
            case "swap":
                lessons.reverse()
    for table, weights, sums, clock in snapshots:
        assert_close(table.dense(3), weights)
        assert_close(table.sums[table.slots, :3], sums)
        assert table.clock == clock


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
        self.rows = Rows(offsets, ints(self.bases[features]), self.dense[tokens, features])
        self.weights = random.normal(size=(self.bases[-1] + 1, labels)).astype(np.float32)
        self.weights[:-1:5] = 0
        self.allowed = random.random((labels + 1, labels + 1)) < share
        self.truth = ints(random.integers(labels, size=shape[0]))
        self.sentences = [range(*pair) for pair in itertools.pairwise(self.starts)]

    def decoder(self, beam):
        return Decoder(beam, self.ends, self.allowed)

    def tag(self, beam):
        tags = self.decoder(beam).tag(Table.of(self.weights), self.rows, self.starts)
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
    return Lesson(rows or corpus.rows, corpus.truth, corpus.labels, sentences=sentences)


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
    isa, labels, lags, beam, longest, steady, share
):
    corpus = Corpus(labels, lags, [longest, 0, 1, 2, longest - 1], steady, share)
    table, step, order = (
        averaged(corpus.weights),
        Step("mistake", 0.4, 0.8),
        ints([3, 0, 1, 4, 2] * 3),
    )
    loss = lesson_of(corpus, beam).teach(table, step, order, 0)
    mean, errors = perceptron(corpus, beam, step, order)
    assert loss == errors > 0
    assert_close(table.dense(labels), corpus.weights)
    assert_close(table.mean().dense(labels), mean)


def test_dropout_spares_the_features_that_read_tags(isa):
    corpus, order = Corpus(3, [1, 2], [6] * 10), ints(range(10))
    kept = kept_by(5, 0.3, len(corpus.rows.ids)) | (corpus.rows.ids >= PLAIN)
    tables = [Table.of(corpus.weights) for _ in range(2)]
    lesson_of(corpus, 9).teach(tables[0], Step("mistake", dropout=0.3), order, 5)
    lesson_of(corpus, 9, only(corpus.rows, kept)).teach(tables[1], Step("mistake"), order, 0)
    assert_close(tables[0].dense(3), tables[1].dense(3))


def test_long_sentences_are_learned_by_heart_while_the_table_grows(isa):
    size, order = 15_000, ints(range(3))
    rows, starts = Rows(np.arange(0, size + 1, 5), ints(range(size)), None), order * np.int64(1000)
    starts, truth = np.append(starts, len(rows)), ints(np.arange(len(rows)) % 7)
    decoder = Decoder(7, [size] * (1 << MAX_LAG), np.ones((8, 8), bool))
    lesson, table = Lesson(rows, truth, 7, sentences=(decoder, starts)), Table.blank(size, 7, True)
    losses = [lesson.teach(table, Step("mistake", margin=1), order, 0) for _ in range(60)]
    assert (losses[0], losses[-1], table.clock) == (pytest.approx(len(rows), rel=0.2), 0, 180)
    assert (decoder.tag(table, rows, starts) == truth).all()
