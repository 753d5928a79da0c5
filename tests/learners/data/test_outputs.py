"""No output replaces an input, and one that replaces another file keeps its permissions."""

import os
import stat
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from chares import InputError
from chares.learners import Vectors, read
from chares.learners.data.outputs import check_outputs
from chares.learners.data.store import copy_file, writing


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def written(path):
    with writing(path) as file:
        file.write(b"new")


WRITERS = [written, lambda path: copy_file(Path(__file__), path), Vectors("a", np.eye(1)).save]


@pytest.mark.parametrize("output", ["data/b.txt", "data/../data/b.txt", "soft", "hard", "in/b.txt"])
@pytest.mark.parametrize(
    "source",
    [*map(read.text, ["data/b.txt", "data/*.txt", "**/b.*", "~/data/b.txt", "soft", "hard"])],
    ids=str,
)
def test_an_input_is_known_however_it_is_spelled(write, tmp_path, monkeypatch, source, output):
    write("a", "data/a.txt"), write("b", "data/b.txt"), write("c", "other.txt")
    os.symlink("data/b.txt", "soft"), os.link("data/b.txt", "hard"), os.symlink("data", "in")
    monkeypatch.setenv("HOME", str(tmp_path))
    check_outputs([Path("other.txt"), Path("data/new")], [source])
    with pytest.raises(InputError, match=f"^{output} is also an input"):
        check_outputs([Path(output)], [source])


def test_a_file_in_an_input_folder_and_an_archive_are_inputs(write):
    write("a", "mail/ham/1"), write("b", "labels")
    with tarfile.open("mail.tar", "w") as archive:
        archive.add("mail")
    for output, source in [
        ("mail/ham/1", read.folders("mail")),
        ("mail.tar", read.folders("mail.tar/mail")),
        ("mail.tar", read.images("mail.tar/mail")),
        ("labels", read.images(np.eye(4)[None], "labels")),
    ]:
        with pytest.raises(InputError, match="is also an input"):
            check_outputs([Path(output)], [source])


@pytest.mark.parametrize(
    "pair", [("new", "new"), ("new", "here/new"), ("new", "dangling"), ("old", "hard")]
)
def test_two_outputs_are_not_one_file(write, pair):
    os.link(write("", "old"), "hard"), os.symlink(".", "here"), os.symlink("new", "dangling")
    with pytest.raises(InputError, match="are one file"):
        check_outputs(map(Path, pair), [])
    check_outputs([Path("/dev/null")] * 2, [Path("/dev/null")])


@given(st.sampled_from(WRITERS), st.integers(0, 0o777), st.booleans())
def test_a_replaced_file_keeps_its_mode_and_its_link(write, writer, bits, is_linked):
    (path := write("old")).chmod(bits := bits | 0o400)
    (link := path.with_suffix(".link")).symlink_to(path)
    writer(link if is_linked else path)
    assert (mode(path), link.is_symlink()) == (bits, True)
    assert path.read_bytes() != b"old"
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("writer", WRITERS)
def test_a_new_file_has_the_usual_mode_and_may_have_a_long_name(write, writer):
    writer(path := Path("é" * 127))
    assert mode(path) == mode(write(""))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_and_group(write):
    os.chown(path := write("old"), 12, 34)
    written(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (12, 34)


def test_the_draft_of_a_private_file_is_private(write):
    (path := write("old")).chmod(0o600)
    with writing(path):
        assert [mode(each) for each in Path().glob(".*.draft")] == [0o600]


def test_a_killed_writers_draft_is_removed_and_a_live_writers_is_not(write):
    program = """if True:
        import os, pathlib
        from chares.learners.data.store import writing
        with writing(pathlib.Path("killed")):
            os._exit(0)
    """
    theirs = write("mine", ".letter.draft")
    with writing(Path("slow")) as file:
        subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
        assert len(list(Path().glob(".*.draft"))) == 3
        written(Path("quick"))
        file.write(b"whole")
    assert sorted(os.listdir()) == [theirs.name, "quick", "slow"]
    assert Path("slow").read_bytes() == b"whole"


def test_a_model_that_is_saved_to_a_pipe_does_not_replace_it():
    os.mkfifo("pipe")
    vectors, reader = Vectors("a", np.eye(1)), os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    vectors.save("pipe"), vectors.save("file")
    with open(reader, "rb") as pipe:
        assert (pipe.read(), Path("pipe").is_fifo()) == (Path("file").read_bytes(), True)


def test_a_replaced_file_keeps_its_access_control_list(write):
    # The owner may write, the user 12 may read, and the group and the others may do nothing.
    entries = [(1, 6, -1), (2, 4, 12), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(path := write("old"), "system.posix_acl_access", acl)
    except OSError:
        pytest.skip("this file system has no access control lists")
    written(path)
    assert os.getxattr(path, "system.posix_acl_access") == acl
