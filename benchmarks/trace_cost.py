"""Measures what --trace adds to training on 2 ranks, and to a call: trace_cost.py [PAIRS]"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

from harness import chares, data_file
from vision_data import NETWORKS, split_off_dev

from chares.runtime.trace.reading import EVENT

IMAGES = "data=read.images('train-x.npy', 'train-y.npy')"
LEARNERS = {
    "SVM": "data=read.libsvm({news!r}), learner=SVM(), parallel=CoCoA()",
    "Skip-gram": "data=read.text({text!r}), learner=SkipGram(), epochs=10",
    "RNN": "data=read.text({text!r}), learner=RNNLM(hidden=100), epochs=1",
    "LeNet-5": f"{IMAGES}, learner=Network({NETWORKS['LeNet-5']}), epochs=3",
}


def seconds(folder: Path, *flags: str) -> float:
    began = time.perf_counter()
    chares("-n", 2, "--fresh", *flags, "train", folder / "spec.py")
    return time.perf_counter() - began


def learners(folder: Path, pairs: int) -> None:
    split_off_dev(folder, "mnist", trained=20_000)
    files = {"news": "libsvm/20news_tfidf.gz", "text": "ptb/ptb.train.txt"}
    print(
        "| Learner | Untraced, s | Events | Traced, against it | Quartiles |\n|---|---|---|---|---|"
    )
    for name, arguments in LEARNERS.items():
        arguments = arguments.format(**{x: str(data_file(y)) for x, y in files.items()})
        spec = f"from chares.learners import *\nmodel = learn({arguments})\n"
        (folder / "spec.py").write_text(spec)
        plain, ratios = [], []
        for pair in range(pairs):
            order = [(), ("--trace",)][:: 1 if (pairs - pair) % 2 else -1]
            times = {flags: seconds(folder, *flags) for flags in order}
            plain.append(times[()])
            ratios.append(times["--trace",] / times[()] - 1)
        events = sum(each.stat().st_size for each in folder.rglob("*.events")) // EVENT.itemsize
        low, middle, high = quantiles(ratios)
        cells = f"{median(plain):.2f} | {events:,} | {middle:+.1%} | {low:+.1%} to {high:+.1%}"
        print(f"| {name} | {cells} |", flush=True)


def calls(folder: Path) -> None:
    program = Path(__file__).parent / "actors/with_chares.py"
    for flags in ((), ("--trace",)):
        runs = [
            chares("-n", 2, "--dir", folder / "calls", *flags, "run", program) for _ in range(3)
        ]
        local = median(json.loads(each.stdout)["local"] for each in runs)
        print(f"An empty call within a rank, {'' if flags else 'un'}traced: {local * 1e6:.2f} µs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        learners(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 21)
        calls(Path(scratch))
