"""DreamBooth's regularization images: drawn once by the base model, or taken from a folder."""

import fcntl
import json
import os
import signal

import numpy as np
import pytest
from PIL import Image

from tests.support.compare import assert_identical
from tests.support.programs import draw_pictures, events_of, refusal, wait_for
from tests.support.tiny_tasks import class_dataset, draw_class_pictures


def pictures_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.png")}


def times_in(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_they_are_drawn_once_and_never_by_check(project, tmp_path):
    folder = tmp_path / "class"
    settings = class_dataset(folder, generate=3, trigger="a toy") | {"train__steps": 2}
    assert "will generate 3 regularization images" in str(project.check(**settings)["warnings"])
    assert not folder.exists()

    events = project.train(**settings)
    assert [len(step["examples"]) for step in events_of("step", events)] == [2, 2]
    assert len(set(pictures_in(folder).values())) == 3
    for path in folder.glob("*.png"):
        assert np.asarray(Image.open(path)).shape == (64, 64, 3)
    report = project.check(**settings)
    assert [image["caption"] for image in report["images"][5:]] == ["a toy"] * 3
    assert "regularization images" not in str(report["warnings"])

    before = times_in(folder)
    project.train(output__name="again", **settings)
    assert times_in(folder) == before
    assert_identical(project.exported(), project.exported("again"))


@pytest.mark.full
def test_a_stop_keeps_those_drawn_so_far(project, tmp_path):
    stopped, straight = tmp_path / "stopped", tmp_path / "straight"
    with project.start(**class_dataset(stopped, generate=10_000, trigger="a toy")) as process:
        events = map(json.loads, process.stdout)
        next(
            event
            for event in events
            if event.get("activity") == "drawing regularization images" and event["done"]
        )
        process.send_signal(signal.SIGINT)
        assert wait_for(process, "finished", 0)["status"] == "stopped"
    assert process.returncode == 0
    before, count = times_in(stopped), len(pictures_in(stopped)) + 2
    assert count > 2

    for folder in (stopped, straight):
        settings = class_dataset(folder, generate=count, trigger="a toy")
        project.train("--resume", train__steps=1, output__name=folder.name, **settings)
    assert times_in(stopped).items() > before.items()
    assert pictures_in(stopped) == pictures_in(straight) and len(pictures_in(stopped)) == count


@pytest.mark.full
def test_drawing_only_fills_up_a_folder_of_the_users_own(project, tmp_path):
    folder = draw_class_pictures(project.data / "class")
    before = times_in(folder)
    settings = class_dataset(folder, generate=4, trigger="toy")
    project.train(train__steps=1, **settings)
    assert times_in(folder).items() > before.items()
    images = project.check(**settings)["images"]
    assert [image["path"].startswith(str(folder)) for image in images] == [False] * 5 + [True] * 4


def test_kohyas_regularisation_folders_work(project, tmp_path):
    for folder in ("img/4_sks toy", "reg/1_toy"):
        draw_pictures(tmp_path / folder, [(64, 64, "")] * 2)
        for caption in (tmp_path / folder).glob("*.txt"):
            caption.unlink()
    settings = class_dataset(tmp_path / "reg") | {"dataset__path": tmp_path / "img", "train__epochs": 1}
    images = project.check(**settings)["images"]
    assert [(image["caption"], image["repeats"]) for image in images] == [("sks toy", 4)] * 2 + [
        ("toy", 1)
    ] * 2
    assert [len(step["examples"]) for step in events_of("step", project.train(**settings))] == [2] * 8


@pytest.mark.full
def test_regularization_images_that_cannot_be_had_are_refused(project, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("mine")
    for settings, reason in [
        (class_dataset(tmp_path / "empty"), "holds no usable image"),
        (class_dataset(tmp_path / "empty", generate=2), "needs a prompt"),
        (class_dataset(tmp_path / "file", generate=2, trigger="a toy"), str(tmp_path / "file")),
        (class_dataset(project.data) | {"task": "controlnet"}, "for the tasks lora and full"),
    ]:
        assert reason in refusal(*project.arguments("train", **settings))
    assert (tmp_path / "file").read_text() == "mine"


def test_none_are_drawn_among_the_subject_or_for_a_run_that_is_refused(project, tmp_path):
    def refused(*flags, folder=tmp_path / "class", **settings):
        settings |= class_dataset(folder, generate=9, trigger="a toy")
        return refusal(*project.arguments("train", *flags, **settings))

    assert "holds the subject's images" in refused(folder=project.data)
    assert "absent.safetensors" in refused(adapter__init_from="absent.safetensors")
    project.train(train__steps=1)
    assert "already holds results" in refused()
    assert "adapter.rank from 4 to 8" in refused("--resume", adapter__rank=8)
    other_run = os.open(project.output, os.O_RDONLY)
    fcntl.flock(other_run, fcntl.LOCK_EX)
    assert "another run is using this folder" in refused(output__name="second")
    os.close(other_run)
    assert not list(tmp_path.rglob("class-*.png"))


def test_a_resume_draws_them_though_its_start_is_deleted(project, tmp_path):
    project.train(train__steps=1, output__name="start")
    start = project.output / "start.safetensors"
    project.train("--stop-after", 1, adapter__init_from=start)
    start.unlink()
    settings = class_dataset(tmp_path / "class", generate=1, trigger="a toy")
    project.train("--resume", train__steps=2, adapter__init_from=start, **settings)
    assert len(pictures_in(tmp_path / "class")) == 1
