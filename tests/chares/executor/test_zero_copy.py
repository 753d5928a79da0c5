import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from chares.executor import nanny, zero_copy


@pytest.mark.parametrize("is_allowed", [True, False])
@pytest.mark.parametrize("size", [0, 1000, 3_000_001, 12_000_003])
def test_a_slow_reader_gets_the_data_as_it_was_when_it_was_sent(size, is_allowed, monkeypatch):
    if not is_allowed:
        monkeypatch.setattr(zero_copy, "_vmsplice", lambda *arguments: -1)
    data = np.random.default_rng(size).integers(1, 256, size, np.uint8)
    wanted, (sender, receiver) = data.tobytes(), socket.socketpair()
    nanny.tune(sender)

    def read_slowly():
        parts = []
        while part := receiver.recv(1 << 18):
            parts.append(part)
            time.sleep(0.001)
        return b"".join(parts)

    with receiver, ThreadPoolExecutor(1) as thread:
        with sender:
            received = thread.submit(read_slowly)
            zero_copy.send_all(sender, data.data)
            data[:] = 0
        is_same = received.result(60) == wanted
    assert is_same
