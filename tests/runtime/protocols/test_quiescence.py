"""Gives events to the quiescence detector alone, and checks the instructions that come out."""

import math
import random
from collections import defaultdict, deque

import pytest

from chares.runtime.protocols.quiescence import (
    DEADLOCK_CHECK_SECONDS,
    SLEEPER_CHECK_SECONDS,
    Action,
    QuiescenceDetector,
    Remedy,
    Verdict,
    WaveCounts,
)
from chares.runtime.protocols.tree import Hosts, SpanningTree

BALANCED = WaveCounts(sent=5, received=5, suspended=1)


@pytest.fixture
def root():
    """Returns the detector of rank 0, in a job of two ranks."""
    return QuiescenceDetector(SpanningTree(0, Hosts([0] * 2), 2), now=0.0)


def wave(root, counts=BALANCED, now=0.0):
    """Runs one wave that finds these counts, and returns the instructions that follow it."""
    assert root.on_idle(now) == [(Action.SEND_WAVE, 1)]
    assert not root.on_echo(counts)
    assert root.on_idle(now) == [(Action.COUNT,)]
    return list(root.on_counted(WaveCounts(), now))


def two_waves(root, counts=BALANCED, now=0.0):
    assert not wave(root, counts, now)
    return wave(root, counts, now)


def woken(waiter, verdict=Verdict.QUIET):
    return Action.WAKE, waiter, verdict


def test_a_rank_echoes_once_it_is_idle_and_its_children_have_echoed():
    middle = QuiescenceDetector(SpanningTree(1, Hosts([0] * 5), 2), now=0.0)
    assert not middle.on_idle(99.0)
    assert middle.wake_at == math.inf
    assert middle.on_wave() == [(Action.SEND_WAVE, 3), (Action.SEND_WAVE, 4)]
    assert not middle.on_echo(WaveCounts(1, 2, 0, 1))
    assert not middle.on_idle(99.0)
    assert not middle.on_echo(WaveCounts(10, 20, 1, 0))
    assert middle.on_idle(99.0) == [(Action.COUNT,)]
    assert middle.on_counted(WaveCounts(100, 200), 99.0) == [
        (Action.SEND_ECHO, 0, WaveCounts(111, 222, 1, 1))
    ]


def test_quiet_takes_two_waves_with_the_same_balanced_counts(root):
    root.on_quiet_requested("waiter", math.inf)
    for sent, received in [(5, 4), (5, 4), (5, 5), (6, 6)]:
        assert not wave(root, WaveCounts(sent, received))
    assert wave(root, WaveCounts(6, 6)) == [woken("waiter")]


def test_with_nobody_waiting_waves_come_in_pairs_now_and_then(root):
    assert not root.on_idle(0.1)
    assert root.wake_at == DEADLOCK_CHECK_SECONDS
    assert not two_waves(root, WaveCounts(2, 1), now=1.0)
    assert not root.on_idle(1.0)
    assert root.wake_at == 1.0 + DEADLOCK_CHECK_SECONDS


def test_a_pause_is_served_first_then_waiters_then_a_checkpoint_then_the_end(root):
    root.on_main_returned("end")
    root.on_quiet_requested("save", math.inf, is_checkpoint=True)
    root.on_quiet_requested("first", math.inf)
    root.on_quiet_requested("second", math.inf)
    root.on_pause_requested("pause")
    assert two_waves(root) == [woken("pause")]
    root.on_pause_ended()
    assert two_waves(root) == [woken("first"), woken("second")]
    assert two_waves(root) == [woken("save")]
    assert two_waves(root, WaveCounts()) == [woken("end")]


def test_pauses_take_turns_and_no_wave_is_sent_during_one(root):
    assert root.on_pause_requested("first") == [(Action.HOLD,)]
    assert not root.on_pause_requested("second")
    assert two_waves(root) == [woken("first")]
    assert not root.on_idle(99.0)
    assert root.on_pause_ended() == [(Action.RELEASE,), (Action.HOLD,)]
    assert two_waves(root) == [woken("second")]
    assert root.on_pause_ended() == [(Action.RELEASE,)]


def test_a_wave_from_before_a_pause_proves_nothing(root):
    assert not wave(root, now=1.0)
    root.on_pause_requested("pause")
    assert two_waves(root, now=1.0) == [woken("pause")]


def test_a_request_times_out_at_its_own_deadline(root):
    root.on_quiet_requested("late", 9.0)
    root.on_quiet_requested("soon", 2.0)
    root.on_idle(0.0)
    assert root.wake_at == root.next_deadline == 2.0
    assert not root.on_time(1.9)
    assert root.on_time(2.0) == [woken("soon", Verdict.TIMED_OUT)]
    assert root.next_deadline == 9.0


def test_a_checkpoint_is_refused_if_either_wave_saw_another_coroutine(root):
    root.on_quiet_requested("save", math.inf, is_checkpoint=True)
    assert not wave(root, WaveCounts(suspended=2))
    assert wave(root, WaveCounts(suspended=1)) == [woken("save", Verdict.UNSAVABLE)]


def test_a_sync_point_is_served_before_any_other_request_and_not_before_its_time(root):
    root.on_quiet_requested("waiter", math.inf)
    root.on_sync_requested("sync", math.inf, earliest=2.0)
    assert not two_waves(root, now=1.0)
    assert root.wake_at == 2.0
    assert two_waves(root, now=2.0) == [woken("sync")]
    assert two_waves(root, now=2.0) == [woken("waiter")]


def test_calls_that_await_an_insertion_are_refused_before_a_save_but_not_before_a_waiter(root):
    waiting = WaveCounts(before_insertion=1)
    root.on_quiet_requested("save", math.inf, is_checkpoint=True)
    root.on_quiet_requested("waiter", math.inf)
    assert two_waves(root, waiting) == [woken("waiter")]
    assert two_waves(root, waiting) == [(Action.TRY_REMEDY, Remedy.REFUSE_BEFORE_INSERTION)]


def test_a_sleeper_delays_the_end_but_not_a_waiter(root):
    root.on_main_returned("end")
    root.on_quiet_requested("waiter", math.inf)
    asleep = WaveCounts(sleeping=1, suspended=1)
    assert two_waves(root, asleep) == [woken("waiter")]
    assert not two_waves(root, asleep)
    assert root.wake_at == SLEEPER_CHECK_SECONDS


@pytest.mark.parametrize("has_main_returned", [False, True])
def test_a_deadlock_is_raised_only_when_every_remedy_has_failed(root, has_main_returned):
    if has_main_returned:
        root.on_main_returned("end")
    first, *others = (each for each in Remedy if each != Remedy.REFUSE_BEFORE_INSERTION)
    assert two_waves(root, now=1.0) == [(Action.TRY_REMEDY, first)]
    assert not root.on_idle(99.0)
    assert not root.on_remedy_tried(True)
    assert two_waves(root, now=2.0) == [(Action.TRY_REMEDY, first)]
    for remedy in others:
        assert root.on_remedy_tried(False) == [(Action.TRY_REMEDY, remedy)]
    assert root.on_remedy_tried(False) == [(Action.RAISE_DEADLOCK,)]


@pytest.mark.parametrize("seed", range(200))
def test_in_any_order_of_events_the_waiter_is_woken_once_all_work_is_done(seed):
    chance = random.Random(seed)
    ranks, width = chance.randint(1, 6), chance.randint(1, 3)
    detectors = [
        QuiescenceDetector(SpanningTree(rank, Hosts(x // 3 for x in range(ranks)), width), 0.0)
        for rank in range(ranks)
    ]
    sent, received, links = [0] * ranks, [0] * ranks, defaultdict(deque)
    verdicts = []

    def send_work(rank, hops):
        sent[rank] += 1
        links[rank, chance.randrange(ranks)].append(("work", hops))

    def execute(rank, instructions):
        for action, *arguments in instructions:
            if action is Action.COUNT:
                execute(
                    rank, detectors[rank].on_counted(WaveCounts(sent[rank], received[rank]), 0.0)
                )
            elif action is Action.WAKE:
                verdicts.append(arguments[1])
            else:
                links[rank, arguments[0]].append((action, arguments[-1]))

    send_work(0, 4)
    detectors[0].on_quiet_requested("waiter", math.inf)
    while not verdicts:
        source, rank = chance.randrange(ranks), chance.randrange(ranks)
        kind, content = links[source, rank].popleft() if links[source, rank] else ("idle", None)
        if kind == "idle":
            execute(rank, detectors[rank].on_idle(0.0))
        elif kind == "work":
            received[rank] += 1
            for _ in range(chance.randint(0, 2) if content else 0):
                send_work(rank, content - 1)
        elif kind is Action.SEND_WAVE:
            execute(rank, detectors[rank].on_wave())
        else:
            execute(rank, detectors[rank].on_echo(content))
    assert verdicts == [Verdict.QUIET]
    assert not any(links.values())
