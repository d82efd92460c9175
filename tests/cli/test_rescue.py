"""A run that overflows fp16 finds the module, moves it to fp32 and goes on."""

import json
import math

import pytest
import torch

from tests.support.compare import assert_identical, relative_error
from tests.support.programs import Project, events_of, halftune, warnings_of

LOUD = "unet.down_blocks.1.resnets.0"


def loud_project(tiny, folder, change, family="sd1", **settings):
    pipeline = tiny(family).pipeline()
    with torch.no_grad():
        change(pipeline)
    pipeline.save_pretrained(folder / "model")
    return Project(folder / "project", folder / "model", **settings)


def overflow_the_stream(pipeline):
    """Each weight and each layer's output fits fp16. Only their sum does not."""
    resnet = pipeline.unet.get_submodule(LOUD.removeprefix("unet."))
    for layer in (resnet.conv2, resnet.conv_shortcut):
        layer.weight *= 3000
        layer.bias[::2] += 40_000


def frozen_storage(events):
    blocks = events_of("blocks", events)[-1]["blocks"]
    return {state["module"]: state["storage"] for state in blocks if not state["trainable"]}


@pytest.mark.parametrize("family", ["sd1", "sdxl"])
def test_a_residual_stream_that_overflows_in_one_block_finishes_with_that_block_named(tiny, tmp_path, family):
    project = loud_project(tiny, tmp_path, overflow_the_stream, family, preview__every=9)
    events = project.train()
    (rescue,) = events_of("rescue", events)
    assert (rescue["module"], rescue["step"], events[-1]["status"]) == (LOUD, 0, "completed")
    assert f"{LOUD} overflows fp16" in warnings_of(events)
    assert [event["step"] for event in events_of("preview", events)] == [0, 9]

    storage = frozen_storage(events)
    assert storage[LOUD] == storage["unet.down_blocks.1.attentions.0.norm"] == "fp32"
    assert storage["unet.down_blocks.0"] == storage["unet.conv_out"] == "fp16", "the rest stays as it was"
    steps = events_of("step", events[events.index(rescue) :])
    assert [step["step"] for step in steps] == list(range(1, 10))

    wide = events_of("step", project.train(precision__base="fp32", output__name="wide"))
    assert relative_error(*(torch.tensor([step["loss"] for step in run]) for run in (steps, wide))) < 0.01


def test_a_resume_and_a_rerun_do_the_same(tiny, tmp_path):
    project = loud_project(tiny, tmp_path, overflow_the_stream, checkpoint__every=1)
    (rescue,) = events_of("rescue", project.train(output__name="straight"))
    assert events_of("rescue", project.train("--stop-after", 2)) == []
    assert events_of("rescue", project.train("--resume", "--stop-after", 5)) == [rescue]
    last = project.train("--resume")
    assert events_of("rescue", last) == [] and frozen_storage(last)[LOUD] == "fp32"
    assert_identical(project.exported(), project.exported("straight"))

    run = json.loads(halftune("runs", "list", "--json").stdout)["runs"][0]["id"]
    rerun = [json.loads(line) for line in halftune("runs", "rerun", run, "--json").stdout.splitlines()]
    assert events_of("rescue", rerun) == [rescue]
    assert_identical(project.exported("test-v2"), project.exported())
    (stored,) = json.loads(halftune("runs", "show", run, "--json").stdout)["rescues"]
    assert stored | {"event": "rescue"} == rescue


def test_a_weight_too_large_for_fp16_is_loaded_again(tiny, tmp_path):
    project = loud_project(
        tiny, tmp_path, lambda model: model.unet.mid_block.resnets[1].conv2.bias[::2].add_(1e5)
    )
    (rescue,) = events_of("rescue", project.train(train__steps=2))
    assert rescue["module"] == "unet.mid_block.resnets.1"


def test_a_text_encoder_that_trains_is_rescued_too(tiny, tmp_path):
    def change(pipeline):
        mlp = pipeline.text_encoder.encoder.layers[1].mlp
        for layer in (mlp.fc1, mlp.fc2):
            layer.weight *= 3000

    (rescue,) = events_of("rescue", loud_project(tiny, tmp_path, change, adapter__text_encoder=True).train())
    assert rescue["module"] == "text_encoder.text_model.encoder.layers.1"


def test_a_scale_that_collapses_is_rescued(tiny, tmp_path):
    def change(pipeline):
        # Tiny values in the middle of a block have huge gradients.
        attention = pipeline.unet.up_blocks[2].attentions[2].transformer_blocks[0].attn1
        attention.to_v.weight *= 1e-5
        attention.to_out[0].weight *= 1e5
        pipeline.unet.conv_out.weight *= 100

    events = loud_project(
        tiny, tmp_path, change, precision__initial_scale=16, train__learning_rate=1e-8
    ).train()
    (rescue,) = events_of("rescue", events)
    before = events_of("step", events[: events.index(rescue)])
    assert (
        all(step["skipped"] and math.isfinite(step["loss"]) for step in before) and before[-1]["scale"] == 1
    )
    assert rescue["module"] == "unet.up_blocks.2.attentions.2.transformer_blocks.0"
    assert not events_of("step", events)[-1]["skipped"]


def test_a_damaged_model_stops_the_run_with_the_cause(tiny, tmp_path):
    project = loud_project(tiny, tmp_path, lambda model: model.unet.conv_out.bias.fill_(math.nan))
    assert "unet.conv_out.bias holds NaN" in project.train(status=1)[-1]["error"]
    assert list(project.output.glob("*.safetensors")) == []


@pytest.mark.parametrize("base", ["fp16", "bf16"])
def test_an_adapter_that_diverges_is_no_success(demo_project, base):
    events = demo_project.train(train__learning_rate=1, train__steps=20, precision__base=base, status=1)
    assert "has diverged" in events[-1]["error"] and events_of("rescue", events) == []
    assert not (demo_project.output / "test.safetensors").exists()
