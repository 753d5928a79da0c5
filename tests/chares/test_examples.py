"""Runs the programs in docs/examples, on real MPI."""

import hashlib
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
    job = shell.start("chares -n 2 --checkpoint-every 0 run stencil.py 305")
    while not (tmp_path / ".chares/stencil/checkpoints/3").exists():
        assert job.poll() is None
        time.sleep(0.001)
    shell.kill_all()
    assert not job.communicate(timeout=30)[0]

    resumed = shell("chares -n 3 run stencil.py 305")
    assert "Resuming from checkpoint" in resumed.stderr
    assert hashlib.sha256(heat[1:-1, 1:-1].copy()).hexdigest() in resumed.stdout
