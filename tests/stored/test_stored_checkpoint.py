"""A checkpoint of the first release, which every later one must resume with the same answers."""

import json
import shutil
from pathlib import Path

import msgpack
import pytest
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from chares.cli import inspect

STORED = Path(__file__).with_name("checkpoint-1")

ANSWERS = r"""
channels: [(2, True), (0, True), (1, True)]
allreduce: [[0, 6, 12, 18], [0, 6, 12, 18], [0, 6, 12, 18]]
tiles: ['tile 0, 0', 'tile 0, 1', 'tile 0, 2', None, 'tile 1, 1', 'tile 1, 2']
proxies: [['tile 0, 0', 'tile 0, 1', 'tile 0, 2'], 'tile 1, 2', 'destroyed']
group: True
singles: [([[0.0, 101.0, 2.0, 3.0], [4.0, 105.0, 6.0, 7.0], [8.0, 109.0, 10.0, 11.0]], '>f4', True, 221), 42]
new: ['tile 0, 0', 'tile 0, 1']
plain: [None, True, -7, 1180591620717411303424, 0.1, (1-2j), '\xe9\udc80', b'\x00\xff', (1, [2]), {3}]
keyed: {Note(text='first', tags=frozenset({'a'})): Pair(left=1, right=2), (4, 5): {'six': 7}}
scalars: [('<f4', '1.5'), ('|u1', '200'), ('|b1', 'True'), ('<M8[D]', '2001-02-03')]
arrays: [('<f2', (2,), '00380040'), ('<U2', (2,), '6100000062000000e700000000000000'), ('|i1', (0, 2), ''), ('|V18', (1,), '010000000000000000400000000000000840')]
shared: [[1, 2], [3, 4]]
"""  # noqa: E501


@pytest.mark.parametrize("command", ["python", "chares -n 3 run"])
def test_it_resumes_from_another_path_with_the_same_answers(shell, tmp_path, command):
    run = tmp_path / ".chares" / "program"
    shutil.copytree(STORED, run / "checkpoints" / "1")
    (run / "checkpoints" / "1" / "program.py").rename(tmp_path / "program.py")
    (run / ".chares-run").touch()
    done = shell(f"{command} program.py an argument")
    assert done.stderr == f"Resuming from checkpoint 1 in {run}\n"
    assert done.stdout == ANSWERS.lstrip()


def test_inspect_reads_it(capsys):
    inspect.main([str(STORED), "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert (figures["version"], figures["ranks"], figures["bytes"]) == (1, 2, 4012)
    assert [(each["kind"], each["count"]) for each in figures["chares"]] == [
        *(("single", 1), ("array", 3), ("array", 5), ("group", None)),
        *(("single", 1), ("single", 1), ("shared array", None)),
    ]


def test_a_reader_written_from_the_manual_finds_every_tag_and_no_private_class():
    heading, body, checksum = (STORED / "manifest").read_bytes().splitlines(keepends=True)
    assert heading == b"chares checkpoint 1\n"
    assert checksum.decode() == f"{xxh3_64_hexdigest(heading + body)}\n"
    codes, classes = set(), set()

    def note(pairs):
        if len(pairs) == 1 and isinstance(tag := pairs[0][0], msgpack.ExtType):
            codes.add(tag.code)
            classes.update(pairs[0][1][:1] if tag.code in (5, 6) else ())

    for chunk in json.loads(body)["chunks"]:
        with (STORED / chunk["part"]).open("rb") as file:
            file.seek(chunk["offset"])
            head = file.read(chunk["head_size"])
            assert xxh3_64_hexdigest(head) == chunk["checksum"]
            for _, state, buffers in msgpack.unpackb(head):
                assert all(xxh3_64_intdigest(file.read(size)) == each for size, each in buffers)
                if state:
                    msgpack.unpackb(state, object_pairs_hook=note, strict_map_key=False, raw=True)
            assert file.tell() == chunk["offset"] + chunk["size"]
    assert codes == set(range(11))
    assert classes == {b"__main__:Note", b"__main__:Pair", b"chares:Slice"}
