"""Runs `chares train`, and prints the total seconds spent in `chares.checkpoint`."""

import json
import sys
import time

import chares
from chares.learners.commands import train

untimed, waits = chares.checkpoint, []


async def checkpoint(every_seconds: float) -> None:
    began = time.perf_counter()
    await untimed(every_seconds)
    waits.append(time.perf_counter() - began)


chares.checkpoint, began = checkpoint, time.perf_counter()
train.main(sys.argv[1:])
if chares.rank() == 0:
    print(
        json.dumps(
            {"run": time.perf_counter() - began, "saving": sum(waits), "longest": max(waits)}
        )
    )
