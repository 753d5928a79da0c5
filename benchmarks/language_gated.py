"""The LSTM on the Penn Treebank: its perplexity, and its time to a goal beside PyTorch's."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from language_runs import train_spec

GOAL = 110  # a development perplexity
QUICK = """
learner = RNNLM(111, cell="lstm", independent=False, batch=64)
lstm = learn(data=train, dev=valid, learner=learner, epochs=2, seed={seed})
"""
LONG = """
learner = RNNLM(319, cell="lstm", tied=True, independent=False)
lstm = learn(data=train, dev=valid, test=test, learner=learner, epochs=10)
kn5 = learn(data=train, dev=valid, test=test, learner=KneserNey(5))
both = learn(data=[lstm, kn5], dev=valid, test=test, learner=Interpolation())
cached = learn(data=[lstm, kn5], dev=valid, test=test, learner=Interpolation(cache=1000))
"""


def ours(seed: int) -> dict:
    report = train_spec(QUICK.format(seed=seed))["lstm"]
    return {"seconds": report["curve"][-1]["seconds"], "perplexity": report["dev"][0]["perplexity"]}


def pytorch(seed: int) -> dict:
    command = [sys.executable, Path(__file__).with_name("language_torch_lstm.py"), f"--seed={seed}"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def race(seeds: int) -> None:
    """Each side runs the quickest recipe that was found to end at the goal."""
    for seed in range(seeds):
        times = []
        for name, run in ("chares", ours), ("PyTorch", pytorch):
            began = time.perf_counter()
            found = run(seed)
            times.append((found["seconds"], time.perf_counter() - began))
            verdict = "reached" if found["perplexity"] <= GOAL else "MISSED"
            print(
                f"seed {seed}, {name}: {verdict} {GOAL} with {found['perplexity']:.1f}; "
                f"training {times[-1][0]:.1f} s, whole job {times[-1][1]:.1f} s"
            )
        training, whole = (theirs / own for own, theirs in zip(*times, strict=True))
        print(f"seed {seed}: training {training:.2f}×, whole job {whole:.2f}×", flush=True)


def quality() -> None:
    began = time.perf_counter()
    reports = train_spec(LONG)
    seconds, curve = time.perf_counter() - began, reports["lstm"]["curve"]
    print(f"training {curve[-1]['seconds']:.0f} s, whole job {seconds:.0f} s")
    print("development perplexity by epoch:", *(f"{each['dev']:.1f}" for each in curve))
    for name, report in reports.items():
        dev, test = (report[part][0]["perplexity"] for part in ("dev", "test"))
        print(f"{name}: development {dev:.1f}, test {test:.1f}; {report['summary']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["race", "quality"])
    parser.add_argument("--seeds", type=int, default=3, help="for the race")
    options = parser.parse_args()
    if options.only != "quality":
        race(options.seeds)
    if options.only != "race":
        quality()


if __name__ == "__main__":
    main()
