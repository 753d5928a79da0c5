"""Connects the quiescence detector to its rank: reports events, and carries out instructions.

The decisions are all in `protocols/quiescence.py`.
"""

from collections.abc import Callable

from chares.runtime.errors import DeadlockError
from chares.runtime.futures import Future
from chares.runtime.protocols.quiescence import (
    Action,
    Instructions,
    QuiescenceDetector,
    Remedy,
    Verdict,
    WaveCounts,
)
from chares.runtime.records import Record
from chares.runtime.scheduler import Scheduler
from chares.runtime.services import Service
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.diagnostics import DiagnosticsService

# A pause's signals take the same tree as the waves do. So a wave that starts after one finds every
# rank held, or every rank released.
WAVE, ECHO, HOLD, RELEASE = SIGNALS = "wave", "echo", "hold", "release"


class QuiescenceService(Service):
    """The only object that talks to a rank's `QuiescenceDetector`."""

    ID = -1

    def __init__(
        self, scheduler: Scheduler, destruction: DestructionService, diagnostics: DiagnosticsService
    ) -> None:
        super().__init__(scheduler)
        self._destruction, self._diagnostics = destruction, diagnostics
        self._detector = QuiescenceDetector[Future](scheduler.aggregator.tree, scheduler.clock())
        self._actions: dict[Action, Callable[..., None]] = {
            Action.SEND_WAVE: lambda child: scheduler.aggregator.signal(child, (WAVE,)),
            Action.COUNT: self._count,
            Action.SEND_ECHO: lambda parent, counts: scheduler.aggregator.signal(
                parent, (ECHO, counts)
            ),
            Action.WAKE: Future.finish,
            Action.HOLD: lambda: self.on_signal((HOLD,)),
            Action.RELEASE: lambda: self.on_signal((RELEASE,)),
            Action.TRY_REMEDY: self._start_remedy,
            Action.RAISE_DEADLOCK: self._start_deadlock_report,
        }

    # These run on rank 0.

    async def wait_for_quiet(self, timeout: float, is_checkpoint: bool = False) -> None:
        """Returns when the job is quiet and, for a checkpoint, can be saved."""
        waiter = Future("chares.checkpoint()" if is_checkpoint else "chares.quiescence()")
        deadline = self.scheduler.clock() + timeout
        self._execute(
            self._detector.on_quiet_requested(waiter, deadline, is_checkpoint=is_checkpoint)
        )
        verdict = await waiter
        if verdict is Verdict.TIMED_OUT:
            methods = await self._diagnostics.list_running()
            raise TimeoutError(f"still not quiet after {timeout:g} s:{methods}")
        if verdict is Verdict.UNSAVABLE:
            waits = await self._diagnostics.list_waits()
            raise RuntimeError(
                "cannot checkpoint while a coroutine other than main is suspended; "
                f"run long work as bounded calls that main awaits, or use chares.at_sync:{waits}"
            )

    async def wait_for_sync(self, deadline: float, delay: float) -> None:
        """Returns when the job is quiet after the delay. Other waits for quiescence come later."""
        waiter = Future("chares.at_sync()")
        earliest = self.scheduler.clock() + delay
        self._execute(self._detector.on_sync_requested(waiter, deadline, earliest))
        if await waiter is Verdict.TIMED_OUT:
            methods = await self._diagnostics.list_running()
            raise TimeoutError(f"at_sync has timed out, as the job is still not quiet:{methods}")

    async def wait_for_end(self) -> None:
        """Returns when the calls and coroutines that outlived `main` have all finished."""
        waiter = Future("the calls still outstanding")
        self._execute(self._detector.on_main_returned(waiter))
        await waiter

    async def begin_pause(self) -> None:
        """Returns when every rank is held and the network has drained."""
        waiter = Future("the pause")
        self._execute(self._detector.on_pause_requested(waiter))
        await waiter

    def end_pause(self) -> None:
        self._execute(self._detector.on_pause_ended())

    # These run on every rank.

    def on_signal(self, signal: Record) -> None:
        scheduler = self.scheduler
        if signal[0] == WAVE:
            self._execute(self._detector.on_wave())
        elif signal[0] == ECHO:
            self._execute(self._detector.on_echo(WaveCounts(*signal[1])))
        else:
            if signal[0] == HOLD:
                scheduler.hold()
            else:
                scheduler.release()
            for child in scheduler.aggregator.tree.children():
                scheduler.aggregator.signal(child, signal)

    def check_deadlines(self, now: float) -> None:
        if now >= self._detector.next_deadline:
            self._execute(self._detector.on_time(now))

    def on_idle(self, now: float) -> float:
        """Reports that the rank has nothing to run. Returns the time until which it may sleep."""
        if instructions := self._detector.on_idle(now):
            self._execute(instructions)
        return self._detector.wake_at

    def try_remedy(self, remedy: int) -> bool:
        """Returns whether the remedy has ended any wait on this rank."""
        if remedy == Remedy.REFUSE_BEFORE_INSERTION:
            self.scheduler.undelivered.refuse_before_insertion()
            return True
        if remedy == Remedy.FAIL_ALLREDUCES:
            members = self.scheduler.chare_table.allreduce_states.values()
            released = [each.skip_round_at_deadlock() for each in members]
            return any(released)
        if remedy == Remedy.RENUMBER_ALLREDUCES:
            members = self.scheduler.chare_table.allreduce_states.values()
            renumbered = [each.catch_up_at_deadlock() for each in members]
            return any(renumbered)
        if remedy == Remedy.DESTROY_ALLREDUCE_MEMBERS:
            return self._destruction.stop_waiting_for_allreduces()
        return self.scheduler.reductions.report_stuck_failures()

    # These carry out the detector's instructions.

    def _execute(self, instructions: Instructions) -> None:
        for action, *arguments in instructions:
            self._actions[action](*arguments)

    def _count(self) -> None:
        scheduler = self.scheduler
        counts = WaveCounts(
            sent=scheduler.aggregator.sent,
            received=scheduler.aggregator.received,
            sleeping=scheduler.timers.sleeping,
            suspended=len(self._diagnostics.user_tasks()),
            before_insertion=scheduler.undelivered.count_before_insertion(),
        )
        self._execute(self._detector.on_counted(counts, scheduler.clock()))

    def _start_remedy(self, remedy: Remedy) -> None:
        async def try_on_all_ranks() -> None:
            answers = await self.ask(None, "try_remedy", int(remedy))
            self._execute(self._detector.on_remedy_tried(any(answers)))

        self.spawn(try_on_all_ranks(), "the search for a deadlock").watch(self._end_job_on_failure)

    def _start_deadlock_report(self) -> None:
        async def report() -> None:
            waits = await self._diagnostics.list_waits()
            raise DeadlockError(
                "nothing is running or in flight, so these waits never end; send what they wait "
                f"for, or break the cycle with .send in place of an await:{waits}"
            )

        self.spawn(report(), "the search for a deadlock").watch(self._end_job_on_failure)

    def _end_job_on_failure(self, future: Future) -> None:
        if future.failure is not None:
            self.scheduler.on_fatal(future.failure)
