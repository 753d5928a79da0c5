"""Watches, steers and recovers jobs whose processes each have an NFS client of their own."""

import errno
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import chares
from chares.runtime.run_directory import event_log, leases, locks, nfs
from chares.runtime.run_directory.control_files import ControlFiles, JobStatus

RUN = "chares --dir .chares/app"


@pytest.fixture
def mount(nfs, tmp_path, monkeypatch):
    """Mounts the folder in which `shell.wait_for` looks for the run."""
    monkeypatch.setenv("NFS_MOUNT", str(folder := nfs.rename(tmp_path / ".chares")))
    return folder


def test_the_stand_in_hides_what_a_client_would(shell, write, mount):
    script = """
    import os, subprocess, chares
    elsewhere, path = lambda line: subprocess.run(line, shell=True), os.path.abspath(".chares/a/b")
    elsewhere("mkdir .chares/a; echo > .chares/a/b")
    print(os.path.exists(path), chares.refresh(path).stat().st_size)
    elsewhere("echo >> .chares/a/b")
    print(os.path.getsize(path), chares.refresh(path).stat().st_size)
    with open(path):
        chares.remove_tree(os.path.dirname(path))
        print([name[:4] for name in os.listdir(".chares/a")])
    chares.remove_tree(os.path.dirname(path))
    print(os.listdir(".chares"))
    """
    write(script, "script.py")
    assert shell("python script.py").stdout == "False 1\n1 2\n['.nfs']\n[]\n"


@pytest.mark.parametrize("flock", ["none", pytest.param("shared", marks=pytest.mark.slow)])
def test_a_job_is_watched_resized_recovered_stopped_and_resumed(shell, app, write, mount, flock):
    app(held=True)
    locking = {"NFS_LOCKS": flock}
    job = shell.start(f"{RUN} -n 2 --fresh --trace run app.py", **locking)
    shell.wait_for(job, "app")
    seen = json.loads(shell(f"{RUN} status --dump --json", **locking).stdout)
    assert ["queued" in rank["dump"] for rank in seen["ranks"]] == [True, True]
    assert "in use by another job" in shell(f"{RUN} run app.py", status=2, **locking).stderr

    shell(f"{RUN} resize 3", **locking)
    status = shell.wait_for(job, "app", lambda x: len(x["ranks"]) == 3 and x["progress"]["steps"])
    os.kill(status["ranks"][1]["pid"], signal.SIGKILL)
    shell.wait_for(job, "app", lambda x: x["restarts"] == 2 and x["progress"].get("steps"))
    shell(f"{RUN} stop", **locking)
    starts = [line.split() for line in shell.finish(job, 75).stdout.splitlines()]
    assert [(int(step) > 0, ranks) for _, step, _, ranks in starts] == [
        (False, "2"),
        (True, "3"),
        (True, "3"),
    ]
    assert json.loads(shell(f"{RUN} status --json", **locking).stdout)["checkpoints"]

    write("", "go")
    assert "Resuming" in shell(f"{RUN} -n 2 --trace run app.py", **locking).stderr
    events = [entry["event"] for entry in event_log.read(mount / "app")]
    assert (events.count("start"), events.count("loss")) == (4, 1)
    trace = json.loads((mount / "app/trace.json").read_text())["traceEvents"]
    assert len({each["pid"] for each in trace if each["name"] == "Part.work"}) == 3
    assert Path(shell(f"{RUN} report", **locking).stdout.strip()).is_file()
    left = {each.name for each in (mount / "app").iterdir()}
    assert {name for name in left if name[0] == "."} == {".chares-lock", ".chares-run"}
    assert "checkpoints" not in left


def test_a_status_that_is_replaced_while_it_is_read_is_read_again(tmp_path, monkeypatch):
    (files := ControlFiles(tmp_path)).write_status(status := JobStatus("running", "here", ranks=[]))
    faults, read = [OSError(errno.ESTALE, "Stale file handle")] * 2, Path.read_bytes

    def stale_at_first(path):
        if faults:
            raise faults.pop()
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", stale_at_first)
    assert files.status() == status
    faults += [OSError(errno.ESTALE, "Stale file handle")] * 100
    with pytest.raises(OSError, match="Stale"):
        nfs.read_latest(tmp_path / "status.json")


def test_refreshing_neither_fails_nor_waits(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (pipe, pipe / "below", tmp_path / "no/such/file", Path("a\0b")):
        assert chares.refresh(str(path), depth=1) == path


@pytest.fixture
def local_locks(tmp_path, monkeypatch, write):
    device = tmp_path.stat().st_dev
    line = f"9 1 {os.major(device)}:{os.minor(device)} / /home rw - nfs a:/ rw,vers=3,nolock\n"
    monkeypatch.setattr(locks, "_MOUNTS", write(line))
    monkeypatch.setattr(leases, "_RENEW_SECONDS", 0.02)


def test_locks_that_stay_on_one_host_give_way_to_a_lease(tmp_path, local_locks):
    unlock = locks.try_lock(tmp_path)
    assert len(list(tmp_path.glob(".chares-lease-*"))) == 1
    assert locks.is_in_use(tmp_path)
    assert locks.try_lock(tmp_path) is None
    unlock()
    assert not locks.is_in_use(tmp_path)
    assert list(tmp_path.glob(".chares-lease-*")) == []


def test_a_lease_ends_with_its_process(tmp_path, local_locks):
    take = "import pathlib, chares.runtime.run_directory.leases as x; x.try_lease(pathlib.Path())"
    subprocess.run([sys.executable, "-c", take], check=True, timeout=60)
    [dead] = tmp_path.glob(".chares-lease-*")
    assert not locks.is_in_use(tmp_path)
    locks.try_lock(tmp_path)()
    assert not dead.exists()


def test_another_hosts_lease_lasts_as_long_as_it_is_renewed(tmp_path, local_locks, monkeypatch):
    (theirs := tmp_path / f".chares-lease-{'0' * 16}-1-1-x").touch()
    done = threading.Event()

    def renew():
        while not done.wait(0.02):
            theirs.touch()

    (thread := threading.Thread(target=renew)).start()
    try:
        assert locks.is_in_use(tmp_path)
        assert locks.try_lock(tmp_path) is None
    finally:
        done.set(), thread.join()
    monkeypatch.setattr(leases, "_EXPIRY_SECONDS", 0.2)
    locks.try_lock(tmp_path)()
    assert not theirs.exists()
