"""A run's directory is private, and jobs delete nothing in it but what they made."""

import os
import stat
import subprocess
import sys
import time

import pytest

import chares
from chares.cli import report
from chares.runtime.run_directory import temporary
from chares.runtime.run_directory.directory import RunDirectory

USERS = [
    "notes.txt",
    "cache/notes.txt",
    "cache/csv/default-0123456789abcdef/data.arrow",
    "checkpoints/best.pt",
    "checkpoints/1000/weights",
    "checkpoints/drafts/plan.txt",
    "discarded/old.txt",
    "models/mine.model",
    "models/mine.json",
    "spool/letter",
    "trace/2024/log.txt",
]


class Counter(chares.Chare):
    def __init__(self, stop_at=None):
        self.steps, self.stop_at = 0, stop_at

    async def main(self):
        began = self.steps
        while self.steps < 4:
            self.steps += 1
            chares.record("count", step=self.steps, loss=0.5)
            await chares.checkpoint(every_seconds=0)
            if self.steps == self.stop_at and not began:
                raise InterruptedError
        return began


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def files_in(folder):
    return {str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file()}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def stopped(simulate, monkeypatch):
    """Runs a traced job that leaves checkpoints."""

    def run():
        with pytest.raises(InterruptedError):
            simulate(Counter, 3)

    monkeypatch.setenv("CHARES_TRACE", "1")
    return run


def test_files_that_the_user_adds_later_outlast_everything(
    stopped, simulate, run_directory, write, monkeypatch
):
    stopped()
    theirs = {*USERS, "checkpoints/3/why.txt", "trace/1/why.txt"}
    for name in theirs:
        write("mine", run_directory / name)
    assert simulate(Counter) == 3
    assert theirs <= files_in(run_directory)
    monkeypatch.setenv("CHARES_START", "fresh")
    stopped()
    assert theirs <= files_in(run_directory)
    monkeypatch.delenv("CHARES_TRACE")
    chares.remove_run(run_directory)
    assert files_in(run_directory) == theirs


def test_a_directory_with_nothing_of_the_users_is_removed_whole(
    stopped, run_directory, monkeypatch
):
    stopped()
    report.main([])
    monkeypatch.delenv("CHARES_TRACE")
    chares.remove_run(run_directory)
    assert not run_directory.exists()


@pytest.mark.parametrize("name", ["checkpoints", "trace"])
def test_a_linked_folder_stays_a_link(simulate, stopped, run_directory, write, name):
    simulate(Counter)
    theirs = write("mine", "scratch/notes.txt")
    if (link := run_directory / name).exists():
        link.rename("earlier")
    link.symlink_to(theirs.parent)
    stopped()
    assert simulate(Counter) == 3
    assert link.is_symlink()
    assert theirs.read_text() == "mine"


@pytest.mark.parametrize("name", ["metrics.jsonl", "status.json", "trace.json"])
def test_a_users_file_with_one_of_our_names_is_not_written(stopped, simulate, run_directory, name):
    stopped()
    (run_directory / name).write_text(text := '{"step": 1, "loss": 0.5}\n')
    with pytest.raises(chares.InputError, match=f"{name} was not made by chares"):
        simulate(Counter)
    assert (run_directory / name).read_text() == text


def test_a_users_report_is_neither_replaced_nor_deleted(simulate, run_directory, monkeypatch):
    simulate(Counter)
    (page := run_directory / "report.html").write_text(text := "<!doctype html>\n<p>Sales")
    with pytest.raises(chares.InputError, match="was not made by chares"):
        report.main([])
    monkeypatch.setenv("CHARES_START", "fresh")
    simulate(Counter)
    assert page.read_text() == text


@pytest.mark.parametrize("left", [b"", b"\0" * 90, b'{"time": 17', b'{"ti\n{"time": 1, "event": 1'])
def test_an_event_log_that_a_crash_has_torn_is_still_ours(simulate, run_directory, left):
    simulate(Counter)
    (run_directory / "metrics.jsonl").write_bytes(left)
    assert simulate(Counter) == 0


def test_a_new_directory_is_private_until_its_owner_shares_it(stopped, simulate, run_directory):
    stopped()
    assert mode(run_directory) == 0o700
    run_directory.chmod(0o750)
    (run_directory / "metrics.jsonl").chmod(0o640)
    simulate(Counter)
    assert (mode(run_directory), mode(run_directory / "metrics.jsonl")) == (0o750, 0o640)


def test_the_users_folder_keeps_its_mode_and_what_is_in_it_is_private(stopped, run_directory):
    run_directory.mkdir()
    stopped()
    report.main([])
    assert mode(run_directory) == 0o755
    made = {x.name: mode(x) & 0o077 for x in run_directory.glob("[a-z]*")}
    assert made == dict.fromkeys(
        ["checkpoints", "metrics.jsonl", "report.html", "trace", "trace.json"], 0
    )


def test_what_the_first_release_left_open_becomes_private(write, tmp_path):
    usual, chosen = tmp_path / ".chares/app", tmp_path / "project"
    for folder in (usual, chosen):
        write("", folder / ".chares-run"), write("", folder / "checkpoints/2/part-0")
        write("", folder / "cache/theirs/notes.txt")
        (directory := RunDirectory(folder)).claim()
        directory.release()
    assert mode(usual) == mode(chosen / "checkpoints/2") == 0o700
    assert mode(chosen) == mode(chosen / "cache") == mode(chosen / "cache/theirs") == 0o755


def test_a_temporary_folder_goes_with_its_process_and_not_before(tmp_path):
    program = "import chares, os\nwith chares.temporary_directory('.'): os._exit(0)"
    with chares.temporary_directory(tmp_path) as live:
        subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
        assert len(os.listdir()) == 2
        with chares.temporary_directory(tmp_path) as third:
            assert set(tmp_path.iterdir()) == {live, third}
        assert mode(live) == 0o700
    assert os.listdir() == []


def test_another_hosts_temporary_folder_must_also_be_idle_for_a_day(write, tmp_path):
    lock = write("", ".chares-temp-00000000-abcdefgh/.chares-lock")
    theirs = write("", ".chares-temp-notes/.chares-lock")
    temporary.remove_abandoned(tmp_path)
    assert lock.exists()
    for each in (lock, lock.parent, theirs, theirs.parent):
        os.utime(each, (time.time() - 25 * 3600,) * 2)
    temporary.remove_abandoned(tmp_path)
    assert os.listdir() == [theirs.parent.name]
