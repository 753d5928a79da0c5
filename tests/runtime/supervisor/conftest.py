import shutil
import subprocess
from pathlib import Path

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


@pytest.fixture
def cluster(write):
    """The words that put a command on the host `near`."""
    if not shutil.which("ip") or subprocess.run(["unshare", "-nm", "true"]).returncode:
        pytest.skip("needs iproute2, and the right to make network namespaces")
    write(Path(__file__).with_name("network.py").read_text(), "network.py")
    return "unshare -nm python network.py"


@pytest.fixture
def census(write):
    """Writes a program that prints each rank's host, or the value there of a variable."""
    program = """
        import os, sys
        import chares

        class Main(chares.Chare):
            async def main(self):
                print(*await chares.create_group(Main).where())

            def where(self):
                return os.environ.get(sys.argv[1], "unset") if sys.argv[1:] else chares.host()

        chares.run(Main)
    """
    write(program, "census.py")
