import numpy as np
import pytest

from chares.learners import Gabor
from chares.learners.leabra.front_end import FrontEnd, filters
from chares.learners.vision.model import Preprocessing
from chares.native.leabra import Nxx1

ALONG = (1, 0), (1, 1), (0, 1), (1, -1)


def at(values, x, y):
    """With y upward, and zero off the grid."""
    padded = np.pad(values, 1)
    return padded[1 - y :, 1 + x :][: values.shape[0], : values.shape[1]]


def simple_cells(image, size, stride):
    """[2 polarities, 4 angles, rows, columns]"""
    wrapped = np.pad(image, size // 2, "wrap")
    windows = np.lib.stride_tricks.sliding_window_view(wrapped, (size, size))
    windows = windows[: image.shape[0] : stride, : image.shape[1] : stride]
    signed = 2 * np.einsum("rcyx,ayx->arc", windows, filters(size))
    r = np.maximum([signed, -signed], 0)
    rivals = [
        [
            np.maximum(at(own, -y, x), at(own, y, -x))
            for own, (x, y) in zip(each, ALONG, strict=True)
        ]
        for each in r
    ]
    y, whole, pools = np.zeros(r.shape), 0, 0
    for number in range(1, 21):
        whole, pools = whole + (y.mean() - whole) / 1.4, pools + (y.mean((0, 1)) - pools) / 1.4
        shared = np.maximum(
            1.8 * (max(r.mean() - 0.1, 0) + whole),
            2 * (np.maximum(r.mean((0, 1)) - 0.1, 0) + pools),
        )
        inhibition = np.maximum(shared, 2 * (0.6 * np.array(rivals) - 0.1))
        drives = np.ascontiguousarray(0.5 * r - 0.4 * inhibition - 0.04, np.float32)
        y += (change := (Nxx1()(drives) - y) / 3)
        if number >= 4 and abs(change).max() < 0.005:
            break
    return y


def v1(image, size, stride):
    simple = simple_cells(image, size, stride)
    pooled = simple.reshape(2, 4, simple.shape[2] // 2, 2, -1, 2).max((3, 5))
    found = np.zeros((5, *pooled.shape[1:]))
    for angle, ((x, y), edge) in enumerate(zip(ALONG, pooled.max(0), strict=True)):
        found[0, angle] = (at(edge, x, y) + edge + at(edge, -x, -y)) / 3
        beyond = (x, y), np.sign((x - y, x + y)), np.sign((x + y, y - x))
        for kind, sign in ((1, 1), (2, -1)):
            ahead = np.max([at(edge, *np.multiply(sign, each)) for each in beyond], axis=0)
            stop = at(found[0, angle], -sign * x, -sign * y) - ahead
            found[kind, angle] = stop * (stop >= 0.2)
    found[3:] = pooled
    return found.reshape(20, -1).T


@pytest.mark.parametrize(("size", "stride"), [(6, 2), (4, 1), (9, 3)])
def test_v1_follows_its_definition(isa, size, stride):
    blocks = np.random.default_rng(size).random((11, 6, 9, 1), np.float32)
    images = blocks.repeat(4, axis=1).repeat(4, axis=2)
    found = FrontEnd(Gabor(size, stride), images, Preprocessing()).patterns(np.arange(11))
    wanted = np.array([v1(each[..., 0], size, stride) for each in images])
    assert wanted.max((0, 1)).min() > 0.3
    assert found == pytest.approx(wanted, abs=1e-3)


def test_each_filter_answers_to_an_edge_along_its_own_angle():
    y, x = 2.5 - np.indices((6, 6))[0], np.indices((6, 6))[1] - 2.5
    edges = np.array([np.sign(dx * y - dy * x) / 2 for dx, dy in ALONG])
    answers = abs(np.einsum("ayx,eyx->ae", filters(6), edges))
    assert answers.diagonal() == pytest.approx(1)
    assert (answers - np.eye(4)).max() < 0.8
