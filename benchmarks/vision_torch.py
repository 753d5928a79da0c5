"""The networks of vision_speed.py in PyTorch. Prints the accuracy and the seconds as JSON.

It has what ours has: standardised images held in memory, He's first weights, and a rate that rises
and then falls to zero.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn


def network(name: str) -> nn.Sequential:
    if name == "MLP":
        front, sizes = [], (784, 500, 500)
    else:
        front = [nn.Conv2d(1, 6, 5, padding=2), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        front += [nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
        sizes = 400, 120, 84
    dense = [
        x for pair in (sizes[:2], sizes[1:]) for x in (nn.Linear(*pair), nn.ReLU(inplace=True))
    ]
    model = nn.Sequential(*front, nn.Flatten(), *dense, nn.Linear(sizes[2], 10))
    for layer in model:
        if hasattr(layer, "weight"):
            nn.init.kaiming_normal_(
                layer.weight, nonlinearity="linear" if layer is model[-1] else "relu"
            )
            nn.init.zeros_(layer.bias)
    return model.to(memory_format=torch.channels_last)


def run(
    folder: Path, name: str, rule: str, rate: float, batch: int, epochs: int, seed: int
) -> dict:
    torch.manual_seed(seed)
    x, y, dev_x, dev_y = (
        torch.from_numpy(np.load(folder / f"{part}-{kind}.npy"))
        for part in ("train", "dev")
        for kind in "xy"
    )
    mean, spread = x.float().mean(), x.float().std()
    x, dev_x = (((each - mean) / spread)[..., None] for each in (x, dev_x))
    model, y, total = network(name), y.long(), epochs * -(-len(x) // batch)
    if rule == "adam":
        optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    else:
        momentum = 0.9 * (rule == "momentum")
        optimiser = torch.optim.SGD(model.parameters(), rate, momentum, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / min(100, 0.4 * total), 1, (1 - step / total) / 0.6)
    )
    nn.functional.cross_entropy(model(x[:batch].permute(0, 3, 1, 2)), y[:batch]).backward()  # warm
    began = time.perf_counter()
    for _ in range(epochs):
        for chosen in torch.randperm(len(x)).split(batch):
            optimiser.zero_grad()
            shown = x.index_select(0, chosen).permute(0, 3, 1, 2)
            nn.functional.cross_entropy(model(shown), y[chosen]).backward()
            optimiser.step()
            schedule.step()
    seconds = time.perf_counter() - began
    with torch.no_grad():
        found = torch.cat([model(x.permute(0, 3, 1, 2)).argmax(1) for x in dev_x.split(500)])
    return {"accuracy": (found == dev_y).float().mean().item(), "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="+", help="each as NETWORK,RULE,RATE,BATCH,EPOCHS,SEED")
    options = parser.parse_args()
    torch.set_num_threads(2)
    torch.set_flush_denormal(True)
    for each in options.runs:
        name, rule, rate, *counts = each.split(",")
        print(
            json.dumps(run(options.folder, name, rule, float(rate), *map(int, counts))), flush=True
        )
