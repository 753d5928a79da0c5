"""A job uses what a scheduler has allocated, and knows whether a launcher has started it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import chares
from chares.runtime.job import bootstrap, slurm
from chares.runtime.job.mpi_installation import chosen_mpi
from chares.runtime.job.settings import JobSettings
from chares.runtime.supervisor.hosts import chosen_hosts

HERE = os.uname().nodename
SCRIPT = Path(__file__).parents[3] / "docs" / "examples" / "until_done.sbatch"
# These are the variables that Slurm 22.05 sets for task 0 of `srun -n 4`, and those that
# --mpi=pmi2, --mpi=pmix and --pty add.
STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}
PMI2 = {"PMI_JOBID": "7.0", "PMI_RANK": "0", "PMI_SIZE": "4"}
PMIX = {"PMIX_NAMESPACE": "slurm.pmix.7.0", "PMIX_RANK": "0"}
PTY = {"SLURM_PTY_PORT": "39557"}
only_mpich = pytest.mark.skipif(chosen_mpi().is_open_mpi, reason="is about MPICH's launcher")


@pytest.fixture
def setting(monkeypatch):
    def set_all(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_all


@pytest.fixture
def program(write, monkeypatch, tmp_path):
    def install(name, script):
        write(f"#!/bin/sh\n{script}\n", f"bin/{name}").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return install


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (STEP, (0, 4)),
        (STEP | PMI2, (0, 4)),
        (STEP | PMIX | PTY | {"SLURM_PROCID": 3}, (3, 4)),
        (STEP | PTY, None),
        (STEP | PMI2 | {"SLURM_STEP_ID": 4294967290}, None),
        (STEP | PMIX | {"SLURM_STEP_NUM_TASKS": 1}, None),
        (STEP | PTY | PMI2 | {"PMI_SIZE": 2, "MPI_LOCALNRANKS": 2}, (0, 2)),
        (STEP | {"PMI_ID": 5, "PMI_PORT": "a:1"}, (5, None)),
        ({"PALS_RANKID": 2}, (2, None)),
        ({"PMIX_RANK": 1, "PMIX_NAMESPACE": "prterun"}, (1, None)),
        ({"SLURM_PROCID": 0, "SLURM_NTASKS": 4}, None),
    ],
)
def test_a_launchers_variables_give_the_rank(setting, variables, expected):
    setting(variables)
    assert bootstrap.rank_in_environment() == expected


@pytest.mark.parametrize(
    ("step", "terminal", "shell_flags", "expected"),
    [
        ("7.0", True, "-m", None),  # srun --pty bash
        ("7.0", True, "+m", (0, 4)),  # srun --pty script.sh
        ("7.batch", False, "+m", None),  # sbatch, from under srun --pty
        ("7.1", False, "+m", (0, 4)),  # srun, from under srun --pty
    ],
)
def test_the_same_variables_mean_a_job_only_if_srun_ran_the_command(
    write, setting, step, terminal, shell_flags, expected
):
    """The first process stands for Slurm's daemon, which has its step in its title."""
    setting(STEP | PMI2 | PTY)
    write("from chares.runtime.job.bootstrap import rank_in_environment as f\nprint(f())", "ask.py")
    write(f"export SLURM_TASK_PID=$$\n{sys.executable} ask.py >answer\nexit", "task")
    task = ["bash", shell_flags, "task"]
    start = f"pty.spawn({task})" if terminal else f"subprocess.run({task}, start_new_session=True)"
    daemon = [sys.executable, "-c", f"import pty, subprocess; {start}", f"slurmstepd: [{step}]"]
    subprocess.run(daemon, stdin=subprocess.DEVNULL, check=True, timeout=60)
    assert Path("answer").read_text() == f"{expected}\n"


@pytest.mark.usefixtures("census")
def test_a_slurm_shell_starts_a_job_on_its_allocation(shell, program):
    program("srun", 'while [ "$1" != none ]; do shift; done; shift; SLURM_NODEID=0 exec "$@"')
    allocation = {"SLURM_JOB_NODELIST": HERE, "SLURM_JOB_CPUS_PER_NODE": "3"}
    allocation |= {"SLURM_NNODES": "1", "SLURM_TASKS_PER_NODE": "3"}
    assert shell("chares run census.py", **STEP | PTY | allocation).stdout.split() == [HERE] * 3


def test_the_only_task_of_a_step_keeps_to_that_steps_cores(setting):
    setting(STEP | {"SLURM_STEP_NUM_TASKS": 1, "SLURM_CPUS_ON_NODE": 1})
    setting({"SLURM_JOB_NODELIST": "a,b", "SLURM_JOB_CPUS_PER_NODE": "8(x2)"})
    assert chosen_hosts(JobSettings()) == {"localhost": 1}
    assert chosen_hosts(JobSettings(ranks=16)) == slurm.allocated_hosts() == {"a": 8, "b": 8}


@only_mpich
@pytest.mark.usefixtures("census")
def test_a_launcher_that_gives_no_rank_count_runs_one_job(shell):
    assert shell("mpirun -pmi-port -n 2 chares run census.py").stdout == f"{HERE} {HERE}\n"


@pytest.mark.usefixtures("census")
@pytest.mark.parametrize(
    "variables", [{"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "2"}, {"ALPS_APP_PE": "1"}]
)
def test_a_launcher_that_the_library_cannot_join_is_refused(shell, variables):
    done = shell("python census.py", status=2, **variables)
    assert not done.stdout
    assert "started 2 ranks, but" in done.stderr


@only_mpich
@pytest.mark.usefixtures("census")
@pytest.mark.parametrize("rank", ["0", "1"])
def test_the_default_library_says_that_it_cannot_use_pmix(shell, rank):
    done = shell("python census.py", status=2, PMIX_NAMESPACE="prterun", PMIX_RANK=rank)
    assert "the launcher uses PMIx" in done.stderr


@pytest.mark.parametrize(
    ("variables", "text", "expected"),
    [
        ({"PBS_NODEFILE": "file"}, "a\na\nb\n", {"a": 2, "b": 1}),
        ({"PBS_NODEFILE": "file", "NCPUS": 8}, "a.site\nb.site\n", {"a.site": 8, "b.site": 8}),
        ({"PBS_NODEFILE": "file", "NCPUS": 8}, "a\nb\na\nb\n", {"a": 2, "b": 2}),
        ({"LSB_MCPU_HOSTS": "a 1 b 4 a 3 "}, "", {"a": 4, "b": 4}),
        ({"LSB_DJOB_HOSTFILE": "file"}, "a\nb\nb\n", {"a": 1, "b": 2}),
        ({"PE_HOSTFILE": "file"}, "a 4 all.q@a UNDEFINED\nb 1 all.q@b 0,1\n", {"a": 4, "b": 1}),
        ({"SGE_ROOT": "/sge", "NSLOTS": 1}, "", {"localhost": 1}),
    ],
)
def test_another_schedulers_allocation_gives_the_hosts(setting, write, variables, text, expected):
    setting(variables)
    write(text, "file")
    assert chosen_hosts(JobSettings()) == expected
    assert chosen_hosts(JobSettings(hosts="c:1")) == {"c": 1}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PBS_NODEFILE": "gone"}, "cannot read the host file gone"),
        ({"LSB_MCPU_HOSTS": "a many"}, "LSB_MCPU_HOSTS: expected"),
    ],
)
def test_a_list_of_hosts_that_cannot_be_read_is_named(setting, variables, message):
    setting(variables)
    with pytest.raises(chares.InputError, match=message):
        chosen_hosts(JobSettings())


@pytest.mark.slow
@pytest.mark.usefixtures("census")
def test_under_pbs_the_ranks_go_where_we_chose_with_one_thread_each(shell, write, cluster):
    pbs = {"PBS_NODEFILE": str(write("far\nnear\n")), "NCPUS": "2", "OMP_NUM_THREADS": "2"}
    pbs |= {"PBS_JOBID": "7.server", "PBS_ENVIRONMENT": "PBS_BATCH"}
    assert shell(f"{cluster} chares run census.py", **pbs).stdout == "near near far far\n"
    line = f"{cluster} chares --hosts localhost:2 run census.py"
    assert shell(line, **pbs).stdout == "near near\n"
    assert shell(f"{line} OMP_NUM_THREADS", **pbs).stdout == "1 1\n"


@pytest.mark.slow
@only_mpich
@pytest.mark.usefixtures("census")
def test_under_lsf_the_hosts_are_reached_by_blaunch(shell, program, tmp_path, cluster):
    program("blaunch", 'shift; touch used; exec ./rsh "$@"')
    lsf = {"LSB_MCPU_HOSTS": "near 1 far 2", "LSF_BINDIR": str(tmp_path / "bin")}
    line = f"{cluster} env -u HYDRA_LAUNCHER -u HYDRA_LAUNCHER_EXEC chares run census.py"
    assert shell(line, **lsf).stdout == "near far far\n"
    assert (tmp_path / "used").exists()


@pytest.mark.usefixtures("census")
def test_a_job_can_stay_on_a_host_that_is_outside_the_allocation(shell, cluster):
    """This is the case on a login node under salloc."""
    allocation = {"SLURM_JOB_ID": "7", "SLURM_JOBID": "7", "SLURM_NNODES": "1"}
    allocation |= {"SLURM_JOB_NODELIST": "far", "SLURM_NODELIST": "far"}
    allocation |= {"SLURM_JOB_CPUS_PER_NODE": "2", "SLURM_TASKS_PER_NODE": "2"}
    line = f"{cluster} chares --time-limit 0 --hosts localhost:2 run census.py"
    assert shell(line, **allocation).stdout == "near near\n"


@pytest.mark.usefixtures("census")
def test_localhost_and_its_other_names_are_one_host_beside_a_remote_one(shell, cluster):
    done = shell(f"{cluster} chares --hosts far:1,localhost:1,192.0.2.1:1 run census.py")
    assert done.stdout == "near near far\n"


@only_mpich
@pytest.mark.usefixtures("census")
def test_under_srun_each_node_has_its_count_and_its_own_gpus(shell, program, cluster):
    """Like the real srun, this one starts its tasks on the nodes in sorted order."""
    program(
        "srun",
        """nodes=$(echo "$2" | tr , '\\n' | sort); number=0
        while [ "$1" != none ]; do shift; done; shift
        for node in $nodes; do
            SLURM_NODEID=$number CUDA_VISIBLE_DEVICES=of-$node ./rsh $node "$@" &
            number=$((number + 1))
        done; wait""",
    )
    allocation = {"SLURM_JOB_NODELIST": "far,near", "SLURM_JOB_CPUS_PER_NODE": "2,1"}
    launcher = "env -u HYDRA_LAUNCHER_EXEC HYDRA_LAUNCHER=slurm CUDA_VISIBLE_DEVICES=of-near"
    done = shell(f"{cluster} {launcher} chares run census.py CUDA_VISIBLE_DEVICES", **allocation)
    assert done.stdout == "of-near of-far of-far\n"


@pytest.mark.parametrize(
    ("flags", "requeued"),
    [
        ("-n 1", False),
        ("-n 1", True),
        pytest.param("", False, marks=pytest.mark.slow),
    ],
    ids=["chares stop", "a signal", "chares stop, with no supervisor"],
)
def test_the_example_script_requeues_unless_it_was_told_to_stop(
    shell, app, program, tmp_path, flags, requeued
):
    app(held=True)
    one_core = "" if flags else f"taskset -c {min(os.sched_getaffinity(0))}"
    program("chares", f'exec {one_core} {sys.executable} -P -m chares "$@"')
    program("scontrol", 'echo "$@"')
    job = shell.start(f"bash {SCRIPT} {flags} run app.py", SLURM_JOB_ID="7", CHARES_TIME_LIMIT="0")
    status = shell.wait_for(job, "app")
    assert bool(status["supervisor"]) == bool(flags)
    if requeued:
        subprocess.run(["kill", str(status["supervisor"]["pid"])], check=True)
    else:
        shell("chares stop")
    assert ("requeue 7" in shell.finish(job, 75).stdout) == requeued
