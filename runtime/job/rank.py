"""One rank's main loop. It works until rank 0 ends the job, and then all ranks finish together."""

import math
import time
from collections.abc import Callable
from typing import Any

from chares.runtime import run_scope, scheduler
from chares.runtime.buffers import drop_spares
from chares.runtime.cancellation import WITHDRAW
from chares.runtime.failures import Failure, capture_failure, rebuild_exception
from chares.runtime.futures import Future
from chares.runtime.job import exit_handling, supervisor_client
from chares.runtime.job.balance_timer import BalanceTimer
from chares.runtime.job.coordinator import ActorProgram, Coordinator
from chares.runtime.job.settings import JobSettings
from chares.runtime.marshalling import pack_result, unpack_result
from chares.runtime.records import Record
from chares.runtime.seed_balancing import PROBE_ANSWERED
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer
from chares.runtime.services.checkpoint_saving import CheckpointSaver
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.diagnostics import DiagnosticsService
from chares.runtime.services.event_logging import EventLogService
from chares.runtime.services.load_balancing import LoadBalancingService
from chares.runtime.services.migration import MigrationService
from chares.runtime.services.quiescence import SIGNALS, QuiescenceService
from chares.runtime.services.roll_call import RollCallService
from chares.runtime.services.shared_memory import SharedMemoryService
from chares.runtime.services.syncing import SyncService
from chares.runtime.trace.events import IDLE
from chares.runtime.transport import Transport
from chares.runtime.work_stealing import NOTHING_TO_STEAL, Tasks

EXIT, FAIL, STOP = "exit", "fail", "stop"

# A failed job waits this long for ranks that are busy in a method, before it kills them.
_GRACE_SECONDS = 2.0

# This is the rank that is running in this process, if one is.
running: "Rank | None" = None


class JobExit(BaseException):
    """Unwinds the method that has called `chares.exit`. Its argument is the encoded value."""


def current() -> "Rank":
    scheduler.current()
    assert running is not None
    return running


class Rank:
    """One rank's scheduler and services and, on rank 0, the job's coordinator."""

    def __init__(self, transport: Transport, program: ActorProgram) -> None:
        self.transport, self.program = transport, program
        run_scope.begin()
        supervisor_client.report_crashes()
        settings = JobSettings.read()
        kind: Callable[..., scheduler.Scheduler] = scheduler.Scheduler
        if settings.trace and program.resumable:
            from chares.runtime.trace.traced_scheduler import TracedScheduler

            kind = TracedScheduler
        self.scheduler = kind(transport, self._on_signal, self._on_fatal)
        self._start_services()
        self._balance_timer: BalanceTimer | None = None
        self._failure: Failure | None = None
        self._give_up_at = math.inf
        self._stopped = False
        self._idle_since: float | None = None  # Only a traced job sets it.
        self._outcome: object = None
        if self.coordinator is not None:
            job = self.quiescence.spawn(self.coordinator.run_job(), "the job")
            job.watch(self._on_job_finished)
            chosen = settings.balance_every
            every = program.balance_every if chosen is None else chosen
            if every is not None and transport.ranks > 1:
                self._balance_timer = BalanceTimer(self.load_balancing, program.balancer, every)

    def step(self) -> bool:
        """Does a little work, or waits for some. Returns False once the job is over."""
        global running
        running = self
        scheduler.running = run_scope.latest.scheduler = self.scheduler
        try:
            self._step()
        except JobExit as ending:
            self._exit(ending.args[0])
        except BaseException as error:
            # This may be Ctrl-C, `sys.exit` in a method, or our own bug.
            self._on_fatal(capture_failure(error, f"rank {self.transport.rank}"))
        finally:
            running = scheduler.running = run_scope.latest.scheduler = None
        if self._stopped and self.scheduler.trace:
            self.scheduler.trace.flush()
        return not self._stopped

    def finish(self) -> Any:
        """Returns the result of `main`, or raises the job's exception, on every rank alike."""
        failed = type(self._outcome) is Failure
        self.scheduler.aggregator.stop()
        deadline = self.transport.clock() + _GRACE_SECONDS if failed else math.inf
        has_heard_from_rank_0 = self._give_up_at == math.inf
        together = has_heard_from_rank_0 and self.transport.close(deadline)
        error = rebuild_exception(self._outcome) if isinstance(self._outcome, Failure) else None
        if self.coordinator is not None:
            self.coordinator.record_end(error)
        self.clean_up()
        if error is None:
            return unpack_result(self._outcome)
        if not together:
            # Rank 0 prints the error for the whole job, unless it is itself too busy to.
            if has_heard_from_rank_0 and self.transport.rank != 0:
                time.sleep(_GRACE_SECONDS + self.transport.rank / 4)
            exit_handling.abort(exit_handling.report(error) or 1)
        exit_handling.note_job_failure(error, must_print=self.transport.rank == 0)
        raise error

    def clean_up(self) -> None:
        for task in list(self.scheduler.runner.tasks):
            try:
                task.context.run(task.coroutine.close)
            except Exception:
                continue  # A `finally` block has called a chare, although the job is over.
        self.shared_memory.memory.clear()
        drop_spares()

    def _start_services(self) -> None:
        here = self.scheduler
        self.destruction = DestructionService(here)
        self.diagnostics = DiagnosticsService(here)
        self.quiescence = QuiescenceService(here, self.destruction, self.diagnostics)
        self.shared_memory = SharedMemoryService(here)
        self.event_log = EventLogService(here)
        self.migration = MigrationService(here, self.quiescence, self.destruction)
        self.load_balancing = LoadBalancingService(
            here, self.quiescence, self.migration, self.event_log
        )
        self.tasks = Tasks(here)
        saver = CheckpointSaver(here, self.shared_memory)
        restorer = CheckpointRestorer(here, self.shared_memory, self.quiescence)
        roll_call = RollCallService(here)
        self.coordinator: Coordinator | None = None
        if here.rank == 0:
            self.coordinator = Coordinator(
                self.program,
                self.quiescence,
                self.diagnostics,
                saver,
                restorer,
                roll_call,
                self.event_log,
            )
        SyncService(self.quiescence, self.diagnostics, self.load_balancing, self.coordinator)

    def _step(self) -> None:
        trace = self.scheduler.trace
        # The idle time is recorded only now, since a simulated wait returns at once.
        if trace and self._idle_since is not None:
            trace.span(self._idle_since, trace.clock(), IDLE)
            self._idle_since = None
        if self._failure is not None:
            self._report_failure(self._failure)
            return
        queue, timers = self.scheduler.queue, self.scheduler.timers.heap
        idle = self.scheduler.work()
        tick = self._balance_timer.tick() if self._balance_timer else math.inf
        now = self.scheduler.runner.now
        self.quiescence.check_deadlines(now)
        if self.scheduler.halted and not (self._stopped or self._failure):
            self.scheduler.aggregator.wait(math.inf)  # It has asked rank 0 to end the job.
        elif idle and self.scheduler.threads.pending and self.scheduler.held is None:
            self.scheduler.threads.wait()
        elif idle and not queue:
            until = self.quiescence.on_idle(now)
            if not queue:
                if tick < until:
                    until = tick
                if timers and timers[0][0] < until:
                    until = timers[0][0]
                if trace:
                    self._idle_since = trace.clock()
                self.scheduler.aggregator.wait(until)

    def _report_failure(self, failure: Failure) -> None:
        """Sends a failure to rank 0, which picks one for the whole job so that one is printed."""
        if self.coordinator is not None:
            self._stop(failure)
            return
        if self._give_up_at == math.inf:
            self.scheduler.aggregator.signal(0, (FAIL, failure))
            self._give_up_at = self.transport.clock() + _GRACE_SECONDS + self.transport.rank / 4
        self.scheduler.aggregator.collect()
        if self._stopped:
            return
        if self.transport.clock() >= self._give_up_at:
            self._stopped, self._outcome = True, failure
        else:
            self.scheduler.aggregator.wait(self._give_up_at)

    def _on_fatal(self, failure: Failure) -> None:
        # The garbage collector can call this at any moment, so it only takes note.
        self.scheduler.halted = True
        self._failure = self._failure or failure

    def _on_job_finished(self, job: Future) -> None:
        if job.failure is not None:
            self._on_fatal(job.failure)
        elif self._failure is None:
            target = self.quiescence._chares_collection, 0, "run_job"
            self._stop(pack_result(target, job.value))

    def _on_signal(self, signal: Record) -> None:
        if signal[0] in SIGNALS:
            self.quiescence.on_signal(signal)
        elif signal[0] == FAIL:
            self._on_fatal(signal[1])
        elif signal[0] == WITHDRAW:
            self.scheduler.cancellation.withdraw(signal[1])
        elif signal[0] == NOTHING_TO_STEAL:
            self.tasks.on_refusal()
        elif signal[0] == PROBE_ANSWERED:
            self.scheduler.seeds.on_answer(signal[1])
        elif signal[0] == EXIT:
            self._exit(signal[1])
        else:
            self._stop(signal[1])

    def _exit(self, value: object) -> None:
        """Ends the job with a result. Rank 0 takes the first, unless the job has failed."""
        self.scheduler.halted = True
        if self.coordinator is None:
            self.scheduler.aggregator.signal(0, (EXIT, value))
        elif self._failure is None and not self._stopped:
            self.coordinator.finish()
            self._stop(value)

    def _stop(self, outcome: object) -> None:
        self._stopped = self.scheduler.halted = True
        self._outcome, self._give_up_at = outcome, math.inf
        for child in self.scheduler.aggregator.tree.children():
            self.scheduler.aggregator.signal(child, (STOP, outcome))
