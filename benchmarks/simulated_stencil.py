"""Compares the stencil's predicted and real times on 2 ranks: simulated_stencil.py [RUNS]"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import network
from harness import chares

STENCIL = Path(__file__).parents[1] / "docs/examples/stencil.py"


def seconds(program: Path, steps: int, *flags: str) -> tuple[float, str]:
    """Returns the seconds from the job's start to its end, and what it printed."""
    with tempfile.TemporaryDirectory() as folder:
        printed = chares("-n", 2, "--dir", folder, *flags, "run", program, steps).stdout
        [journal] = Path(folder).rglob("metrics.jsonl")
        first, *_, last = map(json.loads, journal.read_text().splitlines())
    return last["time"] - first["time"], printed


def main() -> None:
    runs, model = int(sys.argv[1]) if sys.argv[1:] else 5, network.model_of(network.measure())
    print(f"--network {model}\n\n| A tile's side | Real, s | Predicted, s | Error | Range |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for side, steps in ((16, 2000), (64, 2000), (256, 1000)):
            program = Path(folder, "stencil.py")
            program.write_text(STENCIL.read_text().replace("SIDE = 4, 64", f"SIDE = 4, {side}"))
            pairs = [
                (seconds(program, steps), seconds(program, steps, "--network", model))
                for _ in range(runs)
            ]
            assert all(real[1] == predicted[1] for real, predicted in pairs)
            errors = [predicted / real - 1 for (real, _), (predicted, _) in pairs]
            real, predicted = (median(pair[at][0] for pair in pairs) for at in range(2))
            spread = f"{min(errors):+.0%} to {max(errors):+.0%}"
            error = predicted / real - 1
            print(f"| {side} | {real:.2f} | {predicted:.2f} | {error:+.0%} | {spread} |")


if __name__ == "__main__":
    main()
