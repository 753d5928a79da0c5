"""Each rank runs this for `part.train(ranks=N)`. It finds that part again, and builds it."""

import contextlib
import io
import json
import sys
from pathlib import Path

import chares
from chares.learners.console import stdout_to_stderr
from chares.learners.engine import driver
from chares.learners.engine.part import MOVE_IT, AnyPart, recipes_of, rename
from chares.learners.engine.spec_import import SpecImport, import_spec


def main(arguments: list[str]) -> None:
    request = json.loads(arguments[0])
    file, name = Path(request["file"]), request["name"]
    sys.argv[:], sys.path[:] = request["argv"], request["path"]

    def is_wanted(part: AnyPart) -> bool:
        return bool(part.recipe.definition() == request["definition"])

    importing = SpecImport(goes_past=lambda part: not is_wanted(part))
    with contextlib.redirect_stdout(io.StringIO()):  # The caller has printed all that already.
        import_spec(file, importing, request["package"])
    found = next(filter(is_wanted, importing.declared), None)
    if found is None:
        raise chares.InputError(
            f"importing {file} does not declare {name} as it now stands, so the ranks cannot find "
            f"it; {MOVE_IT}, outside any function or `if __name__` block, and import it again "
            "after an edit"
        )
    rename(found, name)
    with stdout_to_stderr():
        driver.build(recipes_of([found]), Path(request["directory"]))


if __name__ == "__main__":
    main(sys.argv[1:])
