"""The course of a job, as rank 0 leads it: start or restore, run `main`, checkpoint, finish."""

import time
from pathlib import Path
from typing import Any, NamedTuple

from chares.runtime.balancers import Balancer, refine
from chares.runtime.errors import Stopped, unseen
from chares.runtime.failures import capture
from chares.runtime.futures import Future
from chares.runtime.job import ending, identity, tether
from chares.runtime.job.board import state_after
from chares.runtime.job.clerk import RESIZE, TIME, Clerk
from chares.runtime.job.console import tell
from chares.runtime.job.directory import RunDirectory, refresh_run
from chares.runtime.job.history import DiskFullError, History
from chares.runtime.job.locks import is_in_use
from chares.runtime.job.settings import Settings
from chares.runtime.names import name_of
from chares.runtime.placement import MAIN_ID, SINGLE, Family
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer
from chares.runtime.services.checkpoint_saving import CheckpointSaver
from chares.runtime.services.diagnostics import DiagnosticsService
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.services.roll_call import RollCallService
from chares.runtime.services.scribe import Scribe
from chares.runtime.values import pack_arguments

# Trying the states takes at most one part in so many of the job's time.
_TRIAL_SPACING = 50


class Program(NamedTuple):
    """The arguments of `chares.run`."""

    main: type
    arguments: tuple[object, ...]
    directory: Path
    version: str | None = None
    balance_every: float | None = None
    balancer: Balancer = refine
    resumable: bool = True
    simulation: str | None = None  # what it says of itself, for a job that the user simulates


class Conductor:
    def __init__(
        self,
        program: Program,
        quiescence: QuiescenceService,
        diagnostics: DiagnosticsService,
        saver: CheckpointSaver,
        restorer: CheckpointRestorer,
        porter: RollCallService,
        scribe: Scribe,
    ) -> None:
        self.program, self.scheduler = program, quiescence.scheduler
        self._quiescence, self._diagnostics = quiescence, diagnostics
        self.directory = RunDirectory(program.directory)
        self.clerk: Clerk | None = None  # a simulated job has none
        self._main = Family(MAIN_ID, SINGLE, 1, name_of(program.main))
        self._settings, self._porter, self.scribe = Settings.read(), porter, scribe
        self.has_had_chance = False
        self.last_save: float | None = None  # or the restart from one
        self._history = History(self.directory, saver, restorer, self._main.class_name)
        self._saver = saver
        self._saved_at = self._started_at = self.scheduler.clock()
        self._is_disk_full = False
        self._checked: set[str] = set()  # the classes whose states have been tried or saved
        self._chances, self._try_at = 0, 0.0

    def hire_clerk(self) -> Clerk:
        self.clerk = Clerk(self.directory)
        return self.clerk

    async def conduct(self) -> Any:
        program = self.program
        refresh_run(program.directory)
        if self.clerk is not None:
            await self._call_roll(self.clerk)
        if not (program.resumable and await self._start()):
            self.scheduler.create(self._main, program.arguments, {})
        result = await self.scheduler.call((self._main, 0, "main"))
        await self._quiescence.wait_for_end()
        await self._diagnostics.tell_all("raise_unheard")
        self._history.finish()
        return result

    def sign_off(self, error: BaseException | None) -> None:
        """When the other ranks have left."""
        state = state_after(0 if error is None else ending.status_of(error))
        summary = None if error is None else ending.summary(error)
        self.scribe.note("end", state=state, error=summary)
        if self.scheduler.trace and state != "stopped":  # which may have no time to spare
            from chares.runtime.trace.perfetto import export_all

            export_all(self.directory.path)
        if self.clerk is not None:
            self.clerk.sign_off(state, summary)
        self.directory.release()

    async def checkpoint(self, every_seconds: float, timeout: float) -> None:
        if not self.program.resumable:
            return
        self.directory.claim()
        clerk, self.has_had_chance = self.clerk, True
        if self._settings.checkpoint_every is not None:
            every_seconds = self._settings.checkpoint_every
        if tether.orders and tether.orders.saves_early:
            every_seconds = min(every_seconds, self._saved_at - self._started_at)
        request = clerk and clerk.chance()
        due = self.scheduler.clock() - self._saved_at >= every_seconds
        if not (due or request or (clerk and clerk.wants_a_save())) and await self._is_savable():
            return
        self._checked = set(self.scheduler.classes_created)

        began, asked_at, digest = time.time(), self.scheduler.clock(), None
        await self._quiescence.wait_for_quiet(timeout, is_checkpoint=True)
        try:
            folder, digest = await self._history.save()
        except DiskFullError as error:
            if request not in (None, RESIZE):
                raise
            if not self._is_disk_full:
                tell(f"chares: warning: {error}; going on without saving until there is room")
        self._saved_at, self._is_disk_full = self.scheduler.clock(), digest is None
        if digest is not None:
            self.last_save = self._saved_at
            seconds = round(self._saved_at - asked_at, 6)
            self.scribe.note("checkpoint", seconds=seconds, number=int(folder.name))
        if clerk is not None:
            clerk.note_save(began, digest)
            if digest is None and request:
                clerk.decline_resize()
            elif request:
                await self._stop(request, folder)

    async def _is_savable(self) -> bool:
        """Tries the states of new classes at once, and all now and then until the first save.

        A state may be unsavable only while calls are under way. So a real save has the last word.
        """
        created, began = self.scheduler.classes_created, self.scheduler.clock()
        self._chances += 1
        is_due = self._chances <= 2 or (self._chances.bit_count() == 1 and began > self._try_at)
        tries_all = is_due and self.last_save is None
        if created <= self._checked and not tries_all:
            return True
        checked, self._checked = set() if tries_all else self._checked, set(created)
        is_savable = await self._saver.can_save_all(checked)
        self._try_at = began + _TRIAL_SPACING * (self.scheduler.clock() - began)
        return is_savable

    async def _call_roll(self, clerk: Clerk) -> None:
        ranks = clerk.ranks = await self._porter.ask(None, "describe_rank")
        # A lone process with nothing to save, such as a script's, leaves no directory behind.
        if len(ranks) > 1 or self._settings.dir or tether.orders or is_in_use(self.directory.path):
            self.directory.claim()
        if clerk.post() and len({each["host"] for each in ranks}) > 1:
            path = str(self.directory.path)
            answers = await self._porter.ask(None, "sees_status", path, clerk.token)
            for rank, sees_status in zip(ranks, answers, strict=True):
                if not sees_status:
                    raise unseen(rank["host"], path)

    async def _start(self) -> bool:
        """False if there is no checkpoint to go on from."""
        program, scribe = self.program, self.scribe
        if program.version is None:
            pack_arguments((self._main, 0, "__init__"), program.arguments, {})  # to check them
            now = identity.identify(program.main, program.arguments)
        else:
            now = {identity.VERSION: [str(program.version)]}
        start = self._settings.start or ("fresh" if program.simulation else None)
        number = await self._history.resume(now, start)
        self._saved_at = self._started_at = self.scheduler.clock()
        if number is not None:
            self.last_save = self._saved_at
        is_retry = bool(tether.orders and tether.orders.restarts)
        continues = number is not None or is_retry or not self._history.is_first_job()
        scribe.keep(self.directory)
        scribe.note(
            "start",
            main=self._main.label(),
            ranks=self.scheduler.ranks,
            checkpoint=number,
            continues=continues,
            simulation=program.simulation,
        )
        await scribe.start_traces(continues=continues)
        return number is not None

    async def _stop(self, request: str, folder: Path) -> None:
        stopped = Stopped(Stopped.STATUS)
        if request == RESIZE:
            stopped.reason = Stopped.TO_RESIZE
        else:
            tell(
                f"Stopped at checkpoint {folder.name} in {self.directory.path}"
                f"{', before the time limit' * (request == TIME)}; run the same command to resume"
            )
        self.scheduler.on_fatal(capture(stopped, "chares.checkpoint()"))
        await Future("the end of the job")
