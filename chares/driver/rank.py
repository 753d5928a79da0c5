"""What each rank of a driver's job runs. The folder is private to the user, and shared by all."""

from pathlib import Path

import chares.running  # noqa: F401  (A result may hold a proxy, which the driver must then know.)
from chares.driver.payload_files import read_payload, write_payload
from chares.driver.pickling import Pickled
from chares.job import rank
from chares.runtime.codec import Payload, encode
from chares.runtime.failures import capture_failure
from chares.runtime.job import exit_handling
from chares.runtime.run_directory.nfs import refresh

PROGRAM, RESULT, FAILURE = "program", "result", "failure"


def main(folder: str) -> None:
    def hand_back(name: str, payload: Payload) -> None:
        with (draft := Path(folder, f"{name}-{rank()}")).open("wb") as file:
            write_payload(file.write, payload)
        draft.replace(Path(folder, name))

    def hand_back_failure(error: Exception) -> None:
        frames = error.__traceback__  # The first is that of the command line, which says nothing.
        failure = capture_failure(error.with_traceback(frames and frames.tb_next), "the job")
        hand_back(FAILURE, failure)

    exit_handling.report_to(hand_back_failure)
    with refresh(Path(folder, PROGRAM)).open("rb") as file:
        program = read_payload(file)
    # The list keeps every lambda alive, since a message may name it.
    everything = Pickled(program.data, program.buffers).load()
    del program
    result = everything[-1]()
    if rank() == 0:
        hand_back(RESULT, encode(result, copy=False))
