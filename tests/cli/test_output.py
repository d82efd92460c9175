"""What the command does when its output is not read, cannot be written, or holds control characters."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from tests.support.programs import BIN, eventually, halftune


@pytest.fixture(autouse=True)
def private_history(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


def recorded(field):
    return [run[field] for run in json.loads(halftune("runs", "list", "--json").stdout)["runs"]]


@contextlib.contextmanager
def unread(*arguments):
    """The command, with stdout and stderr on a pipe that is already full."""
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    for end in (reading, writing):
        os.set_blocking(end, True)
    with (
        open(reading, "rb") as pipe,
        subprocess.Popen([BIN / "halftune", *arguments], stdout=writing, stderr=writing) as process,
    ):
        os.close(writing)
        try:
            yield process, pipe
        finally:
            process.kill()


@pytest.mark.parametrize("command", ["train", "queue"])
def test_signals_and_the_history_do_not_wait_for_a_reader(project, command):
    endless = {"train__steps": 100_000, "checkpoint__every": 0}
    halftune("queue", *project.arguments("add", **endless))
    arguments = ["queue", "run"] if command == "queue" else project.arguments("train", "--json", **endless)
    with unread(*arguments) as (process, _):
        eventually(lambda: any(recorded("step")))
        process.send_signal(signal.SIGUSR1)
        eventually(lambda: any(project.output.rglob("*.checkpoint")))
        process.terminate()
        assert process.wait(60) == 0
    assert recorded("status") == ["stopped"]
    assert project.checkpoint(*recorded("step")).exists()


def test_a_reader_who_comes_late_gets_every_event(project):
    with unread(*project.arguments("train", "--json", train__steps=3)) as (process, pipe):
        eventually(lambda: recorded("status") == ["completed"])
        events = [json.loads(line) for line in pipe.read().splitlines() if line]
        assert process.wait(60) == 0
    assert [event["step"] for event in events if event["event"] in ("step", "finished")] == [1, 2, 3, 3]


def test_output_that_is_lost_to_a_full_disk_is_a_failure(project):
    for arguments in (
        project.arguments("train", "--json", train__steps=1),
        project.arguments("check", "--json"),
        project.arguments("export"),
        ["inspect", project.model, "--json"],
        ["runs", "list", "--json"],
        ["queue", "list"],
        ["--help"],
    ):
        with open("/dev/full", "w") as full:
            result = subprocess.run(
                [BIN / "halftune", *arguments], stdout=full, stderr=subprocess.PIPE, text=True
            )
        assert result.returncode == 1 and "No space left" in result.stderr, arguments
    assert recorded("status") == ["completed"]


def test_control_characters_never_reach_the_terminal(project):
    text = "a\x1b[2J\x9b1m\x7f\rb"
    printed = [
        halftune(*project.arguments("train", train__steps=1, preview__every=1, preview__prompts=[text])),
        halftune("runs", "note", 1, text),
        halftune("runs", "list"),
        halftune("inspect", text, status=2),
        halftune(text, status=2),
        halftune("runs", "show", 1, "--json"),
    ]
    assert "a\\u001b[2J\\u009b1m\\u007f\\u000db" in printed[0].stdout
    assert all(set("\x1b\x9b\x7f").isdisjoint(result.stdout + result.stderr) for result in printed)
    assert json.loads(printed[-1].stdout)["note"] == text
