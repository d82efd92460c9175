"""A run that release 0.1.0 began on inputs that it misread resumes, and tells what has changed."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from tests.compatibility import misread
from tests.compatibility.release import STOPPED_AT, events_from
from tests.reference.test_model_files import rewritten
from tests.support.programs import events_of, halftune, refusal, warnings_of


def resumed(project, **settings):
    events = project.train("--resume", **settings)
    assert events_of("started", events)[0]["step"] == STOPPED_AT
    assert events[-1]["status"] == "completed"
    return events


def test_a_kohya_root_goes_on_with_its_subject_alone(tmp_path):
    warnings = warnings_of(resumed(misread.begun(misread.kohya_root, tmp_path / "project")))
    assert "new caption: img/2_sks ball/a.png" in warnings
    assert "removed: masks/a.png, model/sample/c.png, reg/1_ball/b.png" in warnings


def test_a_hub_folder_goes_on_without_its_card_and_test_split(tmp_path):
    warnings = warnings_of(resumed(misread.begun(misread.hub_folder, tmp_path / "project")))
    assert "removed: README.md, test.jsonl" in warnings


def test_a_run_that_less_data_has_made_too_short_says_so(tmp_path):
    project = misread.begun(misread.kohya_root, tmp_path / "project")
    project.file.write_text(project.file.read_text().replace("train.steps=4", "train.epochs=1"))
    message = refusal(*project.arguments("train", "--resume"))
    assert "past its 2 steps" in message and "reg/1_ball/b.png" in message and "Raise train.epochs" in message
    resumed(project, train__epochs=2)


@pytest.mark.parametrize("version", ["0.1.0"])
def test_a_waiting_job_tells_what_it_leaves_out(release):
    shutil.copytree(misread.RELEASE / "pictures", release.folder / "pictures" / "reg")
    result = halftune("queue", "run")
    assert "regularization images are left out: reg" in result.stdout + result.stderr
    assert [job["status"] for job in events_from("queue", "list")[0]["jobs"]] == ["completed"]


@pytest.mark.parametrize("make", [misread.scaled_checkpoint, misread.scaled_folder])
def test_a_scaled_model_goes_on_with_its_scales_and_advises_a_new_run(make, tmp_path):
    project = misread.begun(make, tmp_path / "project")
    file = project.model / "model.safetensors" if project.model.is_dir() else project.model
    original = shutil.copy(file, tmp_path / "original.safetensors")
    name = next(name for name in load_file(original) if name.endswith(("weight_scale", "scale_weight")))
    rewritten(original, file, {name: torch.ones_like(load_file(original)[name])})
    assert "is not the model" in refusal(*project.arguments("train", "--resume"))
    shutil.copy(original, file)

    events = resumed(project)
    assert "ignored the scales" in warnings_of(events) and "start a new run" in warnings_of(events)
    anew = project.train(output__name="new")
    assert "scales" not in warnings_of(anew + project.train("--resume", output__name="new", train__steps=5))
    # A few small steps leave the loss at the model's own.
    assert events_of("step", events)[-1]["loss"] == pytest.approx(
        events_of("step", anew)[-1]["loss"], rel=0.01
    )
