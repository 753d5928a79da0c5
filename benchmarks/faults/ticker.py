"""Prints the time and a rank's process id whenever its work starts or resumes, and works on."""

import os
import time

import chares


class Main(chares.Chare):
    def __init__(self) -> None:
        self.parts = chares.create_array(Part, 64)

    async def main(self) -> None:
        print((await self.parts.pid())[-1], time.time())
        while True:
            await self.parts.pid()
            await chares.checkpoint(every_seconds=0.1)


class Part(chares.Chare):
    def pid(self) -> int:
        return os.getpid()


if __name__ == "__main__":
    chares.run(Main)
