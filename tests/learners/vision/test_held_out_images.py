"""The model that stands in for an image model while the features of a part above it run."""

from pathlib import Path

import numpy as np

from chares.learners import ImageModel
from chares.learners.engine.folds import HELD_OUT_FOLDS
from chares.learners.vision.held_out import HeldOutImageModel, write_seen
from chares.learners.vision.image_set import ImageSet

STORED = Path(__file__).parents[2] / "stored" / "models-1"


def test_it_takes_an_iterator_of_images_as_the_whole_model_does(tmp_path):
    whole = ImageModel.load(STORED / "network.model")
    pixels = np.random.default_rng(0).integers(256, size=(20, *whole.shape), dtype=np.uint8)
    write_seen(tmp_path, ImageSet(pixels[:10], None))
    held_out = HeldOutImageModel(whole, [whole] * HELD_OUT_FOLDS, tmp_path, latent=False)
    assert np.array_equal(held_out.probabilities(iter(pixels)), whole.probabilities(iter(pixels)))
