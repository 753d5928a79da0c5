"""On rank 0: which checkpoint a job resumes from, if any, and the saving of the next."""

import errno
import sys
from collections import Counter
from pathlib import Path

import xxhash

from chares.runtime.errors import InputError
from chares.runtime.job import identity, tether
from chares.runtime.job.checkpoint import Checkpoints, DamageError, Manifest, read_manifest
from chares.runtime.job.directory import RunDirectory, discard
from chares.runtime.services.archivist import Archivist

# The jobs that this process has finished, by directory. A program may call `chares.run` again.
_finished: Counter[Path] = Counter()
# Checkpoints of a finished job that the supervisor will remove, as the program has yet to end.
_spent: list[Checkpoints] = []


class DiskFullError(InputError):
    exit_status = 1


class History:
    def __init__(self, directory: RunDirectory, archivist: Archivist, main: str) -> None:
        self._directory, self._archivist, self._main = directory, archivist, main
        self._checkpoints = Checkpoints(directory.path)
        self._identity: identity.Identity = {}

    async def resume(self, now: identity.Identity, start: str | None) -> bool:
        """False if the job is to start from the beginning."""
        self._identity, path = now, self._directory.path
        while _spent:
            tether.say(finished=False)
            _spent.pop().discard()
        # It tells a later attempt that `--fresh` has been obeyed, and the checkpoints are its own.
        name = f"begun-{xxhash.xxh3_64_hexdigest(bytes(path))}"
        marker = tether.orders.folder.with_name(name) if tether.orders else None
        is_retry = marker is not None and marker.exists()
        if start == "fresh" and not is_retry and path.exists():
            self._directory.claim()
            self._checkpoints.discard()
            discard(path / "cache")
        if self._checkpoints.newest_first():
            self._directory.claim()
        resumed = await self._restore_newest(start == "resume", is_retry)
        if marker is not None:
            marker.touch()
        return resumed

    async def save(self) -> tuple[Path, str]:
        """The job must be quiet. Returns the checkpoint's folder, and a digest of its contents."""
        if tether.is_dismissed():
            raise SystemExit(1)
        try:
            draft = self._checkpoints.begin()
            next_id, chunks = await self._archivist.save_all(draft)
            earlier = _finished[self._directory.path]
            manifest = Manifest(self._main, earlier, self._identity, next_id, chunks)
            return self._checkpoints.commit(draft, manifest), manifest.digest()
        except OSError as error:
            self._checkpoints.drop_drafts()
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise DiskFullError(
                f"cannot write a checkpoint in {self._directory.path} ({error.strerror}), "
                "but the earlier ones are untouched"
            ) from None

    def finish(self) -> None:
        _finished[self._directory.path] += 1
        if self._directory.is_supervised and self._checkpoints.root.parent == self._directory.path:
            _spent.append(self._checkpoints)
            tether.say(finished=True)
        elif self._directory.is_claimed:
            self._checkpoints.discard()

    async def _restore_newest(self, anyway: bool, is_retry: bool) -> bool:
        faults: dict[Path, DamageError] = {}
        resumed = None
        for folder in self._checkpoints.newest_first():
            try:
                manifest = read_manifest(folder)
                if self._is_of_a_later_job(manifest):
                    self._checkpoints = Checkpoints(self._checkpoints.root)
                    return await self._restore_newest(anyway, is_retry)
                if not self._is_wanted(manifest, anyway, is_retry):
                    self._checkpoints.discard()
                    return False
                await self._archivist.load_all(folder, manifest)
            except DamageError as error:
                faults[folder] = error
            else:
                resumed = folder
                break
        if faults and not resumed and not is_retry:
            raise InputError(f"{next(iter(faults.values()))}; start again with chares --fresh")
        for folder, fault in faults.items():
            self._checkpoints.set_aside(folder)
            instead = f"checkpoint {resumed.name}" if resumed else "the beginning"
            print(f"chares: {fault}; falling back to {instead}", file=sys.stderr)
        if resumed:
            await self._archivist.ask(None, "revive")
            print(
                f"Resuming from checkpoint {resumed.name} in {self._directory.path}",
                file=sys.stderr,
            )
        return resumed is not None

    def _is_of_a_later_job(self, manifest: Manifest) -> bool:
        """If so, the program is repeating an earlier `chares.run`, which must save elsewhere."""
        differs = manifest.main != self._main or manifest.identity != self._identity
        return differs and manifest.earlier_jobs > _finished[self._directory.path]

    def _is_wanted(self, manifest: Manifest, anyway: bool, is_retry: bool) -> bool:
        changed = identity.differences(manifest.identity, self._identity)
        if is_retry:  # the command is the same, so these hold the time of day or the like
            changed = [name for name in changed if name != identity.ARGUMENTS]
        if manifest.main != self._main:
            changed, anyway = ["the main class"], False
        if changed and identity.VERSION in self._identity:
            return False
        if changed and not anyway:
            resume = ", or go on anyway with chares --resume" * (manifest.main == self._main)
            raise InputError(
                f"{' and '.join(changed)} changed since the checkpoint in {self._directory.path}; "
                f"start again with chares --fresh{resume} "
                "(under python or mpirun, set CHARES_START to fresh or resume)"
            )
        return True
