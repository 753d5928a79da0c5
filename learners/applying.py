"""Runs a trained model over a source, for `chares eval` and `chares predict`.

These jobs keep nothing and take no lock, so they can run while the spec is being trained again.
"""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chares
from chares.learners.crew import Crew, working_on
from chares.learners.data.source import Source
from chares.learners.metrics.scoring import Figures, figures_of
from chares.learners.spec.recipe import ClassifierRecipe
from chares.native.arrays import Floats

_NAME = "applied"


def evaluate(recipe: ClassifierRecipe, model: Path, source: Source, directory: Path) -> Figures:
    class Evaluator(chares.Chare):
        async def main(self) -> Figures:
            with _tasks(model, source, directory) as tasks:
                parts = await Crew().share_out("score_piece", tasks, "evaluate")
            if not any(parts):
                raise chares.InputError(f"{source} has no examples")
            return figures_of(parts)

    scores: Figures = _run(Evaluator, recipe, source, directory)
    return scores


def predict(
    recipe: ClassifierRecipe,
    model: Path,
    source: Source,
    directory: Path,
    emit: Callable[[Any, Floats], None],
) -> None:
    """Calls `emit` on rank 0 with each piece and its scores, in order."""

    class Predictor(chares.Chare):
        async def main(self) -> None:
            with _tasks(model, source, directory) as tasks:
                await Crew().share_out(
                    "apply",
                    tasks,
                    consume=lambda number, scores: emit(tasks[number][2], scores),
                )

    _run(Predictor, recipe, source, directory)


def _run(
    main: type[chares.Chare], recipe: ClassifierRecipe, source: Source, directory: Path
) -> Any:
    with working_on({_NAME: dataclasses.replace(recipe, test=source)}):
        return chares.run(main, directory=directory, resumable=False)


@contextmanager
def _tasks(model: Path, source: Source, directory: Path) -> Iterator[list[tuple[str, str, Any]]]:
    # Other hosts cannot see this one's temporary folder; one rank may not be able to write here.
    shared = chares.rank_count() > 1
    if shared:
        directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="spool-", dir=directory if shared else None) as spool:
        yield [(str(model.absolute()), _NAME, piece) for piece in source.split(Path(spool))]
