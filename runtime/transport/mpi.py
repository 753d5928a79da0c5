"""Carries frames over MPI. It is the only module that imports mpi4py.

A small frame is one message, caught by a persistent receive or a probe. Any other is announced by
such a message, and its parts follow on a second communicator, straight into their final arrays.
"""

import os
import re
import time
import warnings
from collections import deque
from collections.abc import Callable
from pathlib import Path

import mpi4py
import msgpack
import numpy as np

from chares.runtime.buffers import AddressedBuffer, Buffer, drop_spares, memory_for
from chares.runtime.errors import InputError
from chares.runtime.protocols.tree import Hosts
from chares.runtime.transport import MOST_FRAMES, SMALL_BYTES, Frame, shm_settings
from chares.runtime.transport.real import RealTransport

# A library aborts if it starts under a launcher that it does not match, so that is checked first.
mpi4py.rc(initialize=False, finalize=True)
try:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise InputError(f"{' '.join(str(error).split())}; check --mpi and MPI4PY_LIBMPI") from None

_WHOLE, _ANNOUNCED = range(2)
_MOST_PARTS = 400  # The sizes and handles of this many parts fit in one announcement.
_PIECE_BYTES = 1 << 30  # Open MPI refuses a message over 2 GiB.
_MOST_PENDING = 1024  # Open MPI stalls with very many sends pending.
# A yield costs as much as several tests, and delays any message that arrives during it.
_TESTS_A_YIELD = range(16)
_ONCE = range(1)
_TESTS_A_LINGER, _MOST_SLOW_ANSWERS = range(96), 7
_SPIN_SECONDS = 0.002
_LONGEST_SLEEP = 0.001
_SPARE_SECONDS = 0.2
_SILENT_SECONDS, _SLOWEST_BYTES_A_SECOND = 1, 5e6
_ADVICE = "name the launcher with --mpi or CHARES_MPI, or its library in MPI4PY_LIBMPI"


class MpiTransport(RealTransport):
    """One rank's connection to the others. Making one starts MPI."""

    def __init__(self, ranks: int, on_silence: Callable[[bool], None]) -> None:
        """Joins the job. `on_silence` is told when nothing has arrived for a while, and after."""
        _start(ranks)
        self._on_silence = on_silence
        self.allows_threads = MPI.Query_thread() == MPI.THREAD_MULTIPLE
        self._small = MPI.COMM_WORLD.Dup()
        self._large = MPI.COMM_WORLD.Dup()
        # A lost peer must not reach a method as an exception, and pass for the program's own.
        for communicator in (self._small, self._large):
            communicator.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        self.rank, self.ranks = self._small.rank, self._small.size
        names = np.zeros(self.ranks, "S256")
        self._small.Allgather(
            [np.array([os.fsencode(self.host)], names.dtype), MPI.BYTE], [names, MPI.BYTE]
        )
        self.hosts = Hosts(names.tolist())
        _unlink_shared_memory(b"mpich_shm")  # Every rank has mapped those files by now.

        self._inbox = memoryview(bytearray(SMALL_BYTES))
        self._status = MPI.Status()
        self._listener = self._small.Recv_init(self._inbox, MPI.ANY_SOURCE, MPI.ANY_TAG)
        # MPICH 5.0 loses messages when shared memory and the network race for one posted receive.
        neighbours = self._small.Split_type(MPI.COMM_TYPE_SHARED)
        self._listen = self._await_posted if neighbours.size == self.ranks else self._probe
        neighbours.Free()
        # The receive is posted again only after the last message has been handled.
        self._listening = False
        self._slow_answers = self._lingers_to_skip = 0
        self._arriving: dict[int, deque[_IncomingFrame]] = {}
        self._arrived: list[Frame] = []
        self.pending: list[MPI.Request] = []
        self._push_until = 0.0
        # This is frames sent less frames received. It sums to 0 when none is in flight.
        self._unreceived = 0

    def send(self, destination: int, frame: Frame) -> None:
        envelope, buffers = frame
        self._unreceived += 1
        if not buffers and len(envelope) <= SMALL_BYTES:
            request = self._small.Isend(envelope, destination, _WHOLE)
            if request.Test():
                return
            self.pending.append(request)
            size = len(envelope)
        else:
            parts = [np.frombuffer(envelope, np.uint8), *buffers]
            sizes = [(len(x), x.handle if type(x) is AddressedBuffer else None) for x in parts]
            for start in range(0, len(parts), _MOST_PARTS):
                notice = msgpack.packb([len(parts), sizes[start : start + _MOST_PARTS]])
                self.pending.append(self._small.Isend(notice, destination, _ANNOUNCED))
            self.pending += [self._large.Isend(piece, destination) for piece in _pieces(parts)]
            size = sum(map(len, parts))
        # This leaves time for a receiver that is listening. One that is busy must not hold us up.
        self._push_until = max(self._push_until, self.clock() + 0.002) + size / 2e8
        if len(self.pending) > _MOST_PENDING:
            began, silent = self.clock(), False
            while len(self.pending) > _MOST_PENDING:
                self._progress()
                os.sched_yield()
                silent = silent or self._falls_silent(self.clock() - began)
            if silent:
                self._on_silence(False)

    def receive(self) -> list[Frame]:
        if not self._arrived:
            while self._progress() and len(self._arrived) < MOST_FRAMES:
                pass
        frames, self._arrived = self._arrived, []
        return frames

    def linger(self) -> list[Frame]:
        # Where answers are slow, as when ranks share a core, it waits only now and then.
        if self._lingers_to_skip:
            self._lingers_to_skip -= 1
        elif self._arrived or self._listen(_TESTS_A_LINGER):
            self._slow_answers = 0
        else:
            self._slow_answers = min(self._slow_answers + 1, _MOST_SLOW_ANSWERS)
            self._lingers_to_skip = (1 << self._slow_answers) // 2 - 1
        frames, self._arrived = self._arrived, []
        return frames

    def push(self, waits: bool) -> None:
        if self.pending or self._arriving:
            self._progress()
        while waits and self.pending and self.clock() < self._push_until:
            self._progress()
            os.sched_yield()

    def wait(self, until: float) -> None:
        # Spinning starves other ranks on the same core, and sleeping adds 200 µs to every hop.
        # So yield while an answer is likely, then sleep for longer and longer.
        busy_at, silent = self.clock(), False
        while not self._arrived and not self._listen() and (now := self.clock()) < until:
            if now < self._push_until and self.pending:
                busy_at = now
            idle = now - busy_at
            if idle < _SPIN_SECONDS or self._arriving:
                os.sched_yield()
            else:
                time.sleep(min(idle / 16, _LONGEST_SLEEP))
                if idle > _SPARE_SECONDS:
                    drop_spares()
            if idle > _SILENT_SECONDS and not silent:
                silent = self._falls_silent(idle)
            self._progress()
        if silent:
            self._on_silence(False)

    def close(self, until: float) -> bool:
        """Waits for every rank and drains the links, so that nothing is left for a later job."""
        total = np.ones(1, np.int64)
        self._on_silence(True)
        while total[0] or self.pending:
            count = np.array([self._unreceived], np.int64)
            counting = self._large.Iallreduce(count, total)
            while not counting.Test() or self.pending:
                if self.clock() > until:
                    return False
                self._arrived.clear()
                self.wait(self.clock() + 0.0002)
        self._on_silence(False)
        if self._listening:
            self._listener.Cancel()
            self._listener.Wait()
        self._listener.Free()
        self._small.Free()
        self._large.Free()
        return True

    def abort(self, status: int) -> None:
        time.sleep(0.1)  # This lets the launcher pass on what this rank last wrote.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI's own notice would only confuse.
        MPI.COMM_WORLD.Abort(status)

    def _falls_silent(self, seconds: float) -> bool:
        """Reports silence and returns True, if the wait is longer than a slow link explains."""
        arrivals = (arrival for line in self._arriving.values() for arrival in line)
        expected = sum(len(part) for arrival in arrivals for part in arrival.parts)
        if is_silent := seconds > _SILENT_SECONDS + expected / _SLOWEST_BYTES_A_SECOND:
            self._on_silence(True)
        return is_silent

    def _await_posted(self, tests: range = _TESTS_A_YIELD) -> bool:
        """Takes one small message, if it comes within so many tests."""
        test, status = self._listener.Test, self._status
        if not self._listening:
            self._listener.Start()
        for _ in tests:
            if test(status):
                message = self._inbox[: status.Get_count()].tobytes()
                self._listening = False
                if status.Get_tag() == _WHOLE and not self._arriving:
                    self._unreceived -= 1
                    self._arrived.append((message, ()))
                else:
                    self._accept_in_order(message, status.source, status.tag)
                return True
        self._listening = True
        return False

    def _probe(self, tests: range = _TESTS_A_YIELD) -> bool:
        """Takes one small message by probing, which is a little slower but safe across hosts."""
        status = self._status
        for _ in tests:
            if matched := self._small.Improbe(MPI.ANY_SOURCE, MPI.ANY_TAG, status):
                matched.Recv(self._inbox)
                self._accept_in_order(
                    self._inbox[: status.Get_count()].tobytes(), status.source, status.tag
                )
                return True
        return False

    def _progress(self) -> bool:
        has_received = self._listen(_ONCE)
        if self.pending and MPI.Request.Testsome(self.pending):
            self.pending = [request for request in self.pending if request]
        if self._arriving:
            for source, arrivals in list(self._arriving.items()):
                while arrivals and arrivals[0].is_whole():
                    self._accept(arrivals.popleft().frame())
                if not arrivals:
                    del self._arriving[source]
        return has_received

    def _accept_in_order(self, message: bytes, source: int, tag: int) -> None:
        if tag == _WHOLE:
            if source in self._arriving:  # The message must wait behind a larger frame.
                self._arriving[source].append(_IncomingFrame(1, [np.frombuffer(message, np.uint8)]))
            else:
                self._accept((message, ()))
            return
        count, sizes = msgpack.unpackb(message)
        arrivals = self._arriving.setdefault(source, deque())
        if not arrivals or len(arrivals[-1].parts) == arrivals[-1].count:
            arrivals.append(_IncomingFrame(count, []))
        parts = [memory_for(size, handle) for size, handle in sizes]
        arrivals[-1].parts += parts
        arrivals[-1].requests += [self._large.Irecv(piece, source) for piece in _pieces(parts)]

    def _accept(self, frame: Frame) -> None:
        self._unreceived -= 1
        self._arrived.append(frame)


class _IncomingFrame:
    """A frame of `count` parts, the envelope first, that is still coming in."""

    def __init__(self, count: int, parts: list[Buffer]) -> None:
        self.count, self.parts = count, parts
        self.requests: list[MPI.Request] = []

    def is_whole(self) -> bool:
        return len(self.parts) == self.count and MPI.Request.Testall(self.requests)

    def frame(self) -> Frame:
        return self.parts[0].tobytes(), self.parts[1:]


def library_version() -> str:
    return " ".join(MPI.Get_library_version().replace("\0", "").splitlines()[0].split())


def world_size() -> int:
    """Starts MPI to learn the rank count, for a launcher that does not tell it."""
    _initialise(1)
    return MPI.COMM_WORLD.size


def _start(ranks: int) -> None:
    _initialise(ranks)
    if MPI.COMM_WORLD.size != ranks:
        _unlink_shared_memory(b"sm_segment")
        vendor = MPI.get_vendor()[0]
        advice = _ADVICE
        if "SLURM_STEP_NUM_TASKS" in os.environ:
            advice = f"use srun --mpi={'pmix' if vendor == 'Open MPI' else 'pmi2'}, or no srun"
        raise InputError(
            f"the launcher started {ranks} ranks, but {vendor} sees {MPI.COMM_WORLD.size}, so the "
            f"two do not match; {advice}"
        )


def _initialise(ranks: int) -> None:
    vendor, version = MPI.get_vendor()
    under_open_mpi = "OMPI_COMM_WORLD_SIZE" in os.environ
    under_mpich = "MPI_LOCALNRANKS" in os.environ
    if (vendor == "MPICH" and under_open_mpi) or (vendor == "Open MPI" and under_mpich):
        launcher = "Open MPI" if under_open_mpi else "MPICH"
        raise InputError(f"{launcher}'s launcher does not match {vendor}'s library; {_ADVICE}")
    if MPI.Is_initialized():
        return
    # The MPICH of the mpich package would abort, with no advice. A site's may be built for PMIx.
    if vendor == "MPICH" and "PMIX_NAMESPACE" in os.environ and "MPI4PY_LIBMPI" not in os.environ:
        raise InputError(
            "the launcher uses PMIx, which the default MPICH does not; under Slurm use srun "
            f"--mpi=pmi2, or else {_ADVICE}"
        )
    told = os.environ.get("MPI_LOCALNRANKS") or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    most_here = int(told or ranks)
    if vendor == "Open MPI":
        os.environ.update(shm_settings.for_open_mpi(most_here, version[0]))
    else:
        os.environ.update(shm_settings.for_mpich(most_here, have_started=True))
    MPI.Init_thread()


def _pieces(parts: list[Buffer]) -> list[Buffer]:
    return [
        part[start : start + _PIECE_BYTES]
        for part in parts
        for start in range(0, len(part), _PIECE_BYTES)
    ]


def _unlink_shared_memory(prefix: bytes) -> None:
    """Unlinks MPI's files in /dev/shm.

    MPICH leaks them when a job is killed, and Open MPI when it finds no launcher.
    """
    maps = Path("/proc/self/maps")
    if maps.exists():
        for name in set(re.findall(rb"/dev/shm/%b\S*" % prefix, maps.read_bytes())):
            Path(os.fsdecode(name)).unlink(missing_ok=True)
