"""A learner of your own: a network with one hidden layer, in NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from chares.learners import Average, Sweep, column, discrete, learn, read


@dataclass(frozen=True)
class Hidden(Sweep):
    units: int = 32
    rate: float = 0.05
    batch: int = 16

    def first_weights(self, features, outputs, random):
        return {
            "inner": random.normal(0, 0.01, (features, self.units)),
            "outer": random.normal(0, 0.3, (self.units, outputs)),
            "bias": np.zeros(outputs),
        }

    def scores(self, weights, x):
        return np.tanh(x @ weights["inner"]) @ weights["outer"] + weights["bias"]

    def sweep(self, weights, batch):
        hidden = np.tanh(batch.x @ weights["inner"])
        logs = log_softmax(hidden @ weights["outer"] + weights["bias"], axis=1)
        errors = self.rate * (np.exp(logs) - batch.y)
        back = errors @ weights["outer"].T * (1 - hidden**2)
        used = np.unique(batch.x.indices)  # only these rows change
        weights["inner"][used] -= batch.x[:, used].T @ back
        weights["outer"] -= hidden.T @ errors
        weights["bias"] -= errors.sum(axis=0)
        return -(batch.y * logs).sum()


@discrete
def words(message):
    yield from message.text.lower().split()


spam = learn(
    column("label"),
    using=words,
    data=read.table("train.tsv", columns="label text"),
    test=read.table("test.tsv", columns="label text"),
    learner=Hidden(),
    parallel=Average(),
    shards=4,
)
