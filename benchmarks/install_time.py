"""How long pip takes to install a commit, and again after one header has changed: [COMMIT ...]

The dependencies are left out, since their time is the network's.
"""

import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def seconds(folder: Path) -> float:
    began = time.perf_counter()
    pip = [folder / "env/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-deps", folder / "source"], check=True)
    return time.perf_counter() - began


def main(commits: list[str]) -> None:
    print(f"On {len(os.sched_getaffinity(0))} cores\n")
    print("| Commit | First install, s | After an edit to Leabra's kernels, s |\n|---|---|---|")
    for commit in commits:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            archive = ["git", "-C", ROOT, "archive", "--prefix=source/", commit]
            subprocess.run(
                ["tar", "-xC", folder], input=subprocess.check_output(archive), check=True
            )
            venv.create(folder / "env", with_pip=True)
            first = seconds(folder)
            with (folder / "source/native/leabra/firing.h").open("a") as header:
                header.write("/* An edit. */\n")
            print(f"| {commit} | {first:.1f} | {seconds(folder):.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["HEAD"])
