"""LIBLINEAR's two builds, and a judge of any model in its format."""

import importlib
import importlib.util
import sys
import time
from pathlib import Path

import numpy as np
from liblinear import liblinearutil as official

# It has the official package's name, so `make bench` installs it apart.
MULTICORE = Path(sys.prefix, "multicore", "liblinear", "__init__.py")


def multicore():
    if "multicore" not in sys.modules:
        spec = importlib.util.spec_from_file_location("multicore", MULTICORE)
        sys.modules["multicore"] = importlib.util.module_from_spec(spec)
    return importlib.import_module("multicore.liblinearutil")


def solve(build, problem, flags: str) -> tuple:
    """Returns the seconds spent in the solver alone, and the model."""
    parameter = build.parameter(f"-q {flags}")
    began = time.perf_counter()
    model = build.train(problem, parameter)
    seconds = time.perf_counter() - began
    time.sleep(0.3)  # This waits until its threads stop spinning.
    return seconds, model


def objective_in(path: Path, rows, labels) -> float:
    return objective(official.load_model(str(path)), rows, labels)


def objective(model, rows, labels) -> float:
    """Returns the primal objective at default settings with no bias, summed over the classes."""
    solver = model.param.solver_type
    columns = 1 if model.nr_class == 2 and solver != 4 else model.nr_class
    weights = np.ctypeslib.as_array(model.w, (model.nr_feature, columns))
    scores = rows[:, : model.nr_feature] @ weights
    penalty = np.abs(weights).sum() if solver in (5, 6) else (weights**2).sum() / 2
    if solver == 21:
        return penalty - len(labels) * model.rho / 2 + np.maximum(0, model.rho - scores).sum()
    if solver > 10:
        excess = np.maximum(np.abs(scores[:, 0] - labels) - 0.1, 0)
        return penalty + (excess if solver == 13 else excess**2).sum()
    is_own = labels[:, None] == np.array(model.get_labels()[:columns])
    if solver == 4:
        return penalty + ((scores + ~is_own).max(axis=1) - scores[is_own]).sum()
    margins = np.where(is_own, scores, -scores)
    if solver in (0, 6, 7):
        return penalty + np.logaddexp(0, -margins).sum()
    return penalty + (np.maximum(0, 1 - margins) ** (1 if solver == 3 else 2)).sum()
