"""Writes the standard library's docstrings to FOLDER/train.csv and FOLDER/test.csv."""

import ast
import csv
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

PACKAGES = [
    "asyncio",
    "collections",
    "email",
    "http",
    "importlib",
    "logging",
    "multiprocessing",
    "unittest",
    "urllib",
    "xml",
]
DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


def docstrings(package: str) -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
        if "test" not in path.parent.parts[-2:]:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, DOCUMENTED) and (text := ast.get_docstring(node)):
                    yield text


def main(folder: Path) -> None:
    # Keyed by text, so that a docstring which is repeated cannot land in both files.
    packages = {text: package for package in PACKAGES for text in docstrings(package)}
    rows = [(package, text) for text, package in packages.items()]
    splits = {"test": rows[::5], "train": [row for at, row in enumerate(rows) if at % 5]}
    folder.mkdir(parents=True, exist_ok=True)
    for name, split in splits.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("package", "text"), *split])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
