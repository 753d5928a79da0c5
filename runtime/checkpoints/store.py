"""Creates, lists and deletes the folders of a run's checkpoints.

Every rank writes its chares to a part file of its own. Rank 0 then lists their chunks in a
manifest, and renames the folder: until that rename, the previous checkpoint is the current one.
"""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from chares.runtime.run_directory.nfs import refresh
from chares.runtime.run_directory.ownership import (
    entries,
    make_private,
    remove_files,
    remove_if_empty,
)

# The supervisor only lists and deletes checkpoints, so it never imports the manifest's code.
if TYPE_CHECKING:
    from chares.runtime.checkpoints.manifest import Manifest

NAME = "manifest"
_KEPT = 2
# The user may keep other files and folders beside these, and no job touches them.
_FILES = rf"{NAME}|part-\d+"
_DRAFTS = r"draft(-[0-9a-f]{8}|-was-.+)?"


class CheckpointStore:
    """The numbered checkpoints in a run's directory. Only rank 0 writes them."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @staticmethod
    def of(directory: Path) -> "CheckpointStore":
        return CheckpointStore(directory / "checkpoints")

    def of_earlier(self, job: str) -> "CheckpointStore":
        """Returns the store of a job that the program finished, and repeats after a restart."""
        name = f"earlier-{job}"
        return self if self.root.name == name else CheckpointStore(self.root / name)

    def newest_first(self) -> list[Path]:
        numbered = [path for path in refresh(self.root, depth=1).glob("*") if path.name.isdecimal()]
        numbered = [path for path in numbered if entries(path, _FILES)]
        return sorted(numbered, key=lambda path: -int(path.name))

    def refuse_newer(self) -> None:
        """Raises if any checkpoint has a newer format, since the job might otherwise delete it."""
        from chares.runtime.checkpoints.manifest import DamagedCheckpointError, check_version

        for path in self.root.rglob(NAME):
            with contextlib.suppress(DamagedCheckpointError):
                check_version(path.parent)

    def begin(self) -> Path:
        """Makes a draft folder.

        Its name is new, so a rank of an earlier attempt cannot write in it.
        """
        self.drop_drafts()
        draft = self.root / f"draft-{os.urandom(4).hex()}"
        make_private(self.root.parent if self.root.name.startswith("earlier-") else self.root)
        make_private(draft)
        return draft

    def drop_drafts(self) -> None:
        for draft in entries(self.root, _DRAFTS):
            with contextlib.suppress(OSError):
                remove_files(draft, _FILES)

    def commit(self, draft: Path, manifest: "Manifest") -> Path:
        from chares.runtime.checkpoints.manifest import write_manifest

        write_manifest(draft, manifest)
        _sync_folder(draft)
        numbers = (path.name.removeprefix("damaged-") for path in self.root.iterdir())
        last = max((int(number) for number in numbers if number.isdecimal()), default=0)
        final = draft.rename(self.root / str(last + 1))
        _sync_folder(self.root)
        for stale in self.newest_first()[_KEPT:]:
            _remove(stale)
        return final

    def set_aside(self, folder: Path) -> None:
        """Renames a damaged checkpoint.

        It is kept until the job ends, in case the fault is passing.
        """
        folder.rename(folder.with_name(f"damaged-{folder.name}"))

    def retire(self, job: str) -> None:
        if (earlier := self.of_earlier(job)) is not self:
            for folder in reversed(self.newest_first()):
                make_private(earlier.root)
                folder.rename(earlier.root / folder.name)

    def discard_retired(self) -> None:
        if not self.newest_first():
            self.discard()

    def discard(self) -> None:
        """Deletes every checkpoint, the newest last, so that a kill cannot expose an older one."""
        self.drop_drafts()
        for earlier in entries(self.root, r"earlier-[0-9a-f]{16}-\d+"):
            CheckpointStore(earlier).discard()
        for folder in (*entries(self.root, r"damaged-\d+"), *reversed(self.newest_first())):
            _remove(folder)
        remove_if_empty(self.root)


def _remove(folder: Path) -> None:
    """Deletes a checkpoint. It is renamed first, so that a kill cannot leave half of it in use."""
    if folder.is_symlink():  # The checkpoint that it points to is the user's copy.
        folder.unlink()
    elif own := entries(folder, _FILES):
        if len(own) == len(os.listdir(folder)):
            folder = folder.rename(folder.with_name(f"draft-was-{os.urandom(4).hex()}"))
        remove_files(folder, _FILES)


def saved_at(folder: Path) -> str:
    from datetime import datetime

    moment = datetime.fromtimestamp((folder / NAME).stat().st_mtime).astimezone()
    return moment.isoformat(timespec="seconds")


def _sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
