"""The layers, each as a spec declares it and as it works on a batch."""

from chares.learners.vision.layers.base import Layer
from chares.learners.vision.layers.boltzmann import Machine
from chares.learners.vision.layers.coding import Atoms
from chares.learners.vision.layers.contrast import ContrastNorm
from chares.learners.vision.layers.dropout import Dropout
from chares.learners.vision.layers.pooling import L2Pool, MaxPool
from chares.learners.vision.layers.sparsity import Sparsity
from chares.learners.vision.layers.topography import Topography
from chares.learners.vision.layers.weighted import Choice, Conv, Dense, Local, Output
from chares.learners.vision.layers.whitening import Whiten

_DECLARED = Dense, Conv, Local, MaxPool, L2Pool, ContrastNorm, Dropout, Sparsity

REVERSIBLE = Machine, Whiten, Atoms, Topography

# Model files hold these names, and those of their fields, so neither can change.
KINDS: dict[str, type[Layer]] = {
    each.__name__: each for each in (*_DECLARED, *REVERSIBLE, Output, Choice)
}
