"""Says how a rank died and, from the stack that `faulthandler` wrote, in whose code."""

import os
import re
import signal
from pathlib import Path

_FRAME = re.compile(r'^ *File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_FAULTS = signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT
_MOST_FRAMES = 3


def cause_of_death(code: int, stack: str) -> str:
    """Describes a death in words. `code` is an exit status, or minus a signal's number."""
    if code >= 0:
        return f"exited without a word, with status {code}"
    if -code == signal.SIGKILL:
        return "was killed, perhaps for want of memory"
    place = _place(stack) if -code in _FAULTS else ""
    return f"died of signal {-code} ({signal.strsignal(-code)}){place}"


def _place(stack: str) -> str:
    """Names the innermost frames of the user's own files, or else those of any library."""
    import sysconfig

    package = f"{Path(__file__).parents[2]}{os.sep}"
    libraries = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    frames = _FRAME.findall(stack)
    others = [each for each in frames if not each[0].startswith((package, "<frozen"))]
    users = [each for each in others if not each[0].startswith(libraries)]
    shown = [each for each in users if each[2] != "<module>"] or others or frames
    places = [f"{name} ({Path(file).name}, line {line})" for file, line, name in shown]
    return f" in {', called from '.join(places[:_MOST_FRAMES])}" if places else ""
