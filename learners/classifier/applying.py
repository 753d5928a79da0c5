"""Runs a trained model over a source, for `chares eval` and `chares predict`.

These jobs keep nothing and take no lock, so they can run while the spec is being trained again.
"""

import dataclasses
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import chares
from chares.learners.classifier import image_input
from chares.learners.classifier.answering import Answered
from chares.learners.classifier.recipe import ClassifierRecipe
from chares.learners.data.source import Source
from chares.learners.engine.hand import working_on
from chares.learners.engine.task_pool import TaskPool
from chares.learners.metrics.scoring import Figures

_NAME = "applied"


def workplace(directory: Path) -> Path:
    """Where a job makes its passing folders: the run's directory or else the nearest above it that
    exists, which other hosts can see; failing that, this host's temporary folder."""
    nearest = next(each for each in (directory, *directory.parents) if os.path.isdir(each))
    return nearest if os.access(nearest, os.W_OK) else Path(tempfile.gettempdir())


def evaluate(recipe: ClassifierRecipe, model: Path, source: Source, directory: Path) -> Figures:
    if recipe.scoring.custom:
        recipe.scoring.custom.check_what_it_is_given()

    class Evaluator(chares.Chare):
        async def main(self) -> Figures:
            with _tasks(recipe, model, source, directory) as tasks:
                parts = await TaskPool().share_out("score_pieces", tasks, "evaluate")
            if not any(parts):
                raise chares.InputError(f"{source} has no examples")
            return recipe.scoring.figures(parts)

    scores: Figures = _run(Evaluator, recipe, source, directory)
    return scores


def predict(
    recipe: ClassifierRecipe,
    model: Path,
    source: Source,
    directory: Path,
    emit: Callable[[list[Any], Answered], None],
) -> None:
    """Calls `emit` on rank 0 with each run of pieces and its answers, in order."""

    class Predictor(chares.Chare):
        async def main(self) -> None:
            counts = []

            def consume(number: int, found: Answered) -> None:
                counts.append(len(found.answers))
                emit(tasks[number][-1], found)

            with _tasks(recipe, model, source, directory) as tasks:
                await TaskPool().share_out("apply", tasks, consume=consume)
            if not any(counts):
                raise chares.InputError(f"{source} has no examples")

    _run(Predictor, recipe, source, directory)


def _run(
    main: type[chares.Chare], recipe: ClassifierRecipe, source: Source, directory: Path
) -> Any:
    with working_on({_NAME: dataclasses.replace(recipe, test=source)}):
        return chares.run(main, directory=directory, resumable=False)


@contextmanager
def _tasks(
    recipe: ClassifierRecipe, model: Path, source: Source, directory: Path
) -> Iterator[list[tuple[Any, ...]]]:
    home = directory if chares.rank_count() > 1 else None  # other hosts may have to see it
    with chares.temporary_directory(home) as spool:
        pieces = image_input.as_read_by(model, recipe.data, source).split(spool)
        batches = filter(None, recipe.batches(pieces))
        yield [(_NAME, str(model.absolute()), {}, pieces) for pieces in batches]
