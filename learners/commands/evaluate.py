"""`chares eval SPEC.py|MODEL [DATA]` scores a trained part on labelled data."""

import chares
from chares.learners.commands.launching import run_and_print
from chares.learners.commands.spec_loading import add_model_flags, parser_for, part_to_apply
from chares.learners.console import stdout_to_stderr
from chares.learners.data.images import Images
from chares.learners.engine.applying import Request


def main(arguments: list[str]) -> None:
    parser = parser_for(
        "eval", "Scores a trained classifier, embedding, language or image model.", takes_model=True
    )
    parser.add_argument("data", nargs="?", metavar="DATA", help="default: the spec's test=")
    add_model_flags(parser)
    parser.add_argument("--labels", metavar="FILE", help="of DATA, if that holds images")
    parser.add_argument("--confusion", action="store_true", help="add the confusion table")
    parser.add_argument(
        "--heaviest", type=int, metavar="N", help="add the N heaviest features of each label"
    )
    parser.add_argument(
        "--mistakes", type=int, metavar="N", help="add the N mistakes of which it is surest"
    )
    options = parser.parse_intermixed_args(arguments)
    part, directory = part_to_apply(options)
    reads_images = any(isinstance(each, Images) for each in part.recipe.inputs())
    if options.labels and not (options.data and reads_images):
        raise chares.InputError("--labels goes with DATA, for a spec that reads images")
    for flag in ("encoding", "errors", "sheet"):
        if getattr(options, flag) and not options.data:
            raise chares.InputError(f"--{flag} goes with DATA; test= has its own {flag}=")
    request = Request(
        part.name,
        options.data,
        options.encoding,
        options.errors,
        sheet=options.sheet,
        labels=options.labels,
        confusion=options.confusion,
        heaviest=options.heaviest,
        mistakes=options.mistakes,
    )
    with stdout_to_stderr():
        evaluation = part.recipe.evaluation(part.trained(), request)
    run_and_print(evaluation, directory, options.json, part.recipe)
