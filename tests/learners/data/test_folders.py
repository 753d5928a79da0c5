"""A folder a class and a file an example, on disk and in archives."""

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest
from xopen import xopen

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


@pytest.fixture
def lock(monkeypatch):
    """Makes a folder unreadable. Its mode would not do that for root."""

    def of(folder):
        def is_locked(path):
            return isinstance(path, str | Path) and Path(path).resolve() == Path(folder).resolve()

        def scandir(path, real=os.scandir):
            if is_locked(path):
                raise PermissionError(13, "Permission denied", path)
            return real(path)

        def access(path, mode, real=os.access):
            return not is_locked(path) and real(path, mode)

        monkeypatch.setattr(os, "scandir", scandir)
        monkeypatch.setattr(os, "access", access)

    return of


@pytest.mark.parametrize("locked", ["all/b", "all/b/deep"])
def test_a_folder_that_cannot_be_opened_is_not_taken_for_an_empty_one(write, lock, locked):
    write("one", "all/a/deep/1"), write("two", "all/b/deep/2")
    lock(locked)
    for source in (read.folders("all"), read.text("all/*/deep/*"), read.text("all/**")):
        with pytest.raises(InputError, match=f"^{locked}/?: Permission denied; make it readable"):
            source.files()


def test_a_glob_counts_the_folders_that_it_matches_and_refuses_a_broken_link(write, capsys):
    write("one", "all/1"), write("two", "all/more/2")
    assert len(read.text("all/*").spans(Path("spool"))) == 1
    assert capsys.readouterr().err == "all/*: skipped 1 folder (all/more)\n"
    os.symlink("gone", "all/3")
    with pytest.raises(InputError, match=r"^all/3 is a broken link"):
        read.text("all/*").files()


def test_what_is_skipped_is_counted(write, capsys):
    for name in ("a/1", "a/.2", "README", "notes", ".git/x"):
        write("text", f"all/{name}")
    os.mkdir("all/b")
    assert len(examples("all")) == 1
    assert capsys.readouterr().err.splitlines() == [
        "all: skipped 2 files in no class's folder (README, …)",
        "all: skipped 2 hidden files or folders (.git, …)",
        "all: skipped 1 folder with no files (b)",
    ]


@pytest.mark.parametrize("suffix", ["tar", "tar.zst"])
def test_an_archives_links_are_followed_as_on_disk(write, suffix):
    write("one", "all/train/a/1"), write("two", "all/.blobs/2"), write("three", "all/else/3")
    os.link("all/train/a/1", "all/train/a/copy")
    os.symlink("../../.blobs/2", "all/train/a/2")
    os.symlink("../else", "all/train/b"), os.symlink("..", "all/train/a/up")
    with (
        xopen(f"packed.{suffix}", "wb", threads=0) as file,
        tarfile.open(fileobj=file, mode="w|") as tar,
    ):
        tar.add("all")
    found = examples(f"packed.{suffix}/all/train")
    assert [row["text"] for row in found] == ["one", "two", "one", "three"]
    assert found == examples("all/train") == examples(f"packed.{suffix}/all/train")


@pytest.mark.parametrize(
    ("link", "message"),
    [("1", None), ("gone", "is a broken link"), ("../../1", "a link out"), ("/1", "a link out")],
)
def test_a_link_in_a_zip_archive_is_not_read_as_its_own_text(link, message):
    with zipfile.ZipFile("packed.zip", "w") as archive:
        archive.writestr("a/1", "one")
        entry = zipfile.ZipInfo("a/2")
        entry.external_attr = stat.S_IFLNK << 16
        archive.writestr(entry, link)
    if message:
        with pytest.raises(InputError, match=f"packed.zip/a/2 .*{message}"):
            examples("packed.zip")
    else:
        assert [row["text"] for row in examples("packed.zip")] == ["one", "one"]


@pytest.mark.parametrize(
    ("names", "are_splits"),
    [
        ("train/a/1 val/a/2", True),
        ("Training/1 Testing/2", True),
        ("news-train/a/1 news-test/a/2 docs/1 tools/1 extra/1", True),
        ("train2017/1 val2017/1 annotations/1", True),
        ("dev/a/1 test/a/1", True),
        ("train/1 bus/1", False),
        ("valid/1 invalid/1", False),
        ("dev/1 test/1 ops/1", False),
        ("train/1 test/1 bus/1 exam/1 car/1", False),
        ("train_ticket/1 blood_test/1", False),
    ],
)
def test_splits_are_not_taken_for_classes(write, names, are_splits):
    for name in names.split():
        write("text", f"all/{name}")
    if are_splits:
        with pytest.raises(InputError, match=r"^all holds the splits .* such as all/"):
            examples("all")
    else:
        assert len(examples("all")) == len(names.split())


def test_broken_bytes_in_an_example_can_be_replaced(write):
    write("é".encode() + b"\xff", "all/a/1")
    assert examples("all", errors="replace")[0]["text"] == "é\ufffd"
