"""Tests the modelled network's times, and how the protocols scale on it. All times are virtual."""

import dataclasses
import math

import numpy as np
import pytest

import chares
from chares.runtime import scheduler
from chares.runtime.job.coordinator import ActorProgram
from chares.runtime.job.rank import current
from chares.runtime.job.simulation import simulate
from chares.runtime.services.pause import while_paused
from chares.runtime.transport.modelled import ModelledNetwork
from chares.runtime.transport.network_model import NetworkModel

# Computing is free, so nothing depends on this machine.
FREE = NetworkModel(
    latency=1e-3, bandwidth=1e6, overhead=0, large_overhead=0, host_ranks=1, speed=math.inf
)


class Peer(chares.Chare):
    def take(self, _=None):
        return chares.clock()

    def work(self, seconds):
        scheduler.current().aggregator.transport.now += seconds

    def give(self, peer, size):
        peer.take.send(np.zeros(size, np.uint8))

    async def give_late(self, peer, size):
        self.work(1)
        self.give(peer, size)


@pytest.fixture
def modelled(run_directory):
    def run(body, ranks, **figures):
        class Main(chares.Chare):
            async def main(self):
                peers = chares.create_group(Peer)
                await peers.take()
                return await body(peers)

        network = ModelledNetwork(ranks, dataclasses.replace(FREE, **figures))
        return simulate(ActorProgram(Main, (), run_directory, "test"), network)

    return run


async def timed(start):
    began = chares.clock()
    await start()
    return chares.clock() - began


@pytest.mark.parametrize(
    ("figures", "seconds"),
    [
        ({}, 0.102),
        ({"latency": 0.01}, 0.12),
        ({"bandwidth": 1e7}, 0.012),
        ({"overhead": 1e-3, "large_overhead": 1e-2}, 0.124),
        ({"host_ranks": 2, "local_latency": 0.002, "local_bandwidth": 2e6}, 0.054),
    ],
)
def test_a_call_takes_its_latency_and_its_bytes(modelled, figures, seconds):
    def body(peers):
        return timed(lambda: peers[1].take(np.zeros(100_000, np.uint8)))

    assert modelled(body, 2, **figures) == pytest.approx(seconds, rel=0.02)


def test_senders_share_the_link_of_their_receiver(modelled):
    async def body(peers):
        peers[1:].give.send(peers[0], 100_000)
        return await timed(chares.quiescence)

    assert modelled(body, 5) == pytest.approx(0.4, abs=0.02)


def test_busy_ranks_work_side_by_side_and_answer_late(modelled):
    async def body(peers):
        together = await timed(lambda: peers.work(1))
        peers[1].work.send(2)
        return together, await timed(peers[1].take), await timed(peers[2].take)

    assert modelled(body, 8) == pytest.approx((1, 2, 0), abs=0.02)


def test_a_rank_that_has_run_ahead_does_not_hold_a_link_early(modelled):
    async def body(peers):
        peers[1].give_late.send(peers[2], 100_000)
        await chares.sleep(0.01)
        return await timed(lambda: peers[2].take(np.zeros(100_000, np.uint8)))

    assert modelled(body, 3) == pytest.approx(0.102, rel=0.02)


def test_real_computing_is_charged_at_the_speed_of_the_model(modelled, monkeypatch):
    from chares.runtime.transport import modelled as module

    class Watch:
        now = 0.0
        time = perf_counter = staticmethod(lambda: Watch.now)

    async def compute():
        Watch.now += 3

    monkeypatch.setattr(module, "time", Watch)
    assert modelled(lambda _: timed(compute), 2, speed=2) == pytest.approx(1.5, rel=1e-3)


def test_the_protocols_take_logarithmic_time_and_messages(modelled):
    async def nothing():
        pass

    async def body(peers):
        service, ranks, figures = current().quiescence, len(peers), []
        transports = scheduler.current().aggregator.transport.network.transports
        [loner] = chares.create_array(Peer, 1)
        await chares.quiescence()
        for start in (
            lambda: peers.take.reduce(chares.MAX),
            chares.quiescence,
            lambda: service.spawn(while_paused(service, nothing), "a pause"),
            lambda: chares.migrate(loner, ranks - 1),
            chares.balance,
        ):
            before = np.array([each.frames for each in transports])
            seconds = await timed(start)
            figures.append((seconds, max([each.frames for each in transports] - before)))
        return np.array(figures)

    # Bytes and messages are dear here, so that a linear count of either would show.
    dear = {"latency": 2e-5, "bandwidth": 2e7, "overhead": 5e-6, "large_overhead": 5e-6}
    few, many = modelled(body, 32, **dear), modelled(body, 1024, **dear)
    assert (many < 2.3 * few).all(), many / few
    assert (many[:3, 1] <= 32).all()


@pytest.mark.parametrize(
    "text", ["latency", "latency=-1", "speed=0", "bandwidth=nan", "host_ranks=1.5", "lag=1", ""]
)
def test_a_bad_model_is_refused(text):
    with pytest.raises(ValueError, match="expected"):
        NetworkModel.parse(text)


def test_a_model_reads_back_as_it_is_written():
    assert NetworkModel.parse("default") == NetworkModel()
    assert NetworkModel.parse(str(FREE)) == FREE
