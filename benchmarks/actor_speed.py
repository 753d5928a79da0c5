"""Times calls on 2 ranks, beside Charm4py and a bare MPI loop: actor_speed.py [RUNS]"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from chares.runtime.job.mpi_installation import chosen_mpi

PROGRAMS = Path(__file__).parent / "actors"
MPIEXEC = [chosen_mpi().launcher, "-n", "2", sys.executable]
COMMANDS = {
    "bare": [*MPIEXEC, "with_bare_mpi.py"],
    "peer": [sys.executable, "-m", "charmrun.start", "+p2", "with_charm4py.py"],
    "ours": [*MPIEXEC, "with_chares.py"],
}
ROWS = {
    "reply": ("A call with a reply, µs", 1e6),
    "one-way": ("A one-way call, µs", 1e6),
    "empty": ("A one-way call with no arguments, µs", 1e6),
    "indexed": ("A one-way call to `grid[i, j]`, with a tuple and a 20 × 3 array, µs", 1e6),
    "local": ("A call on one rank, µs", 1e6),
    "array": ("A 64 MiB array there and back, ms", 1e3),
    "reduce": ("Broadcast and reduce over 1,000 elements, ms", 1e3),
    "create": ("Creating 100,000 elements and hearing from all, ms", 1e3),
    "memory": ("Their memory, MiB", 1),
}


def measure(command: list[str]) -> dict[str, float]:
    done = subprocess.run(command, cwd=PROGRAMS, capture_output=True, text=True, timeout=300)
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if not lines:
        sys.exit(done.stdout + done.stderr)
    return json.loads(lines[0])


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 7
    runs = [{name: measure(command) for name, command in COMMANDS.items()} for _ in range(count)]
    print("| | Bare MPI | Charm4py | chares | Ratio | Ratio, worst to best |")
    print("|---|---|---|---|---|---|")
    for key, (title, scale) in ROWS.items():
        bare, peer, ours = (
            median(run[name].get(key, 0) for run in runs) * scale for name in COMMANDS
        )
        ratios = [run["peer"][key] / run["ours"][key] for run in runs]
        floor = f"{bare:.3g}" if bare else ""
        print(
            f"| {title} | {floor} | {peer:.4g} | {ours:.3g} | {peer / ours:.1f}× "
            f"| {min(ratios):.1f}× to {max(ratios):.1f}× |"
        )
    over_bare = median(run["ours"]["reply"] / run["bare"]["reply"] for run in runs)
    over_empty = median(run["ours"]["indexed"] / run["ours"]["empty"] for run in runs)
    print(f"\nA call with a reply takes {over_bare:.2f}× the bare loop's time.")
    print(f"The call with a tuple and an array takes {over_empty:.2f}× an empty one's.")


if __name__ == "__main__":
    main()
