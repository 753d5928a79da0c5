"""Times calls on 2 ranks, beside Charm4py and a bare MPI loop: actor_speed.py [RUNS]"""

import sys
from pathlib import Path
from statistics import median

from actor_programs import CHARMRUN, MPIEXEC, figures_of

PROGRAMS = Path(__file__).parent / "actors"
COMMANDS = {
    "bare": [*MPIEXEC, "with_bare_mpi.py"],
    "peer": [*CHARMRUN, "with_charm4py.py"],
    "ours": [*MPIEXEC, "with_chares.py"],
}
ROWS = {
    "reply": ("A call with a reply, µs", 1e6),
    "one-way": ("A one-way call, µs", 1e6),
    "empty": ("A one-way call with no arguments, µs", 1e6),
    "indexed": ("A one-way call to `grid[i, j]`, with a tuple and a 20 × 3 array, µs", 1e6),
    "local": ("A call on one rank, µs", 1e6),
    "array": ("A 64 MiB array there and back, ms", 1e3),
    "allreduce": ("`allreduce` of 24 MB, ms", 1e3),
    "reduce": ("Broadcast and reduce over 1,000 elements, ms", 1e3),
    "create": ("Creating 100,000 elements and hearing from all, ms", 1e3),
    "memory": ("Their memory, MiB", 1),
}
COMPARISONS = [
    ("reply", "bare", "reply", "A call with a reply, over the bare loop's"),
    ("indexed", "ours", "empty", "The call with a tuple and an array, over an empty one"),
    ("allreduce", "bare", "allreduce", "`allreduce`, over MPI's `Allreduce`"),
]


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 7
    runs = [{name: figures_of(x, PROGRAMS) for name, x in COMMANDS.items()} for _ in range(count)]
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
    for key, other, other_key, comparison in COMPARISONS:
        ratio = median(run["ours"][key] / run[other][other_key] for run in runs)
        print(f"\n{comparison}: {ratio:.2f}×")


if __name__ == "__main__":
    main()
