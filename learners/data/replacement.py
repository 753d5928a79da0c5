"""Replaces a user's file in one step, and keeps its permissions."""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

import chares

# A draft is named after a temporary folder, which lives exactly as long as the draft's writer.
_DRAFT = re.compile(r"\..*(?P<folder>\.chares-temp-[\w-]+)\.draft", re.DOTALL)
_ACL = "system.posix_acl_access"
_LONGEST_STEM = 50  # characters, so that the draft's name fits in 255 bytes


@contextlib.contextmanager
def replacing_output(path: Path) -> Iterator[Path]:
    """Yields an empty draft, which takes the place of the file at `path` if the block ends well.

    A link is followed, and stays a link. The draft of a file that exists is private until it is
    complete, and then gets that file's permissions.
    """
    target = Path(os.path.realpath(path))
    with chares.temporary_directory(target.parent) as folder:
        _remove_abandoned_drafts(target.parent)
        draft = target.with_name(f".{target.name[:_LONGEST_STEM]}{folder.name}.draft")
        try:
            draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            usual = stat.S_IMODE(draft.stat().st_mode)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            _give_permissions(draft, target, usual)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(parent: Path) -> None:
    with contextlib.suppress(OSError):  # The folder may be one that can be written but not listed.
        for draft in filter(None, map(_DRAFT.fullmatch, os.listdir(parent))):
            if not os.path.lexists(parent / draft["folder"]):
                with contextlib.suppress(OSError):
                    (parent / draft.string).unlink()


def _give_permissions(draft: Path, target: Path, usual: int) -> None:
    """Gives the draft the target's owner, group, access control list and mode."""
    mode = usual
    with contextlib.suppress(FileNotFoundError):
        old = target.stat()
        mode = stat.S_IMODE(old.st_mode)
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root can give a file to just anyone.
                os.chown(draft, owner, group)
        if draft.stat().st_gid == old.st_gid:
            _copy_acl(target, draft)
        else:  # The members of another group get no more than everyone does.
            mode &= ~0o070 | (mode & 0o007) << 3
    try:
        draft.chmod(mode)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # as where files have no modes
            raise


def _copy_acl(source: Path, draft: Path) -> None:
    with contextlib.suppress(OSError):  # It may have inherited one from its folder.
        os.removexattr(draft, _ACL)
    with contextlib.suppress(OSError):
        os.setxattr(draft, _ACL, os.getxattr(source, _ACL))
