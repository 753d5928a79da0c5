import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import chares
from chares import InputError
from chares.learners import (
    SVM,
    Chain,
    LabelTree,
    Nodes,
    column,
    grid,
    learn,
    load,
    log_loss,
    multilabel,
    precision_at,
    read,
    real,
    tfidf,
    tokens,
)
from chares.learners.classifier.fitting import FitGroup
from chares.learners.commands import predict
from chares.learners.data import model_file
from chares.learners.strategies import nodes
from chares.learners.tree.links import fit_link
from chares.native.tree import BIN_SCORES

pytestmark = pytest.mark.usefixtures("no_syncing")
TAGS, WORDS = multilabel(column("label")), tfidf(tokens("text"))


def declared(rows, learner=None, label=TAGS, **options):
    learner = learner or LabelTree(leaf_size=4)
    return learn(label, using=WORDS, data=rows, learner=learner, name="tags", **options)


def with_one_label(rows):
    return [row | {"label": row["label"][0]} for row in rows if len(row["label"]) == 1]


def test_it_ranks_as_well_as_a_model_of_every_label(tagged):
    data = {"rows": tagged(2000, 80), "test": tagged(400, 80, seed=1)}
    tree, flat = (declared(learner=x, **data).train() for x in (LabelTree(leaf_size=4), SVM()))
    assert tree.training.passes == 3 * (1 + 16 + 16 * 2)
    assert tree.test.precision_at_k[0] > 0.9
    assert tree.test.ndcg_at_k[4] > flat.test.ndcg_at_k[4] - 0.01


def test_labels_that_share_words_share_a_leaf(tagged):
    rows = with_one_label(tagged(3000, 8))
    report = declared(rows, LabelTree(leaf_size=4, trees=5), column("label")).train()
    children = model_file.read(Path(report.model)).arrays["children"]
    leaves = np.sort(-1 - children[children < 0].reshape(-1, 4)).tolist()
    assert sum(each in ([0, 1, 2, 3], [4, 5, 6, 7]) for each in leaves) >= 8


def test_its_probabilities_are_as_often_right_as_they_say(tagged):
    part, test = declared(tagged(3000)), tagged(1500, seed=1)
    part.train()
    found = [(y, x in row["label"]) for row in test for x, y in part.top(row, 10)]
    chances, is_right = np.array(found).T
    bins = (10 * chances).astype(int)
    assert abs(np.bincount(bins, is_right - chances)).sum() / len(bins) < 0.02
    assert is_right[chances > 0.9].mean() > 0.9


def test_an_empty_example_gets_the_frequencies_of_the_labels(tagged):
    rows = [row | {"weight": 1 + 4 * ("t3" in row["label"])} for row in tagged(600)]
    part = declared(rows, LabelTree(leaf_size=18), weight=column("weight"))
    part.train()
    total = sum(row["weight"] for row in rows)
    for text in "", "unheard of":
        found = dict(part.top(text, 40))
        shares = {x: sum(row["weight"] for row in rows if x in row["label"]) / total for x in found}
        assert len(found) == 40
        assert found == pytest.approx(shares, rel=1e-3)


@pytest.mark.parametrize("scale", [1, 0.01])
def test_a_few_features_do_not_promise_many_labels(write, scale):
    """Every example has the same common features, which the nodes then use as an intercept."""
    random = np.random.default_rng(0)

    def example():
        labels = random.choice(60, 2, replace=False)
        own = [20 + 10 * x + y for x in labels for y in random.choice(10, 3, replace=False)]
        return labels, sorted({*range(20), *own, *random.integers(20, 620, 10)})

    def line(labels, ids):
        return f"{labels[0]},{labels[1]} {' '.join(f'{x}:{scale}' for x in ids)}\n"

    data = read.libsvm(write("".join(line(*example()) for _ in range(1500))), multilabel=True)
    part = learn(data=data, learner=LabelTree(leaf_size=16))
    part.train()
    for size in 1, 2, 8, 100:
        tests = [dict.fromkeys(random.permutation(example()[1])[:size], scale) for _ in range(100)]
        expected = np.mean([sum(chance for _, chance in part.top(x, 60)) for x in tests])
        assert 1.5 < expected < 3


def test_the_link_recovers_the_curve_that_made_its_counts():
    distances = BIN_SCORES + 0.5
    chances = expit(-2 + distances * np.where(distances < 0, 6, 2))
    assert fit_link(1e5 * np.stack([1 - chances, chances])) == pytest.approx([-0.5, -2, 6, 2], 0.01)
    assert fit_link(np.zeros((2, len(chances)))) == pytest.approx([-0.5, -1.5, 3, 3])


@pytest.mark.parametrize("is_multilabel", [True, False])
@pytest.mark.parametrize("tune_thresholds", [True, False])
def test_every_kind_of_call_agrees(tagged, write, capsys, is_multilabel, tune_thresholds):
    rows, test = (tagged(900, seed=x) for x in (0, 1))
    label = TAGS if is_multilabel else column("label")
    rows, test = (x if is_multilabel else with_one_label(x) for x in (rows, test))
    learner, test = LabelTree(leaf_size=4, beam=3, candidates=9), test[:30]
    report = declared(rows, learner, label, test=test, tune_thresholds=tune_thresholds).train()
    part, texts = load(report.model), [*(row["text"] for row in test), "", "unheard of"]
    assert part.predict(texts) == list(map(part, texts))
    tops = [part.top(text, 3) for text in texts]
    for top, chances in zip(tops, part.predict_probabilities(texts), strict=True):
        assert [x for _, x in top] == pytest.approx(sorted(chances.values())[:-4:-1], abs=1e-6)
        assert [x for _, x in top] == pytest.approx([chances[x] for x, _ in top], abs=1e-6)
        assert is_multilabel or sum(chances.values()) == pytest.approx(1)
    assert len(part.top(texts[0], 50)) == 9
    ranked, truth = [[x for x, _ in top] for top in tops], [row["label"] for row in test]
    if is_multilabel:
        assert report.test.precision_at_k[2] == pytest.approx(precision_at(3)(truth, ranked[:-2]))
    assert len(part.mistakes(test)) == round(len(test) * (1 - report.test.accuracy))

    path = str(write("".join(json.dumps({"text": x}) + "\n" for x in texts), "texts.jsonl"))
    capsys.readouterr()
    predict.main([report.model, path, "--top", "3"])
    assert capsys.readouterr().out.splitlines() == list(map(" ".join, ranked))
    predict.main([report.model, path, "--top", "3", "--json"])
    objects = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [x["probabilities"] for x in objects] == [pytest.approx(dict(x), abs=1e-6) for x in tops]


def test_its_heaviest_features_and_explanations_name_a_labels_own_words(tagged):
    part = declared(tagged(1500))
    part.train()
    assert all(f"own{x[1:]}_" in best[0][0] for x, best in part.heaviest(1).items())
    found = dict(part.explain("own7_1 word3 word4", label="t7"))
    assert max(found, key=found.get).endswith("own7_1")


def test_a_dict_of_numbers_takes_a_short_cut_to_the_same_answer(write):
    lines = [f"{at % 7},{at % 5 + 7} {at % 7}:2 {at % 5 + 7}:0.5 20:1\n" for at in range(200)]
    part = learn(data=read.libsvm(write("".join(lines)), multilabel=True), learner=LabelTree())
    part.train()
    assert part({3: 4, 9: 1, 20: 2}) == part({3.0: 2, np.int64(9): 0.5, 20: True}) == [3, 9]
    assert part.top({3: 2, 9: 1}) == part.top({"3": "2", 9: 1, 4: None, 5: np.nan})
    long = dict.fromkeys(range(13, 900), 1) | {3: 1e-20}
    assert part.top(long) == part.top({str(x): y for x, y in long.items()})
    with pytest.raises(InputError, match="finite"):
        part({3: np.inf})


def test_an_example_of_no_weight_teaches_nothing(tagged):
    rows = [row | {"weight": 1} for row in tagged(400)]
    lies = [{"label": ["t0"], "text": row["text"], "weight": 0} for row in rows[:200]]
    settings = {"using": tokens("text"), "learner": LabelTree(leaf_size=4, min_weight=0.1)}
    found = []
    for data in rows, rows + lies:
        part = learn(TAGS, data=data, weight=column("weight"), **settings)
        part.train()
        found.append([part.top(row, 1)[0][0] for row in rows])
    assert np.mean(np.equal(*found)) > 0.9


def test_ranks_shards_balancing_and_restarts_do_not_change_the_weights(
    tagged, build, build_by_restarts, monkeypatch
):
    monkeypatch.setattr("chares.native.tree._CALL_WORK", 1000)
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    rows, moved, balance = tagged(150, 20), [], chares.balance

    async def counted(*arguments, **options):
        moved.append(await balance(*arguments, **options))
        return moved[-1]

    def arrays(report):
        return {x: y.tobytes() for x, y in model_file.read(Path(report.model)).arrays.items()}

    learner = LabelTree(leaf_size=18, trees=1)
    expected = arrays(build(declared(rows, learner), ranks=1))
    monkeypatch.setattr(chares, "balance", counted)
    monkeypatch.setattr(nodes, "_LEAST_GAIN", 0)
    assert (
        arrays(build(declared(rows, learner, shards=3, parallel=Nodes(balance=False)))) == expected
    )
    assert not moved
    monkeypatch.setattr(nodes, "_LONGEST_STEP", 0)  # A node is then saved after each kernel call.
    report, restarts = build_by_restarts(declared(rows, learner, shards=2), FitGroup)
    assert restarts > 5
    assert arrays(report) == expected
    assert sum(moved) > 0


def test_a_node_that_another_fold_has_moved_waits_for_its_new_rank(tagged, build, monkeypatch):
    outcomes, run = [], nodes.TreeNode.run

    def noted(self, runner, deadline):
        outcomes.append(run(self, runner, deadline))
        return outcomes[-1]

    rows = tagged(150, 20)
    expected = build(declared(rows, cv=3), ranks=1).cv
    monkeypatch.setattr(nodes, "_LEAST_GAIN", 0)
    monkeypatch.setattr(nodes, "_LONGEST_STEP", 0)
    monkeypatch.setattr(nodes.TreeNode, "run", noted)
    assert build(declared(rows, cv=3, shards=2), ranks=3).cv.folds == expected.folds
    assert None in outcomes


def test_a_node_can_move_while_it_has_no_job(tagged, build, monkeypatch):
    moved, destroy = [], chares.destroy

    async def after_moving_all(proxy):
        rotation = await chares.balance(lambda x: (x.ranks + 1) % len(x.fixed), force=True)
        moved.append(rotation)
        await destroy(proxy)

    rows = tagged(150, 20)
    expected = build(declared(rows, test=rows), ranks=1).test
    monkeypatch.setattr(chares, "destroy", after_moving_all)
    assert build(declared(rows, test=rows, shards=2), ranks=2).test == expected
    assert max(moved) > 0


def test_the_balancer_evens_out_the_declared_loads(tagged, build, monkeypatch):
    seen, balanced = [], nodes.TreeSolver._balanced

    async def noted(self):
        ranks, work = await balanced(self)
        seen.append((self.balances, len(work), np.bincount(ranks, work, 4).max() * 4 / work.sum()))
        return ranks, work

    monkeypatch.setattr(nodes.TreeSolver, "_balanced", noted)
    monkeypatch.setattr(nodes, "_LEAST_GAIN", 0)
    monkeypatch.setattr(nodes, "_SHORTEST_STEP", 1e9)
    monkeypatch.setattr(nodes, "_LONGEST_STEP", 1e9)
    for balance in True, False:
        build(declared(tagged(2000, 80), parallel=Nodes(balance=balance)), ranks=4)
    busiest = {balances: ratio for balances, count, ratio in seen if count == 147}
    assert busiest[True] < 1.2 < 1.4 < busiest[False]


def test_it_takes_folds_grids_and_a_place_below_another_part(tagged):
    rows = with_one_label(tagged(900, 12))
    learner = LabelTree(grid(1e-6, 1), leaf_size=4)
    below = declared(rows, learner, column("label"), cv=2, metric=log_loss)
    above = learn(using=below, data=rows, test=rows[:50], learner=SVM(), name="above")
    assert above.train().test.accuracy > 0.8
    assert below.train().cv.pooled.log_loss < 1


def test_labels_past_the_limit_of_other_learners(write):
    text = "".join(f"{at},{at + 1} {at}:1 {at + 1}:1\n" for at in range(0, 10_100, 2))
    data = read.libsvm(write(text), multilabel=True)
    with pytest.raises(InputError, match=r"10,100 different labels.*LabelTree\(\)"):
        learn(data=data, learner=SVM()).train()
    part = learn(data=data, learner=LabelTree(trees=1, beam=300, min_weight=0.05))
    assert part.train().classes == 10_100
    assert {label for label, _ in part.top({500: 1, 501: 1}, 2)} == {500, 501}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LabelTree(leaf_size=257), "leaf_size takes a whole number from 1 to 256"),
        (lambda: LabelTree(trees=0), "trees"),
        (lambda: LabelTree(0), "C is a number"),
        (lambda: Nodes(balance="yes"), "True or False"),
        (lambda: declared([], parallel=Chain()), r"runs under Nodes\(\)"),
        (lambda: declared([], SVM(), parallel=Nodes()), "not Nodes"),
        (lambda: declared([], start="old.model"), "takes no start="),
        (lambda: declared([], min_weight=0.1), "has a setting of that name"),
        (lambda: declared([], label=real(column("label")), metric=precision_at(0)), "from 1"),
    ],
)
def test_settings_that_cannot_work_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_tags_of_bibtex(real_data):
    data, test = (
        read.libsvm(real_data(f"multilabel/bibtex.{part}.gz"), multilabel=True)
        for part in ("train", "test")
    )
    report = learn(data=data, test=test, learner=LabelTree()).train()
    assert (report.examples, report.classes, report.test.examples) == (4880, 159, 2515)
    assert report.test.precision_at_k[0] > 0.63
    assert report.test.precision_at_k[4] > 0.275
