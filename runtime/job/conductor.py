"""The course of a job, as rank 0 leads it: start or restore, run `main`, checkpoint, finish."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chares.runtime.balancers import Balancer, refine
from chares.runtime.errors import DeadlockError, InputError
from chares.runtime.futures import Future
from chares.runtime.job import identity
from chares.runtime.job.checkpoint import Checkpoints, Manifest, read_manifest
from chares.runtime.job.directory import RunDirectory, discard
from chares.runtime.job.settings import Settings
from chares.runtime.names import name_of
from chares.runtime.placement import MAIN_ID, SINGLE, Family
from chares.runtime.services.archivist import Archivist
from chares.runtime.services.steward import Steward


@dataclass(frozen=True)
class Program:
    """The arguments of `chares.run`."""

    main: type
    arguments: tuple[object, ...]
    directory: Path
    version: str | None = None
    balance_every: float | None = None
    balancer: Balancer = refine


class Conductor:
    def __init__(self, program: Program, steward: Steward, archivist: Archivist) -> None:
        self._archivist = archivist
        self.program, self.steward, self.scheduler = program, steward, steward.scheduler
        self.directory = RunDirectory(program.directory)
        self.awaiting_save: Future | None = None
        self.awaiting_end: Future | None = None
        self._main = Family(MAIN_ID, SINGLE, 1, name_of(program.main))
        self._settings = Settings.read()
        self._checkpoints = Checkpoints(program.directory)
        self._identity: identity.Identity = {}
        self._saved_at = self.scheduler.clock()
        self._owns_checkpoints = False

    async def conduct(self) -> Any:
        program = self.program
        if program.version is None:
            self._identity = identity.identify(program.main, program.arguments)
        else:
            self._identity = {"the version": program.version}
        if not await self._resume():
            self.scheduler.create(self._main, program.arguments, {})
        result = await self.scheduler.call((self._main, 0, "main"))

        while True:
            self.awaiting_end = Future("the calls still outstanding")
            if not (await self.awaiting_end).suspended:
                break
            await self.report_deadlock()
        await self.steward.ask(None, "raise_unheard")
        if self._owns_checkpoints:
            self._checkpoints.discard()
        return result

    async def report_deadlock(self) -> None:
        # If one element raised while the others wait for it, that exception is the thing to tell.
        if any(await self.steward.ask(None, "give_up_failed")):
            return
        waits = await self.steward.survey("waiting")
        raise DeadlockError(
            "nothing is running or in flight, so these waits never end; send what they wait for, "
            f"or break the cycle with .send in place of an await:{waits}"
        )

    async def checkpoint(self, every_seconds: float, timeout: float) -> None:
        if self._settings.checkpoint_every is not None:
            every_seconds = self._settings.checkpoint_every
        if self.scheduler.clock() - self._saved_at < every_seconds:
            return
        self.awaiting_save = Future("chares.checkpoint()")
        counts = await self.steward.wait_for_quiet(self.awaiting_save, timeout)
        if counts.suspended > 1:
            waits = await self.steward.survey("waiting")
            raise RuntimeError(
                "cannot checkpoint while a coroutine other than main is suspended; "
                f"run long work as bounded calls that main awaits:{waits}"
            )
        self._claim_checkpoints()
        draft = self._checkpoints.begin()
        next_id, chunks = await self._archivist.save_all(draft)
        self._checkpoints.commit(draft, Manifest(self._identity, next_id, chunks))
        self._saved_at = self.scheduler.clock()

    async def _resume(self) -> bool:
        if self._settings.start == "fresh" and self.directory.path.exists():
            self._claim_checkpoints()
            self._checkpoints.discard()
            discard(self.directory.path / "cache")
        if self._checkpoints.current() is None:
            return False
        self._claim_checkpoints()
        folder = self._checkpoints.current()
        if folder is None:
            return False
        manifest = read_manifest(folder)
        changed = identity.differences(manifest.identity, self._identity)
        if changed and self.program.version is not None:
            self._checkpoints.discard()
            return False
        if changed and self._settings.start != "resume":
            raise InputError(
                f"{' and '.join(changed)} changed since the checkpoint in {self.directory.path}; "
                "start again with chares --fresh, or go on anyway with chares --resume "
                "(under python or mpirun, set CHARES_START to fresh or resume)"
            )
        await self._archivist.restore_all(folder, manifest)
        print(
            f"Resuming from checkpoint {folder.name} in {self.program.directory}", file=sys.stderr
        )
        self._saved_at = self.scheduler.clock()
        return True

    def _claim_checkpoints(self) -> None:
        self.directory.claim()
        self._owns_checkpoints = True
