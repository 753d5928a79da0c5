"""How long tiny jobs take from start to finish, beside importing NumPy: [RUNS]"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import CHARES, data_file

SPEC = """
from chares.learners import SVM, learn, read

model = learn(data=read.libsvm("heart_scale"), learner=SVM())
"""
COMMANDS = {
    '`python -c "import numpy"`': [sys.executable, "-c", "import numpy"],
    "`chares linear train heart_scale`": [*CHARES, "linear", "train", "heart_scale"],
    "The same as a spec, on 1 rank": [*CHARES, "--fresh", "train", "spec.py"],
    "The same as a spec, on 2 ranks": [*CHARES, "--fresh", "-n", "2", "train", "spec.py"],
}


def seconds(command: list[str], folder: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - began


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(data_file("libsvm/heart_scale"), folder)
        Path(folder, "spec.py").write_text(SPEC)
        # The first round is left out, since it may write bytecode.
        _, *rounds = ([seconds(x, folder) for x in COMMANDS.values()] for _ in range(runs + 1))
    print("| Command | Milliseconds | Ratio |\n|---|---|---|")
    for at, title in enumerate(COMMANDS):
        taken = statistics.median(each[at] for each in rounds)
        ratio = statistics.median(each[at] / each[0] for each in rounds)
        print(f"| {title} | {1000 * taken:.0f} | {ratio:.1f} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15)
