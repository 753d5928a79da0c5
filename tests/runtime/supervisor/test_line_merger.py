"""What several ranks print never shares a line."""

import math

import pytest
from hypothesis import given, strategies as st

from chares.runtime.supervisor.line_merger import LineMerger

chunks = st.lists(st.tuples(st.integers(0, 3), st.text("x\n", min_size=1), st.sampled_from([0, 9])))


@given(chunks, st.booleans())
def test_no_line_is_mixed_and_nothing_is_lost(arrivals, is_prompt):
    lines, now, shown, sent = LineMerger(is_terminal=False), 0, b"", dict.fromkeys(b"abcd", b"")
    for source, text, pause in arrivals:
        chunk = text.replace("x", "abcd"[source]).encode()
        sent[b"abcd"[source]] += chunk
        lines.add(source, chunk)
        shown += lines.release(now := now + pause * (not is_prompt))
    found = (shown + lines.release(math.inf)).split(b"\n")
    assert all(len(set(line)) <= 1 for line in found)
    for letter, text in sent.items():
        own = [line for line in found if letter in line]
        assert own == text.split() if is_prompt else b"".join(own) == text.replace(b"\n", b"")


def test_a_prompt_shows_at_once_and_holds_others_up_for_a_while():
    lines = LineMerger(is_terminal=False)
    lines.add(0, b"name? ")
    assert lines.release(0) == b"name? "
    lines.add(1, b"busy\n")
    assert (lines.release(1), lines.due) == (b"", 6)
    assert (lines.release(6), lines.due) == (b"\nbusy\n", math.inf)


def test_a_bar_on_a_terminal_gives_way_at_once():
    lines = LineMerger(is_terminal=True)
    lines.add(0, b"\r45%")
    assert lines.release(0) == b"\r45%"
    lines.add(1, b"news\n")
    assert lines.release(0) == b"\r\x1b[Knews\n"


@pytest.mark.parametrize("merges", [False, True])
def test_long_lines_printed_in_pieces_arrive_whole(shell, write, merges):
    program = """
        import sys
        import chares

        class Talker(chares.Chare):
            def talk(self):
                for number in range(40):
                    stream = sys.stderr if number % 2 else sys.stdout
                    for size in (100_000 if number % 4 < 2 else 10, 5):
                        print("abc"[self.index] * size, end="", file=stream, flush=True)
                    print(file=stream)

        class Main(chares.Chare):
            async def main(self):
                await chares.create_group(Talker).talk()

        chares.run(Main)
    """
    write(program, "app.py")
    write("import os, sys\nos.dup2(1, 2)\nos.execv(sys.argv[1], sys.argv[1:])", "merged.py")
    done = shell("python merged.py " * merges + "chares -n 3 run app.py")
    expected = [letter * size for letter in "abc" for size in (15, 100_005) for _ in range(20)]
    is_whole = sorted((done.stdout + done.stderr).splitlines()) == expected
    assert is_whole
    assert bool(done.stderr) != merges
