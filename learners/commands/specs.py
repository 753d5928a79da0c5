"""What the commands share: importing a spec, choosing from it, and going parallel."""

import argparse
import contextlib
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import chares
from chares.learners.data.source import Source
from chares.learners.spec.classifier import Classifier
from chares.learners.spec.importing import Import, import_spec
from chares.learners.spec.recipe import Recipe

# Below this much input, starting MPI costs more than it saves.
_SMALL_BYTES = 4 << 20


@dataclass(frozen=True)
class Spec:
    directory: Path
    classifiers: dict[str, Classifier]

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {name: classifier._recipe for name, classifier in self.classifiers.items()}

    def only(self, model: Path | None) -> tuple[Classifier, Recipe, Path]:
        """The one classifier chosen, loaded from the `model` file or else as last trained."""
        if len(self.classifiers) > 1:
            raise chares.InputError(f"choose one of {', '.join(self.classifiers)} with --name")
        [classifier] = self.classifiers.values()
        model = model or classifier._built_model()
        return classifier.load(model), classifier._recipe, model


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):
            message += "; global flags, such as -n and --fresh, come before the command"
        super().error(message)


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"chares {command}", description=description)
    parser.add_argument("spec", type=Path, metavar="SPEC.py")
    parser.add_argument("--name", help="one classifier of the spec, where it has several")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")
    return parser


def load_spec(path: Path, name: str | None) -> Spec:
    with prints_aside():
        module = import_spec(path, course := Import())
    if course.halted_at and chares.rank() == 0:
        skipped = "train() and the lines after it are skipped when a spec is imported"
        print(f"{path.name}, line {course.halted_at}: {skipped}", file=sys.stderr)
    found = {id(value): value for value in vars(module).values()}.values()
    classifiers: dict[str, Classifier] = {}
    for value in found:
        # A list or a dict of classifiers counts, so that a spec can declare them in a loop.
        several = value.values() if isinstance(value, dict) else value
        for each in several if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(each, Classifier) and classifiers.setdefault(each.name, each) is not each:
                raise chares.InputError(f"{path} has two classifiers named {each.name}; pass name=")
    if not classifiers:
        raise chares.InputError(
            f"{path} declares nothing; write `name = learn(…)` at its top level"
        )
    if name is not None:
        if name not in classifiers:
            raise chares.InputError(f"{path} has no {name}, only {', '.join(classifiers)}")
        classifiers = {name: classifiers[name]}
    # Where each will look for its model: an imported classifier belongs to its own spec.
    homes = {each: chares.directory(value._file) for each, value in classifiers.items()}
    own = chares.directory(path)
    directory = own if own in homes.values() else next(iter(homes.values()))
    return Spec(directory, {each: classifiers[each] for each in homes if homes[each] == directory})


def launch_for(sources: Iterable[Source | None], directory: Path, *, resumable: bool) -> None:
    """Without `-n`, takes the usable cores, unless the input is small."""
    given = [source for source in sources if source]
    ranks = 1 if sum(source.size() for source in given) < _SMALL_BYTES else None
    resumable &= all(source.can_be_reread() for source in given)
    chares.launch(ranks, directory=directory, resumable=resumable)


def prints_aside() -> contextlib.AbstractContextManager[object]:
    """Standard output is for results, so what the spec's own code prints goes to standard error."""
    return contextlib.redirect_stdout(sys.stderr)


def show(as_json: bool, figures: object, text: str) -> None:
    if chares.rank() == 0:
        print(json.dumps(figures, indent=2) if as_json else text)
