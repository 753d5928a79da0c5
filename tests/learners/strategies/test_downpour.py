import math
from dataclasses import dataclass

import numpy as np
import pytest

import chares
from chares.learners import (
    RNNLM,
    SVM,
    AveragedPerceptron,
    Downpour,
    LinearSGD,
    NaiveBayes,
    PassiveAggressive,
    Perceptron,
    SkipGram,
    Winnow,
    column,
    discrete,
    learn,
    read,
    window,
)
from chares.learners.classifier.fitting import FitGroup
from chares.learners.strategies.chunked_problems import DownpourDefaults, Loss
from chares.learners.strategies.downpour.replica import DownpourReplica
from chares.native.arrays import aligned_zeros
from chares.native.downpour import ReplicaRows, apply_push

PLAIN = {"rate": 1, "momentum": 0, "parameter_shards": 3}


@dataclass(frozen=True)
class Counting:
    """Each chunk adds 1 to a cell of its own, so the table shows what has reached the shards."""

    defaults = DownpourDefaults(2, 0.1)
    chunks: int = 240
    shape: tuple[int, int] = (30, 16)

    def open(self, directory):
        return self

    def initialise(self, table):
        table[...] = 5

    def train(self, table, chunk, rate_scale):
        table.reshape(-1)[chunk] += 1
        return Loss(1, 1)


class Main(chares.Chare):
    def __init__(self, settings, replicas):
        self.settings, self.replicas = settings, replicas

    async def main(self):
        [trainer] = await self.settings.start([Counting()], self.replicas)
        chunk, total = 0, Loss()
        while chunk < 480:
            chunk, loss = await trainer.advance(chunk, (chunk // 240 + 1) * 240)
            total += loss
        assert total.count == 480
        return (await trainer.table()).ravel() - 5, trainer.traffic()


@pytest.fixture
def paced(monkeypatch):
    """A chunk takes each replica so many hundredths of a second, of the simulator's time."""

    def pace(*times):
        plain, taken = DownpourReplica.learn, {}

        async def learn(self, chunk):
            await chares.sleep(times[self.index] / 100)
            taken[chunk] = self.index
            return await plain(self, chunk)

        monkeypatch.setattr(DownpourReplica, "learn", learn)
        return taken

    return pace


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("synchronous", [False, True])
@pytest.mark.parametrize(("push", "fetch"), [(1, 1), (7, 2), (3, 10)])
def test_every_chunk_reaches_the_shards_once(simulate, seed, synchronous, push, fetch):
    intervals = {"push_every": push, "fetch_every": fetch, "max_staleness": math.inf}
    settings = Downpour(**PLAIN, **intervals, synchronous=synchronous)
    counts, traffic = simulate(Main, settings, 2 + seed, ranks=1 + seed, seed=seed)
    assert (counts == 1).all()
    assert (sum(traffic.batches), sum(traffic.dropped)) == (480, 0)


def test_the_intervals_set_how_often_a_replica_pushes_and_fetches(simulate, monkeypatch):
    plain, fetches = DownpourReplica.on_reply, []

    def on_reply(self, shard, fetched):
        fetches.append(fetched is not None)
        plain(self, shard, fetched)

    monkeypatch.setattr(DownpourReplica, "on_reply", on_reply)
    _, traffic = simulate(
        Main, Downpour(**PLAIN, push_every=4, fetch_every=12, synchronous=True), 2
    )
    assert traffic.pushes == [3 * 240 // 4] * 2
    assert sum(fetches) == 2 * 3 * (240 // 12 + 2)  # with one at the start of each step


def test_a_slow_replica_takes_less_work_and_its_stale_pushes_are_dropped(simulate, paced):
    taken = paced(1, 1, 20, 1)
    counts, traffic = simulate(Main, Downpour(**PLAIN), 4, ranks=4)
    assert traffic.batches[2] < 12
    assert traffic.dropped == [0, 0, traffic.pushes[2], 0]
    assert traffic.pushes[2] > 0
    assert counts.tolist() == [taken[chunk] != 2 for chunk in range(480)]


def test_with_no_limit_even_a_slow_replicas_pushes_count(simulate, paced):
    paced(1, 1, 20, 1)
    counts, traffic = simulate(Main, Downpour(**PLAIN, max_staleness=math.inf), 4, ranks=4)
    assert (counts == 1).all()
    assert not any(traffic.dropped)


def test_a_warm_start_trains_one_replica_first(simulate, paced):
    taken = paced(1, 1, 1)
    simulate(Main, Downpour(**PLAIN, warm_start=0.5), 3)
    assert {taken[chunk] for chunk in range(120)} == {0}
    assert {taken[chunk] for chunk in range(120, 140)} == {0, 1, 2}


@pytest.mark.parametrize("momentum", [None, 0, 0.9])
def test_a_shard_follows_pushes_by_adagrad_or_momentum(momentum, isa):
    random = np.random.default_rng(0)
    table, base, weights, memory = (aligned_zeros((9, 48)) for _ in range(4))
    expected, kept = np.zeros((2, 9, 48))
    for _ in range(5):
        rows = np.sort(random.permutation(9)[:5])
        table[rows] += (steps := random.integers(1, 100, (5, 48)) * random.choice([-1, 1]) / 64)
        push = ReplicaRows(table, base).take_changes()
        assert push.rows.tolist() == rows.tolist()
        assert (base == table).all()
        apply_push(weights, memory, push, 0.3, momentum)
        kept[rows] = kept[rows] + steps**2 if momentum is None else momentum * kept[rows] + steps
        expected[rows] += 0.3 * (steps / np.sqrt(kept[rows]) if momentum is None else kept[rows])
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_a_replica_keeps_what_it_has_learned_since_its_push(isa):
    table, base = np.full((2, 3, 16), [[[3]], [[1]]], np.float32)
    ReplicaRows(table, base).adopt(np.array([1]), np.full((1, 16), 10, np.float32))
    assert (table[:, 0].tolist(), base[:, 0].tolist()) == ([3, 12, 3], [1, 10, 1])


@discrete
def words(message):
    return message.text.split()


@pytest.fixture
def topics(write, messages):
    data, test = (
        read.table(write(messages(count, 5, seed)), "label text")
        for count, seed in [(1500, 0), (300, 1)]
    )
    return lambda **options: learn(using=words, data=data, test=test, **options)


@pytest.mark.parametrize(
    ("learner", "rule"),
    [
        (LinearSGD(), "momentum"),
        (LinearSGD(), "adagrad"),
        (AveragedPerceptron(), "momentum"),
        (Perceptron(), "momentum"),
        (PassiveAggressive(), "momentum"),
        (Winnow(), "momentum"),
    ],
    ids=repr,
)
def test_an_online_learner_does_as_well_as_alone(build, topics, learner, rule, capsys):
    def reports(**options):
        return [
            build(topics(learner=learner, epochs=3, seed=x, **options), seed=x) for x in range(3)
        ]

    alone, parallel = reports(), reports(parallel=Downpour(rule=rule), shards=3)
    losses = [x.test.accuracy - y.test.accuracy for x, y in zip(alone, parallel, strict=True)]
    assert sum(losses) / 3 < 0.03
    assert parallel[0].training.strategy == "Downpour"
    assert "Downpour on 3 replicas" in capsys.readouterr().err


def test_a_classifiers_folds_resume_with_the_same_bits(
    build, build_by_restarts, topics, monkeypatch
):
    monkeypatch.setattr("chares.learners.strategies.fit._STEP_WORK", 1)
    parallel = Downpour(rule="adagrad", synchronous=True)
    declared = topics(learner=LinearSGD(), epochs=4, parallel=parallel, shards=2, cv=2)
    whole = build(declared)
    report, restarts = build_by_restarts(declared, FitGroup)
    assert restarts
    assert (report.training.objective, report.cv) == (whole.training.objective, whole.cv)


def test_a_tagger_learns_from_whole_sentences(build, write):
    text = "the D\nrun N\n\nthey P\nrun V\n\nthey P\nwalk V\nthe D\nwalk N\n\n" * 50
    data = read.conll(write(text), "form tag")
    options = {"learner": AveragedPerceptron(), "parallel": Downpour(), "shards": 2, "epochs": 2}
    tagger = learn(
        column("tag"), using=window(column("form"), -1, 0), data=data, test=data, **options
    )
    assert build(tagger).test.accuracy == 1


def test_embeddings_and_language_models_learn_nearly_as_much(build, write, messages):
    text, dev = (read.text(write(messages(count, 5, count))) for count in (3000, 200))

    def losses(**options):
        vectors = learn(data=text, learner=SkipGram(16, sample=0), epochs=2, name="a", **options)
        learner = RNNLM(16, schedule="halving")
        language = learn(data=text, dev=dev, learner=learner, epochs=3, name="b", **options)
        return build(vectors).curve[-1].loss, math.log(build(language).dev[0].perplexity)

    assert losses(parallel=Downpour(), shards=2) == pytest.approx(losses(), rel=0.03)


@pytest.mark.parametrize(
    ("learner", "usable"),
    [
        (SVM(), r"Chain\(\), Average\(\) or CoCoA\(\),"),
        (NaiveBayes(), r"Chain\(\) or Average\(\),"),
    ],
)
def test_updates_that_must_all_count_in_full_are_refused(topics, learner, usable):
    with pytest.raises(chares.InputError, match=f"runs under {usable} not Downpour"):
        topics(learner=learner, parallel=Downpour())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "adam"}, "'adagrad' or 'momentum', not 'adam'"),
        ({"rule": "adagrad", "momentum": 0.9}, "momentum goes with"),
        ({"push_every": 0}, "push_every takes a whole number"),
        ({"max_staleness": -1}, "max_staleness is a number"),
        ({"warm_start": math.nan}, "warm_start is a number"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(chares.InputError, match=message):
        Downpour(**settings)
