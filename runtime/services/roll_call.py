"""At the start of a job, each rank says where it runs and whether it sees the run's directory."""

import os
from typing import Any

from chares.runtime.run_directory.control_files import ControlFiles
from chares.runtime.run_directory.nfs import refresh
from chares.runtime.services import Service


class RollCallService(Service):
    """Answers rank 0's questions about each rank."""

    ID = -7

    def describe_rank(self) -> dict[str, Any]:
        host = self.scheduler.aggregator.transport.host
        return {"rank": self.scheduler.rank, "host": host, "pid": os.getpid()}

    def sees_status(self, directory: str, token: str) -> bool:
        """Returns whether this rank sees the status file that rank 0 has just written."""
        status = ControlFiles(refresh(directory)).status()
        return status is not None and status.token == token
