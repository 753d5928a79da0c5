"""Skip-gram with subwords beside fastText's, as whole commands on 2 cores, with its settings."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from embedding_peers import row, run_ours, wiki, word_scores

from chares.learners import Vectors

# These are fastText's defaults.
FLAGS = {
    "size": 100,
    "window": 5,
    "negative": 5,
    "sample": 1e-4,
    "alpha": 0.05,
    "minn": 3,
    "maxn": 6,
}
PEER = """
import sys, fasttext
text, model, epochs = sys.argv[1:]
trained = fasttext.train_unsupervised(text, "skipgram", epoch=int(epochs), thread=2, verbose=0)
trained.save_model(model)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    epochs, text = parser.parse_args().epochs, wiki()
    print("| Program | Whole command, s | Model, MB | WordSim-353 | SimLex-999 | Analogies |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        output, model, peer = (Path(folder, name) for name in ("vectors", "model", "peer.bin"))
        _, ours = run_ours(text, output, FLAGS | {"iter": epochs}, "--model", model)
        row("chares", ours, model.stat().st_size // 10**6, *word_scores(model))
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", PEER, text, peer, str(epochs)], check=True)
        theirs = time.perf_counter() - began
        row("fastText", theirs, peer.stat().st_size // 10**6, *word_scores(peer))
        print(f"\nchares is {theirs / ours:.1f} times as fast.")

        import fasttext

        read, own = Vectors.load(peer), fasttext.load_model(str(peer))
        words = [word + ending for word in read.words[::50] for ending in ("", "ish")]
        means = (np.mean([*map(own.get_input_vector, own.get_subwords(x)[1])], 0) for x in words)
        error = max(np.abs(read[x] - y).max() for x, y in zip(words, means, strict=True))
        print(f"Read from its file, {len(words):,} seen and unseen words differ by {error:.0e}.")


if __name__ == "__main__":
    main()
