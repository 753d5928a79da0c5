"""What each rank runs for `classifier.train(ranks=N)`: find that classifier again, and build it."""

import contextlib
import io
import json
import sys
from pathlib import Path
from typing import Any

import chares
from chares.learners.commands.specs import prints_aside
from chares.learners.engine import driver
from chares.learners.engine.part import MOVE_IT, Part
from chares.learners.engine.spec_import import SpecImport, import_spec


def main(arguments: list[str]) -> None:
    request = json.loads(arguments[0])
    file, name = Path(request["file"]), request["name"]
    sys.argv[:], sys.path[:] = request["argv"], request["path"]

    def is_wanted(classifier: Part[Any, Any, Any]) -> bool:
        return bool(classifier.recipe.definition() == request["definition"])

    course = SpecImport(goes_past=lambda classifier: not is_wanted(classifier))
    with contextlib.redirect_stdout(io.StringIO()):  # the caller has printed all that already
        import_spec(file, course, request["package"])
    found = next(filter(is_wanted, course.declared), None)
    if found is None:
        raise chares.InputError(
            f"importing {file} does not declare {name} as it now stands, so the ranks cannot find "
            f"it; {MOVE_IT}, outside any function or `if __name__` block, and import it again "
            "after an edit"
        )
    found._name = name
    with prints_aside():
        driver.build(found._recipes(), Path(request["directory"]))


if __name__ == "__main__":
    main(sys.argv[1:])
