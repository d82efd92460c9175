"""Clocks for the two sides. Neither a peer's imports nor our launch count."""

import ctypes
import functools
import gc
import json
import os
import statistics
import subprocess
import time
from dataclasses import dataclass

from tests.support.display import virtual_display
from tests.support.programs import BIN

SCALES = (1, 10)


class Skipped(Exception):  # noqa: N818
    """Its message says what is lacking."""


@dataclass
class Timing:
    """Of one feature at one scale."""

    feature: str
    size: str
    ours: float
    peer: float | None = None
    peer_name: str = ""


def seconds_of(work, tries=2):
    """The least of some tries, so that neither side pays for a cold cache."""
    times = []
    for _ in range(tries):
        gc.collect()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def seconds_in_new_memory(work):
    """For what a new process does: it has no freed memory to use again, and waits for each page."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return seconds_of(work, 1)


def run(*arguments, **options):
    result = subprocess.run(
        [BIN / "halftune", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@functools.cache
def launch_seconds():
    return seconds_of(lambda: run("--version"), 5)


def without_launch(seconds, launches=1):
    return max(seconds - launches * launch_seconds(), 0.001)


def command_seconds(*arguments, before=lambda: None, tries=2):
    times = []
    for _ in range(tries):
        before()
        times.append(seconds_of(lambda: run(*arguments), 1))
    return without_launch(min(times))


class TimedRun:
    """A training's events, each with the second at which it came."""

    def __init__(self, project, *flags, **settings):
        # Events wait for the history, and so for a disk that is still writing a model.
        os.sync()
        start = time.perf_counter() + launch_seconds()
        with project.start(*flags, **settings) as process:
            self.events = [json.loads(line) | {"at": time.perf_counter() - start} for line in process.stdout]
        assert process.returncode == 0, self.events[-1]

    def all(self, kind):
        return [event for event in self.events if event["event"] == kind]

    def between(self, first, last):
        """From the latest event of the first kind before the last one of the other."""
        end = self.all(last)[-1]
        return end["at"] - max(event["at"] for event in self.all(first) if event["at"] <= end["at"])

    def step_seconds(self):
        return statistics.median(step["seconds"] for step in self.all("step")[1:])


def in_the_window(*arguments):
    with virtual_display() as environment:
        command = [BIN / "studio-features", *map(str, arguments)]
        return json.loads(subprocess.check_output(command, env=environment | {"HALFTUNE_PATIENCE": "120"}))
