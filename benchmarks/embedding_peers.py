"""The peers of the embedding benchmarks, the data, and one judge for every program's vectors.

As a script, it is gensim's whole command: TEXT OUTPUT SETTINGS_AS_JSON.
"""

import gzip
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import chares, data_file, epoch_seconds

HOME = Path(__file__).absolute().parents[1] / "build" / "embedding"
# word2vec.c's flags, and gensim's names for them.
WIKI = {"size": 128, "window": 8, "negative": 5, "sample": 1e-4, "min-count": 5, "iter": 5}
GENSIM_NAMES = {"size": "vector_size", "min-count": "min_count", "iter": "epochs"}


def unpacked(name: str) -> Path:
    path = HOME / Path(name).stem
    if not path.exists():
        HOME.mkdir(parents=True, exist_ok=True)
        with gzip.open(data_file(name)) as packed, path.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    return path


def wiki() -> Path:
    return unpacked("text/enwiki-17m.txt.gz")


def word_scores(path: Path) -> list[float]:
    """WordSim-353, SimLex-999 and analogies."""
    from chares.learners import Vectors, read

    vectors, folder = Vectors.load(path), data_file("similarity")
    tests = [read.similarities(folder / name) for name in ("wordsim353.tsv", "simlex999.txt")]
    tests.append(read.analogies(folder / "questions-words.txt"))
    return [value for test in tests for value in vectors.evaluate(test).figures.values()]


def command_for(text: Path, output: Path, flags: dict, *more: object) -> list[str]:
    words = [word for name, value in ({"cbow": 0} | flags).items() for word in (f"-{name}", value)]
    return list(map(str, ["word2vec", "-train", text, "-output", output, *words, *more, "--json"]))


def run_ours(text: Path, output: Path, flags: dict, *more: object, ranks: int = 2) -> tuple:
    """The seconds of an epoch, and of the whole command."""
    began = time.perf_counter()
    done = chares("-n", ranks, *command_for(text, output, flags, *more))
    return epoch_seconds(json.loads(done.stdout)), time.perf_counter() - began


def run_gensim(text: Path, output: Path, flags: dict, seed: int = 0) -> tuple:
    settings = {GENSIM_NAMES.get(name, name): value for name, value in flags.items()}
    settings |= {"sg": 1 - settings.pop("cbow", 0), "seed": seed}
    began = time.perf_counter()
    command = [sys.executable, __file__, text, output, json.dumps(settings)]
    epoch = float(subprocess.run(command, check=True, capture_output=True).stdout)
    return epoch, time.perf_counter() - began


def row(*cells: object) -> None:
    shown = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(shown)} |", flush=True)


def _gensim(text: str, output: str, settings: dict) -> None:
    from gensim.models import Word2Vec

    model = Word2Vec(workers=2, **settings)
    model.build_vocab(corpus_file=text)
    began = time.perf_counter()
    model.train(corpus_file=text, total_words=model.corpus_total_words, epochs=model.epochs)
    print((time.perf_counter() - began) / model.epochs)
    model.wv.save_word2vec_format(output)


if __name__ == "__main__":
    _gensim(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
