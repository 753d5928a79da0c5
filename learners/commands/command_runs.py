"""Names and removes the run's directory of a ready-made command. This loads no NumPy."""

from pathlib import Path
from typing import NamedTuple

import xxhash

import chares

SMALL_BYTES = 4 << 20  # Below this much input, starting MPI costs more than it saves.


class CommandRun(NamedTuple):
    directory: Path
    is_temporary: bool  # The user has not chosen it.
    is_new: bool

    @staticmethod
    def of(folder: Path, output: Path, arguments: list[str]) -> "CommandRun":
        """The flags are in its name, as a script may run several commands with one output name."""
        flags = xxhash.xxh3_64_hexdigest(f"sequence {arguments!a}".encode())[:8]
        home = folder.absolute() / f"{output.name[:100]}-{flags}.py"
        directory = chares.directory(home)
        is_temporary = directory == home.parent / ".chares" / home.stem
        return CommandRun(directory, is_temporary, not chares.refresh(directory).exists())

    def remove_if_over(self, status: object) -> None:
        """Bad input leaves nothing behind, but must not cost an earlier attempt its work."""
        is_over = status == 0 or (self.is_new and status == chares.InputError.exit_status)
        if is_over and self.is_temporary and chares.rank() == 0:
            chares.remove_run(self.directory)
