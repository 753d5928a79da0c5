"""A CRF reaches its optimum on any ranks, and gives probabilities that agree with each other."""

import itertools
import math
import random

import numpy as np
import pytest
from scipy.optimize import minimize

from chares import InputError
from chares.learners import (
    CRF,
    AveragedPerceptron,
    column,
    constraint,
    grid,
    history,
    learn,
    load,
    read,
    real,
    valid_bio,
    window,
)
from chares.learners.data.blocks import Labels
from chares.learners.metrics.tag_schemes import Spans
from chares.learners.tagging import crf_problem, extractor

COLUMNS = "form pos chunk"


def noisy(count, seed=0):
    """Sentences of three words and three tags, in which each tag leans on its word and the last."""
    dice, lines = random.Random(seed), []
    for _ in range(count):
        words, tags = dice.choices("xyz", k=dice.randint(1, 3)), ["A"]
        for word in words:
            tags.append(dice.choice(["A", "B", "C", "ABC"["xyz".index(word)], tags[-1]]))
        lines.append(list(zip(words, tags[1:], strict=True)))
    return lines


def trained(lines, columns="form tag", **options):
    options = {"using": column("form"), "learner": CRF(), "name": "tagger"} | options
    tagger = learn(column(columns.split()[-1]), data=read.sentences(lines, columns), **options)
    return tagger, tagger.train()


def optimum(lines, l1, l2):
    """Minimises the objective over a weight for each word, tag before and bias, by brute force."""

    def counts(words, tags):
        table = np.zeros((8, 3))
        for word, before, tag in zip(words, [3, *tags], tags, strict=False):
            table[["xyz".index(word), 3 + before, 7], tag] += 1
        return table.ravel()

    cases = []
    for line in lines:
        words = [word for word, _ in line]
        every = [counts(words, x) for x in itertools.product(range(3), repeat=len(line))]
        cases.append((np.array(every), counts(words, ["ABC".index(tag) for _, tag in line])))

    def objective(halves):
        weights = halves[:24] - halves[24:]
        loss = sum(np.logaddexp.reduce(x @ weights) - y @ weights for x, y in cases)
        return loss + l1 * halves.sum() + l2 * weights @ weights

    return minimize(objective, np.zeros(48), bounds=[(0, None)] * 48).fun


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.1), (0, 3), (1, 0), (0.5, 0.5)])
def test_it_reaches_the_optimum_of_its_objective(l1, l2):
    lines = noisy(40)
    _, report = trained(lines, learner=CRF(l1=l1, l2=l2, tolerance=1e-6), shards=2)
    assert report.training.converged
    assert report.training.objective == pytest.approx(optimum(lines, l1, l2), rel=1e-4)


def test_the_l1_penalty_leaves_few_weights(sentences):
    sizes = []
    for learner in CRF(), CRF(l1=1):
        tagger, _ = trained(sentences(200), COLUMNS, using="form", learner=learner)
        sizes.append(np.count_nonzero(tagger.trained().model.weights))
        assert tagger(["the", "dog", "saw", "a", "duck", "."])[2:4] == ["B-VP", "B-NP"]
    assert sizes[1] < sizes[0] / 10


def test_a_rare_feature_has_weights_for_its_own_tags_alone(monkeypatch):
    monkeypatch.setattr(crf_problem, "_FEW_WEIGHTS", 0)
    tagger, _ = trained([*noisy(100), *[[("rare", "C")]] * 3, [("once", "B")]])
    found = {x: dict(y) for x, y in tagger.heaviest(100).items()}
    assert [tag for tag in found if "form = rare" in found[tag]] == ["C"]
    assert tagger(["rare"]) + tagger(["once"]) == ["C", "B"]
    model = tagger.trained().model
    rows = model.weights[model.table.slots[: model.decoder.ends[0]]]
    assert sorted(np.count_nonzero(rows, axis=1)) == [1, 1, 3, 3, 3]


@pytest.mark.parametrize("scheme", ["IOB2", "IOB1", "IOE1", "BIOES", None])
def test_marginals_and_spans_are_sums_over_the_best_sequences(scheme):
    from chares.learners.data.blocks import Labels
    from chares.learners.metrics.tag_schemes import Spans

    def spans_of(tags):
        return Spans.of(Labels.of(tags), np.array([0, len(tags)]))

    dice, lines = random.Random(1), []
    for _ in range(150):
        tags = dice.choices(["O", "B-P", "I-P", "B-Q"], k=dice.randint(1, 4))
        tags = spans_of(tags).written(scheme).listed() if scheme else [each[-1] for each in tags]
        lines.append([(dice.choice([tag[-1].lower(), "x"]), tag) for tag in tags])
    rules = [valid_bio] if scheme else []
    tagger, _ = trained(
        lines, using=[column("form"), column("form") & history(1)], subject_to=rules
    )

    words = ["p", "p", "x", "q"]
    best = tagger.top(words, 1000)
    assert best[0][0] == tagger(words)
    assert len({tuple(tags) for tags, _ in best}) == len(best) > 20
    assert [x for _, x in best] == sorted((x for _, x in best), reverse=True)
    assert math.fsum(x for _, x in best) == pytest.approx(1, abs=1e-5)
    for at, found in enumerate(tagger.probabilities(words)):
        sums = {tag: sum(x for tags, x in best if tags[at] == tag) for tag in tagger.labels}
        assert found == pytest.approx(sums, abs=1e-5)

    spans = tagger.spans(" ".join(words))
    assert spans
    for span in spans:
        wanted = span.start // 2, span.end // 2, span.label
        if scheme:
            total = sum(x for tags, x in best if wanted in spans_of(tags).listed())
        else:
            total = sum(x for tags, x in best if tags[wanted[0]] == span.label)
        assert span.probability == pytest.approx(total, abs=1e-5)


def test_a_saved_model_keeps_its_probabilities(sentences, tmp_path):
    tagger, _ = trained(sentences(50), COLUMNS, using="form", subject_to=valid_bio)
    tagger.save(tmp_path / "crf.model")
    lines = [["a", "duck", "saw"], [], ["boat"]]
    assert load(tmp_path / "crf.model").predict_probabilities(
        lines
    ) == tagger.predict_probabilities(lines)
    assert list(map(len, tagger.predict_probabilities(lines))) == [3, 0, 1]
    assert tagger.top([]) == [([], 1.0)]


def test_a_constraint_holds_in_the_probabilities_although_the_data_breaks_it():
    @constraint(neighbours=True)
    def no_repeat(before, tag):
        return before != tag

    tagger, _ = trained(noisy(60), subject_to=no_repeat)
    best = tagger.top(["x", "x"], 100)
    assert sorted("".join(tags) for tags, _ in best) == ["AB", "AC", "BA", "BC", "CA", "CB"]
    assert sum(x for _, x in best) == pytest.approx(1)


def test_folds_choose_among_a_grid():
    lines = [[(word, word.upper()) for word, _ in line] for line in noisy(200)]
    _, report = trained(lines, learner=CRF(l1=grid(1e6, 0.1)), cv=3)
    assert report.search.best == "CRF(l1=0.1)"


@pytest.mark.parametrize("run", [1 << 24, 200])
def test_a_batched_feature_gives_each_token_a_vector(monkeypatch, run):
    monkeypatch.setattr(extractor, "_RUN_NONZEROS", run)

    def vectors(words):
        return np.array(
            [[ord(word[0]) - 121, 1e3 * (word == "y"), at] for at, word in enumerate(words)], float
        )

    @real(of="form", over="sentence", batch=7)
    def encoded(batch):
        assert 0 < len(batch) <= 7
        return list(map(vectors, batch))

    @real(of="form", over="sentence")
    def named(words):
        return [dict(enumerate(row)) for row in vectors(words).tolist()]

    found = [
        trained(noisy(60), using=window(each, -1, 0), name=each.name)[0].top(["x", "y", "z"], 27)
        for each in (encoded, named)
    ]
    first, second = ({tuple(tags): x for tags, x in each} for each in found)
    assert first == pytest.approx(second, abs=1e-4)
    assert found[0][0][1] > 2 / 27


@pytest.mark.parametrize("l1", [0, 0.2])
def test_it_has_the_same_bits_on_any_ranks_and_through_a_restart(
    shell, write, column_file, sentences, tmp_path, l1
):
    column_file(sentences(300), "train.txt")
    spec = f"""
        import os, pathlib
        import chares
        from chares.learners import *
        from chares.learners.strategies import fit
        from chares.learners.tagging.crf_problem import CrfOptimiser

        fit._STEP_WORK, advance = 1, CrfOptimiser.advance

        def die_once(self, total, status):
            if status.passes in (1, 6) and chares.rank_count() == 3:
                if not (mark := pathlib.Path(f"died-{{status.passes}}")).exists():
                    mark.touch()
                    os.kill(os.getpid(), 9)
            advance(self, total, status)

        CrfOptimiser.advance = die_once
        data = read.conll("train.txt", "{COLUMNS}")
        model = learn(column("chunk"), using="form", data=data, learner=CRF(l1={l1}), shards=4)
    """
    write(spec, "spec.py")
    shell("chares -n 1 --dir one train spec.py")
    said = shell("chares -n 3 --dir three --checkpoint-every 0 train spec.py").stderr
    assert said.count("Resuming from checkpoint") == 2
    one, three = (
        load(tmp_path / x / "models/model.model").trained().model for x in ("one", "three")
    )
    assert one.weights.any()
    assert one.weights.tobytes() == three.weights.tobytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"using": [column("form"), history(2)]}, r"cannot use history\(2\)"),
        ({"epochs": 2}, "at least 3 epochs"),
        ({"data": [{"form": "x", "tag": "A"}]}, "CRF needs sentences"),
    ],
)
def test_what_it_cannot_learn_is_refused(options, message):
    given = {"using": column("form"), "data": read.sentences(noisy(3), "form tag")} | options
    with pytest.raises(InputError, match=message):
        learn(column("tag"), learner=CRF(), **given)


def test_it_needs_a_penalty_and_only_it_has_probabilities():
    with pytest.raises(InputError, match="l1 or an l2 above 0"):
        CRF(l2=0)
    tagger, _ = trained(noisy(20), learner=AveragedPerceptron())
    for ask in tagger.probabilities, tagger.top:
        with pytest.raises(TypeError, match=r"learner=CRF\(\)"):
            ask(["x"])
    assert [each.probability for each in tagger.spans("x y")] == [None, None]


@pytest.mark.parametrize("subject_to", [[], valid_bio])
@pytest.mark.parametrize("letters", ["BI", "IE", "BIES"])
def test_a_spans_probability_is_that_of_all_the_tags_that_mark_it(letters, subject_to):
    dice, tags = random.Random(0), ["O", *(f"{x}-{y}" for x in letters for y in "PQ")]
    usual = {"x": "O", "y": "I-P", "z": "I-Q"}
    lines = [dice.choices("xyz", k=4) for _ in range(60)]
    lines = [[(x, dice.choice([*tags, *[usual[x]] * 4])) for x in line] for line in lines]
    tagger, _ = trained(lines, subject_to=subject_to)

    def spans_of(tags):
        return Spans.of(Labels.of(tags), np.array([0, len(tags)])).listed()

    for words in "y", "xyzx", "yyx", "zyyz":
        every = [(spans_of(x), share) for x, share in tagger.top(list(words), 9**4)]
        found = tagger.spans(" ".join(words))
        assert found
        for span in found:
            place = span.start // 2, span.end // 2, span.label
            total = sum(share for spans, share in every if place in spans)
            assert span.probability == pytest.approx(total, abs=1e-5)


@pytest.mark.parametrize("kind", ["token", "word", "sentence", "batch"])
def test_a_feature_may_use_its_buffer_again(kind):
    buffer = np.zeros((3, 3))

    def vectors(words, is_fresh):
        buffer[: len(words)] = np.eye(3)[list(map("xyz".index, words))]
        return buffer[: len(words)].copy() if is_fresh else buffer[: len(words)]

    def answers(is_fresh):
        feature = {
            "token": real(lambda token: vectors([token.form], is_fresh)[0]),
            "word": real(lambda form: vectors([form], is_fresh)[0], of="form"),
            "sentence": real(lambda x: vectors(x, is_fresh), of="form", over="sentence"),
            "batch": real(lambda x: vectors(x, is_fresh), of="form", batch=2),
        }[kind]
        return trained(noisy(30), using=feature)[0].probabilities(["x", "y", "z"])

    assert answers(False) == answers(True)
