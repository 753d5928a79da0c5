"""The ready-made networks of `chares vision train`, with labels and without."""

from collections.abc import Callable

from chares import InputError
from chares.learners import RBM, Autoencoder, Conv, Dense, Dropout, LVis, MaxPool, Network


def mlp(has_labels: bool) -> Network | Autoencoder:
    if has_labels:
        return Network([Dense(500), Dense(500)])
    return Autoencoder([Dense(500), Dense(250), Dense(30, "linear")])


def conv(has_labels: bool) -> Network:
    _need_labels("conv", has_labels)
    blocks = Conv(32, 5, pad=2), MaxPool(2), Conv(64, 3, pad=1), MaxPool(2)
    return Network([*blocks, Dropout(0.25), Dense(256), Dropout(0.25)])


def dbn(has_labels: bool) -> Network | Autoencoder:
    if has_labels:
        return Network([RBM(500), RBM(500), RBM(1000)])
    return Autoencoder([RBM(1000), RBM(500), RBM(250), RBM(30, "linear")])


def lvis(has_labels: bool) -> LVis:
    _need_labels("lvis", has_labels)
    return LVis()


def _need_labels(name: str, has_labels: bool) -> None:
    if not has_labels:
        raise InputError(
            f"--model {name} needs --labels, or a folder a class; mlp and dbn can learn without"
        )


MODELS: dict[str, Callable[[bool], Network | Autoencoder | LVis]] = {
    "mlp": mlp,
    "conv": conv,
    "dbn": dbn,
    "lvis": lvis,
}
