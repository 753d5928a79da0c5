import random

import pytest

from chares.learners import KneserNey, learn, read


@pytest.fixture
def grammar():
    """Made-up sentences whose last word agrees with their first, three words before it."""

    def make(lines=2000, seed=0):
        draw = random.Random(seed)
        sentences = (
            (draw.randrange(3), draw.randrange(4), draw.randrange(4)) for _ in range(lines)
        )
        return "".join(f"open{kind} a{x} b{y} close{kind}\n" for kind, x, y in sentences)

    return make


@pytest.fixture
def trained(write):
    def train(text, learner=None, **options):
        declared = learn(data=read.text(write(text)), learner=learner or KneserNey(3), **options)
        declared.train()
        return declared.model

    return train
