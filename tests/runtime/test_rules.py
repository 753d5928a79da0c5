"""Each rule of the protocols is needed: with it taken out, the promises' tests fail."""

import pytest

import chares
from chares.runtime.chare_table import ChareTable
from chares.runtime.futures import Future
from chares.runtime.protocols import quiescence
from chares.runtime.protocols.broadcast import OrderStamps, ReorderBuffer
from chares.runtime.records import CALL
from chares.runtime.reductions import Reductions
from chares.runtime.services import migration
from chares.runtime.services.checkpoint_restoring import CheckpointRestorer


def calls_may_overtake_broadcasts(patch):
    admits = ReorderBuffer.admits
    patch(ReorderBuffer, "admits", lambda self, _: admits(self, 0))


def broadcasts_may_overtake_calls(patch):
    stamp = OrderStamps.for_broadcast
    patch(OrderStamps, "for_broadcast", lambda self: dict.fromkeys(stamp(self), 0))


def early_calls_do_not_wait(patch):
    patch(ChareTable, "is_creation_pending", lambda self, collection_id: False)


def queued_broadcasts_stay_whole(patch):
    split_held_calls = migration.split_held_calls

    def calls_only(held, leaving, members):
        _, shipped = split_held_calls(
            [record for record in held if record[0] == CALL], leaving, members
        )
        gone = {id(record) for records in shipped.values() for record in records}
        return [record for record in held if id(record) not in gone], shipped

    patch(migration, "split_held_calls", calls_only)


def ranks_resume_before_all_have_landed(patch):
    async def hasty(self, moves, vacated):
        await self.ask(None, "reroute", moves, tuple(vacated))
        self.ask(None, "send_chares")

    patch(migration.MigrationService, "move_packed", hasty)


def replies_stay_with_the_rank(patch):
    patch(
        migration.MigrationService,
        "_import_future",
        lambda self, loan: Future("a reply that went elsewhere"),
    )


def ids_ignore_restarts(patch):
    prepare = CheckpointRestorer.prepare
    patch(CheckpointRestorer, "prepare", lambda self, next_id, chunks: prepare(self, 1, chunks))


def partial_results_stay_behind(patch):
    patch(Reductions, "reroute_partial_results", lambda self: None)


def one_wave_is_believed(patch):
    patch(quiescence, "proven_quiet", lambda _, wave: wave if wave.sent == wave.received else None)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "take_out",
    [
        calls_may_overtake_broadcasts,
        broadcasts_may_overtake_calls,
        early_calls_do_not_wait,
        queued_broadcasts_stay_whole,
        ranks_resume_before_all_have_landed,
        replies_stay_with_the_rank,
        ids_ignore_restarts,
        partial_results_stay_behind,
    ],
)
def test_the_storm_fails_without_the_rule(storm, take_out):
    def fails(seed):
        try:
            storm(seed, most_ranks=8)
        except (AssertionError, LookupError, ReferenceError, RuntimeError, TypeError):
            return True
        return False

    with pytest.MonkeyPatch.context() as mutation:
        take_out(mutation.setattr)
        seed = next(filter(fails, range(8, 26)), None)
    assert seed is not None
    assert not fails(seed)


unrun = 0


class Runner(chares.Chare):
    def relay(self, legs):
        global unrun
        unrun -= 1
        group = chares.array_of(self.proxy)
        for step, rest in [(1, legs - 1), (2, 0)] if legs else []:
            unrun += 1
            group[(self.index * 3 + legs + step) % len(group)].relay.send(rest)


class Race(chares.Chare):
    """A few messages cross the waves, so that the counts of one wave can agree by chance."""

    async def main(self):
        global unrun
        runners = chares.create_group(Runner)
        for legs in range(30):
            unrun = 1
            runners[legs % len(runners)].relay.send(4 + legs % 5)
            await chares.quiescence()
            if unrun:
                return "too soon"
        return "in time"


def test_quiescence_takes_two_waves(simulate, monkeypatch):
    assert {simulate(Race, ranks=5, seed=seed) for seed in range(8)} == {"in time"}
    one_wave_is_believed(monkeypatch.setattr)
    assert "too soon" in {simulate(Race, ranks=5, seed=seed) for seed in range(8)}
