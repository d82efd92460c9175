"""What grows with the dataset and the length of a run, on the demo's model."""

import json
import os
import statistics
import subprocess
import sys
import time

import numpy as np
from PIL import Image

from tests.support.programs import BIN, ROOT, Project

MODEL = ROOT / "resources" / "demo" / "base.safetensors"
FEW, MANY, GROWTH_TARGET = 1000, 10_000, 11
STEPS, MEMORY_TARGET = 5000, 1.02


def picture_project(folder, count):
    (folder / "pictures").mkdir(parents=True)
    generator = np.random.default_rng(count)
    for index in range(count):
        coarse = Image.fromarray(generator.integers(0, 256, (6, 6, 3), dtype=np.uint8))
        coarse.resize([(256, 256), (320, 192), (192, 320)][index % 3]).save(
            folder / "pictures" / f"{index}.jpg"
        )
        (folder / "pictures" / f"{index}.txt").write_text(f"pattern {index}, soft, bright")
    return Project(folder, MODEL, folder / "pictures")


def run_with_own_cache(project, *flags, **settings):
    command = [BIN / "halftune", *project.arguments("train", "--json", *flags, **settings)]
    environment = os.environ | {"XDG_CACHE_HOME": str(project.folder / "cache")}
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def seconds_to_start(project):
    start = time.perf_counter()
    run_with_own_cache(project, "--stop-after", 0)
    return time.perf_counter() - start


def encoded_entries(project):
    return {(path, path.stat().st_ino) for path in (project.folder / "cache").rglob("encoded/*")}


def measure_pictures(folder):
    print("Drawing images", file=sys.stderr)
    few, many = (picture_project(folder / f"{count} images", count) for count in (FEW, MANY))
    print(f"{'Seconds to step 1':<24}{'first':>10}{'second':>10}{'encoded again':>16}")
    firsts, encoded_again = [], 0
    for count, project in ((FEW, few), (MANY, many)):
        firsts.append(seconds_to_start(project))
        before = encoded_entries(project)
        assert len(before) == 2 * count + 1, "each image, each caption and the negative prompt"
        second = seconds_to_start(project)
        again = len(encoded_entries(project) - before)
        encoded_again += again
        print(f"{f'{count} images':<24}{firsts[-1]:>10.1f}{second:>10.1f}{again:>16}")
    print(f"{'Ratio':<24}{firsts[1] / firsts[0]:>10.2f}")
    print(f"{'Target, at most':<24}{GROWTH_TARGET:>10.2f}{'':>10}{0:>16}")
    return firsts[1] / firsts[0] <= GROWTH_TARGET and encoded_again == 0


def measure_memory(folder):
    project = picture_project(folder / "long run", 30)
    busy = {
        "dataset__shuffle_tags": True,
        "dataset__random_crop": True,
        "validation__share": 0.1,
        "preview__every": 250,
        "checkpoint__keep": 2,
    }
    events = map(json.loads, run_with_own_cache(project, train__steps=STEPS, **busy).splitlines())
    memory = [event["memory"] for event in events if event["event"] == "step"]
    print(f"{'MiB, median of steps':<24}{'501-1000':>10}{'4501-5000':>11}{'ratio':>8}")
    ratios = []
    for name, key in (("Resident", "reserved"), ("Live tensors", "allocated")):
        early, late = (
            statistics.median(one[key] for one in part) / 2**20 for part in (memory[500:1000], memory[-500:])
        )
        ratios.append(late / early)
        print(f"{name:<24}{early:>10.1f}{late:>11.1f}{ratios[-1]:>8.3f}")
    print(f"{'Target, at most':<45}{MEMORY_TARGET:>8.3f}")
    return max(ratios) <= MEMORY_TARGET
