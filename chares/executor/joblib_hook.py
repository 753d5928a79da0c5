"""Registers the back end "chares" with joblib, whichever of the two is imported first.

joblib has no entry points for this, and importing it would slow every start.
"""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _register(joblib: ModuleType) -> None:
    def backend(**options: Any) -> object:
        from chares.executor.joblib_backend import Backend

        return Backend(**options)

    joblib.register_parallel_backend("chares", backend)


class _AfterImport:
    """Leaves it to the other finders to find joblib, and adds one step to its import."""

    is_searching = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "joblib" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == "joblib":
                    _register(module)

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


if hasattr(sys.modules.get("joblib"), "register_parallel_backend"):
    _register(sys.modules["joblib"])
else:
    sys.meta_path.insert(0, _AfterImport())
