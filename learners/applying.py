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
from chares.learners.answering import Answered
from chares.learners.crew import Crew
from chares.learners.data.source import Source
from chares.learners.hand import working_on
from chares.learners.metrics.scoring import Figures
from chares.learners.spec.recipe import ClassifierRecipe

_NAME = "applied"


def evaluate(recipe: ClassifierRecipe, model: Path, source: Source, directory: Path) -> Figures:
    class Evaluator(chares.Chare):
        async def main(self) -> Figures:
            with _tasks(recipe, model, source, directory) as tasks:
                parts = await Crew().share_out("score_pieces", tasks, "evaluate")
            if not any(parts):
                raise chares.InputError(f"{source} has no examples")
            return recipe.marking.figures(parts)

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
            with _tasks(recipe, model, source, directory) as tasks:
                await Crew().share_out(
                    "apply", tasks, consume=lambda number, found: emit(tasks[number][-1], found)
                )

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
    # Other hosts cannot see this one's temporary folder; one rank may not be able to write here.
    shared = chares.rank_count() > 1
    if shared:
        directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="spool-", dir=directory if shared else None) as spool:
        batches = filter(None, recipe.batches(source.split(Path(spool))))
        yield [(_NAME, str(model.absolute()), {}, pieces) for pieces in batches]
