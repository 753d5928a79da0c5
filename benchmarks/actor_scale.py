"""Times balancing, a million chares, and more ranks than cores: actor_scale.py [RUNS]"""

import sys
import tempfile
from statistics import median

from actor_speed import measure


def medians(count: int, ranks: int, *program: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        chares = [sys.executable, "-P", "-m", "chares", "-n", str(ranks), "--dir", folder]
        runs = [measure([*chares, "run", *program]) for _ in range(count)]
    return {key: median(run[key] for run in runs) for key in runs[0]}


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 5
    skewed = medians(count, 2, "skewed.py")
    before, after = (skewed[key] / skewed["ideal"] for key in ("before", "after"))
    print(
        f"Skewed: a step takes {before:.2f}× the ideal time, and {after:.2f}× after a balance "
        f"that moves {skewed['moved']:.0f} chares in {skewed['balance'] * 1e3:.0f} ms.\n"
    )

    print("| Chares | Create, µs | Reduce, µs | Balance, µs | Checkpoint, µs | Bytes |")
    print("|---|---|---|---|---|---|")
    for size in (10_000, 100_000, 1_000_000):
        many = medians(count, 2, "many.py", str(size))
        cells = [f"{many[key] / size * 1e6:.2f}" for key in ("create", "reduce", "balance", "save")]
        print(f"| {size:,} | {' | '.join(cells)} | {many['memory'] / size:.0f} |")

    crowded = medians(1, 8, "crowded.py")
    print(
        f"\n8 ranks: {crowded['slowest']:,} to {crowded['fastest']:,} reductions in each second; "
        f"while idle, the busiest uses {crowded['idle']:.1%} of a core."
    )


if __name__ == "__main__":
    main()
