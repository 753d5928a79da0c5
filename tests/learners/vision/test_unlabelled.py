"""What is learned without labels, and its use by other learners."""

import numpy as np
import pytest
from PIL import Image

from chares import InputError
from chares.learners import (
    RBM,
    SVM,
    Autoencoder,
    DeepBelief,
    Dense,
    Dropout,
    ImageModel,
    Network,
    SparseAutoencoder,
    SparseCoding,
    TopographicICA,
    learn,
    pixels,
    read,
    real,
)
from chares.learners.data.row import Row
from chares.learners.features.extraction import Extractor, Supervision
from chares.learners.features.feature import column
from chares.learners.vision import stacking
from chares.learners.vision.image_set import ImageSet

SMALL = {"batch": 16}
LEARNERS = [
    (RBM(48, **SMALL), 48),
    (DeepBelief([RBM(64, **SMALL), RBM(48, **SMALL)]), 48),
    (Autoencoder([RBM(64, **SMALL), RBM(24, "linear", **SMALL)], **SMALL), 24),
    (Autoencoder([Dropout(0.1), Dense(48), Dense(24, "linear")], **SMALL), 24),
    (SparseAutoencoder(64, sparsity=0.1, penalty=0.5, l2=0, rate=0.5, batch=64), 64),
    (SparseCoding(96, penalty=0.5, **SMALL), 96),
    (SparseCoding(32, penalty=0.2, patch=4, **SMALL), 4 * 32),
    (TopographicICA(4, patch=4, **SMALL), 4 * 16),
]


@pytest.mark.parametrize(("learner", "size"), LEARNERS, ids=repr)
def test_a_model_reconstructs_and_gives_an_svm_its_features(learner, size, bars, images, tmp_path):
    epochs = 3 if isinstance(learner, SparseCoding | TopographicICA) else 20
    data = read.images(bars(800)[0])
    codes = learn(data=data, test=images(seed=1), learner=learner, epochs=epochs)
    svm = learn(using=codes, data=images(), test=images(seed=1), learner=SVM(C=10))
    # A narrow linear code keeps the image, and does little to untangle it. Chance is a third.
    assert svm.train().test.accuracy > (0.6 if isinstance(learner, Autoencoder) else 0.9)
    given, report = bars(seed=1)[0], codes.train()
    made = codes.model.reconstruct(given)[..., 0]
    error = np.square(made - given / 255).sum(axis=(1, 2)).mean()
    assert error == pytest.approx(report.test.squared_error, rel=1e-4)
    assert error < 0.5 * (given / 255).var(axis=0).sum()
    assert codes(given[0]).shape == (size,)

    codes.save(tmp_path / "codes")
    loaded = ImageModel.load(tmp_path / "codes")
    assert (loaded.features(given) == codes.model.features(given)).all()
    loaded.save_filters(tmp_path / "filters.png")
    assert Image.open(tmp_path / "filters.png").format == "PNG"


def test_an_svms_file_holds_the_model_below_it(bars, images, tmp_path, run_directory):
    def declare():
        rbm = learn(data=images(), learner=RBM(12), epochs=1, name="rbm")
        return learn(using=[rbm, pixels], data=images(), learner=SVM(), name="svm")

    (svm := declare()).train()
    svm.save(tmp_path / "svm")
    examples = [{"image": each} for each in bars(20, 1)[0]]
    answers = svm.predict(examples)
    run_directory.rename(tmp_path / "gone")
    assert declare().load(tmp_path / "svm").predict(examples) == answers


def test_vectors_are_extracted_as_any_other_feature_is(bars):
    examples = [
        (0, Row({"image": x * (x > 20), "label": y})) for x, y in zip(*bars(9), strict=True)
    ]
    nothing = real(lambda row: None)
    quick, usual = (
        Extractor({"b": pixels, "a": pixels} | more).block(
            examples, str, Supervision(column("label"))
        )
        for more in ({}, {"c": nothing})
    )
    assert quick.keys.data.tobytes() == usual.keys.data.tobytes()
    assert quick.labels.listed() == usual.labels.listed()
    assert all((x == vars(usual.rows)[name]).all() for name, x in vars(quick.rows).items())


def test_an_unfolded_stack_starts_as_the_stack_itself(bars, images):
    stack = learn(data=images(), learner=DeepBelief([RBM(20), RBM(9, "linear")]), epochs=2)
    stack.train()
    given = bars(30)[0]
    unrolled = stacking.with_decoder(stack.model, ImageSet(given[..., None], None), None)
    np.testing.assert_allclose(
        unrolled.reconstruct(given), stack.model.reconstruct(given), atol=1e-6
    )


def test_a_network_can_start_from_machines_that_saw_other_images(bars, images):
    stack = learn(data=read.images(bars(900, 2)[0]), learner=RBM(64, **SMALL), epochs=10)
    net = learn(data=images(60), learner=Network([], rate=1e-9), start=stack, epochs=1)
    net.train()
    given = bars(5)[0]
    np.testing.assert_allclose(net.model.features(given), stack.model.features(given), atol=1e-5)
    with pytest.raises(InputError, match="start= takes an RBM or a DeepBelief"):
        learn(data=images(), learner=RBM(), start=net, name="wrong").train()


def test_the_kl_penalty_holds_the_units_near_their_mean(bars, images):
    def mean(penalty):
        learner = SparseAutoencoder(32, sparsity=0.1, penalty=penalty, batch=32)
        sparse = learn(data=images(), learner=learner, epochs=30)
        sparse.train()
        return sparse.model.features(bars()[0]).mean()

    assert mean(3) == pytest.approx(0.1, abs=0.02)
    assert mean(0) > 0.2


def test_values_outside_0_to_1_get_gaussian_visible_units(bars):
    given = bars(500)[0] * 0.3 - 100
    rbm = learn(data=read.images(given), learner=RBM(64, **SMALL), epochs=60)
    rbm.train()
    assert np.square(rbm.model.reconstruct(given)[..., 0] - given).mean() < 0.3 * given.var()


def test_sparse_coding_finds_the_atoms_that_made_its_data():
    random = np.random.default_rng(0)
    atoms = random.normal(size=(10, 36))
    atoms -= atoms.mean(axis=1, keepdims=True)
    given = (random.laplace(size=(4000, 10)) * (random.random((4000, 10)) < 0.15)) @ atoms
    coding = learn(data=read.images(given), learner=SparseCoding(20, batch=64), epochs=5)
    coding.train()
    likeness = np.corrcoef(atoms, coding.model.filters().reshape(20, -1))[:10, 10:]
    assert np.abs(likeness).max(axis=1).min() > 0.97


@pytest.mark.slow
def test_topographic_ica_gives_oriented_filters_with_like_neighbours(real_data):
    objects = read.images(real_data("images/eth80/eth80-96-images-idx3-ubyte.gz"))
    ica = learn(data=objects, learner=TopographicICA(8, patch=12, batch=128), epochs=2)
    ica.train()
    power = np.abs(np.fft.fft2(ica.model.filters()[..., 0], (48, 48))).reshape(8, 8, 48, 48) ** 2
    angles = np.arctan2(*np.meshgrid(*[np.fft.fftfreq(48)] * 2))
    tuning = (power * np.exp(2j * angles)).sum(axis=(2, 3)) / power.sum(axis=(2, 3))
    near, far = (
        np.abs(np.angle(tuning / np.roll(tuning, step, (0, 1)), deg=True)).mean() / 2
        for step in ((0, 1), (4, 4))
    )
    assert np.median(np.abs(tuning)) > 0.45
    assert near < far - 5


def test_a_picture_shows_each_row_above_its_reconstructions(bars, images, tmp_path):
    rbm = learn(data=images(), learner=RBM(5), epochs=1)
    rbm.train()
    given = bars(13)[0]
    rbm.model.save_reconstructions(given, tmp_path / "pairs.png")
    tiles = np.array(Image.open(tmp_path / "pairs.png")).reshape(4, 50, 10, 50)[
        :, 1:-1:6, :, 1:-1:6
    ]
    assert (tiles[2, :, 1] == given[11]).all()
    np.testing.assert_allclose(
        tiles[3, :, 1], 255 * rbm.model.reconstruct(given)[11, ..., 0], atol=0.6
    )
    with pytest.raises(InputError, match="learned without labels"):
        rbm.predict(given)


def test_one_large_image_is_drawn_whole_however_it_is_given(images, tmp_path):
    net = learn(data=images(), learner=RBM(9), epochs=1)
    net.train()
    image = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    pictures = set()
    for given in ([image], image, Image.fromarray(image)):
        net.model.save_reconstructions(given, tmp_path / "picture.png")
        pictures.add((tmp_path / "picture.png").read_bytes())
    assert len(pictures) == 1
