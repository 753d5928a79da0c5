"""The class-factored RNN and its recipe in PyTorch, as a peer: `language_torch.py BATCH`.

It packs each batch, so that no padding is computed, and has sparse gradients for the inputs and
a matrix for each class. The clipping limits grow with the root of the batch.
"""

import collections
import json
import math
import sys
import time

import numpy as np
import torch
from language_runs import PARTS
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

HIDDEN, CLASSES, EPOCHS, RATE, DECAY = 200, 100, 4, 0.1, 5e-6


class Network:
    def __init__(self, counts: list[int]) -> None:
        shares = np.cumsum(counts) / sum(counts)
        classes = [0]
        for share in shares[:-1]:
            classes.append(min(classes[-1] + (share > (classes[-1] + 1) / CLASSES), CLASSES - 1))
        self.class_of, sizes = torch.tensor(classes), np.bincount(classes)
        self.within = torch.cat([torch.arange(size) for size in sizes])
        self.inputs, self.classes, self.recurrent, *self.words = self.weights = [
            (0.1 * torch.randn(rows, HIDDEN)).requires_grad_()
            for rows in (len(counts), CLASSES, HIDDEN, *sizes)
        ]

    def loss(self, sentences: list[torch.Tensor]) -> torch.Tensor:
        packed = pack_sequence(sorted(sentences, key=len, reverse=True))
        before, targets = packed.data.unbind(1)
        steps = functional.embedding(before, self.inputs, sparse=True)
        first, *rest = steps.split(packed.batch_sizes.tolist())
        states = [first.sigmoid()]
        for step in rest:
            states.append(torch.addmm(step, states[-1][: len(step)], self.recurrent).sigmoid_())
        hidden, classes = torch.cat(states), self.class_of[targets]
        losses = [functional.cross_entropy(hidden @ self.classes.T, classes, reduction="sum")]
        order, sizes = classes.argsort(), classes.bincount(minlength=CLASSES).tolist()
        groups = (
            hidden.index_select(0, order).split(sizes),
            self.within[targets[order]].split(sizes),
        )
        for weights, some, wanted in zip(self.words, *groups, strict=True):
            if len(weights) > 1 and len(some):
                scores = functional.linear(some, weights)
                losses.append(functional.cross_entropy(scores, wanted, reduction="sum"))
        return torch.stack(losses).sum()

    @torch.no_grad()
    def step(self, rate: float, limit: float) -> None:
        sparse = self.inputs.grad.coalesce()
        rows = sparse.values().renorm_(2, 0, limit)
        self.inputs.index_add_(0, sparse.indices()[0], rows, alpha=-20 * rate)
        self.classes.sub_(self.classes.grad.renorm_(2, 0, 0.375 * limit), alpha=rate)
        self.recurrent.sub_(self.recurrent.grad.renorm_(2, 0, 0.375 * limit), alpha=0.3 * rate)
        for weights in self.words:
            if weights.grad is not None:
                weights.sub_(weights.grad.renorm_(2, 0, limit), alpha=rate)
        for weights in self.weights:
            weights.grad = None


def main(batch: int) -> None:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    lines = {
        x: [[*z.split(), "</s>"] for z in y.read_text().splitlines()] for x, y in PARTS.items()
    }
    words, counts = zip(
        *collections.Counter(x for y in lines["train"] for x in y).most_common(), strict=True
    )
    rows = {word: row for row, word in enumerate(words)}

    def pairs(line: list[str]) -> torch.Tensor:
        return torch.tensor([rows[word] for word in ["</s>", *line]]).unfold(0, 2, 1).contiguous()

    train, test = (list(map(pairs, lines[part])) for part in ("train", "test"))
    network, began = Network(list(counts)), time.perf_counter()
    for epoch in range(EPOCHS):
        order = torch.randperm(len(train)).tolist()
        for at in range(0, len(train), batch):
            rate = RATE * min((EPOCHS - epoch - at / len(train)) / (EPOCHS - 1), 1)
            network.loss([train[each] for each in order[at : at + batch]]).backward()
            network.step(rate, 4 * math.sqrt(batch / 32))
            if (at + batch) % 1024 < batch:
                for weights in network.weights:
                    weights.data *= math.exp(-rate * DECAY * 1024 * sum(counts) / len(train))
    seconds = time.perf_counter() - began
    with torch.no_grad():
        perplexity = math.exp(network.loss(test) / sum(map(len, test)))
    print(json.dumps({"speed": EPOCHS * sum(counts) / seconds, "perplexity": perplexity}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
