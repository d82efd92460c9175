"""Halftune's fp16 step beside diffusers + PEFT in fp32: SD 1.5, 512 px, batch 1, rank 16 on attention."""

import atexit
import json
import os
import signal
import statistics
import subprocess
import sys
import time

from PIL import Image

from tests.support.programs import BIN, Project

STEPS = 4
TIME_TARGET, MEMORY_TARGET = 1.0, 0.7
PEER = [sys.executable, "-m", "tests.bench.peer"]
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


class Contender:
    """Runs only during its turn, so that a machine whose speed drifts treats both sides alike."""

    def __init__(self, name, command, environment):
        self.name = name
        self.seconds = []
        self.peak_gib = 0
        self._process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        atexit.register(self._process.kill)
        self.take_step()
        self.seconds.clear()

    def end(self):
        self._process.kill()
        self._process.wait()

    def take_step(self):
        start = time.perf_counter()
        self._process.send_signal(signal.SIGCONT)
        step = next(event for event in map(json.loads, self._process.stdout) if event["event"] == "step")
        self._process.send_signal(signal.SIGSTOP)
        self.seconds.append(time.perf_counter() - start)
        assert not step["skipped"]
        self.peak_gib = step["memory"]["peak"] / 2**30


def full_size_project(folder):
    print("Writing a random model", file=sys.stderr)
    subprocess.run([*PEER, "write", folder / "model.safetensors"], check=True)
    (folder / "pictures").mkdir()
    Image.effect_mandelbrot((512, 512), (-2, -1.5, 1, 1.5), 50).save(folder / "pictures" / "picture.png")
    (folder / "pictures" / "picture.txt").write_text("a fractal")
    settings = {"adapter__rank": 16, "adapter__targets": "attention", "train__recompute": "off"}
    return Project(
        folder,
        folder / "model.safetensors",
        folder / "pictures",
        train__resolution=512,
        train__steps=STEPS,
        **settings,
    )


def measure(project):
    """Prints the figures, and returns whether they meet their targets."""
    ours = [BIN / "halftune", *project.arguments("train", "--json", output__name="step")]
    subprocess.run([*ours, "--stop-after", "0"], stdout=subprocess.DEVNULL, check=True)
    contenders = [
        Contender("Halftune, fp16", ours, os.environ),
        Contender("diffusers + PEFT, fp32", [*PEER, "train", str(STEPS)], os.environ | KEEP_FREED_MEMORY),
    ]
    for _ in range(STEPS - 1):
        for contender in contenders:
            contender.take_step()
    for contender in contenders:
        contender.end()

    print(f"{'':<24}{'s a step':>10}{'peak GiB':>10}   each step")
    results = [(statistics.median(contender.seconds), contender.peak_gib) for contender in contenders]
    for contender, (seconds, peak) in zip(contenders, results, strict=True):
        each = " ".join(f"{one:.1f}" for one in contender.seconds)
        print(f"{contender.name:<24}{seconds:>10.2f}{peak:>10.2f}   {each}")
    time_ratio, memory_ratio = (own / other for own, other in zip(*results, strict=True))
    print(f"{'Ratio':<24}{time_ratio:>10.2f}{memory_ratio:>10.2f}")
    print(f"{'Target, at most':<24}{TIME_TARGET:>10.2f}{MEMORY_TARGET:>10.2f}")
    return time_ratio <= TIME_TARGET and memory_ratio <= MEMORY_TARGET
