"""The RNN on the Penn Treebank: its perplexity, and its speed beside PyTorch and the toolkit."""

import argparse
import collections
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from language_runs import PARTS, train_rnn

GOAL = 150  # a development perplexity
FOR_MIXING = "input_rate=1, recurrent_rate=0.08"


def ours(settings: str, ranks: int, seed: int, mixed: bool, epochs: int | None = None) -> dict:
    found = train_rnn(f"checks=16, {settings}", f"seed={seed}, epochs={epochs}", ranks, mixed)
    last = found["curve"][-1]
    return {
        "speed": last["epoch"] * found["tokens"] / last["seconds"],
        "epochs": last["epoch"],
        "seconds": last["seconds"],
        f"to {GOAL}": next(each["seconds"] for each in found["curve"] if each["dev"] <= GOAL),
        "perplexity": found["rnn"],
    } | {name: found[name] for name in ("kn5", "both") if mixed}


def pytorch(python: str, batch: int) -> dict:
    command = [python, Path(__file__).with_name("language_torch.py"), str(batch)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def toolkit(program: Path) -> dict:
    """One epoch, by its own clock. It has one thread, and its default classes are its quicker."""
    files = "-train", PARTS["train"], "-valid", PARTS["valid"]
    flags = "-rnnlm model -binary -hidden 200 -class 100 -bptt 4 -independent -one-iter -debug 2"
    with tempfile.TemporaryDirectory() as folder:
        command = [program.absolute(), *files, *flags.split()]
        out = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return {"speed": float(re.findall(r"Words/sec: ([\d.]+)", out)[-1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--batches", type=int, nargs="*", default=[64, 128, 256, 512])
    parser.add_argument("--toolkit", type=Path, help="the RNNLM toolkit's program")
    options, runs = parser.parse_args(), collections.defaultdict(list)
    for seed in range(options.seeds):
        runs["chares, 2 ranks"].append(ours("", 2, seed, mixed=True))
        runs["chares, 1 rank"].append(ours("", 1, seed, mixed=False))
        runs["chares, 2 ranks, halving"].append(ours("schedule='halving'", 2, seed, mixed=True))
        runs["chares, 2 ranks, for mixing"].append(ours(FOR_MIXING, 2, seed, mixed=True, epochs=10))
        for batch in options.batches:
            runs[f"PyTorch, batch {batch}"].append(pytorch(options.torch, batch))
        if options.toolkit:
            runs["toolkit"].append(toolkit(options.toolkit))
        print({name: each[-1] for name, each in runs.items()}, file=sys.stderr, flush=True)
    own = [each["speed"] for each in runs["chares, 2 ranks"]]
    for name, found in runs.items():
        medians = (f"{x} {statistics.median(y[x] for y in found):,.1f}" for x in found[0])
        ratios = sorted(x / y["speed"] for x, y in zip(own, found, strict=True))
        spread = f"{statistics.median(ratios):.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"{name}: {', '.join(medians)}; 2 ranks are {spread} as fast")


if __name__ == "__main__":
    main()
