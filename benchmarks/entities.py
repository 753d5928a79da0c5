"""Scores the entity example on several seeds, and with each part left out or changed."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from harness import chares, data_file

EXAMPLES = Path(__file__).absolute().parents[1] / "docs" / "examples"
SETTINGS, FIELD = "settings = {\n", "CRF(l2=1.5, margin=8, tolerance=0.03)"
PARTS = "gazetteers", "word classes", "cased word classes", "the document"
# Each variant replaces one piece of the example's text.
VARIANTS = {
    f"Without {part}": (SETTINGS, f"del features[{part!r}]\n{SETTINGS}") for part in PARTS
} | {
    "Without the first level": ("*features.values(), elsewhere]", "*features.values()]"),
    "Without the margin": (FIELD, "CRF()"),
    "With a perceptron for the CRF": (
        FIELD,
        "AveragedPerceptron(dropout=0.3), patience=5",
    ),
    "With dense vectors too": (
        SETTINGS,
        f"from chares.learners import embed\nfeatures['vectors'] = embed(word, narrow)\n{SETTINGS}",
    ),
}


def scores(old: str, new: str) -> list[float]:
    """Returns the span F1 of each level on testa and on testb."""
    text = (EXAMPLES / "entities.py").read_text()
    assert text.count(old) == 1
    Path("entities.py").write_text(text.replace(old, new))
    reports = json.loads(chares("train", "entities.py", "--json").stdout)
    return [
        100 * reports[x][y]["spans"]["f1"] for x in ("first", "entities") for y in ("dev", "test")
    ]


def show(title: str, figures: list[float]) -> None:
    print(f"| {title} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    options = parser.parse_args()
    inputs = [data_file(name) for name in ("conll", "gazetteers", "text", "textcat")]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for path in inputs:
            Path(path.name).symlink_to(path)
        subprocess.run(
            [sys.executable, EXAMPLES / "collect_cased_text.py", "cased.txt"], check=True
        )
        print("| | First level, testa | testb | Second level, testa | testb |\n" + "|---" * 5 + "|")
        runs = []
        for seed in reversed(range(options.seeds)):  # The variants use the last one's word classes.
            runs.append(scores("SEED = 0", f"SEED = {seed}"))
            show(f"Seed {seed}", runs[-1])
        show("Their mean", list(map(mean, zip(*runs, strict=True))))
        for title in options.variants:
            show(f"{title}, seed 0", scores(*VARIANTS[title]))


if __name__ == "__main__":
    main()
