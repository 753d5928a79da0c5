"""Under plain `python`, each variable of docs/jobs.md does what its flag does."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

import chares
from chares.runtime.job.settings import JobSettings

HERE = os.uname().nodename
STOP_AT_5 = "if step == 5 and once('stopped'): os.kill(os.getpid(), signal.SIGTERM)"


def test_the_page_and_this_file_have_every_variable():
    page = (Path(__file__).parents[3] / "docs" / "jobs.md").read_text()
    known = {f"CHARES_{name.upper()}" for name in JobSettings._fields}
    for text in (page, Path(__file__).read_text()):
        assert set(re.findall(r"CHARES_[A-Z_]+", text)) == known


@pytest.mark.usefixtures("census")
@pytest.mark.parametrize(
    "variables",
    [{"CHARES_RANKS": "2"}, {"CHARES_HOSTS": "localhost:1"}, {"CHARES_HOSTFILE": "hosts"}],
    ids=lambda variables: next(iter(variables)),
)
def test_a_script_becomes_a_supervised_job(shell, write, tmp_path, variables):
    write("localhost slots=1\n", "hosts")
    ranks = int(variables.get("CHARES_RANKS", 1))
    assert shell("python census.py", **variables).stdout.split() == [HERE] * ranks
    assert json.loads((tmp_path / ".chares/census/status.json").read_bytes())["supervisor"]


def test_a_script_that_changes_its_folder_is_found_again(shell, write, tmp_path):
    (tmp_path / "data").mkdir()
    program = """
        import os
        import chares

        class Main(chares.Chare):
            async def main(self):
                print(chares.rank_count(), os.path.basename(os.getcwd()))

        os.chdir("data")
        chares.run(Main)
    """
    write(program, "app.py")
    assert shell("python app.py", CHARES_RANKS="2").stdout == "2 data\n"


def test_a_spec_that_trains_itself_does_so_on_the_ranks(shell, write, tmp_path):
    write("1 1:1\n-1 2:1\n" * 20, "data")
    spec = "from chares.learners import *\npart = learn(data=read.libsvm('data'), learner=SVM())\n"
    write(spec + "part.train()\n", "spec.py")
    shell("python spec.py", CHARES_RANKS="2")
    start = (tmp_path / ".chares/spec/metrics.jsonl").read_text().partition("\n")[0]
    assert json.loads(start)["ranks"] == 2


@pytest.mark.usefixtures("census")
def test_what_was_typed_at_a_prompt_is_sent_to_its_ranks(shell, tmp_path):
    done = shell("python", feed=(tmp_path / "census.py").read_text(), CHARES_RANKS="2")
    assert len(done.stdout.split()) == 2


@pytest.mark.usefixtures("census")
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CHARES_RANKS": "many"}, "CHARES_RANKS: expected a whole number"),
        ({"CHARES_RANKS": "2", "CHARES_MPI": "absent"}, "cannot find the MPI launcher absent"),
        ({"CHARES_DIR_LINK": "census.py"}, "--dir-link: cannot make"),
    ],
)
def test_a_bad_value_is_one_line_and_the_status_2(shell, variables, message):
    [line] = shell("python census.py", status=2, **variables).stderr.splitlines()
    assert message in line


def test_a_frozen_rank_is_replaced_after_the_timeout(shell, app, write):
    app(held=True)
    job = shell.start("python app.py", CHARES_RANKS="1", CHARES_TIMEOUT="1")
    os.kill(shell.wait_for(job, "app")["ranks"][0]["pid"], signal.SIGSTOP)
    shell.wait_for(job, "app", lambda status: status["restarts"])
    write("", "go")
    assert "has been silent for 1 s" in shell.finish(job).stderr


@pytest.mark.parametrize(("start", "resumes"), [("resume", True), ("fresh", False)])
def test_a_changed_program_starts_as_it_is_told(shell, app, start, resumes):
    app(STOP_AT_5)
    shell("python app.py", status=75)
    app("pass")
    assert shell("python app.py", CHARES_START=start).stdout.startswith("from 0 ") != resumes


def test_the_directory_its_link_the_interval_and_the_trace(shell, app, tmp_path):
    app(every=1000)
    variables = {"CHARES_DIR": "there", "CHARES_DIR_LINK": "link", "CHARES_TRACE": "1"}
    shell("python app.py", CHARES_CHECKPOINT_EVERY="0", **variables)
    assert (tmp_path / "link").readlink() == tmp_path / "there"
    assert (tmp_path / "there/metrics.jsonl").read_text().count('"event": "checkpoint"') == 20
    assert json.loads((tmp_path / "there/trace.json").read_bytes())["traceEvents"]


@pytest.mark.slow
def test_the_time_limit_stops_a_script_and_its_ranks(shell, app):
    app(held=True)
    done = shell("python app.py", status=75, CHARES_RANKS="2", CHARES_TIME_LIMIT="8")
    assert "the time limit" in done.stderr


@pytest.mark.parametrize("variable", ["CHARES_SIMULATE=7", "CHARES_NETWORK=default"])
def test_a_simulation_has_the_ranks_and_balances_them_in_this_process(monkeypatch, variable):
    class Main(chares.Chare):
        async def main(self):
            group = chares.create_array(Main, 6)
            while not balanced:
                await chares.sleep(0.01)
                await group.pid()
            return chares.rank_count(), set(await group.pid())

        def pid(self):
            return os.getpid()

    def balancer(loads):
        balanced.append(True)
        return chares.greedy(loads)

    balanced = []
    monkeypatch.setenv(*variable.split("="))
    monkeypatch.setenv("CHARES_RANKS", "3")
    monkeypatch.setenv("CHARES_BALANCE_EVERY", "0.01")
    assert chares.run(Main, balancer=balancer) == (3, {os.getpid()})
