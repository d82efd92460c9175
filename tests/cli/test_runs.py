import contextlib
import csv
import json
import signal
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.compare import assert_identical
from tests.support.programs import BIN, events_of, eventually, halftune, refusal


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    (tmp_path / "data" / "halftune").mkdir(parents=True)
    return tmp_path / "data" / "halftune" / "history.sqlite"


def runs(*arguments):
    return json.loads(halftune("runs", *arguments, "--json").stdout)


def losses(run, folder):
    halftune("runs", "show", run, "--csv", folder / "steps.csv")
    with (folder / "steps.csv").open() as file:
        return [(int(row["step"]), float(row["loss"])) for row in csv.DictReader(file)]


def next_event(process, kind):
    return next(event for event in map(json.loads, process.stdout) if event["event"] == kind)


def warnings_of(events):
    return " ".join(event["message"] for event in events_of("warning", events))


def test_a_run_is_recorded_noted_rerun_and_compared(project, tmp_path):
    events = project.train(train__steps=4, checkpoint__every=2, preview__every=4)
    run = runs("show", 1)
    (started,) = events_of("started", events)
    assert (run["name"], run["status"], run["step"], run["steps"]) == ("test", "completed", 4, 4)
    assert (run["export"], run["settings"]["train.steps"]) == (events[-1]["export"], 4)
    assert run["model_fingerprint"] == started["model_fingerprint"] != ""
    assert run["data_fingerprint"] == started["data_fingerprint"] != ""
    assert run["versions"]["libtorch"] == started["libtorch"] != ""
    assert [saved["path"] for saved in run["checkpoints"]] == [str(project.checkpoint(n)) for n in (2, 4)]
    assert [preview["step"] for preview in run["previews"]] == [0, 4]
    assert losses(1, tmp_path) == [(step["step"], step["loss"]) for step in events_of("step", events)]

    halftune("runs", "note", 1, "sharp whiskers")
    project.file.unlink()
    halftune("runs", "rerun", 1)
    assert_identical(project.exported("test-v2"), project.exported())
    assert [run["id"] for run in runs("list")["runs"]] == [2, 1]
    assert [run["id"] for run in runs("list", "--search", "Whiskers")["runs"]] == [1]
    assert runs("compare", 1, 2)["differences"] == [{"key": "output.name", "values": ["test", "test-v2"]}]
    assert halftune("runs", "compare", 1, 2).stdout.split()[-3:] == ["output.name", '"test"', '"test-v2"']

    assert "is complete" in refusal("runs", "resume", 1)
    assert "There is no run 3" in refusal("runs", "show", 3)
    assert "two or more" in refusal("runs", "compare", 1)
    assert "must end in .csv" in refusal("runs", "show", 1, "--csv", project.output / "test.safetensors")


def test_a_killed_run_is_interrupted_and_resumes_to_the_same_bits(project, tmp_path):
    # Endless, so that each signal finds it training however fast the machine is.
    settings = {"train__steps": 100_000, "checkpoint__every": 0}
    with project.start(**settings) as process:
        try:
            next_event(process, "step")
            process.send_signal(signal.SIGUSR1)
            saved = next_event(process, "checkpoint")["step"]
            next_event(process, "step")
            eventually(lambda: [run for run in runs("list")["runs"] if run["step"] > saved])
            assert runs("show", 1)["status"] == "running"
            assert "still running" in refusal("runs", "resume", 1)
        finally:
            process.kill()
    assert runs("show", 1)["status"] == "interrupted"
    assert "halftune runs resume 1" in halftune("runs", "list").stdout
    assert "halftune runs resume 1" in halftune("runs", "show", 1).stdout

    with subprocess.Popen(
        [BIN / "halftune", "runs", "resume", "1", "--json"], stdout=subprocess.PIPE
    ) as process:
        try:
            assert next_event(process, "step")["step"] == saved + 1
            process.terminate()
            last = next_event(process, "finished")["step"]
        finally:
            process.kill()
    project.train("--stop-after", last, output__name="straight", **settings)
    assert_identical(project.exported(f"test-{last}"), project.exported(f"straight-{last}"))
    assert [run["status"] for run in runs("list")["runs"]] == ["stopped", "stopped"]
    assert losses(1, tmp_path) == losses(2, tmp_path)


def test_a_refusal_leaves_no_record_and_spoils_no_run(project):
    project.train("--stop-after", 2)
    assert project.train(status=2)[-1]["bad_input"]
    project.train("--resume", adapter__rank=8, status=2)
    project.train(model__path="gone.safetensors", output__name="other", status=2)
    assert [run["status"] for run in runs("list")["runs"]] == ["stopped"]
    halftune("runs", "resume", 1)
    assert runs("show", 1)["status"] == "completed"
    project.train(output__name="straight")
    assert_identical(project.exported(), project.exported("straight"))


def test_a_moved_project_keeps_its_record(project, tmp_path):
    project.file.write_text(project.file.read_text().replace(str(project.data), "pictures"))
    project.train("--stop-after", 2, train__steps=4, preview__every=2)
    moved = project.folder.rename(tmp_path / "moved")
    message = refusal("runs", "resume", 1)
    halftune("train", moved, "--resume", "--set", "train.steps=4")
    (run,) = runs("list")["runs"]
    assert (run["status"], run["project"]) == ("completed", str(moved / "project.toml"))
    assert [step for step, _ in losses(1, tmp_path)] == [1, 2, 3, 4]
    shown = runs("show", 1)
    assert [Path(file["path"]).exists() for file in shown["previews"] + shown["checkpoints"]] == [True] * 4
    assert "no longer in" in message


def test_a_damaged_database_stops_no_training_and_is_never_overwritten(project, database):
    content = b"not a database " * 1000
    database.write_bytes(content)
    events = project.train(train__steps=2)
    assert events[-1]["status"] == "completed"
    assert f"{database}: the history is damaged" in warnings_of(events)
    for command in (["runs", "list"], ["queue", "add", project.file], ["queue", "run"]):
        assert "Restore a backup" in halftune(*command, status=1).stderr
    assert database.read_bytes() == content


def test_a_locked_database_stops_no_training_and_loses_nothing(project, database, tmp_path):
    assert runs("list") == {"runs": []}
    content = database.read_bytes()
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        events = project.train(train__steps=2)
    assert events[-1]["status"] == "completed"
    assert "locked by another program" in warnings_of(events)
    assert database.read_bytes() == content
    assert runs("show", 1)["status"] == "completed"
    assert losses(1, tmp_path) == [(step["step"], step["loss"]) for step in events_of("step", events)]


def test_a_run_that_is_killed_under_a_lock_keeps_its_steps(project, database, tmp_path):
    runs("list")
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with project.start(train__steps=100_000, checkpoint__every=2) as process:
            try:
                saved = next_event(process, "checkpoint")["path"].encode()
                eventually(
                    lambda: any(saved in path.read_bytes() for path in database.parent.glob("*-backlog/*"))
                )
            finally:
                process.kill()
    assert runs("show", 1)["status"] == "interrupted"
    assert [step for step, _ in losses(1, tmp_path)][:2] == [1, 2]
