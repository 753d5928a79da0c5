"""Past a limit the refusal comes before the memory is taken."""

import bz2
import io
import json
import os
import struct
import tarfile
import zipfile

import pytest

from chares import InputError
from chares.learners import read
from chares.learners.data import file_types, layout, span

from ...formats import FORMATS, Format, rows, spool

folders = Format(read.folders, "", items=rows).values
CAPPED = """
    import json, resource, sys
    from pathlib import Path
    import psutil
    from chares import InputError
    from chares.learners import Vectors, read

    def take(source):
        return [list(source.examples(piece)) for piece in source.split(Path("spool"))]

    room = psutil.Process().memory_info().vms + (600 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    for call in json.load(sys.stdin):
        try:
            eval(call)
        except InputError as error:
            print(error)
"""


def test_the_real_limits_hold_under_a_cap_on_memory(shell, write):
    def endless(start, name):
        """A hole takes no room on the disk."""
        os.truncate(write(start, name), 1 << 32)

    endless(b"1 1:1\n", "line"), endless(b"", "all/a/1")
    write("a,b\n" * 999 + 'a,"' + ("b" * 999 + "\n") * 34_000 + '"\n', "quote")
    write("1 2147483648:1", "index"), write("[" * 1_000_000, "nest")
    write(b"\0\0\x08\3" + struct.pack(">3I", *[2**32 - 1] * 3), "shape")
    write(b"9999999999 9999999\na \0\0\0\0", "vectors")
    messages = {
        "take(read.libsvm('line'))": "line, line 2: a line is past the limit of 128 MiB",
        "take(read.folders('all'))": "all/a/1 is past the limit of 128 MiB",
        "take(read.table('quote', 'x y'))": "line 1000: a quoted cell is not closed properly, or",
        "take(read.libsvm('index'))": "past the limit of 2,147,483,647",
        "take(read.jsonl('nest'))": "the nesting is past the limit",
        "take(read.images('shape'))": "shape is cut off",
        "Vectors.load('vectors')": "does not hold the 9,999,999,999 vectors",
    }
    said = shell(f"python {write(CAPPED)}", feed=json.dumps(list(messages))).stdout.splitlines()
    assert [x for x, y in zip(said, messages.values(), strict=True) if y not in x] == []


@pytest.mark.parametrize("name", FORMATS)
def test_every_reader_refuses_a_line_past_the_limit(name, write, monkeypatch):
    cut = span.Span.cut

    def sooner(self, size, unit=span.LINE):
        return cut(self, min(size, 16), unit._replace(longest=min(unit.longest, 200)))

    monkeypatch.setattr(span.Span, "cut", sooner)
    *lines, last = FORMATS[name].sample.splitlines()
    path = write(b"\n".join([*lines, last + b"0" * 300]))
    with pytest.raises(
        InputError, match=rf"^{path}, line \d+: a .* is past the limit of \d+ MiB; "
    ):
        FORMATS[name].values(path)


def test_a_stray_quote_among_tabs_is_text_however_much_follows(write, monkeypatch):
    monkeypatch.setattr(layout, "LONGEST_QUOTED", 20)
    assert len(FORMATS["tsv"].values(write('a\t"b\n' + "c\td\n" * 99))) == 100


def test_nothing_may_unpack_to_a_thousand_times_its_size(write, monkeypatch):
    monkeypatch.setattr(file_types, "_ALWAYS_UNPACKED", 1 << 20)
    zeros, refusal = b"0" * (1 << 21), "unpacks to over 1,000 times its size"
    with pytest.raises(InputError, match=refusal):
        read.text(write(bz2.compress(zeros))).split(spool())
    with zipfile.ZipFile("all.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a/1", zeros)
    with tarfile.open("all.tar.bz2", "w:bz2") as archive:
        (member := tarfile.TarInfo("a/1")).size = len(zeros)
        archive.addfile(member, io.BytesIO(zeros))
    for path in ("all.zip", "all.tar.bz2"):
        with pytest.raises(InputError, match=refusal):
            folders(path)
    assert list(spool().iterdir()) == []
    assert len(FORMATS["text"].values(write(bz2.compress(zeros[: 1 << 20])))) == 2
