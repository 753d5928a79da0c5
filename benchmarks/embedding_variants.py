"""Other dimensions, kernels and instruction sets beside gensim, and the batch size's effect."""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path
from unittest import mock

from embedding_peers import WIKI, row, run_gensim, wiki, word_scores
from harness import chares, epoch_seconds, forget_training

SETTINGS = "window=8, sample=1e-4"
CACHE_FLOATS = 32 * 2**20 / 4


def train(folder: Path, learner: str, epochs: int) -> tuple[float, Path]:
    """The seconds of an epoch, and the model."""
    spec = folder / "spec.py"
    spec.write_text(
        "from chares.learners import *\n"
        f"model = learn(data=read.text({str(wiki())!r}), learner={learner}, epochs={epochs})\n"
    )
    forget_training(folder / ".chares/spec")
    report = json.loads(chares("-n", 2, "train", spec, "--json").stdout)["model"]
    return epoch_seconds(report), Path(report["model"])


def moved(batch: int | None, shared: int = 32) -> float:
    """Floats moved for each word, by the formulas of PAR-Word2Vec's slide 24."""
    size, contexts, negatives = WIKI["size"], WIKI["window"] + 1, WIKI["negative"]
    if batch is None:
        return 1 + contexts * (1 + 4 * size + 8 * size * (negatives + 1))
    products = 6 * shared * batch * size / math.sqrt(CACHE_FLOATS)
    repulsion = products + shared + 4 * batch * size + 4 * size * shared + 2 * shared * batch
    return 1 + contexts * (1 + 8 * size) + repulsion / batch


def variants(folder: Path) -> None:
    print("| Variant | gensim's epoch, s | chares's, s | Ratio |\n|---|---|---|---|")
    gensim = {}
    for name, learner, flags, isa in [
        ("Dimension 100", "SkipGram(100, {})", {"size": 100}, ""),
        ("Dimension 300", "SkipGram(300, {})", {"size": 300}, ""),
        ("Dimension 128, AVX2", "SkipGram(128, {})", {}, "avx2"),
        ('Dimension 128, `kernel="pairs"`', "SkipGram(128, {}, kernel='pairs')", {}, ""),
        ("Dimension 128, CBOW", "CBOW(128, {})", {"cbow": 1, "alpha": 0.05}, ""),
    ]:
        if repr(flags) not in gensim:
            gensim[repr(flags)] = run_gensim(wiki(), folder / "out", WIKI | flags | {"iter": 1})[0]
        with mock.patch.dict(os.environ, CHARES_ISA=isa):
            slow, (fast, _) = gensim[repr(flags)], train(folder, learner.format(SETTINGS), 2)
        row(name, f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.1f}×")


def batches(folder: Path, sizes: list[int]) -> None:
    print("\n| Batch | Epoch, s | Modelled KB a word | Less by | WordSim | SimLex | Analogies |")
    print("|---|---|---|---|---|---|---|")
    for batch in sizes:
        seconds, model = train(folder, f"SkipGram(128, {SETTINGS}, batch={batch})", WIKI["iter"])
        traffic = f"{4 * moved(batch) / 1000:.1f}", f"{moved(None) / moved(batch):.2f}×"
        row(batch, f"{seconds:.1f}", *traffic, *word_scores(model))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="*", default=[4, 12, 24, 48, 96])
    sizes = parser.parse_args().batches
    with tempfile.TemporaryDirectory() as scratch:
        variants(Path(scratch))
        batches(Path(scratch), sizes)


if __name__ == "__main__":
    main()
