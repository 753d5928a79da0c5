"""The training data decides an image's scale, so an image gets the same answer every way."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from chares.learners import RBM, SVM, Dense, ImageModel, Network, learn, pixels, read, real
from chares.learners.data import model_file
from chares.learners.data.images import as_pixels
from chares.learners.data.store import write_json
from chares.learners.engine import applying
from chares.learners.metrics.scoring import Scoring
from chares.learners.vision.application import ImageEvaluation

# A type; the greatest value of a dark image and of a bright one; and the scale that follows.
KINDS = [
    ("uint16", 250, 4095, "16-bit"),
    ("int32", 250, 4095, "raw"),
    ("float64", 250, 4095, "raw"),
    ("int64", 1, 255, "8-bit"),
    ("float32", 1, 255, "8-bit"),
]


def dark_and_bright(kind, dark, bright, count=256):
    """The label is 0 for a dark image, and 1 for a bright one."""
    labels = np.arange(count) % 2
    most = np.where(labels, bright, dark)[:, None, None]
    return np.random.default_rng(0).integers(most + 1, size=(count, 6, 6)).astype(kind), labels


@pytest.mark.parametrize(
    ("scale", "values", "kind", "expected"),
    [
        ("16-bit", [0, 250], "u2", [0, 250 / 65535]),
        ("16-bit", [0, 250], "f8", [0, 250 / 65535]),
        ("16-bit", [0, 0.5], "f8", [0, 0.5]),
        ("16-bit", [0, 51], "u1", [0, 0.2]),
        ("8-bit", [0, 1], "i8", [0, 1 / 255]),
        ("8-bit", [25.5, 510], "f8", [0.1, 2]),
        ("small", [0, 9], "i1", [0, 9]),
        ("small", [0, 51], "u1", [0, 0.2]),
        ("raw", [0, 250], "i4", [0, 250]),
        ("raw", [0, 250], "u1", [0, 250]),
        (None, [0, 51], "f8", [0, 0.2]),
        (None, [0, 0.5], "f8", [0, 0.5]),
    ],
)
def test_what_the_numbers_mean_to_a_model(scale, values, kind, expected):
    found = as_pixels(np.array([[values]], kind), (1, 2, 1), scale).ravel()
    assert found / (255 if found.dtype == np.uint8 else 1) == pytest.approx(expected)


@given(
    images=arrays(
        float, (4, 2, 2, 1), elements=st.sampled_from([0, 0.5, 1, 2, 9.5, 255, 256, 4095])
    ),
    kind=st.sampled_from(["u2", "i4", "f4", "f8"]),
    scale=st.sampled_from([None, "8-bit", "16-bit", "small", "raw"]),
    shape=st.sampled_from([(2, 2, 1), (3, 5, 3)]),
)
def test_an_image_is_read_alone_as_among_others(images, kind, scale, shape):
    def floats(given):
        found = as_pixels(given, shape, scale)
        return found / np.float32(255) if found.dtype == np.uint8 else found

    images = (images if scale else images.clip(0, 255)).astype(kind)
    alone = np.concatenate([floats([each]) for each in images])
    np.testing.assert_array_equal(floats(images), alone)
    np.testing.assert_array_equal(floats(list(images)), alone)


@pytest.mark.parametrize(("kind", "dark", "bright", "scale"), KINDS)
def test_a_network_reads_dark_images_as_it_did_in_training(kind, dark, bright, scale):
    images, labels = dark_and_bright(kind, dark, bright)
    darks = read.images(images[::2], labels[::2])
    data = read.images(images, labels)
    net = learn(data=data, dev=darks, test=darks, learner=Network([Dense(8)]), name="net")
    report = net.train()
    assert report.dev.accuracy == report.test.accuracy == 1
    assert model_file.read(Path(report.model)).fields["pixel_scale"] == scale
    model = ImageModel.load(report.model)
    assert (
        applying.run(ImageEvaluation(model, darks, Scoring()), Path.cwd(), None)[0]["accuracy"] == 1
    )
    assert [net(each) for each in images[:4]] == model.predict(images)[:4] == [0, 1, 0, 1]
    for cast in (np.uint16, np.int64, np.float32):
        assert model.predict(images[::2].astype(cast)) == [0] * 128
    Image.fromarray(images[0].astype(np.uint16)).save("dark.png")
    assert model.probabilities(["dark.png"]) == pytest.approx(model.probabilities(images[:1]))


def test_a_model_of_16_bit_files_takes_their_arrays(tmp_path):
    images, labels = dark_and_bright("uint16", 250, 4095, 64)
    for at, label in enumerate(labels):
        (folder := tmp_path / "scans" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[at]).save(folder / f"{at}.png")
    net = learn(data=read.images("scans"), learner=Network([Dense(8)]), epochs=40, name="net")
    net.train()
    assert net(images[0]) == net("scans/0/0.png") == "0"


@pytest.mark.parametrize("divisor", [None, 255])
def test_a_model_of_bytes_or_of_0_to_1_judges_each_image_by_itself(bars, divisor):
    images, labels = bars(32)
    data = read.images(images / divisor if divisor else images, labels)
    net = learn(data=data, learner=Network([Dense(4)]), epochs=1, name="net")
    svm = learn(using=pixels, data=data, learner=SVM(), name="svm")
    for part in (net, svm):
        part.train()
    noisy = images[:4].astype(int)
    noisy[3, 0, :2] = -1, 256
    assert net.model.probabilities(noisy)[:3] == pytest.approx(net.model.probabilities(images[:3]))
    assert svm.predict({"image": each} for each in noisy) == labels[:4]
    expected = svm.scores({"image": images[0]})
    for image in (images[0] / 255, images[0].astype(float), images[0].astype(int)):
        assert net.scores(image) == pytest.approx(net.scores(images[0]), abs=1e-5)
        assert svm.scores({"image": image}) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("kind", "dark", "bright", "scale"), KINDS)
def test_a_classifier_over_pixels_has_its_training_datas_scale(kind, dark, bright, scale):
    images, labels = dark_and_bright(kind, dark, bright)
    data, darks = read.images(images, labels), read.images(images[::2], labels[::2])
    svm = learn(using=pixels, data=data, dev=darks, test=darks, learner=SVM(C=100), name="svm")
    report = svm.train()
    assert model_file.read(Path(report.model)).fields["pixel_scale"] == scale
    together = svm.predict([{"image": each} for each in images[::2]])
    assert together == [svm({"image": each}) for each in images[::2]]
    assert report.dev.accuracy == report.test.accuracy == together.count(0) / 128 > 0.95


def test_the_commands_use_a_classifiers_scale_and_size(shell, write, tmp_path):
    images, labels = dark_and_bright("uint16", 250, 40_000, 64)
    np.save("images.npy", images), np.save("labels.npy", labels)
    np.save("dark.npy", images[:8:2].repeat(2, axis=1)), write("0\n" * 4, "dark.txt")
    write(
        """
        from chares.learners import SVM, learn, pixels, read
        svm = learn(using=pixels, data=read.images("images.npy", "labels.npy"), learner=SVM())
        """,
        "spec.py",
    )
    shell("chares train spec.py")
    assert shell("chares predict spec.py dark.npy").stdout == "0\n" * 4
    scores = json.loads(shell("chares eval spec.py dark.npy --labels dark.txt --json").stdout)
    assert scores["accuracy"] == 1


def test_an_image_model_in_a_feature_keeps_its_own_scale():
    images, _ = dark_and_bright("uint16", 250, 4095)
    rbm = learn(data=read.images(images), learner=RBM(4), epochs=1, name="rbm")
    rbm.train()
    darks = read.images(images[::2])  # which by themselves are bytes
    (piece,) = darks.split(Path("spool"))
    examples = [example for _, example in darks.examples(piece)]
    expected = rbm.model.features(images)[::2]
    assert rbm.as_feature().rows(examples) == pytest.approx(expected)
    assert rbm(examples[0].image) == pytest.approx(expected[0])


def test_a_network_on_top_of_machines_has_their_scale():
    images, _ = dark_and_bright("uint16", 250, 4095)
    rbm = learn(data=read.images(images), learner=RBM(4), epochs=1, name="rbm")
    data = read.images(images[::2], np.arange(128) % 2)
    net = learn(data=data, learner=Network([Dense(4)]), start=rbm, epochs=1, name="net")
    assert model_file.read(Path(net.train().model)).fields["pixel_scale"] == "16-bit"


def as_the_first_release_left(directory):
    """Takes the scale out of the cache and out of its model."""
    write_json(next(directory.glob("cache/net/read-*/result.json")), True)
    stored = model_file.read(path := next(directory.glob("cache/net/train-*/model")))
    del stored.fields["pixel_scale"]
    stored.save(path)
    shutil.copy(path, "old.model")


@pytest.mark.parametrize(("kind", "dark", "bright", "scale"), KINDS[:3])
def test_a_model_of_format_1_answers_as_before_and_gains_its_scale(
    run_directory, capfd, kind, dark, bright, scale
):
    images, labels = dark_and_bright(kind, dark, bright)
    net = learn(data=read.images(images, labels), learner=Network([Dense(8)]), name="net")
    whole = Path(net.train().model).read_bytes()
    as_the_first_release_left(run_directory)
    assert ImageModel.load("old.model").predict(images) == labels.tolist()
    capfd.readouterr()
    assert Path(net.train().model).read_bytes() == whole
    assert "epoch" not in capfd.readouterr().err


def test_the_test_is_extracted_again_when_the_training_data_has_another_scale():
    images, labels = dark_and_bright("uint16", 250, 4095)
    test = read.images(images[::2], labels[::2])
    for data in (images // 17, images):
        svm = learn(using=pixels, data=read.images(data, labels), test=test, learner=SVM(C=100))
        accuracy = svm.train().test.accuracy
        assert accuracy == svm.predict([{"image": x} for x in images[::2]]).count(0) / 128
    assert accuracy == 1


def test_a_users_feature_sees_the_same_image_in_training_and_in_a_call():
    images, labels = dark_and_bright("uint16", 250, 4095)
    brightest = real(lambda example: 100 * float(example.image[..., 0].max()))
    svm = learn(using=brightest, data=read.images(images, labels), learner=SVM(), name="svm")
    svm.train()
    assert [svm(SimpleNamespace(image=each)) for each in images[:4]] == [0, 1, 0, 1]
