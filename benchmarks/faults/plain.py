"""Writes and syncs the arrays of heavy.py in one file; or, run again, reads and removes it."""

import json
import os
import sys
import time

import numpy as np
from heavy import BLOCK_BYTES, BLOCKS

path = sys.argv[1]
if os.path.exists(path):
    began = time.perf_counter()
    with open(path, "rb") as file:
        blocks = [np.empty(BLOCK_BYTES, np.uint8) for _ in range(BLOCKS)]
        for block in blocks:
            file.readinto(block.data)
    seconds = time.perf_counter() - began
    os.unlink(path)
else:
    blocks = [np.random.default_rng(seed).random(BLOCK_BYTES // 8) for seed in range(BLOCKS)]
    began = time.perf_counter()
    with open(path, "wb") as file:
        for block in blocks:
            file.write(block.data)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds}))
