"""Tests `status --dump`, `inspect` and `--simulate`."""

import json
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"

STUCK = """
import re, time
import chares

class Part(chares.Chare):
    def work(self):
        open(f"stuck-{self.index}", "w").close()
        if self.index == 1:
            time.sleep(100)
        if self.index == 2:
            re.match("(a+)+$", "a" * 80 + "b")

class Main(chares.Chare):
    async def main(self):
        parts = chares.create_group(Part)
        await chares.drain(parts)
        await chares.gather(parts.work(), parts[1].work(), parts[1].work())

chares.run(Main)
"""

RACE = """
import chares

class Part(chares.Chare):
    def tell(self, main):
        main.hear.send(self.index)

    def divide(self, secret):
        return 1 / (secret - 42)

class Main(chares.Chare):
    heard = ""

    def hear(self, index):
        self.heard += str(index)

    async def main(self):
        parts = chares.create_array(Part, 8)
        parts.tell.send(self.proxy)
        await chares.quiescence()
        print(self.heard, "on", chares.rank_count())
        {last}

chares.run(Main)
"""


def test_a_dump_shows_methods_queues_and_waits(shell, write, tmp_path):
    write(STUCK, "app.py")
    job = shell.start("chares -n 3 run app.py")
    shell.wait_for(
        job, "app", lambda status: status["ranks"] and len([*tmp_path.glob("stuck-*")]) == 3
    )
    time.sleep(0.1)
    text = " ".join(shell("chares status --dump").stdout.replace(f"{tmp_path}/", "").split())
    _, idle, asleep, deaf = text.split(" rank ")
    assert "runs no method 0 calls queued Main.main waits for Part.work, Part[1].work" in idle
    assert idle.endswith("at app.py, line 17, in main")
    assert "has run Part[1].work for" in asleep
    assert "at app.py, line 9, in work" in asleep
    assert "holds the GIL" in deaf
    assert deaf.endswith("at app.py, line 11, in work")
    assert job.poll() is None


def test_a_dump_counts_the_calls_in_a_queue(shell, write, tmp_path):
    program = STUCK.replace("create_group(Part)", "create_array(Part, 2)")
    write(program, "app.py")
    job = shell.start("python app.py", CHARES_DIR=".chares/app")
    shell.wait_for(job, "app", lambda _: (tmp_path / "stuck-1").exists())
    [rank] = json.loads(shell("chares status --dump --json").stdout)["ranks"]
    assert (rank["dump"]["queued"], rank["dump"]["next"]) == (2, ["Part[1].work"] * 2)


def test_a_trace_has_the_method_that_a_rank_is_stuck_in(shell, write, tmp_path):
    write(STUCK, "app.py")
    job, run = shell.start("chares -n 2 --trace run app.py"), tmp_path / ".chares/app"
    shell.wait_for(job, "app", lambda _: (tmp_path / "stuck-1").exists())
    time.sleep(1)
    shell(f"chares report {run}")
    events = json.loads((run / "trace.json").read_text())["traceEvents"]
    works = [
        x["args"]["chare"] for x in events if (x.get("cat"), x["name"]) == ("method", "Part.work")
    ]
    assert works == ["Part[0]", "Part[1]"]
    assert "Part.work took" in (run / "report.html").read_text()


def test_a_seed_replays_a_race_and_leaves_the_real_run_alone(shell, write):
    write(RACE.format(last=""), "app.py")
    kept = write("a real job's", ".chares/app/checkpoints/1/manifest")
    runs = [shell(f"chares -n 8 --simulate {seed} run app.py").stdout for seed in (1, 2, 1)]
    assert runs[0] == runs[2] != runs[1]
    assert runs[0].endswith(" on 8\n")
    assert kept.exists()


def test_pdb_opens_the_frame_that_raised_on_another_rank(shell, write):
    write(RACE.format(last="await parts[7].divide(42)"), "app.py")
    said = shell(
        "python -m pdb app.py", feed="c\np secret, self.index\nq\nq\n", CHARES_SIMULATE="3"
    )
    assert "(42, 7)" in said.stdout


def test_a_modelled_network_gives_the_same_result_and_a_time(shell, write):
    write((EXAMPLES / "stencil.py").read_text(), "app.py")
    done = shell("chares -n 16 --network latency=0.5,host_ranks=1,speed=inf run app.py 10")
    assert done.stdout == shell("python app.py 10").stdout
    assert 10 * 0.5 < float(done.stderr.split("Simulated 16 ranks: ")[1].split()[0]) < 60


def test_inspect_describes_a_checkpoint_without_its_program(shell, write, tmp_path):
    program = """
        import dataclasses
        import numpy as np
        import chares

        @dataclasses.dataclass
        class Note:
            step: int
            text: str

        class Tile(chares.Chare):
            def __init__(self):
                self.heat, self.notes = np.zeros((600, 3)).T, [Note(7, "\\x1b[2J")]
                self.level, self.seen = np.float32(1.5), {(1, 2)}

        class Main(chares.Chare):
            async def main(self):
                self.tiles = chares.create_array(Tile, (2, 3))
                self.shared = await chares.create_shared(1000)
                await chares.checkpoint()
                raise SystemExit(3)

        chares.run(Main)
    """
    program = write(program, "app.py")
    shell("python app.py", status=3)
    program.write_text("raise SystemExit('it was run')")
    text = shell("chares inspect").stdout
    assert text == shell("chares inspect .chares/app/checkpoints/1/manifest").stdout
    for part in (
        "__main__:Tile: array, 2 × 3, 6 chares",
        "Tile[0, 0]:",
        "heat = <float64 array of shape (3, 600)>",
        "notes = [<Note, step=7, text='\\x1b[2J'>]",
        "level = np.float32(1.5)",
        "seen = {(1, 2)}",
        "tiles = <a proxy>",
        "memory: shared array, 8,0",
    ):
        assert part in text
    part = tmp_path / ".chares/app/checkpoints/1/part-0"
    part.write_bytes(part.read_bytes()[:-1] + b"\1")
    assert "is damaged" in shell("chares inspect app.py", status=2).stderr
