"""The five failures that Halftune makes impossible."""

import pytest
import torch
from safetensors.torch import load_file

from tests.support.compare import assert_identical
from tests.support.programs import Project, events_of, refusal


def live_modules(events):
    (started,) = events_of("started", events)
    return {(state["module"], state["trainable"]): state["storage"] for state in started["modules"]}


def test_adapters_stay_fp32_on_resume(tiny, tmp_path):
    project = Project(tmp_path, tiny("sdxl").file, adapter__text_encoder=True, output__dtype="fp16")
    project.train("--stop-after", 3)
    events = project.train("--resume")
    for module in ("unet", "text_encoder", "text_encoder_2"):
        assert live_modules(events)[module, True] == "fp32"
        assert live_modules(events)[module, False] == "fp16"
    assert events[-1]["status"] == "completed"
    assert {tensor.dtype for tensor in load_file(project.checkpoint(9)).values()} == {torch.float32}


def test_a_dtype_belongs_to_a_module(tiny, tmp_path):
    pipeline = tiny("sdxl").pipeline()
    for half in (pipeline.vae.encoder, pipeline.vae.decoder):
        half.conv_in.bias.data += 60_000
        half.conv_in.weight.data *= 30_000
    pipeline.save_pretrained(tmp_path / "loud")
    project = Project(tmp_path / "project", tmp_path / "loud", train__steps=2, preview__every=2)

    events = project.train(**{"precision.overrides.unet.mid_block": "fp32"})
    assert live_modules(events)["unet", False] == "fp16"
    assert live_modules(events)["unet.mid_block", False] == "fp32"
    assert all(step["loss"] > 0 for step in events_of("step", events))
    assert len(events_of("preview", events)) == 2

    message = refusal(*project.arguments("train", precision__overrides__vae="fp16", output__name="half"))
    assert "The VAE gave NaN" in message and ".png" not in message


@pytest.mark.parametrize("base", ["fp16", "bf16", "fp32"])
def test_clipping_never_meets_mixed_dtypes(project, base):
    settings = {
        "precision__base": base,
        "precision__overrides__text_encoder": "fp32",
        "adapter__text_encoder": True,
    }
    (step,) = events_of("step", project.train(train__steps=1, train__clip_norm=1e-3, **settings))
    assert step["gradient_norm"] > 1e-2
    # After one update, Adam's mean is a tenth of the gradient that it was given.
    means = [
        tensor.flatten()
        for name, tensor in load_file(project.checkpoint(1)).items()
        if name.endswith(".mean")
    ]
    assert 10 * torch.cat(means).norm().item() == pytest.approx(1e-3, rel=1e-3)


@pytest.mark.parametrize("text_encoder", [False, True])
def test_a_preview_changes_nothing(project, text_encoder):
    plain = project.train(adapter__text_encoder=text_encoder, output__name="plain")
    watched = project.train(adapter__text_encoder=text_encoder, preview__every=1, preview__sampler="euler_a")
    assert [event["step"] for event in events_of("preview", watched)] == list(range(10))
    assert_identical(project.exported(), project.exported("plain"))

    def live_bytes(events):
        return [step["memory"]["allocated"] for step in events_of("step", events)]

    assert live_bytes(watched) == live_bytes(plain)


@pytest.mark.parametrize("file_format", ["kohya", "diffusers"])
def test_an_imported_adapter_is_trainable(project, file_format):
    project.train(
        output__name="downloaded",
        output__format=file_format,
        output__dtype="fp16",
        adapter__text_encoder=True,
    )
    events = project.train(
        adapter__init_from=project.output / "downloaded.safetensors", output__format=file_format
    )
    assert live_modules(events)["unet", True] == live_modules(events)["text_encoder", True] == "fp32"
    before, after = project.exported("downloaded"), project.exported()
    assert before.keys() == after.keys()
    assert [
        name for name in before if torch.equal(before[name].float(), after[name]) and "alpha" not in name
    ] == []


def test_an_empty_trainable_set_is_refused_before_the_run(project):
    for command in ("check", "train"):
        assert '"to_x" matches no layer' in refusal(*project.arguments(command, adapter__targets=["to_x"]))


def test_an_adapter_that_no_gradient_reaches_is_refused(tiny, tmp_path):
    project = Project(tmp_path, tiny("sdxl").file, adapter__text_encoder=True)
    unread_block = ["text_encoder.text_model.encoder.layers.2.*"]
    assert "No gradient reaches" in refusal(*project.arguments("train", adapter__targets=unread_block))
