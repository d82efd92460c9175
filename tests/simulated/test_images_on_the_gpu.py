"""Generating images and making the cache, on the simulated GPU."""

import pytest
from PIL import Image

from tests.families.table import FAMILIES, ImageFamily
from tests.support.programs import Project, draw_pictures, events_of, halftune, warnings_of

STEPS = 12


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(family, id=family.name, marks=[] if family.name == "klein_4b" else pytest.mark.full)
        for family in FAMILIES
        if isinstance(family, ImageFamily)
    ],
)
def test_sampling_is_replayed_and_waits_once_a_step(family, request, gpu, tmp_path):
    def sample(steps, broken=""):
        gpu.plug_in(broken=broken)
        flags = ["--prompt", "a red fox", "--negative", "blurry", "--guidance", 4, "--steps", steps]
        flags += ["--width", 64, "--height", 64, "--precision", "fp32", "--out", tmp_path / "fox.png"]
        said = halftune("sample", "--model", family.model(request).folder, *flags).stderr
        return Image.open(tmp_path / "fox.png").tobytes(), gpu.periods()[-1], said

    image, period, said = sample(STEPS)
    assert period.replays == STEPS - 1 and "plain" not in said
    assert len(sample(STEPS + 2)[1].waits) == len(period.waits) + 2
    eager, _, said = sample(STEPS, broken="replay")
    assert image == eager and "sampling" in said


@pytest.mark.full
def test_a_replayed_preview_follows_its_control_and_leaves_nothing(project, gpu):
    settings = {"task": "controlnet", "preview__steps": STEPS, "preview__every": 2, "train__steps": 3}
    settings |= {"train__buckets": False, "preview__prompts": ["a fox"]}
    images = {}
    for fast in ("off", "auto"):
        gpu.plug_in(broken="kernels")
        events = project.train(train__fast=fast, output__dir=project.folder / fast, **settings)
        assert not any("sampling" in warning for warning in warnings_of(events))
        images[fast] = [Image.open(event["path"]).tobytes() for event in events_of("preview", events)]
    assert images["auto"] == images["off"] != []
    replayed = gpu.steps()[2]
    gpu.plug_in(broken="kernels")
    project.train(**settings | {"preview__steps": 1})
    assert replayed.replays - gpu.steps()[2].replays == STEPS - 1
    assert replayed.live == gpu.steps()[2].live


def test_the_cache_is_made_without_letting_the_gpu_run_dry(tiny, gpu, tmp_path):
    def waits_for(count):
        folder = tmp_path / str(count)
        draw_pictures(folder / "data", [(64 + count, 64 + index, "a ball") for index in range(count)])
        gpu.plug_in()
        Project(folder, tiny("sd1").file, folder / "data").train("--stop-after", 0, dataset__flip=True)
        # An event is waited for only once the next image has been queued.
        return [wait for wait in gpu.periods()[-1].waits if wait != "an event"]

    waits_for(1)  # which encodes the captions
    assert waits_for(2) == waits_for(11)
