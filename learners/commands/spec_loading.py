"""What the commands share: importing a spec, choosing from it, and going parallel."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import chares
from chares.learners.commands.flags import Parser, add_decoding
from chares.learners.console import stdout_to_stderr
from chares.learners.engine.part import AnyPart, Part, built_model, recipes_of, topmost
from chares.learners.engine.recipe import AnyRecipe
from chares.learners.engine.spec_import import SpecImport, import_spec

# Below this much input, starting MPI costs more than it saves.
_SMALL_BYTES = 4 << 20


@dataclass(frozen=True)
class Spec:
    directory: Path
    parts: dict[str, AnyPart]
    names: frozenset[str] = frozenset()  # of all that it declares, if its import ran to the end

    @property
    def recipes(self) -> dict[str, AnyRecipe]:
        return recipes_of(self.parts.values())

    def only(self, model: Path | None) -> AnyPart:
        """The one part chosen, loaded from the `model` file or else as last trained. A part that
        another builds on is chosen only by name."""
        tops = topmost(self.parts.values())
        if len(tops) != 1:
            raise chares.InputError(f"choose one of {', '.join(self.parts)} with --name")
        [part] = tops
        model = model or built_model(part)
        with stdout_to_stderr():
            return part.load(model)


def parser_for(command: str, description: str) -> argparse.ArgumentParser:
    parser = Parser(prog=f"chares {command}", description=description)
    parser.add_argument("spec", type=Path, metavar="SPEC.py")
    parser.add_argument("--name", help="one learned part of the spec, where it has several")
    parser.add_json()
    return parser


def add_use(parser: argparse.ArgumentParser) -> None:
    """The flags of the commands that apply a trained part to DATA."""
    parser.add_argument("--model", type=Path, help="a saved model, in place of the last trained")
    add_decoding(parser, "of DATA; default: that of test=, or else of data=")


def load_spec(path: Path, name: str | None) -> Spec:
    with stdout_to_stderr():
        module = import_spec(path, course := SpecImport())
    if course.halted_at and chares.rank() == 0:
        skipped = "train() and the lines after it are skipped when a spec is imported"
        print(f"{path.name}, line {course.halted_at}: {skipped}", file=sys.stderr)
    found = {id(value): value for value in vars(module).values()}.values()
    parts: dict[str, AnyPart] = {}
    for value in found:
        # A list or a dict of them counts, so that a spec can declare them in a loop.
        several = value.values() if isinstance(value, dict) else value
        for each in several if isinstance(value, dict | list | tuple) else [value]:
            if isinstance(each, Part) and parts.setdefault(each.name, each) is not each:
                raise chares.InputError(
                    f"{path} has two learned parts named {each.name}; pass name="
                )
    if not parts:
        raise chares.InputError(
            f"{path} declares nothing; write `name = learn(…)` at its top level"
        )
    if name is not None:
        if name not in parts:
            raise chares.InputError(f"{path} has no {name}, only {', '.join(parts)}")
        parts = {name: parts[name]}
    # Where each will look for its model: an imported part belongs to its own spec.
    homes = {each: chares.directory(value.recipe.origin.file) for each, value in parts.items()}
    own = chares.directory(path)
    directory = own if own in homes.values() else next(iter(homes.values()))
    chosen = {each: parts[each] for each in homes if homes[each] == directory}
    names = frozenset(() if course.halted_at else (each.name for each in course.declared))
    return Spec(directory, chosen, names)
