"""On rank 0, chooses the checkpoint that a job resumes from, and saves the later ones."""

import errno
from collections import Counter, defaultdict
from pathlib import Path

import xxhash

from chares.runtime.checkpoints import program_identity
from chares.runtime.checkpoints.manifest import DamagedCheckpointError, Manifest, read_manifest
from chares.runtime.checkpoints.store import CheckpointStore
from chares.runtime.class_names import present_name
from chares.runtime.errors import InputError
from chares.runtime.job import supervisor_client
from chares.runtime.job.console import is_in_notebook, tell
from chares.runtime.run_directory import event_log, ownership
from chares.runtime.run_directory.directory import RunDirectory
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer
from chares.runtime.services.checkpoint_saving import CheckpointSaver
from chares.runtime.trace.events import remove_trace

# A program may call `chares.run` several times. This counts the jobs that it has finished, by
# directory and by a digest of their main class and arguments.
_finished: defaultdict[Path, Counter[str]] = defaultdict(Counter)


class CheckpointDiskFullError(InputError):
    """A checkpoint could not be written for lack of room."""

    exit_status = 1


class CheckpointManager:
    """Decides which of a run's checkpoints to restore, keep and delete."""

    def __init__(
        self,
        directory: RunDirectory,
        saver: CheckpointSaver,
        restorer: CheckpointRestorer,
        main: str,
    ) -> None:
        self._directory, self._main = directory, main
        self._saver, self._restorer = saver, restorer
        self._checkpoints = CheckpointStore.of(directory.path)
        self._identity: program_identity.ProgramIdentity = {}
        self._finished = _finished[directory.path]
        self._kind = ""
        self._job = ""

    async def resume(self, now: program_identity.ProgramIdentity, start: str | None) -> int | None:
        """Restores the newest usable checkpoint. Returns its number, or None if there is none."""
        self._identity, path, config = now, self._directory.path, supervisor_client.config
        self._kind = _digest(" ".join([self._main, *now.get(program_identity.ARGUMENTS, [])]))
        self._job = f"{self._kind}-{self._finished[self._kind]}"
        supervisor_client.report(finished=False)
        # The marker tells a later attempt that `--fresh` has been obeyed, so the checkpoints are
        # its own.
        marker = config.folder.with_name(f"begun-{_digest(str(path))}") if config else None
        has_begun = marker is not None and marker.exists()
        if start == "fresh" and not has_begun and path.exists():
            self._directory.claim()
            self._checkpoints.discard()
            ownership.remove_cache(path)
            if self.is_first_job():
                ownership.remove_own(path, event_log.NAME, "report.html")
                remove_trace(path)
        if self._checkpoints.root.exists():
            self._directory.claim()
            self._checkpoints.refuse_newer()
        earlier = self._checkpoints.of_earlier(self._job)
        if earlier.newest_first():
            self._checkpoints = earlier
        is_retry = has_begun and config is not None and config.restarts > 0
        resumed = await self._restore_newest(start == "resume", is_retry)
        if marker is not None:
            marker.touch()
        return resumed

    def is_first_job(self) -> bool:
        return not self._finished.total()

    async def save(self) -> tuple[Path, str]:
        """Saves a quiet job. Returns the checkpoint's folder, and a digest of its contents."""
        if supervisor_client.is_superseded():
            raise SystemExit(1)
        try:
            draft = self._checkpoints.begin()
            contents = await self._saver.save_all(draft)
            earlier_jobs = self._finished.total()
            manifest = Manifest(self._main, self._job, earlier_jobs, self._identity, *contents)
            return self._checkpoints.commit(draft, manifest), manifest.digest()
        except OSError as error:
            self._checkpoints.drop_drafts()
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise CheckpointDiskFullError(
                f"cannot write a checkpoint in {self._directory.path} ({error.strerror}), "
                "but the earlier ones are untouched"
            ) from None

    def finish(self) -> None:
        """Deletes a finished job's checkpoints.

        Under a supervisor they are only set aside, since a rank can still be lost before the
        program ends.
        """
        self._finished[self._kind] += 1
        if not self._kind or not self._directory.is_claimed:
            return
        if self._directory.is_supervised:
            self._checkpoints.retire(self._job)
            supervisor_client.report(finished=True)
        else:
            self._checkpoints.discard()

    async def _restore_newest(self, anyway: bool, is_retry: bool) -> int | None:
        faults: dict[Path, DamagedCheckpointError] = {}
        resumed = None
        for folder in self._checkpoints.newest_first():
            try:
                manifest = read_manifest(folder)
                if self._is_of_a_later_job(manifest):
                    self._checkpoints = self._checkpoints.of_earlier(self._job)
                    return await self._restore_newest(anyway, is_retry)
                if not self._is_wanted(manifest, anyway):
                    self._checkpoints.discard()
                    return None
                await self._restorer.load_all(folder, manifest)
            except DamagedCheckpointError as error:
                faults[folder] = error
            else:
                resumed = folder
                break
        if faults and not resumed and not is_retry:
            raise InputError(f"{next(iter(faults.values()))}; start again with chares --fresh")
        for folder, fault in faults.items():
            self._checkpoints.set_aside(folder)
            instead = f"checkpoint {resumed.name}" if resumed else "the beginning"
            tell(f"chares: {fault}; falling back to {instead}")
        if resumed:
            await self._restorer.rebuild_all(manifest)
            tell(f"Resuming from checkpoint {resumed.name} in {self._directory.path}")
        return int(resumed.name) if resumed else None

    def _is_of_a_later_job(self, manifest: Manifest) -> bool:
        """Returns whether the program is repeating an earlier `chares.run` than the one saved."""
        is_own = self._checkpoints.of_earlier(self._job) is self._checkpoints
        is_later = manifest.earlier_jobs > self._finished.total() and not is_own
        return (
            is_later
            and manifest.job != self._job
            and program_identity.VERSION not in self._identity
        )

    def _is_wanted(self, manifest: Manifest, anyway: bool) -> bool:
        changed = program_identity.differences(manifest.identity, self._identity)
        has_same_main = present_name(manifest.main) == self._main
        if not has_same_main:
            changed, anyway = ["the main class"], False
        if changed and program_identity.VERSION in self._identity:
            tell(
                f"chares: {' and '.join(changed)} changed since the checkpoint in "
                f"{self._directory.path}, so the job starts from the beginning"
            )
            return False
        if changed and not anyway:
            resume = ", or go on anyway with chares --resume" if has_same_main else ""
            remedy = (
                f"start again with chares --fresh{resume} "
                "(under python or mpirun, set CHARES_START to fresh or resume)"
            )
            if is_in_notebook():
                remedy = (
                    f"to start again, call chares.remove_run({str(self._directory.path)!r}); to go "
                    "on anyway, run %env CHARES_START=resume"
                )
            raise InputError(
                f"{' and '.join(changed)} changed since the checkpoint in {self._directory.path}; "
                f"{remedy}"
            )
        return True


def _digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="surrogatepass"))
