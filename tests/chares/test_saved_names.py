"""A class can be renamed or moved without stranding the checkpoints that hold it."""

import json

import pytest

import chares

PROGRAM = """
import dataclasses, os, chares

{before}
@dataclasses.dataclass
class {Note}:
    {text}: str

{on_cell}
class {Cell}(chares.Chare, placement=lambda index, shape, ranks: ranks - 1):
    def __init__(self):
        self.{notes} = [{Note}("first")] * 2

    def show(self):
        return chares.rank(), [each.{text} for each in self.{notes}]

{on_main}
class {Main}(chares.Chare):
    def __init__(self):
        print("constructed")
        self.cells = chares.create_array({Cell}, 2)

    async def main(self):
        await chares.checkpoint(0)
        if "CRASH" in os.environ:
            raise OSError("crash")
        print(await self.cells.show(), self.cells)

chares.run({Main}, version="1")
"""
OLD = {"Note": "Note", "text": "text", "Cell": "Cell", "notes": "notes", "Main": "Main"}
NEW = {"Note": "Remark", "text": "words", "Cell": "Site", "notes": "remarks", "Main": "Top"}
PLAIN = {"before": "", "on_cell": "", "on_main": ""}
RENAMED = {
    "before": """
chares.saved_alias("__main__:Note", "__main__:Remark", {"text": "words"})
chares.saved_alias("__main__:Cell", "Site.v2", {"notes": "remarks"})
chares.saved_alias("__main__:Main", "Top.v2")
""",
    "on_cell": '@chares.saved_as("Site.v2")',
    "on_main": '@chares.saved_as("Top.v2")',
}


@pytest.fixture
def resumed(shell, write):
    def run(first, second, status=0):
        write(PROGRAM.format(**first), "program.py")
        shell("python program.py", status=1, CRASH="1")
        write(PROGRAM.format(**second), "program.py")
        return shell("mpirun -n 2 python program.py", status=status)

    return run


def test_renamed_classes_and_attributes_resume_with_their_placement(resumed):
    done = resumed(OLD | PLAIN, NEW | RENAMED)
    assert done.stdout == f"{[(1, ['first'] * 2)] * 2} <proxy to Site>\n"


def test_a_class_can_take_the_name_that_it_had(resumed):
    kept = PLAIN | {"on_cell": '@chares.saved_as("__main__:Cell")'}
    done = resumed(OLD | PLAIN, OLD | kept | {"Cell": "Site"})
    assert done.stdout == f"{[(1, ['first'] * 2)] * 2} <proxy to Site>\n"


def test_a_stranded_checkpoint_names_the_way_out(resumed):
    done = resumed(OLD | PLAIN, OLD | PLAIN | {"Cell": "Site"}, status=2)
    assert "__main__:Cell" in done.stderr
    assert "@chares.saved_as" in done.stderr


def test_a_checkpoint_of_another_main_class_is_not_dropped_silently(resumed):
    done = resumed(OLD | PLAIN, OLD | PLAIN | {"Main": "Top"})
    assert done.stdout.startswith("constructed")
    assert "the main class changed since the checkpoint" in done.stderr


def test_a_subclass_does_not_inherit_the_name(simulate, run_directory):
    @chares.saved_as("Parent.v1")
    class Parent(chares.Chare):
        pass

    class Child(Parent):
        async def main(self):
            self.other = chares.create(Parent)
            await chares.checkpoint(0)
            [manifest] = run_directory.glob("checkpoints/*/manifest")
            return manifest.read_text()

    manifest = simulate(Child)
    assert json.dumps("Parent.v1") in manifest
    assert ".<locals>.Child" in manifest


def test_two_classes_cannot_share_a_name():
    chares.saved_as("Taken.v1")(type("One", (), {}))
    with pytest.raises(ValueError, match=r"One is saved as 'Taken\.v1', so .*Other cannot be"):
        chares.saved_as("Taken.v1")(type("Other", (), {}))


def test_the_decorator_needs_a_name():
    with pytest.raises(TypeError, match="saved_as takes a name"):
        chares.saved_as(chares.Chare)
