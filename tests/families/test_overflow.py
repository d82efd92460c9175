"""The flow-matching families in fp16, on weights that overflow it where the real ones do."""

import fnmatch

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.support.compare import relative_error
from tests.support.programs import draw_pictures, events_of, halftune, warnings_of

# Factors for native tensors, each of which still fits fp16.
LOUDER = {
    # A norm follows both results, so the stream stays small.
    "z_image": {"layers.*.attention.out.weight": 3e4, "layers.*.w1.weight": 100, "layers.*.w3.weight": 1000},
    "anima": {"net.blocks.0.mlp.layer1.weight": 100, "net.blocks.0.mlp.layer2.weight": 1000},
    "klein": {"double_blocks.0.txt_mlp.2.weight": 1e5},
    "qwen_image": {"transformer_blocks.0.img_mlp.out.weight": 1e5},
    # In the first, only the product of the gate and the values overflows.
    "krea2": {"txtfusion.refiner_blocks.0.mlp.[gu]*.weight": 400, "blocks.0.mlp.down.weight": 1e5},
    "flux3": {"txt_mode_blocks.0.*out*.weight": 1e5},
}


def overflowing_file(model, kind):
    tensors = load_file(model.file)
    for pattern, factor in LOUDER[kind].items():
        names = fnmatch.filter(tensors, pattern)
        assert names
        for name in names:
            tensors[name] *= factor
            assert tensors[name].half().isfinite().all()
    save_file(tensors, path := model.file.with_name("loud.safetensors"))
    return path


def mean_gradients(project, name):
    moments = project.stored(4, "optimizer/", name)
    return torch.cat([moments[key].flatten() for key in sorted(moments) if key.endswith(".mean")])


def pixels_of(path):
    return torch.tensor(np.asarray(Image.open(path), np.float32))


@pytest.mark.parametrize("kind", LOUDER)
def test_it_trains_previews_and_samples_as_in_fp32(tiny_flow, kind, gpu, tmp_path):
    model = tiny_flow(kind)
    path = overflowing_file(model, kind)
    draw_pictures(tmp_path / "data", [(64, 64, "a ball"), (64, 64, "a red kite")])
    settings = {"model__path": path}
    project = model.project(
        tmp_path, tmp_path / "data", train__steps=4, train__learning_rate=1e-5, preview__every=4, **settings
    )
    wide = project.train(precision__base="fp32", output__name="wide")
    gpu.plug_in()
    events = project.train(precision__initial_scale=1024)
    gpu.unplug()

    (rescue,) = events_of("rescue", events)
    assert events[-1]["status"] == "completed" and "skipped" not in warnings_of(events)
    assert gpu.steps()[-1].live < 1.03 * gpu.steps()[0].live, "the blocks' matrices stay in fp16"
    runs = events[events.index(rescue) :], wide
    assert (
        relative_error(*(torch.tensor([step["loss"] for step in events_of("step", run)]) for run in runs))
        < 1e-3
    )
    assert relative_error(*(mean_gradients(project, name) for name in ("test", "wide"))) < 0.01

    previews = [events_of("preview", run) for run in (events, wide)]
    assert [event["step"] for event in previews[0]] == [0, 4]
    for pair in zip(*previews, strict=True):
        assert relative_error(*(pixels_of(event["path"]) for event in pair)) < 0.01
    flags = [
        "--model",
        path,
        "--prompt",
        "a fox",
        "--width",
        64,
        "--height",
        64,
        "--steps",
        3,
        "--guidance",
        3,
    ]
    for precision in ("fp16", "fp32"):
        halftune("sample", *flags, "--precision", precision, "--out", tmp_path / f"{precision}.png")
    assert relative_error(pixels_of(tmp_path / "fp16.png"), pixels_of(tmp_path / "fp32.png")) < 0.01
