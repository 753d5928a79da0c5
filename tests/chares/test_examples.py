"""Runs the programs in docs/examples, on real MPI."""

import hashlib
import heapq
import itertools
import runpy
import time
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture
def example(write):
    return lambda name: write((EXAMPLES / name).read_text(), name)


def test_hello(shell, example):
    example("hello.py")
    lines = [f"Hello, world, from element {index} on rank {index // 2}" for index in range(4)]
    assert shell("chares -n 2 run hello.py").stdout.splitlines() == lines


def test_eight_ranks_finish_the_search(shell, example):
    example("queens.py")
    assert shell("chares -n 8 run queens.py 8").stdout == "92 ways to place 8 queens\n"


@pytest.mark.slow
def test_balancing_moves_the_crowded_cells_and_leaves_the_result_alone(shell, example):
    path = example("particles.py")
    path.write_text(path.read_text().replace("24_000", "12_000"))
    alone, balanced = (
        shell(f"chares -n {count} run particles.py").stdout.splitlines() for count in (1, 2)
    )
    assert not balanced[0].endswith("; 0 cells moved")
    assert alone[-1] == balanced[-1]


def test_the_stencil_balanced_killed_and_resumed_has_the_bits_of_a_plain_loop(
    shell, example, tmp_path
):
    heat = np.zeros((258, 258))
    heat[0] = 100
    for _ in range(305):
        heat[1:-1, 1:-1] = (heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]) / 4

    # The tiles are equally heavy, so a balancer of our own makes sure that they move.
    path = example("stencil.py")
    rotate = "assert await chares.balance(lambda loads: (loads.ranks + 1) % 2, force=True)"
    # On two ranks it goes no further than its third checkpoint, however late the kill comes.
    is_due = "chares.rank_count() == 2 and self.left < 305 - 3 * STEPS_A_CALL"
    wait = f"await chares.sleep(60 * ({is_due}))"
    path.write_text(path.read_text().replace("await chares.balance()", f"{rotate}; {wait}"))
    resumed = killed_and_resumed(shell, path, 305, lambda: is_saved(path, 3))
    assert hashlib.sha256(heat[1:-1, 1:-1].copy()).hexdigest() in resumed


def is_saved(path, number):
    return (path.parent / f".chares/{path.stem}/checkpoints/{number}").exists()


def killed_and_resumed(shell, path, argument, is_time):
    """Kills a job on 2 ranks and finishes it on 3. Returns its output."""
    job = shell.start(f"chares -n 2 --checkpoint-every 0 run {path.name} {argument}")
    while not is_time():
        assert job.poll() is None
        time.sleep(0.001)
    shell.kill_all()
    first, _ = job.communicate(timeout=30)
    resumed = shell(f"chares -n 3 run {path.name} {argument}")
    assert "Resuming from checkpoint" in resumed.stderr
    assert not first
    return resumed.stdout


# Every chare starts on rank 0. The job on two ranks waits to be killed once some have moved, and a
# checkpoint has been saved since.
CROWDED = """
import pathlib
MOVED, WAITING = pathlib.Path("moved"), pathlib.Path("waiting")
saves_since_move = {}

class Crowded(chares.Chare, placement=lambda *_: 0):
    def __migrated__(self):
        MOVED.touch()

async def wait_for_kill(chare):
    if chares.rank_count() == 2 and MOVED.exists():
        saves_since_move[chare.proxy] = saves_since_move.get(chare.proxy, 0) + 1
        if saves_since_move[chare.proxy] > 1:
            WAITING.touch()
            await chares.sleep(60)
"""


@pytest.mark.parametrize(
    ("name", "argument", "before_save"),
    [
        ("molecules.py", 60, "self.send_atoms()"),
        ("refinement.py", 120, "self.round += 1"),
        ("salesman.py", 20, "await self.searchers.pause()"),
    ],
)
def test_an_irregular_example_balanced_killed_and_resumed_gives_an_undisturbed_runs_result(
    shell, example, tmp_path, name, argument, before_save
):
    path = example(name)
    undisturbed = shell(f"python {name} {argument}").stdout.splitlines()
    text = path.read_text().replace("(chares.Chare)", "(Crowded)")
    text = text.replace("Main(Crowded)", "Main(chares.Chare)").replace(
        "SECONDS = 0.5", "SECONDS = 0.02"
    )
    text = text.replace("import chares\n", f"import chares\n{CROWDED}")
    path.write_text(text.replace(before_save, f"{before_save}; await wait_for_kill(self)"))
    resumed = killed_and_resumed(shell, path, argument, (tmp_path / "waiting").exists)
    # The search's count of paths depends on timing, and its tour does not.
    first = name == "salesman.py"
    assert resumed.splitlines()[first:] == undisturbed[first:]


def test_the_atoms_move_as_in_a_plain_loop_over_all_pairs(shell, example):
    names = runpy.run_path(str(example("molecules.py")))
    cells = itertools.product(range(names["CELLS"]), repeat=3)
    atoms = np.vstack([names["first_atoms"](cell) for cell in cells])
    for _ in range(30):
        forces, _ = names["forces_between"](atoms[:, :3], atoms[:, :3])
        atoms[:, 3:] += names["TIME_STEP"] * forces
        atoms[:, :3] += names["TIME_STEP"] * atoms[:, 3:]
    expected = f"{len(atoms)} atoms at {(atoms[:, 3:] ** 2).mean():.4f},"
    assert shell("chares -n 2 run molecules.py 30").stdout.startswith(expected)


def test_the_mesh_grows_and_shrinks_and_conserves_its_mean(shell, example):
    example("refinement.py")
    blocks, mean = shell("python refinement.py 150").stdout.splitlines()
    assert min(int(word) for word in blocks.split() if word.isdigit()) > 0
    assert mean.startswith("mean 1.000000000000,")


def test_the_search_expands_at_most_twice_the_paths_of_a_serial_best_first_one(shell, example):
    names = runpy.run_path(str(example("salesman.py")))
    distances, frontier, serial = names["distances_between"](18), [(0, (0,), 0)], 0
    while len((best := heapq.heappop(frontier))[1]) < len(distances):
        serial += 1
        for branch in names["branches"](distances, *best[1:]):
            heapq.heappush(frontier, branch)
    expanded, tour = shell("chares -n 2 run salesman.py 18").stdout.splitlines()
    assert tour.startswith(f"length {best[0]}:")
    assert serial <= int(expanded.split()[0]) <= 2 * serial
