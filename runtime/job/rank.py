"""One rank's life: step until rank 0 says that the job is over, then leave together."""

import math
import time
from collections.abc import Callable
from typing import Any

from chares.runtime import runs, scheduler
from chares.runtime.buffers import drop_spares
from chares.runtime.failures import Failure, capture, rebuild
from chares.runtime.futures import Future
from chares.runtime.job import ending, tether
from chares.runtime.job.conductor import Conductor, Program
from chares.runtime.job.metronome import Metronome
from chares.runtime.job.settings import Settings
from chares.runtime.records import Record
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer
from chares.runtime.services.checkpoint_saving import CheckpointSaver
from chares.runtime.services.destruction import DestructionService
from chares.runtime.services.diagnostics import DiagnosticsService
from chares.runtime.services.leveller import Leveller
from chares.runtime.services.mover import Mover
from chares.runtime.services.quiescence import SIGNALS, QuiescenceService
from chares.runtime.services.roll_call import RollCallService
from chares.runtime.services.scribe import Scribe
from chares.runtime.services.sharer import Sharer
from chares.runtime.trace.events import IDLE
from chares.runtime.transport import Transport
from chares.runtime.values import pack_result, unpack_result

FAIL, STOP = "fail", "stop"

# How long a failed job waits for ranks that are busy in a method, before it kills them.
_GRACE_SECONDS = 2.0

# The rank that is running in this process, if one is.
running: "Rank | None" = None


def current() -> "Rank":
    scheduler.current()
    assert running is not None
    return running


class Rank:
    def __init__(self, transport: Transport, program: Program) -> None:
        self.transport, self.program = transport, program
        runs.begin()
        tether.report_crashes()
        settings = Settings.read()
        kind: Callable[..., scheduler.Scheduler] = scheduler.Scheduler
        if settings.trace and program.resumable:
            from chares.runtime.trace.hooks import TracedScheduler

            kind = TracedScheduler
        self.scheduler = kind(transport, self._on_signal, self._on_fatal)
        self._start_services()
        self._metronome: Metronome | None = None
        self._failure: Failure | None = None
        self._give_up_at = math.inf
        self._stopped = False
        self._idle_since: float | None = None  # in a traced job
        self._outcome: object = None
        if self.conductor is not None:
            job = self.quiescence.spawn(self.conductor.conduct(), "the job")
            job.watch(self._on_conducted)
            chosen = settings.balance_every
            every = program.balance_every if chosen is None else chosen
            if every is not None and transport.ranks > 1:
                self._metronome = Metronome(self.leveller, program.balancer, every)

    def step(self) -> bool:
        """Does a little work, or waits for some. False once the job is over."""
        global running
        running = self
        scheduler.running = runs.latest.scheduler = self.scheduler
        try:
            self._step()
        except BaseException as error:  # Ctrl-C, sys.exit in a method, or a fault of our own
            self._on_fatal(capture(error, f"rank {self.transport.rank}"))
        finally:
            running = scheduler.running = runs.latest.scheduler = None
        if self._stopped and self.scheduler.trace:
            self.scheduler.trace.flush()
        return not self._stopped

    def leave(self) -> Any:
        """Returns the result of `main`, or raises the job's exception, on every rank alike."""
        failed = type(self._outcome) is Failure
        self.scheduler.post.stop()
        together = self._give_up_at == math.inf and self.transport.close(
            self.transport.clock() + _GRACE_SECONDS if failed else math.inf
        )
        error = rebuild(self._outcome) if isinstance(self._outcome, Failure) else None
        if self.conductor is not None:
            self.conductor.sign_off(error)
        self.tidy()
        if error is None:
            return unpack_result(self._outcome)
        if not together:
            # Rank 0 speaks for the job, unless it is the one that is too busy to.
            if self._give_up_at == math.inf and self.transport.rank != 0:
                time.sleep(_GRACE_SECONDS + self.transport.rank / 4)
            ending.abort(ending.report(error) or 1)
        ending.agree_on(error, speaks=self.transport.rank == 0)
        raise error

    def tidy(self) -> None:
        for task in self.scheduler.runner.tasks:
            try:
                task.context.run(task.coroutine.close)
            except Exception:
                continue  # a `finally` that calls a chare, with the job already over
        self.sharer.memory.clear()
        drop_spares()

    def _start_services(self) -> None:
        here = self.scheduler
        self.destruction = DestructionService(here)
        self.diagnostics = DiagnosticsService(here)
        self.quiescence = QuiescenceService(here, self.destruction, self.diagnostics)
        self.sharer = Sharer(here)
        self.scribe = Scribe(here)
        self.mover = Mover(here, self.quiescence, self.destruction)
        self.leveller = Leveller(here, self.quiescence, self.mover, self.scribe)
        saver = CheckpointSaver(here, self.sharer)
        restorer = CheckpointRestorer(here, self.sharer, self.quiescence)
        porter = RollCallService(here)
        self.conductor: Conductor | None = None
        if here.rank == 0:
            self.conductor = Conductor(
                self.program,
                self.quiescence,
                self.diagnostics,
                saver,
                restorer,
                porter,
                self.scribe,
            )

    def _step(self) -> None:
        trace = self.scheduler.trace
        if trace and self._idle_since is not None:  # only now, as a simulated wait returns at once
            trace.span(self._idle_since, trace.clock(), IDLE)
            self._idle_since = None
        if self._failure is not None:
            self._announce(self._failure)
            return
        queue, timers = self.scheduler.queue, self.scheduler.timers
        idle = self.scheduler.work()
        tick = self._metronome.tick() if self._metronome else math.inf
        now = self.scheduler.runner.now
        self.quiescence.check_deadlines(now)
        if idle and not queue:
            until = self.quiescence.on_idle(now)
            if not queue:
                if timers or tick < until:
                    until = min(until, tick, timers[0][0] if timers else until)
                if trace:
                    self._idle_since = trace.clock()
                self.scheduler.post.wait(until)

    def _announce(self, failure: Failure) -> None:
        """Rank 0 picks one failure for the whole job, so that there is one message."""
        if self.conductor is not None:
            self._stop(failure)
            return
        if self._give_up_at == math.inf:
            self.scheduler.post.signal(0, (FAIL, failure))
            self._give_up_at = self.transport.clock() + _GRACE_SECONDS + self.transport.rank / 4
        self.scheduler.post.collect()
        if self._stopped:
            return
        if self.transport.clock() >= self._give_up_at:
            self._stopped, self._outcome = True, failure
        else:
            self.scheduler.post.wait(self._give_up_at)

    def _on_fatal(self, failure: Failure) -> None:
        # The garbage collector can call this at any moment, so it only takes note.
        self.scheduler.halted = True
        self._failure = self._failure or failure

    def _on_conducted(self, conduct: Future) -> None:
        if conduct.failure is not None:
            self._on_fatal(conduct.failure)
        elif self._failure is None:
            self._stop(pack_result((self.quiescence._chares_family, 0, "conduct"), conduct.value))

    def _on_signal(self, signal: Record) -> None:
        if signal[0] in SIGNALS:
            self.quiescence.on_signal(signal)
        elif signal[0] == FAIL:
            self._on_fatal(signal[1])
        else:
            self._stop(signal[1])

    def _stop(self, outcome: object) -> None:
        self._stopped = self.scheduler.halted = True
        self._outcome, self._give_up_at = outcome, math.inf
        for child in self.scheduler.post.tree.children():
            self.scheduler.post.signal(child, (STOP, outcome))
