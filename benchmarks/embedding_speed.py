"""Skip-gram beside gensim and pWord2Vec on 2 cores: speed, and the vectors' quality."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from embedding_peers import WIKI, row, run_gensim, run_ours, wiki, word_scores

from chares.native.dispatch import instruction_set


def pword2vec_epoch(program: str, output: Path) -> float:
    """By its own count of words a second. It has 3 epochs, as it also loads the text."""
    flags = WIKI | {"train": wiki(), "output": output, "iter": 3, "threads": 2, "binary": 1}
    words = [str(word) for name, value in flags.items() for word in (f"-{name}", value)]
    said = subprocess.run([program, *words], check=True, capture_output=True, text=True).stdout
    tokens = int(re.findall(r"Words in train file: (\d+)", said)[-1])
    return tokens / 1000 / float(re.findall(r"Words/sec: ([\d.]+)k", said)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--pword2vec", metavar="PATH", help="its program, built with a BLAS")
    options = parser.parse_args()
    theirs, ours, intel = [], [], []
    print(f"On the {instruction_set()} path.\n")
    print("| Program | Seed | Epoch, s | Whole command, s | WordSim | SimLex | Analogies |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "vectors")
        for seed in range(options.seeds):
            theirs.append([*run_gensim(wiki(), output, WIKI, seed), *word_scores(output)])
            row("gensim", seed, *theirs[-1])
            ours.append([*run_ours(wiki(), output, WIKI, "--seed", seed), *word_scores(output)])
            row("chares", seed, *ours[-1])
            if options.pword2vec:
                intel.append(pword2vec_epoch(options.pword2vec, output))
                row("pWord2Vec", seed, intel[-1], "", "", "", "")
    slow, fast = np.mean(theirs, axis=0), np.mean(ours, axis=0)
    row("gensim", "mean", *slow)
    row("chares", "mean", *fast)
    row("Against gensim", "", *(f"{x:.1f}×" for x in slow[:2] / fast[:2]), *(fast - slow)[2:])
    if intel:
        row("Against pWord2Vec", "", f"{np.mean(intel) / fast[0]:.1f}×", "", "", "", "")


if __name__ == "__main__":
    main()
