"""A Leabra network learns 20 shapes of three strokes, wherever they stand and whatever their size.

This is the object recognition task of O'Reilly, Munakata, Frank, Hazy and others, Computational
Cognitive Neuroscience, chapter 6. Run it with `chares train leds.py`.
"""

import itertools

import numpy as np

from chares.learners import Area, Gabor, Leabra, Pathway, learn, read

SIZE, HALF_SIDE, HALF_STROKE = 40, 12, 0.8  # in pixels
SHAPES = np.array(list(itertools.combinations(range(6), 3)))  # of three flat and three upright


def draw(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(seed)
    labels, (y, x) = random.integers(len(SHAPES), size=count), np.indices((SIZE, SIZE))
    images = np.zeros((count, SIZE, SIZE), np.uint8)
    for image, strokes in zip(images, SHAPES[labels], strict=True):
        centre = complex(*(SIZE - 1) / 2 + random.uniform(-SIZE / 8, SIZE / 8, 2))
        scale, turn = random.uniform(0.7, 1), np.exp(1j * np.radians(random.uniform(-3.6, 3.6)))
        places = (x + 1j * y - centre) * turn / scale
        for is_upright, line in zip(*np.divmod(strokes, 3), strict=True):
            own = places * 1j**is_upright - 1j * HALF_SIDE * (line - 1)
            distance = abs(own - own.real.clip(-HALF_SIDE, HALF_SIDE))
            image[:] = np.maximum(image, 255 * (0.5 + scale * (HALF_STROKE - distance)).clip(0, 1))
    return images, labels


LAYERS = [
    Gabor(size=6, stride=2),
    Area("V4", 49, pools=5, activity=0.05),
    Area("IT", 100, activity=0.1),
    Area("Output"),
]
PATHWAYS = [Pathway("V1", "V4", tile=4), Pathway("V4", "IT"), Pathway("IT", "Output")]
NETWORK = Leabra(LAYERS, PATHWAYS, schedule=[(0.8, 0.5)])

leds = learn(
    data=read.images(*draw(5000, seed=0)),
    test=read.images(*draw(2000, seed=1)),
    learner=NETWORK,
    epochs=1,
)
