"""The chares and functions that the tests of tasks and futures call."""

import chares


async def fibonacci(n):
    if n < 2:
        return n
    return sum(await chares.gather(*(chares.submit(fibonacci, n - x) for x in (1, 2))))


def fail(message):
    raise KeyError(message)


class Log(chares.Chare):
    def __init__(self):
        self.lines = []

    def add(self, line):
        self.lines.append(line)
        return line

    def read(self):
        return self.lines

    async def slowly(self, value, seconds=1):
        await chares.sleep(seconds)
        return value

    async def forever(self, other=None):
        self.lines.append("began")
        try:
            await (chares.until(lambda: False) if other is None else other.forever())
        finally:
            self.lines.append("ended")


class Peer(Log, chares.Endpoint):
    async def receive(self, peer, seconds):
        try:
            return await chares.wait_for(chares.Channel(self, peer).receive(), seconds)
        except TimeoutError:
            return "late"

    def tell(self, peer, value):
        chares.Channel(self, peer).send(value)


class Member(chares.Endpoint):
    async def step(self, value, seconds=0):
        await chares.sleep(seconds * (self.index == 1))
        return await chares.allreduce(self, chares.SUM, value)

    async def pass_on_total(self):
        total = chares.gather(chares.allreduce(self, chares.SUM, 1))
        return await chares.array_of(self.proxy)[1 - self.index].echo(total)

    def echo(self, value):
        return value
