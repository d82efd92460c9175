"""Runs the built programs as a user or a script would."""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from tests.support import fork_server

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"

# Width, height and caption. The sizes are those of buckets at resolution 64, so no pixel is resampled.
PICTURES = [
    (64, 64, "a red ball on the grass"),
    (64, 64, "a kite, high up"),
    (80, 48, "a long road"),
    (48, 80, "a tower at night"),
    (64, 64, "a very " * 45 + "long caption"),
]


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def halftune(*arguments, status=0, **options):
    result = fork_server.run([BIN / "halftune", *map(str, arguments)], **options)
    assert result.returncode == status, result.stdout[-1500:] + result.stderr
    assert "frame #" not in result.stderr
    # The fast path hides its faults by giving way.
    gave_way = re.findall(
        r"plain path is taken .* here: (?!the GPU has too little).*", result.stdout + result.stderr
    )
    assert os.getenv("SIMULATED_GPU_BROKEN") or not gave_way, gave_way
    return result


def refusal(*arguments):
    return halftune(*arguments, status=2).stderr


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def probe(question, inputs=None, program="reference-probe", **request):
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("request", "inputs", "outputs")]
        files[0].write_text(json.dumps({"question": question, **request}, default=str))
        save_file(inputs or {}, files[1])
        result = fork_server.run([BIN / program, *files])
        assert result.returncode == 0, result.stderr
        return load_file(files[2])


def metadata_of(path):
    with safe_open(path, "pt") as file:
        return file.metadata()


def events_of(kind, events):
    return [event for event in events if event["event"] == kind]


def warnings_of(events):
    return " ".join(event["message"] for event in events_of("warning", events))


def wait_for(process, kind, step):
    for line in process.stdout:
        event = json.loads(line)
        if event["event"] == kind and event["step"] >= step:
            return event
    pytest.fail(f"the run ended before its {kind} event of step {step}")


def draw_pictures(folder, pictures=PICTURES):
    folder.mkdir(parents=True)
    for index, (width, height, caption) in enumerate(pictures):
        coarse = np.random.default_rng(index).integers(0, 256, (4, 4, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).save(
            folder / f"{index}.png"
        )
        (folder / f"{index}.txt").write_text(caption)


class Project:
    """Settings are keyword arguments, with two underscores for the dot: train__steps=3."""

    OWN_SETTINGS = (("train__resolution", 64), ("preview__steps", 2))

    def __init__(self, folder, model, data=None, **settings):
        self.folder = folder
        self.model = model
        self.file = folder / "project.toml"
        self.output = folder / "output"
        self.data = data or folder / "pictures"
        if data is None:
            draw_pictures(self.data)
        folder.mkdir(exist_ok=True)
        defaults = {
            "model__path": model,
            "adapter__rank": 4,
            "train__steps": 9,
            "train__learning_rate": 1e-3,
            "preview__every": 0,
            "output__name": "test",
            "output__dtype": "fp32",
            **dict(self.OWN_SETTINGS),
        }
        lines = [self._assignment(*item) for item in (defaults | settings).items()]
        own = [line.removeprefix("dataset.") for line in lines if line.startswith("dataset.")]
        lines = [line for line in lines if not line.startswith("dataset.")]
        self.file.write_text("\n".join([*lines, "[[dataset]]", *own, self._assignment("path", self.data)]))

    @staticmethod
    def _assignment(key, value):
        return f"{key.replace('__', '.')}={json.dumps(value, default=str)}"

    def arguments(self, command, *flags, **settings):
        overrides = [word for item in settings.items() for word in ("--set", self._assignment(*item))]
        return [command, self.file, *map(str, flags), *overrides]

    def train(self, *flags, status=0, **settings):
        result = halftune(*self.arguments("train", "--json", *flags, **settings), status=status)
        return [json.loads(line) for line in result.stdout.splitlines()]

    def start(self, *flags, **settings):
        command = [BIN / "halftune", *self.arguments("train", "--json", *flags, **settings)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def check(self, **settings):
        return json.loads(halftune(*self.arguments("check", "--json", **settings)).stdout)

    def exported(self, name="test"):
        return load_file(self.output / f"{name}.safetensors")

    def checkpoint(self, step, name="test"):
        return self.output / "checkpoints" / f"{name}-{step:06}.checkpoint"

    def stored(self, step, kind="trainable/", name="test"):
        tensors = load_file(self.checkpoint(step, name))
        return {key.removeprefix(kind): tensors[key] for key in tensors if key.startswith(kind)}
