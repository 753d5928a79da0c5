"""Ends a sync point: waits for a quiet job, saves and balances it if due, and lets the loops go on.

No rank knows how many chares will reach `at_sync`, since elements come and go, and loops end. So a
sync point ends when the job is quiet, as no other chare can reach it then.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from chares.runtime.failures import Failure, capture_failure
from chares.runtime.futures import CoroutineTask, Future
from chares.runtime.job.console import tell
from chares.runtime.job.settings import JobSettings
from chares.runtime.placement import MAIN_ID
from chares.runtime.records import CALLS, CREATE
from chares.runtime.reductions import MERGE, reducers
from chares.runtime.services import Service
from chares.runtime.services.diagnostics import DiagnosticsService, describe_wait
from chares.runtime.services.load_balancing import LoadBalancingService
from chares.runtime.services.pause import while_paused
from chares.runtime.services.quiescence import QuiescenceService
from chares.runtime.sync_points import calls_at_sync, is_at_sync

if TYPE_CHECKING:
    from chares.runtime.job.coordinator import Coordinator

# Before the next balance, the job runs at least this many times as long as the last one took.
_SPACING = 10
_SLEEPER_SECONDS = 0.002
_SURVEY = "survey"


class Survey(NamedTuple):
    """What the loops are doing once the job has been quiet. The ranks' answers merge by `max`."""

    is_any_waiting: bool
    is_any_elsewhere: bool
    has_any_gone_on: bool  # One is asleep, or has run since the last survey.
    minus_interval: float  # It is minus the shortest time between saves that any asks for.


reducers[_SURVEY] = lambda left, right: Survey(*map(max, left, right))


class SyncService(Service):
    """Tells rank 0 that a chare has reached a sync point, and there carries the sync out."""

    ID = -11

    def __init__(
        self,
        quiescence: QuiescenceService,
        diagnostics: DiagnosticsService,
        load_balancing: LoadBalancingService,
        coordinator: "Coordinator | None",
    ) -> None:
        super().__init__(quiescence.scheduler)
        self._quiescence, self._diagnostics = quiescence, diagnostics
        self._load_balancing, self._coordinator = load_balancing, coordinator
        self.scheduler.sync_points.on_wait = self.announce
        self._has_announced = self._has_warned = False
        self._balance_at = -math.inf
        self._waits: dict[CoroutineTask, Future | None] = {}  # The last survey found these.

    # These run on every rank.

    def announce(self, timeout: float) -> None:
        """Passes the news up the tree, once for each sync point."""
        if self._has_announced:
            return
        self._has_announced = True
        if self._coordinator is None:
            parent = self.scheduler.aggregator.tree.parent()
            self.scheduler.send((self._chares_collection, parent, "announce"), (timeout,), None)
        else:
            self.spawn(self._sync(self._coordinator, timeout), "chares.at_sync()")

    def survey(self) -> Survey:
        loops = filter(_uses_at_sync, self._diagnostics.user_tasks())
        earlier, self._waits = self._waits, {task: task.waiting for task in loops}
        intervals = (each.options.every_seconds for each in self.scheduler.sync_points.waits)
        # A loop that has raised must not wait for the others to end before its caller hears.
        has_failed = self.scheduler.reductions.report_stuck_failures()
        return Survey(
            any(map(is_at_sync, self._waits)),
            has_failed or not all(map(is_at_sync, self._waits)),
            has_failed or self._waits != earlier or any(map(self._is_asleep, self._waits)),
            -min(intervals, default=math.inf),
        )

    def list_obstacles(self) -> dict[str, None]:
        """Lists the coroutines that prevent a save. An empty entry stands for a passing cause."""
        scheduler = self.scheduler
        tasks = [x for x in self._diagnostics.user_tasks() if not (is_at_sync(x) or _is_main(x))]
        obstacles = dict.fromkeys(describe_wait(task, scheduler.rank) for task in tasks[:1])
        has_calls = any(record[0] in (*CALLS, CREATE) for record in scheduler.held or ())
        # A chare whose failure nobody has seen yet may have been left halfway through a step.
        has_failed = scheduler.replies.unawaited
        if has_calls or has_failed or scheduler.undelivered.count_before_insertion():
            obstacles[""] = None
        return obstacles

    def release(self, failure: Failure | None) -> None:
        self._has_announced, self._waits = False, {}
        self.scheduler.sync_points.release(failure)

    def call_off(self) -> None:
        """Ends a sync that found no loop waiting. One that has arrived since starts another."""
        self._has_announced, self._waits = False, {}
        self.scheduler.sync_points.forget_closed()
        for each in self.scheduler.sync_points.waits:
            self.announce(each.options.timeout)

    def _is_asleep(self, task: CoroutineTask) -> bool:
        if task.waiting is None or task.waiting.done:
            return True  # It has been woken, and is about to run.
        return any(map(self.scheduler.timers.is_sleep, task.waiting.with_parts()))

    # These run on rank 0.

    async def _sync(self, coordinator: "Coordinator", timeout: float) -> None:
        failure = None
        try:
            every_seconds = await self._wait_for_all(self.scheduler.clock() + timeout)
            if every_seconds is None:
                self.scheduler.send((self._chares_collection, None, "call_off"), (), None)
                return
            if await coordinator.is_save_due(every_seconds):
                await while_paused(self._quiescence, lambda: self._save(coordinator))
            await self._balance(coordinator)
        except Exception as error:
            failure = capture_failure(error, "chares.at_sync()")
        self.scheduler.send((self._chares_collection, None, "release"), (failure,), None)

    async def _wait_for_all(self, deadline: float) -> float | None:
        """Returns the seconds between checkpoints, or None if no loop is waiting after all."""
        delay = 0.0
        while True:
            await self._quiescence.wait_for_sync(deadline, delay)
            survey: Survey = await self.reduce(_SURVEY, "survey")
            # A sleep does not keep a job from being quiet, so a loop may still be on its way here.
            if not survey.is_any_waiting:
                return None
            if not (survey.is_any_elsewhere and survey.has_any_gone_on):
                return -survey.minus_interval
            delay = min(2 * delay + _SLEEPER_SECONDS, 10 * _SLEEPER_SECONDS)

    async def _save(self, coordinator: "Coordinator") -> None:
        """It runs in a pause, because `main` may be asleep, and could wake at any moment."""
        obstacles = await self.reduce(MERGE, "list_obstacles")
        if not obstacles:
            await coordinator.save()
        elif not self._has_warned and (lasting := next(filter(None, obstacles), None)):
            self._has_warned = True
            tell(f"chares: warning: at_sync cannot save a checkpoint while {lasting}")

    async def _balance(self, coordinator: "Coordinator") -> None:
        began, program = self.scheduler.clock(), coordinator.program
        if began >= self._balance_at:
            await self._load_balancing.balance(program.balancer, force=False)
            now, chosen = self.scheduler.clock(), JobSettings.read().balance_every
            every = program.balance_every if chosen is None else chosen
            self._balance_at = now + max(every or 0, _SPACING * (now - began))


def _uses_at_sync(task: CoroutineTask) -> bool:
    return is_at_sync(task) or (bool(task.call) and calls_at_sync(task.chare, task.method))


def _is_main(task: CoroutineTask) -> bool:
    return (task.chare._chares_collection.id, task.method) == (MAIN_ID, "main")
