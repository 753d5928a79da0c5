"""Finds features that depend on the process, as `hash()` and numbering words on sight do.

Two fresh processes run the features on a sample, in opposite orders. A model whose features differ
between them would be useless on a server, and wrong on several ranks.
"""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from chares import InputError, temporary_directory
from chares.learners import console
from chares.learners.classifier.outputs import Output, agree, sample_outputs
from chares.learners.classifier.settings import ClassifierSettings
from chares.learners.data import model_file
from chares.learners.data.row import Example
from chares.learners.data.store import Json
from chares.learners.engine.spec_import import SpecImport, import_spec

_SECONDS, _TOLERANCE = 600, 1e-3
# With these, a process would take itself for one of the job's ranks.
_OF_THE_LAUNCHER = re.compile(
    r"PMI_|PMIX_|OMPI_COMM_|SLURM_STEP_NUM_TASKS|HYDI_|MV2_COMM_|PALS_|ALPS_APP_|MP_CHILD$"
    r"|FLUX_(TASK_RANK|JOB_SIZE)"
)
_PROGRAM = (
    "import gc, json, sys; request = json.loads(sys.argv[1]); sys.path[:] = request['path'];"
    f"gc.disable(); from {__name__} import answer; gc.freeze(); gc.enable(); answer(request)"
)


def check_features(
    name: str,
    recipe: ClassifierSettings,
    sample: list[Example],
    upstream: list[str | None],
    spool: Path,
) -> None:
    """Raises an error if a feature gives the sample other values in another process.

    `upstream` has the file of each called part's model, if this build made it.
    """
    spool.mkdir(parents=True, exist_ok=True)
    with temporary_directory(spool) as folder:
        try:
            first, second = _outputs_in_two_processes(name, recipe, sample, upstream, folder)
        except Exception as error:  # A feature can hold anything, and not all of it can be pickled.
            reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
            console.note(f"{name}: its features cannot be tried in another process ({reason})")
            return
    for title, outputs in first.items():
        pairs = zip(outputs, second[title], strict=True)
        if not all(x is None or y is None or agree(x, y, _TOLERANCE) for x, y in pairs):
            raise InputError(
                f"{title} gives the same example other values in another process, so no model of "
                f"{name} could use it. Replace hash() with zlib.crc32(word.encode()), sort a set "
                "before its order matters, and give words themselves rather than numbering them "
                "as they come; draw no random numbers"
            )


def _outputs_in_two_processes(
    name: str,
    recipe: ClassifierSettings,
    sample: list[Example],
    upstream: list[str | None],
    folder: Path,
) -> list[dict[str, list[Output]]]:
    from chares.learners.engine import pickling

    # Importing a spec again also repeats what it computes at its top level, such as a vocabulary.
    # A script was not written to be run twice, so its features are copied.
    origin = recipe.origin
    below = zip(recipe.called_parts(), upstream, strict=True)
    given = [path or part.trained().to_stored() for part, path in below]
    copied = None if origin.is_imported else recipe
    (folder / "request").write_bytes(pickling.dumps([copied, sample, given]))
    request = {
        "spec": [str(origin.file), origin.package, name] if origin.is_imported else None,
        "path": list(map(str, sys.path)),
        "argv": sys.argv,
        "folder": str(folder),
    }
    with ExitStack() as stack:
        processes = [_start(request | {"step": step}, stack) for step in (1, -1)]
        for process, step in zip(processes, (1, -1), strict=True):
            if process.wait(_SECONDS):
                raise RuntimeError((folder / f"log{step}").read_text(errors="replace"))
    return [json.loads((folder / f"outputs{step}").read_bytes()) for step in (1, -1)]


def _start(request: Mapping[str, Json], stack: ExitStack) -> "subprocess.Popen[bytes]":
    inherited = {x: y for x, y in os.environ.items() if not _OF_THE_LAUNCHER.match(x)}
    # A user who has fixed the seed of hash() keeps it. Otherwise the two get different ones.
    if not inherited.get("PYTHONHASHSEED", "").isdecimal():
        inherited["PYTHONHASHSEED"] = str(2 + request["step"])
    log = stack.enter_context(Path(request["folder"], f"log{request['step']}").open("wb"))  # noqa: SIM115
    optimise = ["-O" for _ in range(sys.flags.optimize)]
    command = [sys.executable, *optimise, "-c", _PROGRAM, json.dumps(request)]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=log, env=inherited
    )
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def answer(request: Mapping[str, Json]) -> None:
    """Runs in a fresh process, and writes the features' outputs on the sample."""
    from chares.learners.engine import pickling

    _end_with_parent()
    folder, step, sys.argv[:] = Path(request["folder"]), request["step"], request["argv"]
    imported = _imported(*request["spec"]) if request["spec"] else None
    copied, sample, given = pickling.loads((folder / "request").read_bytes())
    recipe = imported or copied
    assert isinstance(recipe, ClassifierSettings)
    upstream = {
        part.identity: part.revive(model_file.read(Path(each)) if isinstance(each, str) else each)
        for part, each in zip(recipe.called_parts(), given, strict=True)
    }
    found = sample_outputs(recipe.features_and_label(), recipe.is_tagger, sample, upstream, step)
    (folder / f"outputs{step}").write_text(json.dumps(found), encoding="ascii")
    os._exit(0)  # This does not wait for any thread that the spec has started.


def _imported(file: str, package: str | None, name: str) -> object:
    spec_import = SpecImport(goes_past=lambda part: part.name != name)
    import_spec(Path(file), spec_import, package)
    found = [each for each in spec_import.declared if each.name == name]
    if len(found) != 1:
        raise LookupError(f"{file} declares {len(found)} parts named {name}")
    return found[0].recipe


def _end_with_parent() -> None:
    """Exits when standard input closes, as the parent's pipe does however the parent ends."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(pipe, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
