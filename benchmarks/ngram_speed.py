"""A 5-gram of Wikipedia beside KenLM, from the text to a model, and from a file to its scores.

Every time is that of a whole command. Memory is the most that all of a command's processes have
resident together, with the pages of mapped files.
"""

import argparse
import contextlib
import gzip
import os
import re
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from harness import CHARES, data_file

from chares.learners import load

HELD_OUT, COPIES = 10_000, 10
TRAIN = [*CHARES, "ngram", "train", "-o", "5", "-S", "1G"]


def run(command, source=os.devnull, output="output", one_core=False, watch=False):
    """Returns a command's seconds and, if it is watched, its megabytes."""
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] * one_core
    os.sync()
    with open(source) as given, open(output, "w") as printed, open("log", "w") as log:
        start, peak = time.perf_counter(), 0
        job = psutil.Popen([*pinned, *map(str, command)], stdin=given, stdout=printed, stderr=log)
        while watch and job.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = job, *job.children(recursive=True)
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        if job.wait():
            raise SystemExit(Path("log").read_text())
    return time.perf_counter() - start, peak / 1e6


def megabytes(name):
    return Path(name).stat().st_size / 1e6


def our_perplexity(model):
    run([*CHARES, "ngram", "score", model, "held-out"])
    logs, tokens, *_ = np.loadtxt("output").sum(axis=0)
    return 10 ** (-logs / tokens)


def their_perplexity(programs, model):
    run([programs / "query", "-v", "summary", model], "held-out")
    return float(re.search(r"including OOVs:\s+(\S+)", Path("output").read_text())[1])


def train_ours(name, *flags, text="train", runs=1):
    command = [*TRAIN, "--text", text, "--model", name, *flags]
    found = []
    for _ in range(runs):
        Path(name).unlink(missing_ok=True)
        found.append(run(command, watch=True))
    seconds, peak = statistics.median(x for x, _ in found), max(y for _, y in found)
    summary = Path("output").read_text().splitlines()[0]
    print(f"chares {' '.join(flags)}: {seconds:.1f} s, {peak:.0f} MB of memory, ", end="")
    print(f"a file of {megabytes(name):.1f} MB, perplexity {our_perplexity(name):.4f}; {summary}")
    return seconds


def train_theirs(programs, name, *flags):
    arguments = "-o", 5, "-S", "1G", "-T", ".", "--text", "train", "--arpa", f"{name}.arpa"
    first, peak = run([programs / "lmplz", *arguments, *flags], watch=True)
    second, later_peak = run([programs / "build_binary", f"{name}.arpa", name], watch=True)
    print(f"KenLM {' '.join(flags)}: {first:.1f} + {second:.1f} s, ", end="")
    print(f"{max(peak, later_peak):.0f} MB of memory, a file of {megabytes(name):.1f} MB, ", end="")
    print(f"perplexity {their_perplexity(programs, name):.4f}")
    return first + second


def compare_training(programs, runs):
    for name, flags in {"": (), "-pruned": ("--prune", "0", "0", "1")}.items():
        ours = train_ours(f"ours{name}", *flags, runs=runs)
        if programs:
            print(f"  {train_theirs(programs, f'theirs{name}', *flags) / ours:.1f} times as fast")
    train_ours("ours-quantised", "--quantise")
    train_ours("ours", "--arpa", "ours.arpa")
    if programs:
        print(f"KenLM on our ARPA file: perplexity {their_perplexity(programs, 'ours.arpa'):.4f}")
        flags = "-q", 8, "-b", 8, "-a", 22, "-S", "1G", "-T", "trie-"
        seconds, _ = run([programs / "build_binary", *flags, "trie", "theirs.arpa", "trie"])
        print(
            f"KenLM's quantised trie: {seconds:.1f} s from ARPA, {megabytes('trie'):.1f} MB, ",
            end="",
        )
        print(f"perplexity {their_perplexity(programs, 'trie'):.4f}")


def compare_scoring(programs):
    commands = {x: [*CHARES, "ngram", "score", x] for x in ("ours", "ours-quantised")}
    if programs:
        commands |= {x: [programs / "query", "-v", "sentence", x] for x in ("theirs", "trie")}
    times = {name: [] for name in commands}
    for _ in range(7):
        for name, command in commands.items():
            times[name].append(run(command, "test", one_core=True)[0])
    for name, each in times.items():
        print(f"Scoring a file on one core, {name}: {statistics.median(each):.2f} s")


def compare_calls(lines):
    import kenlm

    models = {"chares": load("ours"), "KenLM": kenlm.Model("theirs")}
    for length in 10, 1000:
        sentences = [" ".join(line.split()[:length]) for line in lines]
        times = {name: [] for name in models}
        for _ in range(7):
            for name, model in models.items():
                start = time.perf_counter()
                for sentence in sentences:
                    model.score(sentence)
                times[name].append((time.perf_counter() - start) / len(sentences) * 1e6)
        words = statistics.mean(len(each.split()) for each in sentences)
        medians = (f"{name} {statistics.median(each):.2f} µs" for name, each in times.items())
        print(f"A sentence of {words:.0f} words from Python: {', '.join(medians)}")


def train_tenfold(lines):
    """Each copy spells in its own way the words that the text has fewer than 100 times."""
    counts = Counter(word for line in lines for word in line.split())
    marked = {word: word + "\0" * (count < 100) for word, count in counts.items()}
    text = "".join(" ".join(map(marked.get, line.split())) + "\n" for line in lines)
    with open("tenfold", "w") as file:
        file.writelines(text.replace("\0", "_" * bool(x) + str(x or "")) for x in range(COPIES))
    print("Ten copies, each with rare words of its own:")
    train_ours("ours-tenfold", text="tenfold")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kenlm", type=Path, help="the folder with lmplz, build_binary and query")
    parser.add_argument("--runs", type=int, default=3, help="of chares's training")
    options = parser.parse_args()
    programs = options.kenlm and options.kenlm.absolute()
    with gzip.open(data_file("text/enwiki-17m.txt.gz"), "rt") as file:
        lines = file.readlines()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("train").write_text("".join(lines[:-HELD_OUT]))
        Path("held-out").write_text(held_out := "".join(lines[-HELD_OUT:]))
        Path("test").write_text(5 * held_out)
        compare_training(programs, options.runs)
        compare_scoring(programs)
        if programs:
            compare_calls(lines[-HELD_OUT:])
        train_tenfold(lines[:-HELD_OUT])


if __name__ == "__main__":
    main()
