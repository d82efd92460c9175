import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.compare import assert_identical
from tests.support.programs import BIN, Project, eventually, halftune, metadata_of, refusal


@pytest.fixture(autouse=True)
def private_history(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def listing(what):
    return json.loads(halftune(what, "list", "--json").stdout)


def statuses():
    return [job["status"] for job in listing("queue")["jobs"]]


class EndlessProject(Project):
    """Trains until a test has interrupted it."""

    def __init__(self, folder, model):
        super().__init__(folder, model, train__steps=100_000, train__schedule="constant", checkpoint__every=2)

    def assert_resumes_as_if_unbroken(self):
        original = self.file.read_text()
        self.file.write_text("no longer a project")
        with runner_at_first_checkpoint(after="Resuming after step") as runner:
            runner.terminate()
            assert exit_status(runner) == 0
        (run,) = (run for run in listing("runs")["runs"] if run["name"].startswith("test"))
        assert (run["name"], run["status"]) == ("test", "stopped")
        self.file.write_text(original)
        step = run["step"]
        self.train("--stop-after", step, output__name="straight")
        assert_identical(self.stored(step), self.stored(step, name="straight"))


@pytest.fixture
def endless(tiny, tmp_path):
    """Job 1 is endless, and job 2 is one step long."""
    project = EndlessProject(tmp_path / "project", tiny("sd1").file)
    halftune("queue", *project.arguments("add"))
    halftune("queue", *project.arguments("add", train__steps=1, output__name="next"))
    return project


@contextlib.contextmanager
def runner_at_first_checkpoint(after="Training"):
    with subprocess.Popen([BIN / "halftune", "queue", "run"], stdout=subprocess.PIPE, text=True) as runner:
        try:
            for words in (after, "Saved step"):
                next(line for line in runner.stdout if line.startswith(words))
            yield runner
        finally:
            runner.kill()


def exit_status(runner):
    runner.communicate(timeout=120)
    return runner.returncode


def child_of(runner):
    tasks = Path(f"/proc/{runner.pid}/task")
    (child,) = (word for file in tasks.glob("*/children") for word in file.read_text().split())
    return int(child)


def test_a_sweep_trains_each_value_in_order(project, tmp_path):
    assert "adapter.rank" in refusal("queue", "add", project.file, "--sweep", "adapter.rank=2,0")
    assert "KEY=V1,V2" in refusal("queue", "add", project.file, "--sweep", "2,8")
    halftune("queue", "add", ".", "--set", "train.steps=2", "--sweep", "adapter.rank=2,8", cwd=project.folder)
    halftune("queue", "run", cwd=tmp_path)

    queue = listing("queue")
    assert not queue["running"]
    assert [(job["name"], job["status"], job["step"]) for job in queue["jobs"]] == [
        ("test-rank_2", "completed", 2),
        ("test-rank_8", "completed", 2),
    ]
    for rank in ("2", "8"):
        assert metadata_of(project.output / f"test-rank_{rank}.safetensors")["ss_network_dim"] == rank
    differences = json.loads(halftune("runs", "compare", 1, 2, "--json").stdout)["differences"]
    assert {"key": "adapter.rank", "values": [2, 8]} in differences


@pytest.mark.parametrize("deleted", [False, True])
def test_a_job_keeps_the_settings_with_which_it_was_added(project, deleted):
    original = project.file.read_text()
    for rank in (8, 2):
        project.file.write_text(original.replace("rank=4", f"rank={rank}"))
        halftune("queue", *project.arguments("add", train__steps=1))
    if deleted:
        project.file.unlink()
    halftune("queue", "run")
    exports = (project.output / f"{name}.safetensors" for name in ("test", "test-v2"))
    assert [metadata_of(export)["ss_network_dim"] for export in exports] == ["8", "2"]


def test_a_job_never_makes_the_folder_of_a_moved_project_again(tiny, project, tmp_path):
    beside = Project(tmp_path / "beside", tiny("sd1").file, project.data, train__steps=1)
    halftune("queue", *beside.arguments("add"))
    moved = beside.folder.rename(tmp_path / "moved")
    assert "has been moved or deleted" in halftune("queue", "run", status=1).stderr
    assert not beside.folder.exists()
    moved.rename(beside.folder)
    halftune("queue", "retry", 1)
    halftune("queue", "run")
    assert statuses() == ["completed"]


def test_a_job_that_is_refused_says_why(project):
    halftune("queue", *project.arguments("add", model__path="gone.safetensors"))
    assert "gone.safetensors" in halftune("queue", "run", status=1).stderr
    assert statuses() == ["failed"]
    assert "gone.safetensors" in halftune("queue", "list").stdout
    halftune("queue", "remove", 1)
    assert statuses() == []
    assert "There is no job 1" in refusal("queue", "retry", 1)


def test_the_queue_outlives_a_job_that_crashes(endless):
    with runner_at_first_checkpoint() as runner:
        os.kill(child_of(runner), signal.SIGKILL)
        assert exit_status(runner) == 1
    crashed, following = listing("queue")["jobs"]
    assert (crashed["status"], following["status"]) == ("failed", "completed")
    assert "was killed" in crashed["error"]
    assert [run["status"] for run in listing("runs")["runs"]] == ["completed", "interrupted"]

    halftune("queue", "retry", 1)
    endless.assert_resumes_as_if_unbroken()


def test_the_queue_outlives_its_runner(endless):
    with runner_at_first_checkpoint() as runner:
        runner.kill()
    assert statuses() == ["waiting", "waiting"]
    eventually(lambda: [run["status"] for run in listing("runs")["runs"]] == ["stopped"])

    endless.assert_resumes_as_if_unbroken()
    assert statuses() == ["waiting", "waiting"]


@pytest.mark.parametrize("how", ["command", "ctrl-c"])
def test_a_stop_saves_the_job_and_starts_no_other(endless, how):
    with runner_at_first_checkpoint() as runner:
        if how == "command":
            assert "already running" in refusal("queue", "run")
            halftune("queue", "stop")
        else:
            runner.send_signal(signal.SIGINT)
        assert exit_status(runner) == 0
    first, second = listing("queue")["jobs"]
    assert (first["status"], second["status"], second["step"]) == ("waiting", "waiting", 0)
    assert endless.checkpoint(first["step"]).exists()


def test_removing_the_running_job_saves_it_and_goes_on(endless):
    with runner_at_first_checkpoint() as runner:
        assert "cancelled" in halftune("queue", "remove", 1).stdout
        assert exit_status(runner) == 0
    first, second = listing("queue")["jobs"]
    assert (first["status"], second["status"]) == ("cancelled", "completed")
    assert endless.checkpoint(first["step"]).exists()
