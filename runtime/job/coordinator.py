"""Leads a job from rank 0: starts or restores it, runs `main`, saves checkpoints, and ends it."""

import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, NamedTuple

from chares.runtime.balancers import Balancer, refine
from chares.runtime.checkpoints import program_identity
from chares.runtime.checkpoints.manager import CheckpointDiskFullError, CheckpointManager
from chares.runtime.class_names import name_of
from chares.runtime.errors import Stopped, unshared_directory_error
from chares.runtime.failures import capture_failure
from chares.runtime.futures import Future
from chares.runtime.job import exit_handling, supervisor_client
from chares.runtime.job.console import tell
from chares.runtime.job.control_thread import RESIZE, TIME, ControlThread
from chares.runtime.job.settings import JobSettings
from chares.runtime.marshalling import pack_arguments
from chares.runtime.placement import MAIN_ID, SINGLE, ChareCollection
from chares.runtime.run_directory.control_files import state_after
from chares.runtime.run_directory.directory import RunDirectory, refresh_run
from chares.runtime.run_directory.locks import is_in_use
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer
from chares.runtime.services.checkpoint_saving import CheckpointSaver
from chares.runtime.services.diagnostics import DiagnosticsService
from chares.runtime.services.event_logging import EventLogService
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.services.roll_call import RollCallService

# Between two trials of whether the states can be saved, the job runs this many times as long as the
# last trial took.
_TRIAL_SPACING = 50


class ActorProgram(NamedTuple):
    """The arguments of `chares.run`."""

    main: type
    arguments: tuple[object, ...]
    directory: Path
    version: str | None = None
    balance_every: float | None = None
    balancer: Balancer = refine
    resumable: bool = True
    simulation: str | None = None  # This describes the simulation, if the user asked for one.


class Coordinator:
    """Runs the job's top-level coroutine, and decides when a checkpoint is saved."""

    def __init__(
        self,
        program: ActorProgram,
        quiescence: QuiescenceService,
        diagnostics: DiagnosticsService,
        saver: CheckpointSaver,
        restorer: CheckpointRestorer,
        roll_call: RollCallService,
        event_log: EventLogService,
    ) -> None:
        self.program, self.scheduler = program, quiescence.scheduler
        self._quiescence, self._diagnostics = quiescence, diagnostics
        self.directory = RunDirectory(program.directory)
        self.control_thread: ControlThread | None = None  # A simulated job has none.
        self._main = ChareCollection(MAIN_ID, SINGLE, 1, name_of(program.main))
        self._settings = JobSettings.read()
        self._roll_call = roll_call
        self.event_log = event_log
        self.has_called_checkpoint = False
        # This is when the job last saved, or resumed from a save.
        self.last_save: float | None = None
        self._checkpoints = CheckpointManager(
            self.directory, saver, restorer, self._main.class_name
        )
        self._saver = saver
        self._saved_at = self._started_at = self.scheduler.clock()
        self._is_disk_full = False
        self._request: str | None = None  # It says why the next save must also stop the job.
        self._checked: set[str] = set()  # These classes' states have been tried or saved.
        self._checkpoint_calls, self._try_at = 0, 0.0

    def create_control_thread(self) -> ControlThread:
        self.control_thread = ControlThread(self.directory)
        return self.control_thread

    async def run_job(self) -> Any:
        program = self.program
        refresh_run(program.directory)
        if self.control_thread is not None:
            await self._check_ranks(self.control_thread)
        has_resumed = program.resumable and await self._start()
        if not has_resumed:
            self.scheduler.creation.create(self._main, program.arguments, {})
        result = await self.scheduler.call((self._main, 0, "main"))
        await self._quiescence.wait_for_end()
        await self._diagnostics.call_all("raise_unawaited")
        self.finish()
        return result

    def finish(self) -> None:
        """Deletes the checkpoints of a job that has its result."""
        self._checkpoints.finish()

    def record_end(self, error: BaseException | None) -> None:
        """Records how the job ended and releases its directory, once the other ranks have left."""
        state = state_after(0 if error is None else exit_handling.status_of(error))
        summary = None if error is None else exit_handling.summary(error)
        self.event_log.note("end", state=state, error=summary)
        # A job that is stopping may have no time to export its trace.
        if self.scheduler.trace and state != "stopped":
            from chares.runtime.trace.perfetto import export_all

            export_all(self.directory.path)
        if self.control_thread is not None:
            self.control_thread.record_end(state, summary)
        self.directory.release()

    async def checkpoint(self, every_seconds: float, timeout: float) -> None:
        if await self.is_save_due(every_seconds):
            await self.save(self._quiescence.wait_for_quiet(timeout, is_checkpoint=True))

    async def is_save_due(self, every_seconds: float) -> bool:
        """Notes that the job could save now, and returns whether it should."""
        if not self.program.resumable:
            return False
        self.directory.claim()
        self.has_called_checkpoint = True
        control_thread = self.control_thread
        if self._settings.checkpoint_every is not None:
            every_seconds = self._settings.checkpoint_every
        if supervisor_client.config and supervisor_client.config.saves_early:
            # The first save comes at once, and the interval then doubles up to the usual one.
            every_seconds = min(every_seconds, self._saved_at - self._started_at)
        self._request = control_thread.on_checkpoint_call() if control_thread else None
        is_due = self.scheduler.clock() - self._saved_at >= every_seconds
        is_wanted = control_thread is not None and control_thread.wants_a_save()
        # A state that seems unsavable is saved for real, which gives the error if it is so.
        return is_due or bool(self._request) or is_wanted or not await self._is_savable()

    async def save(self, quiet: Awaitable[None] | None = None) -> None:
        """Saves a checkpoint once the job is quiet, and then stops the job if that is requested."""
        control_thread, request = self.control_thread, self._request
        self._checked = set(self.scheduler.creation.classes)
        began = time.time()
        asked_at = self.scheduler.clock()
        digest = None
        if quiet is not None:
            await quiet
        try:
            folder, digest = await self._checkpoints.save()
        except CheckpointDiskFullError as error:
            if request not in (None, RESIZE):
                raise
            if not self._is_disk_full:
                tell(f"chares: warning: {error}; going on without saving until there is room")
        self._saved_at = self.scheduler.clock()
        self._is_disk_full = digest is None
        if digest is not None:
            self.last_save = self._saved_at
            seconds = round(self._saved_at - asked_at, 6)
            self.event_log.note("checkpoint", seconds=seconds, number=int(folder.name))
        if control_thread is not None:
            control_thread.note_save(began, digest)
            if digest is None and request:
                control_thread.decline_resize()
            elif request:
                await self._stop(request, folder)

    async def _is_savable(self) -> bool:
        """Returns whether the states can be encoded, so that a fault is found long before a save.

        New classes are tried at once, and all classes now and then until the first save. A state
        may be unsavable only while calls are under way, so a real save has the last word.
        """
        created = self.scheduler.creation.classes
        began = self.scheduler.clock()
        self._checkpoint_calls += 1
        is_power_of_two = self._checkpoint_calls.bit_count() == 1
        is_due = self._checkpoint_calls <= 2 or (is_power_of_two and began > self._try_at)
        tries_all = is_due and self.last_save is None
        if created <= self._checked and not tries_all:
            return True
        checked = set() if tries_all else self._checked
        self._checked = set(created)
        is_savable = await self._saver.can_save_all(checked)
        self._try_at = began + _TRIAL_SPACING * (self.scheduler.clock() - began)
        return is_savable

    async def _check_ranks(self, control_thread: ControlThread) -> None:
        ranks = control_thread.ranks = await self._roll_call.ask(None, "describe_rank")
        # A lone process with nothing to save, such as a script's, leaves no directory behind.
        needs_directory = len(ranks) > 1 or self._settings.dir or supervisor_client.config
        if needs_directory or is_in_use(self.directory.path):
            self.directory.claim()
        if control_thread.write_status() and len({each["host"] for each in ranks}) > 1:
            path = str(self.directory.path)
            answers = await self._roll_call.ask(None, "sees_status", path, control_thread.token)
            for rank, sees_status in zip(ranks, answers, strict=True):
                if not sees_status:
                    raise unshared_directory_error(rank["host"], path)

    async def _start(self) -> bool:
        """Resumes from a checkpoint and opens the event log. Returns False if none was resumed."""
        program, event_log = self.program, self.event_log
        if program.version is None:
            # This raises if the arguments cannot be sent.
            pack_arguments((self._main, 0, "__init__"), program.arguments, {})
            now = program_identity.identify(program.main, program.arguments)
        else:
            now = {program_identity.VERSION: [str(program.version)]}
        start = self._settings.start or ("fresh" if program.simulation else None)
        number = await self._checkpoints.resume(now, start)
        self._saved_at = self._started_at = self.scheduler.clock()
        if number is not None:
            self.last_save = self._saved_at
        is_retry = bool(supervisor_client.config and supervisor_client.config.restarts)
        continues = number is not None or is_retry or not self._checkpoints.is_first_job()
        event_log.open(self.directory)
        event_log.note(
            "start",
            main=self._main.label(),
            ranks=self.scheduler.ranks,
            checkpoint=number,
            continues=continues,
            simulation=program.simulation,
        )
        await event_log.start_traces(continues=continues)
        return number is not None

    async def _stop(self, request: str, folder: Path) -> None:
        stopped = Stopped(Stopped.STATUS)
        if request == RESIZE:
            stopped.reason = Stopped.TO_RESIZE
        else:
            why = ", before the time limit" if request == TIME else ""
            tell(
                f"Stopped at checkpoint {folder.name} in {self.directory.path}{why}; "
                "run the same command to resume"
            )
        self.scheduler.on_fatal(capture_failure(stopped, "chares.checkpoint()"))
        await Future("the end of the job")
