"""Rescores LibriSpeech's 10-best lists with models of Wikipedia, which has 223,000 words."""

import argparse
import gzip
import json
import re
import resource
import tempfile
from pathlib import Path

from harness import chares, data_file, epoch_seconds

SPEC = """
import re
from chares.learners import *

def words(text):
    return re.findall("[a-z]+", text.lower())

def lists(part):
    start = f"{FOLDER}/librispeech-{part}"
    return read.nbest(f"{start}.nbest.tsv.gz", f"{start}.ref.txt.gz", words=words)

dev, test = ([lists(f"{part}_{x}") for x in ("clean", "other")] for part in ("dev", "test"))
rnn = learn(data=read.text(TEXT), dev=dev, test=test, learner=RNNLM(cell=CELL), epochs=EPOCHS)
kn5 = learn(data=read.text(TEXT), dev=dev, test=test, learner=KneserNey())
both = learn(data=[rnn, kn5], dev=[*dev, read.text("said")], test=test, learner=Interpolation())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cell", choices=["sigmoid", "lstm", "gru"], default="lstm")
    cell = parser.parse_args().cell
    epochs = 2 if cell == "sigmoid" else 1
    folder, text = data_file("nbest"), data_file("text/enwiki-17m.txt.gz")
    with tempfile.TemporaryDirectory() as work:
        files = sorted(folder.glob("librispeech-dev_*.ref.txt.gz"))
        lines = (
            x for file in files for x in gzip.decompress(file.read_bytes()).decode().splitlines()
        )
        said = (" ".join(re.findall("[a-z]+", line.partition(" ")[2].lower())) for line in lines)
        Path(work, "said").write_text("\n".join(said))
        spec = Path(work, "spec.py")
        values = str(folder), str(text), cell, epochs
        spec.write_text(f"FOLDER, TEXT, CELL, EPOCHS = {values!r}\n{SPEC}")
        reports = json.loads(chares("-n", 2, "train", spec, "--json").stdout)
    print(f"{reports['rnn']['tokens'] / epoch_seconds(reports['rnn']):,.0f} words a second")
    print(f"largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10:,} MiB")
    for name, report in reports.items():
        print(f"{name}: {report['summary']}")
        for result in report["rescoring"]:
            rates = result["errors"]
            figures = ", ".join(f"{x} {rates[x]:.2%}" for x in ("first", "rescored", "oracle"))
            interval = " to ".join(f"{100 * x:.2f}" for x in rates["interval"])
            gain = 100 * (rates["first"] - rates["rescored"])
            print(f"  {Path(result['name']).name}: {figures}; gain {gain:.2f} ({interval})")


if __name__ == "__main__":
    main()
