"""Stands in for the part of CuPy that chares uses, and runs kernels through shim.cpp.

A stream does its work as late as it may, and fresh memory holds rubbish, so that a missing wait
gives a wrong answer. STAND_IN_GPUS is the count of GPUs, and STAND_IN_CACHE a folder for builds.
"""

import ctypes
import hashlib
import os
import subprocess
from collections import deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np

MEMORY, SHARED_BYTES, CAPABILITY = 1 << 28, 166_912, 8
_devices, _streams = [0], []


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


class Device:
    def __init__(self, number):
        self.id, self.mem_info = number, (MEMORY, MEMORY)

    def __enter__(self):
        _devices.append(self.id)

    def __exit__(self, *_):
        _devices.pop()


class Stream:
    def __init__(self, non_blocking):
        self.device, self.work, self.done = _devices[-1], deque(), 0

    def __enter__(self):
        _streams.append(self)

    def __exit__(self, *_):
        _streams.pop()

    def add(self, work, *arrays):
        assert all(each.device == _devices[-1] for each in (self, *arrays))
        self.work.append(work)

    def run_to(self, mark):
        while self.done < mark:
            self.done += 1
            self.work.popleft()()

    def synchronize(self):
        self.run_to(self.done + len(self.work))

    def wait_event(self, event):
        self.add(event.wait)


class Event:
    def __init__(self, disable_timing):
        self.wait = lambda: None

    def record(self):
        stream = _streams[-1]
        mark = stream.done + len(stream.work)
        self.wait = lambda: stream.run_to(mark)

    def synchronize(self):
        self.wait()


class Array:
    def __init__(self, values, device):
        self.values, self.device = values, device

    def __getitem__(self, key):
        return Array(self.values[key], self.device)

    def set(self, values, stream=None):
        assert (values.shape, values.dtype) == (self.values.shape, self.values.dtype)
        (stream or _streams[-1]).add(lambda: np.copyto(self.values, values), self)

    def get(self, stream, out=None):
        out = np.empty_like(self.values) if out is None else out
        assert (out.shape, out.dtype) == (self.values.shape, self.values.dtype)
        stream.add(lambda: np.copyto(out, self.values), self)
        stream.synchronize()
        return out


def empty_pinned(shape, dtype):
    values = np.empty(shape, dtype)
    values.view(np.uint8)[...] = 0x7F
    return values


def empty(shape, dtype):
    if np.prod(shape) * np.dtype(dtype).itemsize > MEMORY:
        raise OutOfMemoryError
    return Array(empty_pinned(shape, dtype), _devices[-1])


class Kernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, launch):
        self.launch = launch

    def __call__(self, grid, block, arguments, shared_mem=0):
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= SHARED_BYTES
        assert grid[0] > 0
        assert all(isinstance(each, Array | np.generic) for each in arguments)
        arrays = [each for each in arguments if isinstance(each, Array)]

        def run():
            values = [
                np.array(x.values.ctypes.data if isinstance(x, Array) else x) for x in arguments
            ]
            places = np.array([each.ctypes.data for each in values])
            sizes = np.array([*(each.nbytes for each in values), 0], np.int32)
            self.launch(*grid, *block, places.ctypes, sizes.ctypes)

        _streams[-1].add(run, *arrays)


class RawModule:
    def __init__(self, code, options):
        shim = Path(__file__).with_name("shim.cpp")
        digest = hashlib.sha256(repr((code, options, shim.read_text())).encode()).hexdigest()
        built = Path(os.environ["STAND_IN_CACHE"], f"{digest}.so")
        if not built.exists():
            source, draft = (built.with_suffix(f".{os.getpid()}.{x}") for x in ("cu", "so"))
            source.write_text(code)
            flags = ["-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
            checks = ["-fsanitize=bounds-strict,alignment,shift", "-fno-sanitize-recover"]
            command = ["g++", *flags, *checks, *options, f'-DKERNEL="{source}"', shim, "-o", draft]
            subprocess.run(command, check=True, timeout=100)
            draft.replace(built)
        self.library = ctypes.CDLL(built)

    def get_function(self, name):
        return Kernel(self.library[f"launch_{name}"])


def _count():
    if not (count := int(os.environ["STAND_IN_GPUS"])):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return count


def _properties(_):
    return {"major": CAPABILITY, "multiProcessorCount": 108, "sharedMemPerBlockOptin": SHARED_BYTES}


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    Event=Event,
    runtime=SimpleNamespace(
        getDeviceCount=_count,
        getDeviceProperties=_properties,
        deviceGetPCIBusId="0000:{:02}:00.0".format,
    ),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    compiler=SimpleNamespace(CompileException=CompileException),
)
