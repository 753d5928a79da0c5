"""Makes each Python process an NFS client of its own, for the folder that NFS_MOUNT names.

It is as unkind as nfs(5) allows, with caches that never expire:

- A process knows the names that a folder had when it last opened that folder, and its own changes
  since. Every other name is missing, and a folder that it has never opened is empty.
- A file keeps the size and times that were first seen, even once it is gone, until the file is
  opened, or its folder is opened after it has been replaced.
- A file that is deleted while the process has it open or mapped is renamed `.nfsXXXX`. That name
  cannot be removed until the file is closed.
- With NFS_LOCKS=none, `flock` fails.
"""

import atexit
import contextlib
import errno
import fcntl
import os
import stat
import sys
import threading
import uuid

MOUNT = os.environ.get("NFS_MOUNT", "")
real_stat, real_lstat, real_unlink, real_flock = os.stat, os.lstat, os.unlink, fcntl.flock
names, attributes, own_files, silly = {}, {}, set(), set()
state, one_at_a_time = threading.local(), threading.RLock()


@contextlib.contextmanager
def on_the_server():
    with one_at_a_time:  # Or one thread could put an older listing in the place of another's.
        state.is_direct = True
        try:
            yield
        finally:
            state.is_direct = False


def mounted(path, folder=None):
    """The absolute path, if it is on the mount."""
    if getattr(state, "is_direct", False) or not isinstance(path, str | bytes | os.PathLike):
        return None
    path = os.fsdecode(path)
    if folder not in (None, -1):
        path = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), path)
    path = os.path.abspath(path)
    return path if f"{path}/".startswith(f"{MOUNT}/") else None


def look_up(path):
    while path != MOUNT:
        folder, name = os.path.split(path)
        # A rank's helpers, which write these, are on its host.
        if name not in names.get(folder, ()) and not name.startswith(("outputs", "log")):
            raise FileNotFoundError(errno.ENOENT, "No such file in this client's cache", path)
        path = folder


def add(path):
    look_up(max(os.path.dirname(path), MOUNT, key=len))
    with one_at_a_time:
        names.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
        attributes.pop(path, None)
        own_files.add(path)


def drop(path):
    names.get(os.path.dirname(path), set()).discard(os.path.basename(path))
    attributes.pop(path, None)


def revalidate(path):
    look_up(path)
    attributes.pop(path, None)
    with on_the_server(), contextlib.suppress(OSError):
        if not os.path.isdir(path):
            return
        with os.scandir(path) as entries:
            found = {entry.path: entry.inode() for entry in entries}
        # Another thread may be about to make a name that it has added.
        coming = {name for name in [*names.get(path, ())] if f"{path}/{name}" in own_files}
        names[path] = coming | set(map(os.path.basename, found))
        for each, cached in [*attributes.items()]:
            if os.path.dirname(each) == path and found.get(each) != cached.st_ino:
                attributes.pop(each, None)


def audit(event, arguments):
    if event == "open" and os.path.isabs(str(arguments[0])) and (path := mounted(arguments[0])):
        add(path) if arguments[2] & os.O_CREAT else revalidate(path)
    elif event in ("os.scandir", "os.listdir"):
        target = (".", arguments[0]) if isinstance(arguments[0], int) else (arguments[0] or ".",)
        if path := mounted(*target):
            revalidate(path)
    elif event in ("os.mkdir", "os.symlink"):
        if path := mounted(arguments[event == "os.symlink"], arguments[2]):
            add(path)
    elif event == "os.rename" and (path := mounted(arguments[0])):
        add(target := mounted(arguments[1]))
        drop(path)
        for folder in [each for each in [*names] if f"{each}/".startswith(f"{path}/")]:
            names[target + folder.removeprefix(path)] = names.pop(folder)
    elif event == "os.rmdir" and mounted(*arguments):
        forget_closed()


def cached(ask):
    def from_cache(name, *, dir_fd=None, **options):
        if not (path := mounted(name, dir_fd)):
            return ask(name, dir_fd=dir_fd, **options)
        look_up(path)
        status = attributes.get(path) or ask(name, dir_fd=dir_fd, **options)
        if stat.S_ISREG(status.st_mode) and path not in own_files and ask is real_stat:
            attributes[path] = status
        return status

    return from_cache


def is_open(path):
    with on_the_server(), open("/proc/self/maps", errors="replace") as maps:
        for descriptor in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):  # Another thread has closed it.
                if os.readlink(f"/proc/self/fd/{descriptor}") == path:
                    return True
        return f" {path}\n" in maps.read()


def forget_closed(is_leaving=False):
    for path in [each for each in [*silly] if is_leaving or not is_open(each)]:
        silly.discard(path)
        with contextlib.suppress(OSError):
            real_unlink(path)


def unlink(name, *, dir_fd=None):
    if not (path := mounted(name, dir_fd)):
        return real_unlink(name, dir_fd=dir_fd)
    look_up(path)
    if not is_open(path):
        real_unlink(path)
    elif path in silly:
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), path)
    else:
        hidden = os.path.join(os.path.dirname(path), f".nfs{uuid.uuid4().hex}")
        os.rename(path, hidden)
        silly.add(hidden)
    return drop(path)


def flock(file, operation):
    if os.environ.get("NFS_LOCKS") == "none":
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
    real_flock(file, operation)


if MOUNT:
    if "PMI_RANK" in os.environ or "OMPI_COMM_WORLD_RANK" in os.environ:
        del os.environ["NFS_MOUNT"]
    for each in (audit, revalidate):  # Or what they list would count as read by the user's code.
        each.__code__ = each.__code__.replace(co_filename="<frozen nfs>")
    os.stat, os.lstat, fcntl.flock = cached(real_stat), cached(real_lstat), flock
    os.unlink = os.remove = unlink
    sys.addaudithook(audit)
    atexit.register(forget_closed, is_leaving=True)
