"""PyTorch's `nn.LSTM` on the Penn Treebank, as a peer. It prints one line of JSON.

The state carries on through the text, and the optimiser is fused AdamW with a linear decay. The
output layer is a full softmax, PyTorch's adaptive one, or a sampled one that is scored in full. The
defaults are the quickest recipe that was found to reach a development perplexity of 110.
"""

import argparse
import collections
import json
import math
import time

import torch
from language_runs import PARTS
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    def __init__(self, shares: torch.Tensor, options: argparse.Namespace) -> None:
        super().__init__()
        hidden, self.options = options.hidden, options
        self.vectors = nn.Parameter(0.1 * torch.randn(len(shares), hidden))
        self.lstm = nn.LSTM(hidden, hidden, options.layers)
        for layer in range(options.layers):
            getattr(self.lstm, f"bias_ih_l{layer}").data[hidden : 2 * hidden] = 1
        if options.output == "adaptive":
            self.adaptive = nn.AdaptiveLogSoftmaxWithLoss(
                hidden, len(shares), [1000, 3000], 2, True
            )
            return
        self.outputs = self.vectors if options.tied else nn.Parameter(self.vectors.data.clone())
        self.biases = nn.Parameter(shares.log())
        self.chances = options.samples * shares.sqrt() / shares.sqrt().sum()
        missed = (1 - self.chances).clamp(0) * (1 - shares) ** (options.batch * options.bptt)
        self.corrections = (1 - missed).log()

    def forward(self, words: torch.Tensor, state: tuple | None) -> tuple[torch.Tensor, tuple]:
        """Returns the mean loss of words[time, batch] after the first row, and the last state."""
        chance, targets = self.options.dropout, words[1:].flatten()
        inputs = self.options.gain * functional.embedding(words[:-1], self.vectors)
        states, last = self.lstm(functional.dropout(inputs, chance, self.training), state)
        states = functional.dropout(states, chance, self.training).flatten(0, 1)
        last = tuple(each.detach() for each in last)
        if self.options.output == "adaptive":
            return self.adaptive(states, targets).loss, last
        weights, biases = self.outputs, self.biases
        if self.options.output == "sampled" and self.training:
            is_chosen = (torch.rand(len(biases)) < self.chances).index_fill_(0, targets, True)
            chosen, targets = is_chosen.nonzero().flatten(), is_chosen.cumsum(0)[targets] - 1
            weights = weights.index_select(0, chosen)
            biases = (biases - self.corrections).index_select(0, chosen)
        return functional.cross_entropy(functional.linear(states, weights, biases), targets), last


def train(network: Network, text: torch.Tensor, options: argparse.Namespace) -> None:
    groups = [
        {"params": [x for x in network.parameters() if (len(x) > 4096) == wide]}
        for wide in (True, False)
    ]
    optimiser = torch.optim.AdamW(
        groups, betas=(options.beta, 0.99), weight_decay=options.decay, fused=True
    )
    rows = len(text) // options.batch
    lanes = text[: rows * options.batch].view(options.batch, rows).T.contiguous()
    starts, state = range(0, rows - options.bptt, options.bptt), None
    steps = round(options.epochs * len(starts))
    for step in range(steps):
        factor = min((1 - step / steps) / 0.75, 1)
        for group, rate in zip(groups, (options.vector_rate, options.rate), strict=True):
            group["lr"] = factor * rate
        start = starts[step % len(starts)]
        loss, state = network(lanes[start : start + options.bptt + 1], state)
        loss.backward()
        if options.clip:
            nn.utils.clip_grad_norm_(network.parameters(), options.clip)
        optimiser.step()
        optimiser.zero_grad()


@torch.no_grad()
def perplexity(network: Network, text: torch.Tensor) -> float:
    total, state = 0.0, None
    for start in range(0, len(text) - 1, 512):
        words = text[start : start + 513, None]
        loss, state = network.eval()(words, state)
        total += loss.item() * (len(words) - 1)
    return math.exp(total / (len(text) - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", choices=["full", "adaptive", "sampled"], default="sampled")
    parser.add_argument("--tied", action="store_true")
    defaults = {"hidden": 128, "layers": 1, "batch": 64, "bptt": 20, "samples": 50, "seed": 0}
    defaults |= {"epochs": 1.3, "rate": 0.007, "vector-rate": 0.03, "beta": 0.7, "decay": 0.05}
    for name, value in (defaults | {"dropout": 0.0, "clip": 0.0, "gain": 1.0}).items():
        parser.add_argument(f"--{name}", type=type(value), default=value)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)
    texts = [PARTS[x].read_text().replace("\n", " </s> ").split() for x in ("train", "valid")]
    words, counts = zip(*collections.Counter(texts[0]).most_common(), strict=True)
    rows = {word: row for row, word in enumerate(words)}
    text, dev = (torch.tensor([rows[word] for word in ["</s>", *each]]) for each in texts)
    network, began = Network(torch.tensor(counts) / sum(counts), options), time.perf_counter()
    train(network, text, options)
    seconds = time.perf_counter() - began
    print(json.dumps({"seconds": seconds, "perplexity": perplexity(network, dev)}))


if __name__ == "__main__":
    main()
