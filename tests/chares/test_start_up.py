"""Each process loads only the modules that it uses, since imports are most of a short job."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import chares
from chares.runtime.supervisor import watchdog

PROGRAM = """
    import chares

    class Main(chares.Chare):
        async def main(self):
            return await chares.create_array(Main, 2).one.reduce(chares.SUM)

        def one(self):
            return 1

    assert chares.run(Main) == 2
"""
SELDOM_NEEDED = """
    chares.cli.report chares.learners chares.native chares.runtime.trace.reading
    chares.runtime.trace.recorder chares.runtime.transport.network_model concurrent difflib
    importlib.metadata logging mpi4py psutil rich socket uuid
"""
OF_A_RANK = "ast chares.runtime.scheduler dataclasses inspect msgpack numpy traceback"
OF_A_SUPERVISOR = "chares.runtime.supervisor.recovery subprocess tempfile"


@pytest.fixture
def loaded_by(shell, write):
    """Runs a script, and returns the modules that it has loaded when it exits."""

    def run(script):
        listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
        write(f"{listing}\n{script}", "script.py")
        return set(shell("python script.py").stdout.split())

    return run


def test_importing_the_package_loads_neither_a_rank_nor_a_supervisor(loaded_by):
    unwanted = f"{SELDOM_NEEDED} {OF_A_RANK} {OF_A_SUPERVISOR} ctypes shutil".split()
    assert loaded_by("from chares import InputError, refresh").isdisjoint(unwanted)


def test_one_rank_loads_no_supervisor(loaded_by, write):
    write(PROGRAM, "app.py")
    assert not loaded_by("import app") & {*SELDOM_NEEDED.split(), *OF_A_SUPERVISOR.split()}


@pytest.mark.parametrize("command", ["run", "train", "eval", "predict"])
def test_the_supervisor_loads_no_rank(loaded_by, write, command):
    program = write(PROGRAM, "app.py")
    (Path(program).parent / ".chares/app").mkdir(parents=True)
    modules = loaded_by(
        f"sys.argv[1:], sys.orig_argv[1:] = ['-n', '2', '{command}', 'app.py'], ['app.py']\n"
        "import chares.cli; chares.cli.main()"
    )
    assert "chares.runtime.supervisor.recovery" in modules
    assert not modules & {*SELDOM_NEEDED.split(), *OF_A_RANK.split()}


def test_a_watchdog_loads_almost_nothing():
    script = (
        f"import sys; sys.path.append({str(Path(watchdog.__file__).parent)!r}); import watchdog"
    )
    command = [sys.executable, "-I", "-S", "-c", f"{script}; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"chares", "pathlib", "subprocess", "threading", "typing"} & set(modules)


def test_a_rank_knows_the_classes_that_a_message_can_name_without_importing(loaded_by):
    names = ["chares:Loads", "chares:Slice", "chares:SliceMethod"]
    loaded_by(
        "from chares import run\n"
        "from chares.runtime import class_names, codec, reductions\n"
        f"[class_names.find_class(each) for each in {names}]\n"
        "assert 'sum' in reductions.reducers\n"
        "assert {codec.Tag.PROXY, codec.Tag.SHARED_ARRAY} <= set(codec.wire.BUILDERS)"
    )


def test_type_checkers_are_shown_the_names_that_are_exported():
    tree = ast.parse(Path(chares.__file__).read_text())
    block = next(each for each in tree.body if isinstance(each, ast.If))
    shown = {name.name: each.module for each in block.body for name in each.names}
    assert shown == chares._MODULES
    assert set(shown) == set(chares.__all__) <= set(dir(chares))
    assert not hasattr(chares, "misspelt")
