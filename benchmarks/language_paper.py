"""The experiments of Shi, Hwang, Yao and Larson (2013), on the Penn Treebank, with a plot."""

import argparse
from pathlib import Path

from language_runs import train_rnn
from matplotlib import pyplot

PAPER = "bptt=4, schedule='halving'"
SERIAL = "No history, shuffled"
EIGHT = "8 workers at 25%"

# For each panel, its runs: the learner's settings, and the strategy's.
PANELS = {
    "One worker (table 1)": {
        "History, in order": ("independent=False, shuffle=False", "shards=1"),
        "No history, in order": ("shuffle=False", "shards=1"),
        "History, shuffled": ("independent=False", "shards=1"),
        SERIAL: ("", "shards=1"),
    },
    "Samples against disjoint parts": {
        SERIAL: ("", "shards=1"),
        EIGHT: ("", "shards=8, parallel=SisSGD(sample=0.25)"),
        "16 workers at 12.5%": ("", "shards=16, parallel=SisSGD(sample=0.125)"),
        "8 disjoint parts": ("", "shards=8, parallel=SisSGD(sample=0.125)"),
        "8 disjoint parts, short rounds": ("", "shards=8"),
    },
    "Synchronous against asynchronous": {
        "2 workers, short rounds": ("", "shards=2"),
        "2 asynchronous workers": ("", "shards=2, parallel=SisSGD(synchronous=False)"),
        "8 disjoint parts, short rounds": ("", "shards=8"),
        "8 asynchronous workers": ("", "shards=8, parallel=SisSGD(synchronous=False)"),
    },
}


def plot(results: dict[str, dict], path: Path) -> None:
    figure, panels = pyplot.subplots(1, len(PANELS), figsize=(12, 3.8), sharey=True, layout="tight")
    for panel, (title, runs) in zip(panels, PANELS.items(), strict=True):
        for name in runs:
            curve = results[name]["curve"]
            panel.plot([x["epoch"] for x in curve], [x["dev"] for x in curve], ".-", label=name)
        panel.set(title=title, xlabel="Epochs", ylim=(120, 240))
        panel.xaxis.get_major_locator().set_params(integer=True)
        panel.grid(alpha=0.3)
        panel.legend(fontsize="small")
    panels[0].set_ylabel("Development perplexity")
    figure.savefig(path, dpi=90, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default=Path(__file__).parents[1] / "docs/sis-sgd.png")
    path, results = parser.parse_args().plot, {}
    for name, (settings, options) in {
        x: y for runs in PANELS.values() for x, y in runs.items()
    }.items():
        results[name] = found = train_rnn(f"{PAPER}, {settings}", options)
        print(f"{name}: {found['rnn']:.1f} after {len(found['curve'])} epochs", flush=True)
    plot(results, path)


if __name__ == "__main__":
    main()
