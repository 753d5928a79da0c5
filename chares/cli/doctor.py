"""`chares doctor` says which MPI and kernels are in use, and tries a small job."""

import importlib
import json
import sys
import time
from pathlib import Path

import chares
from chares.cli import command_parser
from chares.runtime.job.mpi_installation import chosen_mpi
from chares.runtime.job.settings import JobSettings
from chares.runtime.run_directory.directory import create
from chares.runtime.supervisor.hosts import chosen_hosts, is_here
from chares.runtime.supervisor.recovery import supervise


def main(arguments: list[str]) -> None:
    parser = command_parser(
        "doctor", "Says which MPI and kernels are in use, and tries a job.", has_json=True
    )
    as_json = parser.parse_args(arguments).json
    findings = {}

    def note(name: str, finding: str) -> None:
        findings[name] = finding
        if not as_json:
            print(f"{name:<10}{finding}", flush=True)

    settings = JobSettings.read()
    mpi = chosen_mpi()
    hosts = chosen_hosts(settings)
    note("chares", f"{chares.__version__}, on Python {sys.version.split()[0]}")
    note("simd", importlib.import_module("chares.learners.commands.kernels").describe())
    note("launcher", mpi.launcher)
    note("library", mpi.library or "that of the mpich package")
    note("hosts", ", ".join(f"{host}:{slots}" for host, slots in hosts.items()))

    # Other hosts cannot see this one's temporary folder.
    parent = settings.dir or (None if all(map(is_here, hosts)) else Path.cwd())
    if parent:
        create(parent)
    with chares.temporary_directory(parent) as folder:
        answer = folder / "answer"
        began = time.perf_counter()
        command = ["-P", "-c", f"import {__name__}; {__name__}.trial()", str(answer)]
        ranks = settings.ranks or max(2, len(hosts))
        outcome = supervise(command, ranks, folder, resumable=False)
        if outcome.status:
            note("job", f"failed: {outcome.error or f'exit status {outcome.status}'}")
        else:
            version, places = json.loads(answer.read_bytes())
            note("mpi", version)
            where = ", ".join(dict.fromkeys(places))
            seconds = time.perf_counter() - began
            note("job", f"ok: {len(places)} ranks on {where} answered in {seconds:.1f} s")
    if as_json:
        print(json.dumps(findings, indent=2))
    sys.exit(1 if outcome.status else 0)


class _TrialChare(chares.Chare):
    """The main chare of the trial job, which asks each rank for its host."""

    async def main(self) -> None:
        from chares.runtime.transport.mpi import library_version

        places = await chares.create_group(_TrialChare).where()
        Path(sys.argv[1]).write_text(json.dumps([library_version(), places]))

    def where(self) -> str:
        return chares.host()


def trial() -> None:
    chares.run(_TrialChare, resumable=False)
