"""Tells setuptools how to compile the kernels. Nothing is built at import: ranks would race."""

import re
from pathlib import Path

from cffi import FFI

ROOT = Path("chares/native")

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (ROOT / "kernels.h").read_text(encoding="utf-8")))
builder.set_source(
    "chares.native._kernels",
    '#include "kernels.h"',
    sources=sorted(map(str, ROOT.glob("*/*.c"))),
    depends=sorted(map(str, ROOT.rglob("*.h"))),
    include_dirs=[str(ROOT)],
    # No -march: a cluster's nodes differ, so isa/ names each target and one is picked at run time.
    extra_compile_args=["-std=c11", "-O3", "-g0", "-ffp-contract=fast", "-Wall"],
)
