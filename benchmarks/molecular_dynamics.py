"""Times the molecular dynamics example on 2 ranks, beside Charm4py: molecular_dynamics.py [RUNS]"""

import os
import sys
from pathlib import Path
from statistics import median

from actor_programs import CHARMRUN, MPIEXEC, figures_of

PROGRAMS = Path(__file__).parent / "dynamics"
STEPS = 200
COMMANDS = {
    "chares": [*MPIEXEC, "with_chares.py", str(STEPS)],
    "Charm4py, with sections": [*CHARMRUN, "with_charm4py.py", str(STEPS), "sections"],
    "Charm4py, with a call for each pair": [*CHARMRUN, "with_charm4py.py", str(STEPS), "calls"],
}


def main() -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).absolute().parents[1] / "docs" / "examples")
    count = int(sys.argv[1]) if sys.argv[1:] else 5
    runs = [{name: figures_of(x, PROGRAMS) for name, x in COMMANDS.items()} for _ in range(count)]
    if len({figures["atoms"] for run in runs for figures in run.values()}) > 1:
        sys.exit("the programs ended with different atoms")
    print("| | A step, ms | Its time over ours | Worst to best |")
    print("|---|---|---|---|")
    for name in COMMANDS:
        step = 1e3 * median(run[name]["seconds"] for run in runs) / STEPS
        ratios = [run[name]["seconds"] / run["chares"]["seconds"] for run in runs]
        spread = f"{min(ratios):.1f}× to {max(ratios):.1f}×"
        print(f"| {name} | {step:.1f} | {median(ratios):.1f}× | {spread} |")


if __name__ == "__main__":
    main()
