"""`chares eval SPEC.py [DATA]`"""

import dataclasses
from pathlib import Path

import chares
from chares.learners import applying
from chares.learners.commands.specs import launch_for, load_spec, parser_for, prints_aside, show


def main(arguments: list[str]) -> None:
    parser = parser_for("eval", "Scores a trained classifier on labelled data.")
    parser.add_argument("data", nargs="?", metavar="DATA", help="default: the spec's test=")
    parser.add_argument("--model", type=Path, help="a saved model, in place of the last trained")
    options = parser.parse_intermixed_args(arguments)
    spec = load_spec(options.spec, options.name)
    classifier, recipe, model = spec.only(options.model)
    source = (recipe.test or recipe.data).at(options.data) if options.data else recipe.test
    if source is None:
        raise chares.InputError(f"{classifier.name} has no test=; name the data after the spec")
    launch_for([source], spec.directory, resumable=False)
    with prints_aside():
        scores = applying.evaluate(recipe, model, source, spec.directory)
    show(options.json, dataclasses.asdict(scores), str(scores))
