"""Puts seeded faults into running jobs, and checks their answers: chaos.py [FAULTS] [SEED]

Every job must end with the bits of an undisturbed run, and leave no process or shared memory.
"""

import contextlib
import hashlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

PROGRAMS = Path(__file__).absolute().parent / "faults"
CHARES = [sys.executable, "-P", "-m", "chares"]
FAULTS = ["kill", "freeze", "silent exit", "kill in a write", "cut", "bit flip", "resize"]
WORKLOADS = ["actors", "CoCoA", "actors", "Chain", "actors", "Average"]
FAULTS_A_JOB = 6
# Python loads this at start-up, so any rank can be made to exit with no sign of a failure.
SILENT_EXIT = "import os, signal\nsignal.signal(signal.SIGUSR2, lambda *_: os._exit(0))\n"


class Job:
    def __init__(self, workload: str, ranks: int, home: Path) -> None:
        self.directory = Path(tempfile.mkdtemp(dir=home))
        self.log = self.directory.with_suffix(".log")
        self.is_learner = workload != "actors"
        command = ["train", "churn_spec.py"] if self.is_learner else ["run", "churn.py", "90"]
        flags = f"-n {ranks} --timeout 2 --checkpoint-every 0 --dir".split()
        variables = {
            "CHURN_STRATEGY": workload,
            "CHURN_DATA": str(home / "data"),
            "CHURN_PASSES": "1500",
            "CHURN_JOB": str(self.directory),
            "PYTHONPATH": str(home),
        }
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*CHARES, *flags, self.directory, *command],
                cwd=PROGRAMS,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def status(self) -> dict:
        with contextlib.suppress(FileNotFoundError):
            return json.loads((self.directory / "status.json").read_bytes())
        return {"state": "starting", "restarts": 0}

    def checkpoints(self) -> list[Path]:
        return sorted(self.directory.glob("checkpoints/[0-9]*"), key=lambda path: int(path.name))

    def wait_for(self, condition) -> bool:
        """Waits until the condition holds. Returns False if the job ends first."""
        deadline = time.monotonic() + 120
        while self.process.poll() is None:
            if condition():
                return True
            if time.monotonic() > deadline:
                self.fail("hangs")
            time.sleep(0.001)
        return False

    def answer(self) -> str:
        self.wait_for(lambda: False)
        output = self.process.communicate()[0]
        if self.process.returncode:
            self.fail(f"exited with {self.process.returncode}")
        for process in psutil.process_iter(["environ"]):
            if (process.info["environ"] or {}).get("CHURN_JOB") == str(self.directory):
                self.fail(f"left {process}")
        if self.is_learner:
            return hashlib.sha256((self.directory / "models/model.model").read_bytes()).hexdigest()
        return output.splitlines()[-1]

    def fail(self, how: str) -> None:
        self.process.kill()
        sys.exit(f"{self.log.read_text()}\nthe job {how}")


def strike(job: Job, fault: str, dice: random.Random) -> list[str]:
    """Waits for new work to be saved, and strikes. Returns the fault that restarted the job."""
    newest = max((int(path.name) for path in job.checkpoints()), default=0) + 1 + dice.randrange(3)
    pause, choice, size = dice.random() / 50, dice.random(), dice.randint(1, 3)
    if not job.wait_for(
        lambda: (
            job.status()["state"] == "running"
            and any(int(path.name) > newest for path in job.checkpoints())
        )
    ):
        return []
    time.sleep(pause)
    status = job.status()
    pids = [rank["pid"] for rank in status["ranks"]]
    # The job has just ended.
    with contextlib.suppress(ProcessLookupError, IndexError, StopIteration):
        victim = pids[int(choice * len(pids))]
        if fault == "resize":
            size += size >= len(pids)
            resize = [*CHARES, "--dir", job.directory, "resize", str(size)]
            subprocess.run(resize, stderr=subprocess.DEVNULL)
        elif fault in ("freeze", "silent exit", "kill"):
            numbers = {"freeze": signal.SIGSTOP, "silent exit": signal.SIGUSR2}
            os.kill(victim, numbers.get(fault, signal.SIGKILL))
        else:
            if fault == "kill in a write":
                job.wait_for(lambda: hold_in_a_write(job, pids[0]))
            else:
                # Stopping rank 0 keeps the newest checkpoint the newest.
                os.kill(pids[0], signal.SIGSTOP)
                time.sleep(0.02)
                if saved := job.checkpoints():
                    damage(saved[-1], fault, random.Random(choice))
                else:  # The job has just ended, and has removed its checkpoints.
                    fault = "kill"
            os.kill(victim, signal.SIGKILL)
    return [fault] * job.wait_for(lambda: job.status()["restarts"] > status["restarts"])


def hold_in_a_write(job: Job, leader: int) -> bool:
    """Stops rank 0 at a moment when a checkpoint has parts, but is not yet committed."""

    def is_writing() -> bool:
        with contextlib.suppress(FileNotFoundError):
            return any(job.directory.glob("checkpoints/draft-????????/part-*"))
        return False

    if not is_writing():
        return False
    os.kill(leader, signal.SIGSTOP)
    time.sleep(0.02)
    if not (held := is_writing()):
        os.kill(leader, signal.SIGCONT)
    return held


def damage(checkpoint: Path, fault: str, dice: random.Random) -> None:
    path = dice.choice([path for path in sorted(checkpoint.iterdir()) if path.stat().st_size])
    data = bytearray(path.read_bytes())
    place = dice.randrange(len(data) - 1)
    data[place] ^= 1 << dice.randrange(8)
    path.write_bytes(data[:place] if fault == "cut" else data)


def write_data(path: Path) -> None:
    dice = np.random.default_rng(0)
    rows = dice.normal(size=(6000, 30))
    labels = (rows[:, :3] + dice.normal(size=(6000, 3))).argmax(axis=1)
    cells = ([f"{at}:{value:.3f}" for at, value in enumerate(row, 1)] for row in rows)
    path.write_text("".join(f"{y} {' '.join(x)}\n" for y, x in zip(labels, cells, strict=True)))


def main() -> None:
    wanted = int(sys.argv[1]) if sys.argv[1:] else 210
    dice = random.Random(int(sys.argv[2]) if sys.argv[2:] else 0)
    faults = itertools.chain.from_iterable(dice.sample(FAULTS, len(FAULTS)) for _ in range(wanted))
    memory, landed, expected = set(os.listdir("/dev/shm")), Counter(), {}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        write_data(home / "data")
        (home / "sitecustomize.py").write_text(SILENT_EXIT)
        for jobs, workload in enumerate(itertools.cycle(WORKLOADS), 1):
            if workload not in expected:
                expected[workload] = Job(workload, 2, home).answer()
            job, here = Job(workload, dice.randint(2, 3), home), Counter()
            for fault in itertools.islice(faults, min(FAULTS_A_JOB, wanted - landed.total())):
                here.update(strike(job, fault, dice))
            if job.answer() != expected[workload]:
                job.fail("gave another answer")
            if job.log.read_text().count("falling back") < here["cut"] + here["bit flip"]:
                job.fail("did not report a damaged checkpoint")
            if left := set(os.listdir("/dev/shm")) - memory:
                job.fail(f"left {left} in /dev/shm")
            landed += here
            print(f"job {jobs}, {workload}: {here.total()} faults", file=sys.stderr)
            if landed.total() >= wanted:
                break
    kinds = ", ".join(f"{count} × {fault}" for fault, count in sorted(landed.items()))
    print(f"{landed.total()} faults in {jobs} jobs, all with the undisturbed bits: {kinds}")


if __name__ == "__main__":
    main()
