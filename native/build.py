"""Declares the kernels to cffi. setup.py compiles them: nothing is built at import, where ranks
would race."""

import re
from pathlib import Path

from cffi import FFI

ROOT = Path("chares/native")


def declarations(name: str) -> str:
    """A header with ours that it includes, and no other preprocessor lines."""
    text = (ROOT / name).read_text(encoding="utf-8")
    text = re.sub(r'(?m)^#include "(.*)"', lambda found: declarations(found[1]), text)
    return re.sub(r"(?m)^#.*$", "", text)


builder = FFI()
builder.cdef(declarations("kernels.h"))
builder.set_source(
    "chares.native._kernels",
    '#include "kernels.h"',
    sources=sorted(map(str, ROOT.glob("*/*.c"))),
    include_dirs=[str(ROOT)],
    # No -march: a cluster's nodes differ, so isa/ names each target and one is picked at run time.
    extra_compile_args=["-std=c11", "-O3", "-g0", "-ffp-contract=fast", "-Wall"],
)
