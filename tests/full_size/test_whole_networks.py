"""The memory of runs in which every weight of a full-size network trains."""

import json
import math
import os
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open

from tests.full_size.real_names import UNET, checkpoint_shapes, toolkit
from tests.support.programs import Project, events_of, shared_data
from tests.support.random_files import write_checkpoint

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("large")]

GIB = 2**30


@pytest.fixture
def sd1_project(tmp_path):
    model = write_checkpoint(tmp_path / "model.safetensors", checkpoint_shapes("sd1"))
    yield Project(
        tmp_path / "dog",
        model,
        shared_data("images/dreambooth/dog"),
        dataset__trigger="sks dog",
        train__resolution=512,
        train__learning_rate=1e-5,
        precision__initial_scale=1024,
        output__dtype="fp16",
    )
    shutil.rmtree(tmp_path)


def measured_run(project, *flags, **settings):
    """The events, and the peak RSS of the whole process, which includes its last save."""
    # A child inherits its parent's peak, which an earlier test may have raised. This resets it.
    Path("/proc/self/clear_refs").write_text("5")
    with project.start(*flags, **settings) as process:
        events = [json.loads(line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, events[-1]
    steps = events_of("step", events)
    assert all(0 < step["loss"] < 10 and not step["skipped"] for step in steps)
    peak = 1024 * usage.ru_maxrss
    print(f"{peak / GIB:.2f} GiB at most; steps of {[round(step['seconds']) for step in steps]} s")
    return events, peak


def weight_count(shapes):
    return sum(map(math.prod, shapes))


def test_a_controlnet_trains_saves_and_resumes_in_24_gib(sd1_project):
    settings = {
        "task": "controlnet",
        "train__steps": 3,
        "train__min_snr_gamma": 5,
        "train__learning_rate": 1e-4,
    }
    first, first_peak = measured_run(sd1_project, "--stop-after", 2, **settings)
    second, second_peak = measured_run(sd1_project, "--resume", **settings)
    assert [step["step"] for step in events_of("step", first + second)] == [1, 2, 3]
    assert max(first_peak, second_peak) < 24 * GIB

    with safe_open(f"{second[-1]['export']}/diffusion_pytorch_model.safetensors", "pt") as file:
        shapes = [file.get_slice(name).get_shape() for name in file.keys()]  # noqa: SIM118
    assert sorted(shapes) == sorted(toolkit("ControlNet-v1-SD").values())


def test_saving_and_resuming_a_whole_model_make_no_second_copy(sd1_project):
    shapes = checkpoint_shapes("sd1")
    one_copy = 4 * weight_count(shape for name, shape in shapes.items() if name.startswith(UNET))
    settings = {"task": "full", "train__steps": 2, "train__recompute": "on"}
    first, first_peak = measured_run(sd1_project, "--stop-after", 1, **settings)
    # Weights and Adam's two moments.
    assert sd1_project.checkpoint(1).stat().st_size > 3 * one_copy
    second, second_peak = measured_run(sd1_project, "--resume", **settings)
    assert second[-1]["status"] == "completed"

    # A step's own peak has the gradients too. They are freed before a save, so one copy could hide there,
    # but not the three that a checkpoint holds.
    (step,) = events_of("step", first)
    assert max(first_peak, second_peak) < step["memory"]["peak"] + one_copy / 4
    assert max(first_peak, second_peak) < 5 * one_copy
