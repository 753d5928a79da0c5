"""Skip-gram on one GPU, beside this host's cores: speed, and the vectors' quality."""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from embedding_peers import WIKI, command_for, row, wiki, word_scores
from harness import chares, epoch_seconds


def run(output: Path, device: str, seed: int) -> list[float]:
    """Millions of the corpus's words a second, over all the epochs, and then the scores."""
    ranks = 1 if device == "cuda" else len(os.sched_getaffinity(0))
    command = command_for(wiki(), output, WIKI, "--seed", seed, "--device", device)
    report = json.loads(chares("-n", ranks, *command).stdout)
    return [report["tokens"] / epoch_seconds(report) / 1e6, *word_scores(output)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    runs = {"cuda": [], "cpu": []}
    print("| Device | Seed | Million words a second | WordSim | SimLex | Analogies |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(parser.parse_args().seeds):
            for device, figures in runs.items():
                figures.append(run(Path(scratch, "vectors"), device, seed))
                row(device, seed, *figures[-1])
    gpu, cpu = (np.mean(each, axis=0) for each in runs.values())
    row("cuda", "mean", *gpu)
    row(f"{len(os.sched_getaffinity(0))} cores", "mean", *cpu)
    row("Against the cores", "", f"{gpu[0] / cpu[0]:.1f}×", *(gpu - cpu)[1:])


if __name__ == "__main__":
    main()
