"""Finds the models that a build has made, for the parts that are built on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.learners.classifier.held_out import HeldOut
from chares.learners.classifier.predictor import Predictor
from chares.learners.data import model_file
from chares.learners.engine.recipe import Recipe
from chares.learners.engine.stages import Built
from chares.learners.features.upstream import Models


@dataclass(frozen=True)
class Shelf:
    recipes: Mapping[str, Recipe]
    built: Mapping[str, Built]

    def models(self, parts: Iterable[Any], out_of_fold: bool = False) -> Models:
        """A part that this build does not make is taken as it stands."""
        made = {self.recipes[name].key: each for name, each in self.built.items()}
        return {
            part.identity: self._open(part, made[part.identity], out_of_fold)
            if part.identity in made
            else part.trained()
            for part in parts
        }

    def _open(self, part: Any, built: Built, out_of_fold: bool) -> Any:
        stored = model_file.read(Path(built.model))
        if not (out_of_fold and built.held_out):
            return part.revive(stored)
        upstream = self.models(part.recipe.upstream(), out_of_fold)
        held_out = HeldOut.open(Path(built.held_out), part.recipe, self.recipes)
        return Predictor(part.recipe, stored, upstream, held_out)
