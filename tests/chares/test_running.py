"""Runs whole programs, in processes of their own and on real MPI."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_the_example_runs_under_a_launcher_of_one_rank(shell, write, tmp_path):
    """Runs the example under mpirun. tests/manual runs it in the other ways."""
    command = "mpirun -n 1 python"
    write((EXAMPLES / "cells.py").read_text(), "cells.py")
    assert shell(f"{command} cells.py").stdout == f"{1000.0 * (sum(range(64)) + 64 * 100)}\n"
    assert not (tmp_path / ".chares" / "cells" / "checkpoints").exists()


def test_a_script_that_saves_nothing_leaves_nothing(shell, write, tmp_path):
    write((EXAMPLES / "hello.py").read_text(), "hello.py")
    assert shell("python hello.py").stdout
    assert [path.name for path in tmp_path.iterdir()] == ["hello.py"]


def test_a_program_that_starts_no_job_is_told_so(shell, write):
    write("import chares", "spec.py")
    assert "spec.py never called chares.run" in shell("chares -n 1 run spec.py").stderr


def test_one_rank_never_starts_mpi(shell, write):
    program = (EXAMPLES / "cells.py").read_text()
    write(program + "import sys, chares.learners\nassert 'mpi4py' not in sys.modules\n", "app.py")
    assert shell("chares -n 1 run app.py").stdout


def test_frames_of_every_size_arrive_whole_and_in_order(shell, write):
    program = """
        import numpy as np
        import chares

        CARGO = [0, np.arange(6e5), "x" * 7990, [np.arange(300.0)] * 1100, 1, "y" * 99999, 2]

        class Dock(chares.Chare):
            count = 0

            def take(self, number, cargo):
                assert number == self.count and np.array_equal(cargo, CARGO[number % 7])
                self.count += 1

            def total(self):
                return self.count

        class Main(chares.Chare):
            async def main(self):
                docks = chares.create_group(Dock)
                for number in range(21):
                    for target in [docks] if number % 3 else docks:
                        target.take.send(number, CARGO[number % 7])
                return await docks.total()

        for _ in range(2):
            print(chares.run(Main))
    """
    write(program, "app.py")
    assert shell("chares -n 3 run app.py").stdout == "[21, 21, 21]\n" * 6


FAILING = """
    import sys, time
    import chares

    class Part(chares.Chare):
        def work(self):
            if self.index in {busy}:
                time.sleep(600)
            elif self.index in {failing}:
                time.sleep(0.2)
                raise {error}

    class Main(chares.Chare):
        async def main(self):
            parts = chares.create_group(Part)
            await chares.quiescence()
            for part in reversed(parts):
                part.work.send()

    chares.run(Main)
"""


@pytest.mark.parametrize(
    ("failing", "busy"), [([0, 1, 2], []), ([2], []), ([1], [2]), ([1, 2], [0]), ([0], [1])]
)
@pytest.mark.slow
def test_a_failure_ends_every_rank_with_one_message(shell, write, failing, busy):
    write(
        FAILING.format(failing=failing, busy=busy, error="chares.InputError('no good')"), "app.py"
    )
    assert shell("chares -n 3 run app.py", status=2).stderr == "chares: no good\n"


def test_under_mpirun_the_traceback_is_printed_once(shell, write):
    write(FAILING.format(failing=[1, 2], busy=[], error="KeyError('lost')"), "app.py")
    errors = shell("mpirun -n 3 python app.py", status=1).stderr
    assert errors.count("in work") == 1
    assert errors.partition("-" * 70)[0].endswith("KeyError: 'lost'\n")  # Open MPI adds a notice.


def test_exit_in_a_method_is_the_jobs_status(shell, write):
    write(FAILING.format(failing=[1], busy=[], error="SystemExit(7)"), "app.py")
    assert not shell("chares -n 2 run app.py", status=7).stderr


COUNTING = """
    import os, sys
    import chares

    class Main(chares.Chare):
        step = 0

        async def main(self):
            print("from", self.step)
            while self.step < 5:
                self.step += 1
                await chares.checkpoint()
                if self.step == 3 and "CRASH" in os.environ:
                    os._exit(9)

    chares.run(Main)
"""


@pytest.mark.parametrize(
    ("edit", "arguments", "changed", "flag", "start"),
    [
        ("", "a b", "the arguments changed", "--fresh", 0),
        ("    x = 1\n", "a", "app.py changed", "--resume", 3),
    ],
)
def test_a_changed_program_is_refused_until_the_user_chooses(
    shell, write, edit, arguments, changed, flag, start
):
    write(COUNTING, "app.py")
    shell("python app.py a", status=9, CRASH="1")
    write(COUNTING + edit, "app.py")
    assert changed in shell(f"chares -n 1 run app.py {arguments}", status=2).stderr
    assert shell(f"chares -n 2 {flag} run app.py {arguments}").stdout == f"from {start}\n"


def test_a_comment_is_no_change(shell, write):
    write(COUNTING, "app.py")
    shell("python app.py", status=9, CRASH="1")
    write(COUNTING + "    # a remark\n", "app.py")
    assert shell("mpirun -n 2 python app.py").stdout == "from 3\n"


@pytest.mark.parametrize("launch", ["python", "chares -n 2 run"])
def test_closed_streams_count_as_the_null_device(shell, write, tmp_path, launch):
    program = """
        import sys
        import chares

        class Main(chares.Chare):
            async def main(self):
                with chares.progress("work", 1):
                    await chares.checkpoint()
                print(repr(sys.stdin.read()))
                raise chares.InputError("no good")

        chares.run(Main)
    """
    write(program, "app.py")
    write('"$@" <&- 2>&-; echo $?; "$@" >&- 2>/dev/full; echo $?', "closed.sh")
    assert shell(f"sh closed.sh {launch} app.py").stdout == "''\n2\n2\n"
    assert (tmp_path / ".chares/app/.chares-lock").read_bytes() == b""


def test_a_programs_own_flags_reach_it(shell, write):
    write("import sys; print(sys.argv[1:])", "app.py")
    assert shell("chares -n 1 run app.py --t --fresh").stdout == "['--t', '--fresh']\n"


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(shell, write):
    program = """
        import chares

        with chares.progress("[red]work", 2) as update:
            update(1, "half")
    """
    write(program, "app.py")
    plain = shell("python app.py").stderr
    assert plain.startswith("[red]work: done, ")
    assert plain.endswith(" s, half\n")
    drawn = shell("python app.py", CHARES_TERMINAL="80", TERM="xterm").stderr
    assert all(part in drawn for part in ("[red]work", "━", "100%", "half"))


@pytest.mark.parametrize("failing", ["0", "1", "0, 1, 2"])
@pytest.mark.slow
def test_a_failure_before_the_job_starts_ends_every_rank(shell, write, failing):
    program = (EXAMPLES / "cells.py").read_text()
    write(f"import chares\nassert chares.rank() not in [{failing}], 'early'\n{program}", "app.py")
    assert shell("chares -n 3 run app.py", status=1).stderr.count("AssertionError: early") == 1
