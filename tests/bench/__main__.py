"""Halftune's fp16 step beside diffusers + PEFT in fp32: SD 1.5, 512 px, batch 1, rank 16 on attention."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from tests.support.programs import BIN, Project

STEPS = 4
TIME_TARGET, MEMORY_TARGET = 1.0, 0.7
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def measure(command, environment):
    """Median seconds of the steps after the first, and peak resident GiB."""
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    steps = [event for event in map(json.loads, result.stdout.splitlines()) if event["event"] == "step"]
    assert len(steps) == STEPS and not any(step["skipped"] for step in steps)
    return statistics.median(step["seconds"] for step in steps[1:]), steps[-1]["memory"]["peak"] / 2**30


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = os.environ | {"XDG_CACHE_HOME": scratch, "CUDA_VISIBLE_DEVICES": ""}
        peer = [sys.executable, "-m", "tests.bench.peer"]
        print("Writing a random model and caching its inputs", file=sys.stderr)
        subprocess.run([*peer, "write", folder / "model.safetensors"], check=True)
        (folder / "pictures").mkdir()
        Image.effect_mandelbrot((512, 512), (-2, -1.5, 1, 1.5), 50).save(folder / "pictures" / "picture.png")
        (folder / "pictures" / "picture.txt").write_text("a fractal")
        project = Project(
            folder,
            folder / "model.safetensors",
            folder / "pictures",
            train__resolution=512,
            train__steps=STEPS,
        )
        settings = {"adapter__rank": 16, "adapter__targets": "attention", "train__recompute": "off"}
        ours = [BIN / "halftune", *project.arguments("train", "--json", **settings)]
        subprocess.run([*ours, "--stop-after", "0"], env=environment, stdout=subprocess.DEVNULL, check=True)

        print(f"{'':<44}{'s a step':>10}{'peak GiB':>10}", flush=True)
        results = []
        for name, command, extra in [
            ("Halftune, fp16", ours, {}),
            ("diffusers + PEFT, fp32", [*peer, "train", str(STEPS)], {}),
            ("diffusers + PEFT, fp32, keeping freed memory", [*peer, "train", str(STEPS)], KEEP_FREED_MEMORY),
        ]:
            results.append(measure(command, environment | extra))
            print(f"{name:<44}{results[-1][0]:>10.2f}{results[-1][1]:>10.2f}", flush=True)

    time_ratio, memory_ratio = (own / min(others) for own, *others in zip(*results, strict=True))
    print(f"{'Ratio to the better of the two':<44}{time_ratio:>10.2f}{memory_ratio:>10.2f}")
    print(f"{'Target, at most':<44}{TIME_TARGET:>10.2f}{MEMORY_TARGET:>10.2f}")
    return 0 if time_ratio <= TIME_TARGET and memory_ratio <= MEMORY_TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
