"""Classifiers of images: training, voting, their files, and recovery."""

import dataclasses
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from chares import InputError
from chares.learners import (
    RBM,
    Autoencoder,
    ContrastNorm,
    Conv,
    Dense,
    Downpour,
    Dropout,
    ImageModel,
    L2Pool,
    Local,
    MaxPool,
    Network,
    Softmax,
    Sparsity,
    TopographicICA,
    learn,
    read,
    roc_auc,
)
from chares.learners.data import model_file
from chares.learners.strategies.strategy import DivergedError
from chares.learners.vision.training import VisionLoop

CONV = [Conv(8, 3, pad=1), MaxPool(2), Dropout(0.1), Dense(24)]


@pytest.mark.parametrize(
    ("layers", "rule"),
    [
        ([Dense(96), Softmax()], "momentum"),
        ([Dense(96)], "adagrad"),
        (CONV, "momentum"),
        ([Local(12, 3, "tanh"), L2Pool(2), ContrastNorm(3)], "momentum"),
        ([RBM(96, batch=8, epochs=15)], "momentum"),
    ],
    ids=repr,
)
def test_a_network_learns_on_several_replicas(build, images, layers, rule):
    options = {"parallel": Downpour(rule=rule, push_every=2), "shards": 2, "epochs": 8}
    learner = Network(layers, batch=20, l2=1e-4)
    report = build(learn(data=images(500), dev=images(seed=1), learner=learner, **options))
    last = report.stages[-1]
    assert report.dev.accuracy == last.curve[-1].dev > 0.9
    assert sum(last.traffic.batches) == 8 * 25
    assert all(last.traffic.batches)


def test_a_network_can_be_judged_by_its_probabilities(build, images):
    learner = Network([Dense(96)], batch=20)
    report = build(learn(data=images(), dev=images(seed=1), learner=learner, metric=roc_auc))
    assert report.dev.roc_auc == max(each.dev for each in report.stages[-1].curve) > 0.7


def test_lenet_learns_digits_from_a_sixth_of_mnist(real_data):
    files = (real_data(f"images/mnist/t10k-{x}-ubyte.gz") for x in ("images-idx3", "labels-idx1"))
    layers = [Conv(6, 5, pad=2), MaxPool(2), Conv(16, 5), MaxPool(2), Dense(120), Dense(84)]
    digits = read.images(*files)
    report = learn(data=digits, test=digits, learner=Network(layers), epochs=1).train()
    assert report.test.accuracy > 0.93


def test_a_trained_network_answers_alike_however_it_is_asked(bars, images, tmp_path):
    net = learn(data=images(shift=1), learner=Network(CONV, batch=16), epochs=10)
    net.train()
    pixels, labels = bars(70, seed=1)
    answers = net.predict(pixels)
    assert np.mean(np.array(answers) == labels) > 0.9
    assert [net(each) for each in pixels[:5]] == net.predict(list(pixels / 255))[:5] == answers[:5]
    scores = net.scores(pixels[0])
    assert net({"image": pixels[0]}) == max(scores, key=scores.get)
    assert sum(scores.values()) == pytest.approx(1)
    assert (net.predict([]), net.model.features(pixels).shape) == ([], (70, 24))

    net.save(tmp_path / "model")
    model = ImageModel.load(tmp_path / "model")
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda some: model.probabilities(some, votes=5), np.split(pixels, 7)))
    assert (np.concatenate(parts) == net.model.probabilities(pixels, votes=5)).all()


def test_votes_average_the_image_and_its_jittered_views(bars, images):
    net = learn(data=images(shift=1, votes=2), learner=Network([Dense(9)]), epochs=1)
    net.train()
    pixels, model = bars(4)[0], net.model
    second = 2 * model.probabilities(pixels) - model.probabilities(pixels, votes=1)
    padded = np.pad(pixels, [(0, 0), (1, 1), (1, 1)], mode="edge")
    shifted = [
        model.probabilities(padded[:, y : y + 8, x : x + 8], votes=1) for y, x in np.ndindex(3, 3)
    ]
    assert sum(np.allclose(second, each, atol=1e-5) for each in shifted) == 1


def test_floats_of_any_scale_learn_as_bytes_do(bars):
    pixels, labels = bars()

    def loss(given):
        report = learn(
            data=read.images(given, labels), learner=Network([Dense(16)]), epochs=3
        ).train()
        return report.stages[0].curve[-1].loss

    assert loss(pixels * 1000.0 - 5e4) == pytest.approx(loss(pixels), rel=0.01)


def test_an_asynchronous_run_takes_a_replica_for_each_rank_that_it_resumes_on(
    build_by_restarts, images
):
    net = learn(data=images(640), learner=Network([Dense(16)], batch=8), epochs=6)
    report, _ = build_by_restarts(net, VisionLoop)
    assert len(report.stages[0].traffic.batches) == 5
    assert sum(report.stages[0].traffic.batches) == 6 * 80


@pytest.mark.slow
def test_a_killed_job_resumes_with_its_adagrad_sums(shell, write, bars, tmp_path):
    for name, array in zip("xy", bars(), strict=True):
        np.save(tmp_path / name, array)
    spec = """
        import time
        import chares
        from chares.learners import *
        from chares.learners.vision.training import VisionLoop

        progress = VisionLoop.progress

        def holding(loop):
            if len(loop.curve) == 3 and chares.rank_count() == 2:
                open("held", "w").close()
                time.sleep(600)
            return progress(loop)

        VisionLoop.progress = holding
        net = learn(
            data=read.images("x.npy", "y.npy"),
            learner=Network([Dense(16)], batch=16),
            parallel=Downpour(rule="adagrad", synchronous=True),
            shards=2,
            epochs=5,
        )
    """
    write(spec, "spec.py")
    shell("chares -n 1 --dir calm train spec.py")
    job = shell.start("chares -n 2 --checkpoint-every 0 train spec.py")
    shell.wait_for(job, "spec", lambda status: (tmp_path / "held").exists())
    shell.kill_all()
    shell.finish(job, status=-9)
    resumed = shell("chares -n 3 train spec.py").stderr
    assert re.findall(r"epoch (\d):", resumed) == ["3", "4", "5"]
    calm, killed = (tmp_path / x / "models/net.model" for x in ("calm", ".chares/spec"))
    assert calm.read_bytes() == killed.read_bytes()


def test_a_new_top_keeps_the_pre_training_and_new_votes_keep_the_images(images, capsys):
    def trained(rate, **options):
        learner = Network([RBM(8, epochs=1), RBM(6, epochs=2)], rate=rate)
        report = learn(data=images(), learner=learner, epochs=3, name="net", **options).train()
        assert [len(each.curve) for each in report.stages] == [1, 2, 3]
        return set(re.findall(r"^([\w -]+): done", capsys.readouterr().err, re.M))

    assert trained(0.1) == {"read", "pre-train 1", "pre-train 2", "train"}
    assert trained(0.2) == {"train"}
    assert trained(0.2, test=images()) == {"read test"}
    assert trained(0.2, test=images(shift=1, votes=3)) == set()


def test_a_rate_that_is_far_too_high_says_so(images):
    with pytest.raises(DivergedError, match=r"diverged in epoch .*; lower the rate from 1000"):
        learn(data=images(), learner=Autoencoder([Dense(9, "linear")] * 3, rate=1e3)).train()


def test_a_network_that_learns_nothing_warns(images):
    report = learn(data=images(), learner=Network([Dense(4)], rate=1e-8), epochs=1).train()
    assert "learned next to nothing" in report.warnings[0]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Dense(0), "Dense's units takes a whole number"),
        (lambda: Conv(3, 3, "swish"), "activation is one of linear, relu"),
        (lambda: ContrastNorm(4), "size is odd"),
        (lambda: Network([Softmax(), Dense(3)]), "last layer"),
        (lambda: Network([Dense(3), RBM(3)]), "those come first"),
        (lambda: Network([Dense(3), Sparsity()]), "follows a layer whose activation is 'sigmoid'"),
        (lambda: Network(Dense(3)), "takes a list of layers"),
        (lambda: Network([Dense]), "Network takes"),
        (lambda: Autoencoder([Conv(3, 3)]), "takes RBM, Dense, Dropout, Sparsity; not Conv"),
        (lambda: TopographicICA(3), "smaller than its grid"),
        (lambda: learn(data=read.text("x"), learner=RBM()), r"such as read\.images"),
        (lambda: learn(data=read.images("x"), learner=RBM(), metric=len), "RBM takes no metric="),
        (lambda: learn(data=read.images("x", votes=3), learner=RBM()), "all see the same image"),
    ],
)
def test_a_bad_declaration_is_named(declare, message):
    with pytest.raises((InputError, TypeError), match=message):
        declare()


@pytest.mark.parametrize(
    ("learner", "labels", "message"),
    [
        (Network([]), None, "has no labels"),
        (Network([]), [1] * 256, "only the label 1"),
        (Network([MaxPool(4), Conv(2, 3)]), ..., r"Conv\(.*does not fit its input, which is 2 × 2"),
        (Network([Dense(2**20), Dense(2**20)]), ..., r"past the limit of 2\^30"),
        (TopographicICA(), None, "patch=16 does not fit images of 8 × 8"),
    ],
)
def test_data_that_does_not_suit_the_network_is_named(bars, learner, labels, message):
    pixels, true = bars()
    with pytest.raises(InputError, match=message):
        learn(data=read.images(pixels, true if labels is ... else labels), learner=learner).train()


@pytest.mark.parametrize(
    "change",
    [{"shape": [9, 8, 1]}, {"labels": [1, 2]}, {"layers": [{"kind": "Other"}]}, {"code": 9}],
)
def test_a_model_whose_parts_do_not_fit_is_refused(images, tmp_path, change):
    stored = model_file.read(
        Path(learn(data=images(), learner=Network([]), epochs=1).train().model)
    )
    dataclasses.replace(stored, fields=stored.fields | change).save(tmp_path / "model")
    with pytest.raises(InputError, match="is damaged"):
        ImageModel.load(tmp_path / "model")
