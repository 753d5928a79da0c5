"""What the commands share: importing a spec, choosing from it, and going parallel."""

import argparse
import contextlib
import json
import sys
import traceback
import types
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import chares
from chares.learners.data.source import Source
from chares.learners.spec.classifier import Classifier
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
    found = {id(value): value for value in vars(_import(path)).values()}.values()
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


def launch_for(sources: Iterable[Source | None]) -> None:
    """Without `-n`, takes the usable cores, unless the input is small."""
    size = sum(source.size() for source in sources if source)
    chares.launch(1 if size < _SMALL_BYTES else None)


def prints_aside() -> contextlib.AbstractContextManager[object]:
    """Standard output is for results, so what the spec's own code prints goes to standard error."""
    return contextlib.redirect_stdout(sys.stderr)


def show(as_json: bool, figures: object, text: str) -> None:
    if chares.rank() == 0:
        print(json.dumps(figures, indent=2) if as_json else text)


def _import(path: Path) -> types.ModuleType:
    """Not through the bytecode cache, which misses an edit made within the same second."""
    if not path.is_file():
        raise chares.InputError(f"{path}: no such file")
    if path.suffix != ".py":
        raise chares.InputError(f"{path}: expected a spec, which is a Python file ending in .py")
    path = path.absolute()
    module = types.ModuleType(f"{path.stem}_spec" if path.stem in sys.modules else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.insert(0, str(path.parent))
    try:
        with prints_aside():
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (TypeError, chares.InputError) as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        if not frames[-1][0].f_globals.get("__name__", "").startswith("chares.learners."):
            raise
        line = [line for frame, line in frames if frame.f_globals is vars(module)][-1]
        raise chares.InputError(f"{path.name}, line {line}: {error}") from None
    return module
