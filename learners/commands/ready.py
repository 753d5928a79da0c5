"""What the ready-made commands share: a job beside their output, which leaves only that behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chares
from chares.learners.commands.leftovers import record_command, remove_leftovers
from chares.learners.commands.specs import launch_for
from chares.learners.data.store import is_stream
from chares.learners.engine.recipe import AnyRecipe
from chares.learners.fingerprints.digests import digest


@contextmanager
def job_beside(
    output: Path, arguments: list[str], recipe: AnyRecipe, most_ranks: int | None = None
) -> Iterator[Path]:
    """Launches the job, and yields its directory. That stays only if the run can be resumed."""
    # Named by the flags too, as a script may run several at once with no output's name given.
    folder = Path.cwd() if is_stream(output) else output.parent
    home = folder.absolute() / f"{output.name[:100]}-{digest(arguments)[:8]}.py"
    directory = chares.directory(home)
    is_temporary = directory == home.parent / ".chares" / home.stem

    # Bad input leaves nothing behind, but must not cost an earlier attempt its work.
    tidy_after = (0,) if chares.refresh(directory).exists() else (0, chares.InputError.exit_status)
    status: object = 0
    inputs = recipe.inputs()
    try:
        if is_temporary and chares.rank() == 0:
            remove_leftovers(directory)
            record_command(directory, output, inputs[0], all(x.can_be_reread() for x in inputs))
        launch_for(inputs, directory, resumable=True, effort=recipe.effort, most_ranks=most_ranks)
        yield directory
    except BaseException as error:
        status = getattr(error, "code", getattr(error, "exit_status", 1))
        raise
    finally:
        if status in tidy_after and is_temporary and chares.rank() == 0:
            chares.remove_run(directory)
