"""What each of an executor's ranks runs. It keeps one worker alive and connected to the driver.

A worker unpickles what the driver sends, so each side first proves that it can read the job's
private folder. This module imports little, since every rank has a second process for it.
"""

import contextlib
import hmac
import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from chares.runtime.job import supervisor_client
from chares.runtime.job.bootstrap import environment_without_launcher, rank_in_environment
from chares.runtime.job.settings import is_setting
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.supervisor.cause_of_death import cause_of_death
from chares.runtime.supervisor.watchdog import parent_death_hook

ADDRESS, KEY_BYTES = "address", 32
WORKER_VARIABLE = "CHARES_WORKER"
_POLL_MILLISECONDS = 20
_SOCKET_BYTES = 1 << 20


class Address(NamedTuple):
    host: str
    name: str  # This is the Unix socket, for the ranks on the driver's host.
    port: int | None
    ranks_key: str
    drivers_key: str


class Greeting(NamedTuple):
    attempt: int  # This counts the times that the supervisor has started the ranks again.
    rank: int
    death: str | None  # This says what became of the rank's last worker.


def main(folder: str, *worker_arguments: str) -> None:
    assert supervisor_client.config is not None
    supervisor_client.report(resizable=False)  # A running task has no checkpoint to move at.
    address = Address(*json.loads(refresh(Path(folder, ADDRESS)).read_bytes()))
    rank, ranks = rank_in_environment() or (0, 1)
    attempt, death = supervisor_client.config.restarts, None
    # A task's own jobs are no part of this one.
    environment = {
        name: value
        for name, value in environment_without_launcher().items()
        if name == "CHARES_MPI" or not is_setting(name)
    }
    while connection := _connect_if_wanted(address, Greeting(attempt, rank, death)):
        # The driver decides when to give up, so to the supervisor every attempt makes progress.
        supervisor_client.report(milestone=f"attempt {attempt}")
        with connection:
            place = f"{connection.fileno()} {rank} {ranks or 1}"
            worker = subprocess.Popen(
                [sys.executable, *worker_arguments],
                env=environment | {WORKER_VARIABLE: place},
                pass_fds=[connection.fileno()],
                preexec_fn=parent_death_hook(),
            )
            hang_up = select.poll()
            hang_up.register(connection, select.POLLRDHUP)
            while worker.poll() is None and not hang_up.poll(_POLL_MILLISECONDS):
                pass
            worker.kill()
            death = cause_of_death(worker.wait(), "")
            with contextlib.suppress(OSError):  # A child of the worker may have the socket too.
                connection.shutdown(socket.SHUT_RDWR)


def tune(connection: socket.socket) -> None:
    if connection.family == socket.AF_UNIX:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
    else:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _connect_if_wanted(address: Address, greeting: Greeting) -> socket.socket | None:
    """Returns None if the driver needs no more workers. One that is exiting may not answer."""
    try:
        return _connect(address, greeting)
    except ConnectionError:
        if greeting.death is None:
            raise
        return None


def _connect(address: Address, greeting: Greeting) -> socket.socket | None:
    if os.uname().nodename == address.host:
        (connection := socket.socket(socket.AF_UNIX)).connect(address.name)
    else:
        connection = socket.create_connection((address.host, address.port))
    tune(connection)
    connection.sendall(f"{address.ranks_key}{json.dumps(greeting)}\n".encode())
    answer = connection.recv(KEY_BYTES, socket.MSG_WAITALL)
    if hmac.compare_digest(answer, address.drivers_key.encode()):
        return connection
    connection.close()
    return None
