"""Whether the window keeps answering, and what it costs a run."""

import contextlib
import json
import shutil
import signal
import sqlite3
import statistics
import subprocess
import time

from tests.support.display import virtual_display
from tests.support.programs import BIN, ROOT, eventually

STALL_TARGET_MS, SCREEN_TARGET_MS = 100, 1000
OVERHEAD_TARGET = 1.05
# Turns are short and many, since a shared machine changes speed from one second to the next.
TURNS, STEPS_IN_A_TURN = 170, 5


def within(title, figures, target):
    print(f"\n{title:<28}{'ms':>6}")
    for situation, milliseconds in [*figures.items(), ("Target, at most", target)]:
        print(f"{situation:<28}{milliseconds:>6.0f}")
    return max(figures.values()) <= target


def measure_stalls(project):
    with virtual_display() as environment:
        found = json.loads(subprocess.check_output([BIN / "studio-stalls", project.file], env=environment))
    answers = within("Longest stall while", found["stalls"], STALL_TARGET_MS)
    return within("First screen of", found["screens"], SCREEN_TARGET_MS) and answers


class DemoRun:
    """The demo, whose short steps are the hardest case. It runs only during its turns."""

    def __init__(self, folder, command, environment):
        shutil.copytree(ROOT / "resources" / "demo", folder)
        file = folder / "project.toml"
        file.write_text(
            file.read_text().replace("steps = 300", "steps = 3000").replace("every = 50", "every = 3000")
        )
        self._history = folder / "halftune" / "history.sqlite"
        self._process = subprocess.Popen(
            [*command, folder], env=environment | {"XDG_DATA_HOME": str(folder)}, stdout=subprocess.DEVNULL
        )
        eventually(lambda: len(self._seconds()) > 5)
        self._process.send_signal(signal.SIGSTOP)
        self.warm_up = self._seconds()

    def _seconds(self):
        try:
            with contextlib.closing(sqlite3.connect(f"file:{self._history}?mode=ro", uri=True)) as history:
                return [row[0] for row in history.execute("SELECT seconds FROM steps ORDER BY step")]
        except sqlite3.OperationalError:
            return []

    def take_turn(self, seconds):
        self._process.send_signal(signal.SIGCONT)
        time.sleep(seconds)
        self._process.send_signal(signal.SIGSTOP)

    def end(self):
        self._process.kill()
        self._process.wait()

    def mean_seconds(self, turn):
        """Without the steps that spanned the other side's turn."""
        return statistics.mean(one for one in self._seconds()[len(self.warm_up) :] if one < turn)


def measure_overhead(folder):
    with virtual_display() as environment, contextlib.ExitStack() as running:
        runs = {}
        for name, command in (
            ("headless", [BIN / "halftune", "demo", "--json"]),
            ("window", [BIN / "halftune-studio", "--demo"]),
        ):
            runs[name] = DemoRun(folder / name, command, environment)
            running.callback(runs[name].end)
        turn = STEPS_IN_A_TURN * statistics.median(runs["headless"].warm_up)
        for _ in range(TURNS):
            for run in runs.values():
                run.take_turn(turn)
    headless, window = (run.mean_seconds(turn) for run in runs.values())
    print(f"\n{'A step of the demo':<28}{'ms':>6}")
    print(f"{'headless':<28}{1000 * headless:>6.1f}\n{'on the training page':<28}{1000 * window:>6.1f}")
    print(f"{'Ratio':<28}{window / headless:>6.2f}\n{'Target, at most':<28}{OVERHEAD_TARGET:>6.2f}")
    return window / headless <= OVERHEAD_TARGET
