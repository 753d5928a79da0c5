"""Tests how edits to a host file are read, and which hosts and ranks they lead to."""

import os

import pytest
from hypothesis import given, strategies as st

from chares.runtime.supervisor.host_file import SETTLE_SECONDS, HostFile
from chares.runtime.supervisor.membership import Membership


class Watched:
    """A host file of `a:2` and `b:1`, which is polled by a clock of its own."""

    def __init__(self, path):
        self.path, self.now = path, 0.0
        self.file = HostFile(path, {"a": 2, "b": 1})

    def changes(self, seconds=5 * SETTLE_SECONDS):
        """Returns the lists that are reported while that much time passes."""
        times = [self.now + tenth / 10 for tenth in range(int(10 * seconds))]
        self.now += seconds
        return [listed for now in times if (listed := self.file.poll(now))]


@pytest.fixture
def watched(write):
    return Watched(write("a:2\nb:1\n", "hosts"))


def test_comments_order_and_spelling_are_no_change(watched):
    watched.path.write_text("# ours\nb slots=1\n\na\na  # twice\n")
    assert watched.changes() == []


def test_a_file_that_is_saved_in_pieces_is_one_change(watched, capfd):
    watched.path.unlink()
    for text in ["", "a:2\n", "a:2\nb:", "a:2\nb:1", "a:2\nb:16\n"]:
        assert watched.changes(SETTLE_SECONDS / 2) == []
        watched.path.write_text(text)
    assert watched.changes() == [{"a": 2, "b": 16}]
    assert capfd.readouterr().err == ""


def test_a_file_is_followed_through_a_rename_a_link_and_a_change_of_folder(write, tmp_path):
    write("a:2\nb:1\n", "first")
    os.symlink("first", "hosts")
    watched = Watched((tmp_path / "hosts").relative_to(tmp_path))
    os.chdir("/")
    write("c:1\n", "draft").rename(tmp_path / "first")
    assert watched.changes() == [{"c": 1}]
    (tmp_path / "link").symlink_to(write("d:1\n"))
    (tmp_path / "link").rename(tmp_path / "hosts")
    assert watched.changes() == [{"d": 1}]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("# none\n"), "names no host"),
        (lambda path: path.write_text("a:2\nb:two\n"), "line 2: expected HOST"),
        (lambda path: path.write_bytes(b"\xff\xfe"), "not UTF-8"),
        (lambda path: path.write_text("a:99999\n"), "more than 65,536 slots"),
        (os.mkfifo, "no longer a regular file"),
    ],
)
def test_a_fault_is_reported_once_each_time_and_changes_nothing(watched, capfd, spoil, message):
    for _ in range(2):
        watched.path.unlink()
        spoil(watched.path)
        assert watched.changes() == []
        (warning,) = capfd.readouterr().err.splitlines()
        assert message in warning
        assert warning.endswith("the job keeps its hosts")
        watched.path.unlink(missing_ok=True)
        watched.path.write_text("a:2\nb:1\n")
        assert watched.changes() == []


def after(membership, **listed):
    membership.relist(listed)
    membership.admit(set(membership.waiting))
    return membership.counts()


def test_a_given_count_is_a_ceiling_that_the_job_returns_to():
    membership = Membership({"a": 2, "b": 2}, 4, is_count_given=True)
    assert after(membership, a=2) == {"a": 2}
    assert after(membership, a=2, b=2, c=4) == {"a": 1, "b": 1, "c": 2}
    assert membership.suits({"a": 2, "b": 2})
    assert not membership.suits({"a": 3, "b": 1})


def test_crowded_ranks_spread_to_a_new_host():
    membership = Membership({"a": 2}, 4, is_count_given=True)
    assert after(membership, a=2, b=2) == {"a": 2, "b": 2}
    assert not membership.suits({"a": 4})


def test_a_resize_fixes_the_count_unless_it_fills_the_slots():
    membership = Membership({"a": 4}, 4, is_count_given=False)
    membership.resize(3)
    assert after(membership, a=6) == {"a": 3}
    membership.resize(6)
    assert after(membership, a=7) == {"a": 7}


def test_a_lost_host_returns_only_when_its_own_entry_changes():
    membership = Membership({"a": 1, "b": 1}, 2, is_count_given=False)
    membership.lose(["b"])
    assert after(membership, a=2, b=1) == {"a": 2}
    assert after(membership, a=2, b=3) == {"a": 2, "b": 3}
    membership.lose(["b"])
    assert after(membership, a=2) == {"a": 2}
    assert after(membership, a=2, b=3) == {"a": 2, "b": 3}


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.integers(1, 5), min_size=1)), st.data())
def test_a_job_fills_the_listed_hosts_that_answer_or_else_stays(lists, data):
    membership = Membership({"a": 2}, 2, is_count_given=False)
    for listed in lists:
        before = membership.counts()
        membership.relist(listed)
        answering = data.draw(st.sets(st.sampled_from(sorted(listed))))
        working = {*membership.hosts, *answering}
        membership.admit(answering)
        expected = {host: slots for host, slots in listed.items() if host in working}
        assert membership.counts() == (expected or before)
        assert membership.suits(before) == (membership.counts() == before)
