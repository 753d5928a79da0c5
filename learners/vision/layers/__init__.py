"""The layers of networks. A `Layer` is what a spec declares, and a `LayerOp` runs it on a batch."""

from chares.learners.vision.layers.base import Layer
from chares.learners.vision.layers.basis import Atoms, Topography, Whiten
from chares.learners.vision.layers.boltzmann import BoltzmannLayer
from chares.learners.vision.layers.pooling import ContrastNorm, L2Pool, MaxPool
from chares.learners.vision.layers.regularisers import Dropout, Sparsity
from chares.learners.vision.layers.weighted import Conv, Dense, Local, Output, SoftmaxOutput

_DECLARED = Dense, Conv, Local, MaxPool, L2Pool, ContrastNorm, Dropout, Sparsity

REVERSIBLE = BoltzmannLayer, Whiten, Atoms, Topography

# Model files hold these names, and those of their fields, so neither can change.
KINDS: dict[str, type[Layer]] = {
    each.stored_name(): each for each in (*_DECLARED, *REVERSIBLE, Output, SoftmaxOutput)
}
