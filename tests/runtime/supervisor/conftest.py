import pytest

# It counts until a file named `go` exists, and then to 20 more. `during` is part of each step.
PROGRAM = """
import os, signal, sys, time
import chares

def once(name):
    return not os.path.exists(name) and not open(name, "w").close()

class Part(chares.Chare):
    count = 0

    def work(self, step):
        assert self.count == step
        self.count += 1
        time.sleep(0.002)
        {during}
        return self.count

class Main(chares.Chare):
    def __init__(self):
        self.parts, self.step, self.left = chares.create_array(Part, 4), 0, 20

    async def main(self):
        print("from", self.step, "on", chares.rank_count())
        while self.left:
            total = await self.parts.work.reduce(chares.SUM, self.step)
            self.step += 1
            self.left -= os.path.exists("go")
            assert total == 4 * self.step
            await chares.checkpoint(every_seconds={every})
        print("done")

chares.run(Main)
{after}
"""


@pytest.fixture
def app(write):
    def make(during="", *, every=0, after="", held=False):
        write(PROGRAM.format(during=during, every=every, after=after), "app.py")
        if not held:
            write("", "go")

    return make
