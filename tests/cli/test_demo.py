import json

import numpy as np
import pytest
from PIL import Image

from tests.support.programs import ROOT, events_of, halftune, refusal


def run_demo(folder, *flags):
    return [
        json.loads(line)
        for line in halftune("demo", folder, "--headless", "--json", *flags).stdout.splitlines()
    ]


def centre_of(path):
    pixels = np.asarray(Image.open(path).convert("RGB"), float)
    side = len(pixels)
    return pixels[side // 3 : side * 3 // 4, side // 3 : side * 2 // 3]


def distance_to_nearest(path, others):
    return min(np.abs(centre_of(path) - centre_of(other)).mean() for other in others)


def test_the_demo_copies_itself_and_spares_other_projects(tmp_path, project):
    assert (ROOT / "resources" / "demo" / "base.safetensors").stat().st_size < 20_000_000
    events = run_demo(tmp_path / "demo", "--set", "train.steps=30", "--set", "preview.every=0")
    assert events_of("warning", events) == [] and events[-1]["status"] == "completed"
    assert "another project" in refusal("demo", project.folder)


@pytest.mark.full
def test_the_demo_learns_its_subject(tmp_path):
    events = run_demo(tmp_path)
    robots = list((tmp_path / "pictures").glob("*.png"))
    empty, trained = (
        [event["path"] for event in events_of("preview", events) if event["step"] == step]
        for step in (0, events[-1]["step"])
    )
    assert len(trained) == 4
    for preview in trained:
        assert distance_to_nearest(preview, robots) < distance_to_nearest(preview, empty) / 2
