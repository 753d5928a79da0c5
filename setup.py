"""Compiles the kernels in parallel, and only those whose sources have changed."""

import hashlib
import importlib.util
import os
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

MEMINFO = Path("/proc/meminfo")
ROOT = Path("chares/native")
# They are kept here because an editable install builds in a new temporary folder each time.
OBJECTS = Path("build/objects")
# A family's simd.c is compiled for each of these. native/isa/target.h says what they stand for.
LANES = (4, 8, 16)
# The largest file takes gcc about 300 MB.
BYTES_PER_JOB = 500 * 2**20

# The package cannot be imported before it is built, and this module needs nothing else of it.
_spec = importlib.util.spec_from_file_location(
    "cgroups", Path(__file__).parent / "chares/runtime/cgroups.py"
)
_spec.loader.exec_module(cgroups := importlib.util.module_from_spec(_spec))


def usable_jobs() -> int:
    """How many compilers the cores and the memory allow, in a container or a batch job too."""
    if os.environ.get("MAX_JOBS"):
        return max(1, int(os.environ["MAX_JOBS"]))
    free = re.findall(r"MemAvailable: *(\d+)", MEMINFO.read_text())
    memory = min([cgroups.usable_memory(), *(1024 * int(kilobytes) for kilobytes in free)])
    return max(1, min(cgroups.usable_cores(), memory // BYTES_PER_JOB))


def with_headers(source: Path) -> str:
    """The text of a file, followed by that of every header of ours that it may include."""
    paths, texts = [source], []
    for path in paths:
        texts.append(path.read_text(encoding="utf-8"))
        named = (ROOT / name for name in re.findall(r'(?m)^#include "(.*)"', texts[-1]))
        paths += [each for each in dict.fromkeys(named) if each not in paths and each.exists()]
    return "".join(texts)


@dataclass(frozen=True)
class Unit:
    """One run of the compiler. Its output is named for everything that goes into it."""

    source: str
    flags: list[str]
    output: Path
    size: int


class BuildKernels(build_ext):
    def build_extension(self, ext: Extension) -> None:
        units = list(self.units(ext))
        missing = [unit for unit in units if self.force or not unit.output.exists()]
        OBJECTS.mkdir(parents=True, exist_ok=True)
        # The largest go first, so that no core is left to finish one of them alone.
        missing.sort(key=lambda unit: -unit.size)
        with ThreadPoolExecutor(usable_jobs()) as pool:
            list(pool.map(lambda unit: self.compile(unit, ext), missing))
        outputs = [unit.output for unit in units]
        for outdated in set(OBJECTS.glob("*.o")) - set(outputs):
            outdated.unlink()
        self.compiler.force = True  # Changed flags would not show in the files' times.
        self.compiler.link_shared_object(list(map(str, outputs)), self.get_ext_fullpath(ext.name))

    def units(self, ext: Extension) -> Iterator[Unit]:
        command = self.compiler.compiler_so
        version = subprocess.run([*command, "--version"], capture_output=True).stdout
        for source in ext.sources:
            text = with_headers(Path(source))
            ours = Path(source).is_relative_to(ROOT)
            # The rest is cffi's wrapper, which is compiled against this Python's headers.
            python = None if ours else (self.include_dirs, ext.define_macros)
            for lanes in LANES if source.endswith("simd.c") else [0]:
                flags = ext.extra_compile_args + ([f"-DLANES={lanes}"] if lanes else [])
                inputs = [command, version, flags, python, source, text]
                key = hashlib.sha256(repr(inputs).encode())
                yield Unit(source, flags, OBJECTS / f"{key.hexdigest()[:32]}.o", len(text))

    def compile(self, unit: Unit, ext: Extension) -> None:
        """Renames the output into place, so that an interrupted build leaves no half of one."""
        with tempfile.TemporaryDirectory(dir=OBJECTS) as folder:
            [made] = self.compiler.compile(
                [unit.source],
                output_dir=folder,
                macros=ext.define_macros,
                include_dirs=ext.include_dirs,
                extra_postargs=unit.flags,
            )
            os.replace(made, unit.output)


if __name__ == "__main__":
    # The kernels use only the stable ABI, which a free-threaded Python does not have.
    abi = {} if sysconfig.get_config_var("Py_GIL_DISABLED") else {"py_limited_api": "cp311"}
    setup(
        cffi_modules=["chares/native/build.py:builder"],
        cmdclass={"build_ext": BuildKernels},
        options={"bdist_wheel": abi},
    )
