"""What the SVM benchmarks share: running a spec as a user would, and judging a model's weights."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from liblinear import liblinear, liblinearutil
from safetensors.numpy import load_file

SOLVERS = {"squared_hinge": 1, "hinge": 3}


def data_file(name: str) -> Path:
    if "CHARES_DATA" not in os.environ:
        sys.exit(f"set CHARES_DATA to a folder that holds {name}")
    return Path(os.environ["CHARES_DATA"], name).absolute()


def train(folder: Path, data: Path, arguments: str, ranks: int = 2) -> dict:
    """Trains `learn(data=read.libsvm(data), <arguments>)` from scratch, and returns its report."""
    spec = folder / "spec.py"
    spec.write_text(
        "from chares.learners import *\n"
        f"model = learn(data=read.libsvm({str(data)!r}), {arguments})\n"
    )
    # The blocks and the lexicon are kept from run to run: only the solver is being timed.
    for trained in folder.glob(".chares/spec/cache/model/train-*/result.json"):
        trained.unlink()
    command = [sys.executable, "-P", "-m", "chares", "-n", str(ranks), "train", spec, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)["model"]


def our_objective(report: dict, rows, labels, loss: str) -> float:
    """Worked out again from the model file, so that it does not rest on the solver's own word."""
    arrays = load_file(report["model"])
    keys = arrays["key_bytes"].reshape(len(arrays["weights"]), -1)
    columns = [int(key[-10:].tobytes()) - 1 for key in keys]
    weights = np.zeros((rows.shape[1], arrays["weights"].shape[1]))
    weights[columns] = arrays["weights"]
    classes = np.unique(labels)
    return objective(weights, classes[-weights.shape[1] :], rows, labels, loss)


def peer(problem, rows, labels, loss: str, flags: str) -> tuple[float, float]:
    """LIBLINEAR's seconds in the solver alone, and its objective."""
    parameter = liblinear.parameter(f"-s {SOLVERS[loss]} -c 1 -q {flags}")
    began = time.perf_counter()
    model = liblinearutil.train(problem, parameter)
    seconds = time.perf_counter() - began
    classes = np.array(model.get_labels())
    classes = classes[:1] if len(classes) == 2 else classes
    weights = np.ctypeslib.as_array(model.w, (rows.shape[1], len(classes)))
    return seconds, objective(weights, classes, rows, labels, loss)


def objective(weights, classes, rows, labels, loss: str) -> float:
    """The primal objective at C = 1 with no bias, summed over the classes."""
    signs = np.where(labels[:, None] == classes, 1, -1)
    slack = np.maximum(0, 1 - signs * (rows @ weights))
    return float((weights**2).sum() / 2 + (slack if loss == "hinge" else slack**2).sum())
