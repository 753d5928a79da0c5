"""`chares train SPEC.py` builds whatever is out of date in a spec."""

import dataclasses

import chares
from chares.learners.commands.launching import launch_for
from chares.learners.commands.spec_loading import load_spec, parser_for
from chares.learners.console import print_result, stdout_to_stderr
from chares.learners.engine import driver, run_directory


def main(arguments: list[str]) -> None:
    options = parser_for("train", "Builds what is out of date in a spec.").parse_args(arguments)
    spec = load_spec(options.spec, options.name)
    inputs = {each for recipe in spec.recipes.values() for each in recipe.inputs()}
    effort = max(recipe.effort for recipe in spec.recipes.values())
    launch_for(inputs, spec.directory, resumable=True, effort=effort)
    with stdout_to_stderr():
        reports = driver.build(spec.recipes, spec.directory)
    if spec.names and chares.rank() == 0:
        run_directory.remove_orphaned_caches(spec.directory, options.spec.absolute(), spec.names)
    figures = {name: dataclasses.asdict(report) for name, report in reports.items()}
    print_result(options.json, figures, "\n\n".join(map(str, reports.values())))
