"""A folder a class and a file an example, on disk and in archives."""

import gzip
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from chares import InputError
from chares.learners import read

from ...formats import Format, rows

examples = Format(read.folders, "", items=rows).values


@pytest.mark.parametrize("packing", [None, "gztar", "bztar", "xztar", "zip"])
def test_folders_on_disk_and_in_archives(write, packing):
    write(b"\xef\xbb\xbfone\r\ntwo\rthree", "all/train/a/deep/1")
    write(b"", "all/train/b é/2")
    write(gzip.compress(b"four"), "all/train/b é/3.gz")
    for stray in ("train/README", "train/a/.DS_Store", "train/.git/x", "test/a/3"):
        write(b"\xff", f"all/{stray}")
    root = shutil.make_archive("packed", packing, "all") if packing else "all"
    assert examples(f"{root}/train") == [
        {"label": "a", "text": "one\ntwo\nthree", "name": "a/deep/1"},
        {"label": "b é", "text": "", "name": "b é/2"},
        {"label": "b é", "text": "four", "name": "b é/3.gz"},
    ]
    with pytest.raises(InputError, match="test/a/3, line 1: byte 0xff"):
        examples(f"{root}/test")
    assert examples(f"{root}/test", encoding="latin-1")[0]["text"] == "ÿ"


def test_an_archive_can_be_a_pipe(write, pipe):
    write("one", "all/a/1")
    path = pipe(Path(shutil.make_archive("packed", "gztar", "all")).read_bytes())
    read.folders(path).fingerprint(Path("spool").absolute())
    assert not read.folders(path).can_be_reread()
    assert examples(path) == [{"label": "a", "text": "one", "name": "a/1"}]


def test_links_are_followed_but_not_in_circles(write):
    write("one", "all/a/1"), write("two", "elsewhere/2")
    os.symlink("../elsewhere", "all/b"), os.symlink("..", "all/a/up")
    assert [row["name"] for row in examples("all")] == ["a/1", "b/2"]
    os.symlink("gone", "all/a/3")
    with pytest.raises(InputError, match=r"^all/a/3 is a broken link"):
        examples("all")


def test_what_is_no_folder_of_classes_is_named(write):
    write(os.urandom(9000).hex(), "all/a/1"), write("a,b\n", "table.csv"), os.mkdir("empty")
    os.truncate(shutil.make_archive("cut", "gztar", "all"), 4000)
    with zipfile.ZipFile("clash.zip", "w") as archive:
        archive.writestr("a/b", "a file"), archive.writestr("a/b/c", "and a folder")
    for path, message in {
        "cut.tar.gz": "nor a whole tar or zip archive",
        "clash.zip": "nor a whole tar or zip archive",
        "table.csv": "is not a folder",
        "all/*": "is a glob",
        "empty": "has no examples",
        "nowhere": "no such folder",
    }.items():
        with pytest.raises(InputError, match=message):
            examples(path)
