"""Lists all that a learned part is made from, which saving its model must not replace."""

from collections.abc import Iterator
from pathlib import Path

from chares.learners.data.source import Input
from chares.learners.spec.fingerprint import reach
from chares.learners.spec.recipe import Recipe


def inputs_of(recipe: Recipe) -> Iterator[Input | Path]:
    """Yields its spec, its data and its features' files, and those of the parts that it needs."""
    recipes = [recipe]
    for each in recipes:
        yield each.key.file
        yield from each.inputs()
        yield from reach(each.code()).files
        for part in (*each.upstream(), *each.partners()):
            if hasattr(part, "_recipe") and all(part._key != seen.key for seen in recipes):
                recipes.append(part._recipe)
