"""`chares text` launches its job before it loads the learners, which only the ranks need."""

import os
from pathlib import Path

import chares
from chares.learners.commands.command_runs import SMALL_BYTES, CommandRun


def main(arguments: list[str]) -> None:
    # With less usual arguments, the job is launched later, once they have been checked.
    if arguments[:1] == ["train"] and len(arguments) >= 3 and not arguments[2].startswith("-"):
        data, model = Path(arguments[1]), Path(arguments[2])
        is_large = os.path.isfile(data) and data.stat().st_size >= SMALL_BYTES
        is_plain = os.path.isfile(model) or not os.path.lexists(model)
        if is_large and is_plain and not data.is_symlink() and os.access(model.parent, os.W_OK):
            run = CommandRun.of(model.parent, model, arguments)
            try:
                chares.launch(directory=run.directory)
            except SystemExit as end:
                run.remove_if_over(end.code)
                raise
    from chares.learners.commands import text_training

    text_training.main(arguments)
