"""Declares the kernels to cffi. setup.py compiles them, since ranks would race to at import."""

import re
from pathlib import Path

from cffi import FFI

ROOT = Path("chares/native")


def declarations(name: str) -> str:
    """Returns a header's text with our includes expanded, and without preprocessor lines."""
    text = (ROOT / name).read_text(encoding="utf-8")
    text = re.sub(r'(?m)^#include "(.*)"', lambda found: declarations(found[1]), text)
    return re.sub(r"(?m)^#.*$", "", text)


builder = FFI()
builder.cdef(declarations("kernels.h"))
builder.cdef('extern "Python" void classify_character(int32_t code_point);')
builder.cdef('extern "Python" void describe_letter(int32_t code_point);')
builder.set_source(
    "chares.native._kernels",
    '#include "kernels.h"',
    sources=sorted(map(str, ROOT.glob("*/*.c"))),
    include_dirs=[str(ROOT)],
    # There is no -march, since a cluster's nodes differ. isa/ picks the target at run time.
    extra_compile_args=["-std=c11", "-O3", "-g0", "-ffp-contract=fast", "-Wall"],
)
