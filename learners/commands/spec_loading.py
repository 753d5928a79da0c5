"""Imports the spec that a command names, and finds its learned parts."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import chares
from chares.learners.commands.flags import Parser, add_decoding
from chares.learners.console import stdout_to_stderr
from chares.learners.data import model_file
from chares.learners.engine.part import AnyPart, Part, built_model, recipes_of, topmost
from chares.learners.engine.recipe import AnyRecipe
from chares.learners.engine.spec_import import SpecImport, import_spec


@dataclass(frozen=True)
class Spec:
    directory: Path
    parts: dict[str, AnyPart]
    names: frozenset[str] = frozenset()  # These are all its parts, if its import ran to the end.

    @property
    def recipes(self) -> dict[str, AnyRecipe]:
        return recipes_of(self.parts.values())

    def load_part(self, model: Path | None) -> AnyPart:
        """Loads the one topmost part, from the `model` file or else as it was last trained."""
        tops = topmost(self.parts.values())
        if len(tops) != 1:
            raise chares.InputError(f"choose one of {', '.join(self.parts)} with --name")
        [part] = tops
        model = model or built_model(part)
        with stdout_to_stderr():
            return part.load(model)


def parser_for(
    command: str, description: str, takes_model: bool = False
) -> argparse.ArgumentParser:
    parser = Parser(prog=f"chares {command}", description=description)
    parser.add_argument("spec", type=Path, metavar="SPEC.py|MODEL" if takes_model else "SPEC.py")
    parser.add_argument("--name", help="one learned part of the spec, where it has several")
    parser.add_json()
    return parser


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of the commands that apply a trained part to DATA."""
    parser.add_argument("--model", type=Path, help="a saved model, in place of the last trained")
    parser.add_argument("--sheet", metavar="NAME", help="of DATA, if that is a workbook")
    add_decoding(parser, "of DATA; default: that of test=, or else of data=")


def part_to_apply(options: argparse.Namespace) -> tuple[AnyPart, Path]:
    """Returns the trained part that `eval` or `predict` names, and the directory to work near."""
    path = options.spec
    if path.suffix == ".py" or not path.is_file():
        spec = load_spec(path, options.name)
        return spec.load_part(options.model), spec.directory
    if not model_file.is_model(path):
        raise chares.InputError(f"{path}: expected a model or a spec ending in .py, and then DATA")
    if options.model or options.name:
        raise chares.InputError(f"{path} is a model, and --model and --name go with a spec")
    from chares.learners.loading import part_for

    return part_for(path, options.data or "-"), Path.cwd()


def load_spec(path: Path, name: str | None) -> Spec:
    importing = SpecImport()
    with stdout_to_stderr():
        module = import_spec(path, importing)
    if importing.halted_at and chares.rank() == 0:
        skipped = "train() and the lines after it are skipped when a spec is imported"
        print(f"{path.name}, line {importing.halted_at}: {skipped}", file=sys.stderr)
    parts = _parts_in(module, path)
    if name is not None:
        if name not in parts:
            raise chares.InputError(f"{path} has no {name}, only {', '.join(parts)}")
        parts = {name: parts[name]}
    # A part that was imported from another spec keeps its model in that spec's directory.
    homes = {each: chares.directory(part.recipe.origin.file) for each, part in parts.items()}
    directory = chares.directory(path)
    if directory not in homes.values():
        directory = next(iter(homes.values()))
    chosen = {each: part for each, part in parts.items() if homes[each] == directory}
    if importing.halted_at:
        return Spec(directory, chosen)
    return Spec(directory, chosen, frozenset(each.name for each in importing.declared))


def _parts_in(module: ModuleType, path: Path) -> dict[str, AnyPart]:
    """Looks in lists and dicts too, so that a spec can declare its parts in a loop."""
    values: list[object] = []
    for value in vars(module).values():
        if isinstance(value, dict):
            values += value.values()
        else:
            values += value if isinstance(value, list | tuple) else [value]
    parts: dict[str, AnyPart] = {}
    for each in values:
        if isinstance(each, Part) and parts.setdefault(each.name, each) is not each:
            raise chares.InputError(f"{path} has two learned parts named {each.name}; pass name=")
    if not parts:
        raise chares.InputError(
            f"{path} declares nothing; write `name = learn(…)` at its top level"
        )
    return parts
