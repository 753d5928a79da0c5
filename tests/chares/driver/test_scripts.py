"""`chares.run(Main, ranks=N)` from a script, which runs once and gets the result."""

import signal

import pytest

PROGRAM = """
import collections, dataclasses, enum, functools, os, sys
import scipy.sparse
import chares

print("the driver's own line")
SCALE, calls = int(sys.argv[1]), collections.Counter()

class Unit(enum.Enum):
    METRE = 1

@chares.saved_as("Reading.v1")
@dataclasses.dataclass(slots=True)
class Reading:
    size: int
    unit: Unit = Unit.METRE

class Box:
    __slots__ = ("contents",)

    class Inner:
        pass

@chares.reducer
def joined(left, right):
    return left + right

@functools.cache
def scaled(x):
    calls["scaled"] += 1
    return SCALE * x * scipy.sparse.eye_array(1).nnz

class Base(chares.Chare):
    def read(self):
        return scaled(self.index)

class Cell(Base, placement=lambda index, shape, ranks: ranks - 1):
    def read(self):
        return [(chares.rank(), Reading(super().read()), calls["scaled"])]

class Main(chares.Chare):
    def __init__(self, function):
        self.function, self.cells = function, chares.create_array(Cell, 2)

    async def main(self):
        await chares.checkpoint()
        if not os.path.exists("killed"):
            open("killed", "w").close()
            os.kill(os.getpid(), 9)
        box = Box()
        box.contents = Box.Inner()
        mapped = await chares.map(self.function, range(3))
        return await self.cells.read.reduce(joined), mapped, box, chares.rank_count()

readings, mapped, box, ranks = chares.run(Main, lambda x: x + SCALE, ranks=2)
assert readings == [(1, Reading(0), 1), (1, Reading(SCALE), 2)], readings
assert type(box.contents) is Box.Inner
print(mapped, ranks, sys.stdin.read())
"""


def test_a_script_runs_once_and_gets_the_result_through_a_lost_rank(shell, write, tmp_path):
    write(PROGRAM, "app.py")
    done = shell("python app.py 5", feed="its input")
    assert done.stdout == "the driver's own line\n[5, 6, 7] 2 its input\n"
    assert "Resuming from checkpoint 1" in done.stderr
    assert not list((tmp_path / ".chares/app").glob(".chares-temp*"))


def test_ranks_that_a_launcher_has_started_are_used_as_they_are(shell, write):
    write(
        """
        import chares
        class Main(chares.Chare):
            async def main(self):
                return chares.rank_count()
        print(chares.run(Main, ranks=3))
        """,
        "app.py",
    )
    assert shell("chares -n 2 run app.py").stdout == "2\n2\n"
    assert shell("python app.py", CHARES_SIMULATE="1").stdout == "3\n"


@pytest.mark.parametrize("is_other_rank_busy", [False, True])
def test_the_jobs_exception_is_raised_in_the_driver(is_other_rank_busy, shell, write):
    write(
        f"""
        import chares, time
        class Refusal(Exception):
            pass
        class Main(chares.Chare):
            async def main(self):
                if {is_other_rank_busy}:
                    chares.submit(time.sleep, 1000)
                    await chares.sleep(0.2)
                raise Refusal(7)
        try:
            chares.run(Main, ranks=2)
        except Refusal as error:
            print(error.args, "raise Refusal(7)" in str(error.__cause__))
        """,
        "app.py",
    )
    done = shell("python app.py")
    assert (done.stdout, done.stderr) == ("(7,) True\n", "")


def test_a_variable_that_cannot_be_sent_is_named_and_others_are_left_behind(shell, write):
    write(
        """
        import chares, threading
        lock = index = threading.Lock()
        class Main(chares.Chare):
            async def main(self):
                return self.index
        class Locker(chares.Chare):
            async def main(self):
                return lock.locked()
        print(chares.run(Main, ranks=1))
        chares.run(Locker, ranks=1)
        """,
        "app.py",
    )
    done = shell("python app.py", status=1)
    assert done.stdout == "0\n"
    assert "the global variable lock cannot be sent to the ranks" in done.stderr


def test_ctrl_c_stops_at_a_checkpoint_which_holds_no_code(shell, write, tmp_path):
    write(
        """
        import chares, os
        class Main(chares.Chare):
            def __init__(self):
                self.steps, self.function = 0, lambda: "a secret in the code"
            async def main(self):
                while not os.path.exists("end"):
                    self.steps += 1
                    await chares.checkpoint(1000)
                    await chares.sleep(0.01)
                return self.steps > 0, self.function()
        if __name__ == "__main__":
            print(chares.run(Main, ranks=2))
        """,
        "app.py",
    )
    job = shell.start("python app.py")
    shell.wait_for(job, "app")
    job.send_signal(signal.SIGINT)
    assert "Stopped at checkpoint 1" in shell.finish(job, 75).stderr
    files = [each for each in (tmp_path / ".chares").rglob("*") if each.is_file()]
    assert not any(b"a secret" in each.read_bytes() for each in files)
    (tmp_path / "end").touch()
    assert shell("chares -n 1 run app.py").stdout == "(True, 'a secret in the code')\n"


TYPED = """
import chares, dataclasses, functools, helper, os
LOG = []

def adder(amount):
    return lambda x: x + amount

def halve(x):
    return x / 2

@functools.cache
def cached():
    return "cached"

@dataclasses.dataclass(slots=True)
class Options:
    rate: float = 0.25

STEPS = {"add": adder(10), "halve": halve}

class Main(chares.Chare):
    SIZES = [11, 12]

    @property
    def title(self):
        return "title"

    async def main(self, scale=13, *, shift=14):
        LOG.append([STEPS, cached(), Options(), helper.WORD])
        await chares.checkpoint()
        if not os.path.exists("end"):
            raise SystemExit(75)

chares.run(Main, ranks=int(os.environ["RANKS"]) or None)
"""
EDITS = {
    "adder(10)": "adder(20)",
    "x / 2": "x / 3",
    '"cached"': '"other"',
    "0.25": "0.5",
    "[11, 12]": "[11]",
    '"title"': '"other"',
    "=13": "=23",
    "=14": "=24",
}


def test_a_program_with_no_file_resumes_only_if_its_code_is_the_same(shell, write, tmp_path):
    write("WORD = 1", "helper.py")
    shell("python", feed=TYPED, status=75, RANKS="0")
    for old, new in EDITS.items():
        edited = shell("python", feed=TYPED.replace(old, new), status=2, RANKS="0")
        assert "changed since the checkpoint" in edited.stderr, old
    write("WORD = 22", "helper.py")
    assert "helper.py changed" in shell("python", feed=TYPED, status=2, RANKS="0").stderr
    write("WORD = 1", "helper.py")
    (tmp_path / "end").touch()
    assert "Resuming from checkpoint 1" in shell("python", feed=TYPED, RANKS="2").stderr
