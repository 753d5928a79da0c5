"""Every block of Python or shell in the runtime's pages, taken from the pages themselves."""

import re
import shlex
from pathlib import Path

import pytest

import chares
from chares import cli
from chares.runtime.job.settings import JobSettings
from chares.runtime.run_directory import event_log
from chares.runtime.supervisor.hosts import chosen_hosts

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def examples(write):
    for name in ("stencil.py", "particles.py"):  # with fewer particles, to save time
        write((DOCS / "examples" / name).read_text().replace("24_000", "2_400"), name)


def parsed(line):
    """The settings that the command's own parser takes from the words after `chares`."""
    options = cli._parser().parse_args(line)
    return JobSettings(
        **{name: getattr(options, name) for name in JobSettings._fields}
    ), options.command


def words(line):
    return shlex.split(line, comments=True)


def test_a_group_that_merges_its_states(blocks, simulate):
    names = {"chares": chares, "__name__": __name__}
    exec(blocks("actors.md", "python", "sh", "python", "python", "python")[-2], names)

    class Counter(names["Counter"]):
        def add(self):
            self.count += 1
            self.log.close()
            return self.count

    class Main(chares.Chare):
        def __init__(self):
            self.counters = chares.create_group(Counter)

        async def main(self):
            if (total := await self.counters.add.reduce(chares.SUM)) == 3:
                await chares.checkpoint()
                raise SystemExit
            return total

    with pytest.raises(SystemExit):
        simulate(Main, ranks=3)
    assert simulate(Main, ranks=2) == 5


def test_actors(blocks, sh, write, tmp_path, simulate):
    program, launches, reducer, _, with_mpi = blocks("actors.md", "python", "sh", *["python"] * 3)
    write(with_mpi, "solver.py")
    assert sh("chares -n 2 run solver.py; python solver.py").stdout == "[3, 3]\n[1]\n"
    assert program in (DOCS / "examples" / "cells.py").read_text()
    write(program, "cells.py")
    assert sh(launches).stdout == f"{1000.0 * (sum(range(64)) + 64 * 100)}\n" * 3
    assert not (tmp_path / ".chares" / "cells" / "checkpoints").exists()

    exec(reducer, names := {"chares": chares, "__name__": "manual"})

    class Part(chares.Chare):
        def own(self):
            return {self.index}

    class Main(chares.Chare):
        async def main(self):
            return await chares.create_array(Part, 3).own.reduce(names["union"])

    assert simulate(Main) == {0, 1, 2}


@pytest.mark.parametrize(
    ("page", "outputs"),
    [
        ("tasks.md", ["([0, 1, 4, 9, 16], 144)"]),
        ("irregular.md", ["{'be': 2, 'not': 3, 'to': 2}\n6", "first\nsecond\nthird"]),
        ("notebooks.md", ["['rank 0', 'rank 1']"]),
        ("executor.md", ["332833500", "{'C': 10}"]),
        ("from-ray-and-dask.md", ["[0, 1, 5, 14]"]),
    ],
)
def test_pages_of_whole_scripts(page, outputs, blocks, shell, write):
    for script, output in zip(blocks(page, *["python"] * len(outputs)), outputs, strict=True):
        write(script, "script.py")
        assert shell("python script.py", CHARES_RANKS="2").stdout == f"{output}\n"


def test_values(blocks, shell, write):
    [registering] = blocks("values.md", "python")
    use = """
from sklearn.svm import SVC
class Main(chares.Chare):
    async def main(self):
        return await chares.submit(list, [IPv4Address(1), SVC(C=2)])
print(chares.run(Main))
"""
    write(registering + use, "script.py")
    assert shell("python script.py").stdout == "[IPv4Address('0.0.0.1'), SVC(C=2)]\n"


def test_from_charm4py(blocks, sh, write):
    program, launch = blocks("from-charm4py.md", "python", "sh")
    write(program, "pi.py")
    assert sh(launch).stdout == "3.1416\n"


def test_jobs(blocks, sh, shell):
    """Each line waits for the one before to take effect, as someone who typed them would."""
    [session] = blocks("jobs.md", "sh")
    start, status, resize, stop, again = session.splitlines()
    job = shell.start(start.removesuffix("&"))
    shell.wait_for(job, "stencil")
    assert "rank 3" in sh(status).stdout
    sh(resize)
    shell.wait_for(job, "stencil", lambda now: len(now["ranks"]) == 2 and now["progress"]["steps"])
    sh(stop)
    shell.finish(job, 75)
    job = shell.start(shlex.join(words(again)))
    shell.wait_for(job, "stencil")
    job.terminate()
    assert "Resuming from checkpoint" in shell.finish(job, 75).stderr


def test_watching(blocks, sh, shell, write, tmp_path, simulate, run_directory):
    session, figures = blocks("watching.md", "sh", "python")
    stuck = """
        import chares

        class Main(chares.Chare):
            async def main(self):
                await chares.checkpoint()
                await chares.sleep(100)

        chares.run(Main)
    """
    write(stuck, "app.py")
    job = shell.start("python app.py")
    shell.wait_for(job, "app")
    said = sh(session).stdout
    assert f"{tmp_path}/.chares/particles/report.html\n" in said
    assert "Main.main waits for chares.sleep(100)" in said
    assert "__main__:Main: single" in said

    class Main(chares.Chare):
        def main(self):
            exec(figures, {"chares": chares, "step": 1, "residual": 0.5})

    simulate(Main)
    entries = event_log.read(run_directory)
    assert [each["series"] for each in entries if "series" in each] == ["relax", "scores"]


def test_simulation(blocks, sh, write):
    replay, predict = blocks("simulation.md", "sh", "sh")
    write((DOCS / "examples" / "hello.py").read_text(), "app.py")
    two_seeds = "seq() { echo 1 2; }\n"  # and not a hundred
    assert sh(two_seeds + replay, feed="c\nq\n").stdout.count("element 3 on rank 6") == 3

    measure, *simulations = predict.splitlines()
    assert sh("\n".join(simulations)).stderr.count("Simulated 16 ranks") == 2
    # The hosts a and b do not exist. The script hands its flags on to the command.
    _, script, *flags = words(measure)
    assert (DOCS.parent / script).is_file()
    assert chosen_hosts(parsed([*flags, "run"])[0]) == {"a": 4, "b": 4}


def test_clusters(blocks, sh, write):
    """There are no such hosts, Slurm or modules here, so the command only parses most lines."""
    hosts, script, submit, site = blocks("clusters.md", "sh", "sh", "sh", "sh")
    write("ant:16\nbee slots=16\n", "hosts.txt")
    for line in hosts.splitlines():
        assert chosen_hosts(parsed(words(line)[1:])[0]) == {"ant": 16, "bee": 16}

    kept = (DOCS / "examples" / "until_done.sbatch").read_text()
    assert re.sub(r"(# .*\n)+\n", "", kept) == script
    assert submit in kept
    assert parsed(words(submit.partition("until_done.sbatch")[2]))[1] == "train"
    for status, said in [(75, "requeue 7\n"), (0, ""), (1, "")]:
        stubs = f'set +e; chares() {{ return {status}; }}; scontrol() {{ echo "$@"; }}\n'
        assert sh(stubs + script, status=status, SLURM_JOB_ID="7").stdout == said

    module, doctor, direct = map(words, site.splitlines())
    assert module[:2] == ["module", "load"]
    assert parsed(doctor[1:]) == (JobSettings(mpi="mpiexec"), "doctor")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(*direct[0].split("="))
        assert JobSettings.read().mpi == direct[1]


def test_balancing(blocks, sh, write):
    loops, start, program, command, own = blocks("balancing.md", *["python", "sh"] * 2, "python")
    write(loops, "loops.py")
    assert sh(start).stdout == f"{50 * sum(sum(range(10_000 * index)) for index in range(8))}\n"

    write(program, "ring.py")
    assert sh(command).stdout == "links between ranks: 2\n"

    with_own = program.replace("class Cell", f"{own}\nclass Cell")
    with_own = with_own.replace("balance(chares.partition", "balance(spare_rank_0")
    write(with_own.replace("print(", "print(np.sum(ranks == 0), "), "ring.py")
    on_rank_0, _, rest = sh(command, CHARES_SIMULATE="0").stdout.partition(" ")
    assert int(on_rank_0) <= 64 / 10
    assert rest == "links between ranks: 2\n"
