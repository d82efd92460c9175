"""Rotations, crops and painted masks, against the same changes made to the files with Pillow."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.reference.test_edits import noise_image
from tests.support.compare import assert_identical
from tests.support.programs import Project, halftune, refusal, warnings_of

# Each cutout is as high or as wide as its bucket, so no pixel is resampled.
EDITS = {
    "0.png": {"size": [120, 90], "crop": [31, 7, 64, 71], "rotation": 90},
    "1.png": {"size": [64, 69], "rotation": 270},
    "2.png": {"size": [100, 100], "crop": [36, 0, 64, 64], "rotation": 180},
    "3.png": {"size": [64, 64]},
}
VARIED = {"dataset__flip": True, "train__buckets": False, "train__steps": 4}


def write_both(folder, kind):
    """Under `raw` as they are, and under `done` as the edits would leave them."""
    for name, edit in EDITS.items():
        image = Image.open(noise_image(folder / "raw" / kind / name, edit["size"]))
        left, top, width, height = edit.get("crop", [0, 0, *image.size])
        done = image.crop((left, top, left + width, top + height)).rotate(
            -edit.get("rotation", 0), expand=True
        )
        (folder / "done" / kind).mkdir(parents=True, exist_ok=True)
        done.save(folder / "done" / kind / name)


def write_edits(folder, edits):
    (folder / "raw" / "images.edits.json").write_text(json.dumps(edits))
    return {"dataset__edits": "images.edits.json"}


def assert_both_train_alike(folder, make_project, companion, **settings):
    for kind in ("images", companion):
        write_both(folder, kind)
    settings |= VARIED | {f"dataset__{companion}": companion, "dataset__trigger": "sks"}
    before = {file: file.read_bytes() for file in (folder / "raw").rglob("*.png")}
    raw = make_project(folder / "raw", "images", **settings, **write_edits(folder, EDITS))
    done = make_project(folder / "done", "images", **settings)
    # The cache must not answer with the images as they were.
    raw.train(dataset__edits="auto", output__name="unedited")
    raw.train()
    done.train()
    assert_identical(raw.stored(4), done.stored(4))
    assert all(file.read_bytes() == content for file, content in before.items())
    previews = [sorted(side.output.rglob("test*/*.png")) for side in (raw, done)]
    assert [file.read_bytes() for file in previews[0]] == [file.read_bytes() for file in previews[1]]


@pytest.mark.parametrize(
    ("companion", "settings"),
    [("masks", {"dataset__random_crop": True}), ("controls", {"task": "controlnet"})],
)
def test_an_edited_image_trains_as_an_edited_file_does(tiny, tmp_path, companion, settings):
    def make_project(folder, data, **own):
        return Project(folder, tiny("sdxl").file, data, **own)

    assert_both_train_alike(tmp_path, make_project, companion, **settings)


def test_a_reference_is_rotated_and_cropped_with_its_image(tiny_flow, tmp_path):
    assert_both_train_alike(tmp_path, tiny_flow("klein").project, "references")


def test_a_painted_mask_trains_as_a_mask_file_does(tiny, tmp_path):
    write_both(tmp_path, "images")
    strokes = [{"action": "train", "radius": 12, "points": [50, 20, 80, 20]}, {"action": "invert"}]
    edits = EDITS | {"0.png": EDITS["0.png"] | {"mask": [{"action": "ignore"}, *strokes]}}
    y, x = np.mgrid[:90, :120]
    distance = np.hypot(x - np.clip(x, 50, 80), y - 20)
    mask = Image.fromarray(255 - np.floor(255 * np.clip(12.5 - distance, 0, 1) + 0.5).astype(np.uint8))
    (tmp_path / "done" / "masks").mkdir()
    mask.crop((31, 7, 95, 78)).rotate(-90, expand=True).save(tmp_path / "done" / "masks" / "0.png")

    model = tiny("sd1").file
    raw = Project(tmp_path / "raw", model, "images", **VARIED, **write_edits(tmp_path, EDITS))
    raw.train(output__name="unmasked")
    write_edits(tmp_path, edits)
    raw.train()
    done = Project(tmp_path / "done", model, "images", dataset__masks="masks", **VARIED)
    done.train()
    assert_identical(raw.exported(), done.exported())
    assert any(not tensor.equal(raw.exported("unmasked")[name]) for name, tensor in raw.exported().items())


def test_check_shows_the_edits_and_a_moved_project_resumes_with_them(tiny, tmp_path):
    write_both(tmp_path, "images")
    edits = {"0.png": {"size": [120, 90], "crop": [0, 0, 80, 48], "rotation": 90}}
    project = Project(
        tmp_path / "raw", tiny("sd1").file, "images", train__steps=4, **write_edits(tmp_path, edits)
    )
    first = project.check()["images"][0]
    assert (first["bucket"], first["rotated"], first["cropped"], first["masked"]) == (
        [48, 80],
        True,
        True,
        False,
    )
    assert "1 cropped" in halftune(*project.arguments("check")).stdout
    project.train(output__name="straight")
    project.train("--stop-after", 2)

    shutil.move(tmp_path / "raw", tmp_path / "moved")
    project.file, project.output = tmp_path / "moved/project.toml", tmp_path / "moved/output"
    assert "hanged" not in warnings_of(project.train("--resume"))
    assert_identical(project.exported(), project.exported("straight"))

    file = tmp_path / "moved/images.edits.json"
    file.write_text(json.dumps({"0.png": edits["0.png"] | {"rotation": 270}}))
    assert "edited: 0.png" in warnings_of(project.train("--resume", train__steps=5))
    file.unlink()
    assert "images.edits.json: is missing" in refusal(*project.arguments("check"))
