"""Each rank runs this for an estimator. It trains on the matrix that was left in a folder."""

import sys
from pathlib import Path

from chares import learners
from chares.learners import console
from chares.learners.data.indexed import Matrix
from chares.learners.data.store import read_json
from chares.learners.engine import driver


def main(folder: Path) -> None:
    name, kind, settings, epochs, seed = read_json(folder / "request")
    learner = getattr(learners, kind)(**settings)
    data = Matrix(str(folder / "matrix"))
    declared = learners.learn(data=data, learner=learner, calibrate=False, epochs=epochs, seed=seed)
    with console.showing("nothing"):
        driver.build({name: declared.recipe}, folder / "run")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
