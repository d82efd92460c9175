import json
import signal
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.programs import BIN, ROOT, events_of, eventually, halftune, refusal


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


def test_a_stopped_demo_says_how_to_go_on(tmp_path):
    flags = ["--set", "checkpoint.every=1", "--set", "preview.every=0"]
    command = [BIN / "halftune", "demo", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        eventually(lambda: any(tmp_path.rglob("*.checkpoint")))
        process.send_signal(signal.SIGINT)
        assert "Add halftune-demo to the same command to resume." in process.stdout.read()
    step = int(max(tmp_path.rglob("*.checkpoint")).stem.split("-")[-1])
    events = run_demo(tmp_path / "halftune-demo", *flags, "--set", f"train.steps={step + 2}")
    assert events_of("started", events)[0]["step"] == step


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


def previews_of(example, folder):
    events = run_demo(folder, "--example", example)
    assert events_of("warning", events) == []
    return (
        [event["path"] for event in events_of("preview", events) if event["step"] == step]
        for step in (0, events[-1]["step"])
    )


@pytest.mark.parametrize("example", ["controlnet", "dreambooth", "embedding", "full"])
def test_each_example_trains(tmp_path, example):
    fewer = ["--set", "dataset.1.generate=2"] if example == "dreambooth" else []
    events = run_demo(
        tmp_path, "--example", example, "--set", "train.steps=12", "--set", "preview.every=0", *fewer
    )
    assert events[-1]["status"] == "completed" and Path(events[-1]["export"]).exists()


@pytest.mark.full
@pytest.mark.parametrize(("example", "subject"), [("embedding", "mushrooms"), ("full", "pictures")])
def test_an_example_calls_up_its_subject(tmp_path, example, subject):
    before, after = previews_of(example, tmp_path)
    pictures = list((tmp_path / subject).glob("*.png"))
    for first, last in zip(before, after, strict=True):
        assert distance_to_nearest(last, pictures) < distance_to_nearest(first, pictures) / 2


@pytest.mark.full
def test_regularization_images_keep_the_cats(tmp_path):
    _, after = previews_of("dreambooth", tmp_path)
    robots, cats = (list((tmp_path / folder).glob("*.png")) for folder in ("pictures", "cats"))
    is_robot = [distance_to_nearest(path, robots) < distance_to_nearest(path, cats) for path in after]
    assert is_robot == [True, True, False, False]


def share_of_edges_followed(path):
    pixels = np.asarray(Image.open(path).convert("RGB"))
    wanted = pixels[:, :64, 0] > 0
    drawn = cv2.dilate(cv2.Canny(pixels[:, 64:].copy(), 100, 200), np.ones((3, 3), np.uint8)) > 0
    return drawn[wanted].mean()


@pytest.mark.full
def test_the_controlnet_puts_the_shape_where_its_edges_are(tmp_path):
    before, after = previews_of("controlnet", tmp_path)
    for first, last in zip(before, after, strict=True):
        assert share_of_edges_followed(first) < 0.6 < 0.75 < share_of_edges_followed(last)
