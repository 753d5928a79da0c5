"""The exceptions that the runtime raises."""

INTERRUPTED = 130  # This is the exit status after a second Ctrl-C.


class InputError(ValueError):
    """The usage or the input is bad. The command prints only the message, and exits with 2."""

    exit_status = 2


class Stopped(SystemExit):
    """The job stopped at a checkpoint, and running it again resumes it. Python exits with 75."""

    STATUS = 75
    TO_RESIZE = "stopped to change the rank count"

    reason: str | None = None

    def __str__(self) -> str:
        return self.reason or "the job has stopped; run it again to resume"


class Terminated(KeyboardInterrupt):
    """A second SIGTERM has come, which ends a job as a second Ctrl-C does."""

    STATUS = 143


class DeadlockError(RuntimeError):
    """Nothing is running or on its way, and some coroutine still waits."""


class RemoteError(Exception):
    """The `__cause__` of an exception from a chare. It holds the original traceback as text."""


def unshared_directory_error(host: str, directory: object) -> InputError:
    return InputError(
        f"the host {host} cannot see {directory}; choose a directory on a shared file system "
        "with --dir"
    )


def destroyed_error(label: str, method: str) -> ReferenceError:
    call = "this" if method.startswith("_") else f"the call to {method}"
    return ReferenceError(
        f"{label} was destroyed before {call} arrived; destroy a chare only after its last call, "
        "and await chares.quiescence() first if other chares may still be calling it"
    )
