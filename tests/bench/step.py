"""Halftune's fp16 step beside diffusers + PEFT in fp32: SD 1.5, 512 px, batch 1, rank 16 on attention."""

import os
import subprocess
import sys

from PIL import Image

from tests.bench.contenders import KEEP_FREED_MEMORY, Contender, take_turns
from tests.support.programs import BIN, Project

STEPS = 4
TIME_TARGET, MEMORY_TARGET = 1.0, 0.7
PEER = [sys.executable, "-m", "tests.bench.peer"]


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
    time_ratio, memory_ratio = take_turns(contenders, STEPS - 1)
    print(f"{'Target, at most':<28}{TIME_TARGET:>10.2f}{MEMORY_TARGET:>10.2f}")
    return time_ratio <= TIME_TARGET and memory_ratio <= MEMORY_TARGET
