"""`chares text train` on up to 30 copies of IMDB, each with rare words of its own: [COPIES]

It measures time and memory on 2 ranks. It then trains the largest again on 1 rank, on 3, and with a
rank killed in each stage, and compares the models' bytes.
"""

import glob
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from harness import CHARES, watch
from text_speed import lines_of

COMMON_WORDS = 10_000
STAGES = "block-1", "ids-1", "fold-0-shard-1-of-*", "checkpoints/[0-9]*"


def marked_text() -> bytes:
    """Returns IMDB's training set with a zero byte after each rare word."""
    parts = re.split(rb"([A-Za-z]+)", b"".join(lines_of("imdb", "train")))
    common = {word for word, _ in Counter(map(bytes.lower, parts[1::2])).most_common(COMMON_WORDS)}
    parts[1::2] = (each if each.lower() in common else each + b"\0" for each in parts[1::2])
    return b"".join(parts)


def train(folder: Path, ranks: int, kills: tuple[str, ...] = ()) -> tuple[float, str, str]:
    """Returns the seconds, any process's most private and total memory, and the model's digest.

    A rank is killed as soon as a file like each of `kills` is there.
    """
    flags = ["-n", str(ranks), *(["--checkpoint-every", "1"] if kills else [])]
    command, waiting = [*CHARES, *flags, "text", "train", "train.tsv", "model"], list(kills)
    began, most, total = time.perf_counter(), 0, 0
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        for pid, private in watch(job):
            try:
                most, total = max(most, private), max(total, psutil.Process(pid).memory_info().rss)
                is_rank = private > 30e6 and not psutil.Process(pid).children()
            except psutil.NoSuchProcess:
                continue
            if (
                waiting
                and is_rank
                and glob.glob(f"{folder}/.chares/**/{waiting[0]}", recursive=True)
            ):
                os.kill(pid, signal.SIGKILL)
                waiting.pop(0)
                time.sleep(3)
    if job.returncode or waiting:
        sys.exit(f"{(folder / 'log').read_text()}\nkills not made: {waiting}")
    seconds = time.perf_counter() - began
    memory = f"{most / 1e6:.0f} | {total / 1e6:.0f}"
    return seconds, memory, hashlib.sha256((folder / "model").read_bytes()).hexdigest()[:12]


def main(copies: int) -> None:
    text = marked_text()
    print("| Copies | MB | Ranks | Seconds | For 100 MB | Private MB | With mapped | Model |")
    print("|---" * 8 + "|")
    runs = [(max(copies // 10, 1), 2, ()), (max(copies // 3, 1), 2, ())]
    runs += [(copies, 2, ()), (copies, 1, ()), (copies, 3, ()), (copies, 2, STAGES)]
    with tempfile.TemporaryDirectory() as name:
        data, written = Path(name, "train.tsv"), 0
        for count, ranks, kills in runs:
            with data.open("ab") as file:
                file.writelines(text.replace(b"\0", b"%d" % at) for at in range(written, count))
            written, size = count, data.stat().st_size / 1e6
            seconds, memory, digest = train(Path(name), ranks, kills)
            cells = count, f"{size:.0f}", f"{ranks}, with {len(kills)} kills" if kills else ranks
            cells += f"{seconds:.1f}", f"{100 * seconds / size:.1f}", memory, digest
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
