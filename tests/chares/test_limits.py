"""Tests the limits in docs/actors.md and docs/jobs.md. Each refusal needs little memory."""

import dataclasses

import numpy as np
import pytest

import chares

PAST_THE_LIMITS = """
import resource
import chares

def nested(levels, value):
    for _ in range(levels):
        value = [value]
    return value

class Part(chares.Chare):
    def take(self, value):
        pass

    def give(self):
        return nested(100_000, 0)

class Main(chares.Chare):
    async def main(self):
        far, loop = chares.create_group(Part)[1], []
        loop += [loop, loop]

        async def save(value):
            self.value = value
            await chares.checkpoint()

        async def share_many():
            _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (50, most))
            return [await chares.create_shared(1) for _ in range(50)]

        for attempt in [
            lambda: chares.create_array(Part, 2**31),
            lambda: chares.create_array(Part, (10**30, 10**30)),
            lambda: far.take(nested(100_000, 0)),
            lambda: far.take(loop),
            lambda: far.give(),
            lambda: save(nested(1023, [])),
            lambda: far.take(nested(500, object())),
            lambda: far.take([bytes(1 << 32)]),
            lambda: save(bytes(1 << 32)),
            lambda: chares.create_shared(1 << 50),
            share_many,
        ]:
            try:
                await attempt()
            except Exception as error:
                print(type(error).__name__, error)
            self.value = None
        await far.take(bytes(1 << 32))

chares.run(Main)
"""

REFUSALS = [
    *[("ValueError", "at most 2,147,483,647")] * 2,
    *[("TypeError", "the argument value of Part[1].take contains itself, or is too deeply")] * 2,
    ("TypeError", "the result of Part[1].give contains itself, or is too deeply nested"),
    ("TypeError", "the state of Main contains itself, or is too deeply nested"),
    ("TypeError", "[0][0] of Part[1].take has the type object"),
    ("TypeError", "the argument value of Part[1].take has over 4 GiB outside its arrays"),
    ("TypeError", "the state of Main has over 4 GiB outside its arrays"),
    ("MemoryError", "cannot share 9,007,199,254,740,992 bytes"),
    ("OSError", "Too many open files"),
]


@pytest.fixture
def capped(shell, write):
    def run(line, mebibytes, status):
        write(f'ulimit -v {mebibytes << 10}; exec "$@"', "capped.sh")
        return shell(f"sh capped.sh {line}", status=status, OPENBLAS_NUM_THREADS="1")

    return run


def test_a_program_is_refused_past_each_limit(capped, write):
    write(PAST_THE_LIMITS, "app.py")
    # There is room for one value of 4 GiB, which is never touched, but not for a copy.
    done = capped("chares -n 2 --simulate 0 run app.py", 4096 + 512, status=1)
    for line, (kind, words) in zip(done.stdout.splitlines(), REFUSALS, strict=True):
        assert line.startswith(kind)
        assert words in line
    assert "TypeError: an argument or a result has over 4 GiB" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-n 65537", "at most 65,536"),
        ("--hosts localhost:999999", "at most 65,536"),
        ("-n 4097 --simulate 0", "at most 4,096"),
    ],
)
def test_too_many_ranks_are_refused(capped, write, flags, message):
    write(PAST_THE_LIMITS, "app.py")
    assert message in capped(f"chares {flags} run app.py", 512, status=2).stderr


@dataclasses.dataclass
class Box:
    inside: object


def test_150_levels_of_the_costliest_kind_are_sent_moved_saved_and_restored(simulate):
    value = np.zeros(1, [("at", "f4", (2,))])
    for _ in range(150):
        value = Box(value)

    class Keeper(chares.Chare):
        def __init__(self, value):
            self.value = value

        def give(self):
            return self.value

    class Main(chares.Chare):
        async def main(self):
            if hasattr(self, "keeper"):
                return await self.keeper.give()
            self.keeper = chares.create_array(Keeper, 1, value)[0]
            await chares.migrate(self.keeper, 1)
            await chares.checkpoint()
            raise SystemExit

    with pytest.raises(SystemExit):
        simulate(Main)
    found = simulate(Main)
    for _ in range(150):
        found = found.inside
    assert found["at"].tolist() == [[0, 0]]


def test_a_method_that_runs_out_of_open_files_reports_that(shell, write):
    """Nothing can be imported then, so reporting an exception must need no import."""
    program = """
        import os, resource
        import chares

        class Main(chares.Chare):
            async def main(self):
                try:
                    await self.proxy.open_many()
                except OSError as error:
                    print(error.filename)

            def open_many(self):
                resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
                while True:
                    os.open(os.devnull, os.O_RDONLY)

        chares.run(Main, resumable=False)
    """
    write(program, "app.py")
    assert shell("python app.py").stdout == "/dev/null\n"
