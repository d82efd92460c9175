"""Runs on an int8, fp8 or NF4 base, as a user meets them."""

import math

import pytest
import torch
from safetensors.torch import load_file

from tests.cli.test_rescue import LOUD, loud_project, overflow_the_stream
from tests.support.compare import assert_identical
from tests.support.programs import events_of, halftune, refusal, warnings_of


def frozen_bytes(states):
    return {(state["module"], state["storage"]): state["bytes"] for state in states if not state["trainable"]}


def storages(events, module):
    return {
        storage for name, storage in frozen_bytes(events_of("blocks", events)[-1]["blocks"]) if name == module
    }


@pytest.mark.parametrize("base", ["int8", "fp8", "nf4"])
def test_events_and_check_show_what_is_stored(text_project, base):
    settings = {"precision__base": base, "precision__compute": "bf16", "train__steps": 1}
    text_project.file.write_text(
        'precision.overrides."model.layers.1" = "fp32"\n' + text_project.file.read_text()
    )
    report = text_project.check(**settings)
    assert {rule["module"]: rule["storage"] for rule in report["precision"]} == {
        "model": base,
        "model.layers.1": "fp32",
    }
    assert "precision.compute" not in " ".join(report["warnings"])

    weights = load_file(text_project.model / "model.safetensors")
    own = [weight for name, weight in weights.items() if ".layers.1." not in name]
    matrices = [weight for name, weight in weights.items() if "_proj" in name and ".layers.1." not in name]
    count = sum(weight.numel() for weight in matrices)
    assert frozen_bytes(events_of("started", text_project.train(**settings))[0]["modules"]) == {
        ("model", base): count * 9 // 16 if base == "nf4" else count + 4 * sum(map(len, matrices)),
        ("model", "bf16"): 2 * (sum(weight.numel() for weight in own) - count),
        ("model.layers.1", "fp32"): sum(
            weight.nbytes for name, weight in weights.items() if ".layers.1." in name
        ),
    }


def test_a_resume_equals_a_straight_run_and_sample_equals_its_preview(text_project):
    settings = {"precision__base": "nf4", "train__steps": 4, "preview__every": 4, "preview__max_tokens": 20}
    text_project.train(output__name="straight", **settings)
    text_project.train("--stop-after", 2, **settings)
    preview = events_of("preview", text_project.train("--resume", **settings))[-1]
    assert_identical(text_project.exported(), text_project.exported("straight"))

    flags = ["--model", text_project.model, "--adapter", text_project.output / "test"]
    flags += ["--prompt", preview["prompt"], "--max-tokens", 20, "--precision"]
    written = {base: halftune("sample", *flags, base).stdout.split() for base in ("nf4", "fp16")}
    assert written["nf4"] == preview["text"].split() != written["fp16"]


def test_a_resume_follows_a_change_of_arithmetic(text_project):
    text_project.train("--stop-after", 1, precision__base="int8")
    events = text_project.train(
        "--resume", "--stop-after", 2, precision__base="int8", precision__compute="fp32"
    )
    assert storages(events, "model.layers.0") == {"int8", "fp32"}


def test_a_rescue_leaves_the_block_quantised_and_so_does_a_resume(tiny, tmp_path):
    project = loud_project(tiny, tmp_path, overflow_the_stream, precision__base="nf4", train__steps=6)
    events = project.train("--stop-after", 5)
    assert [rescue["module"] for rescue in events_of("rescue", events)] == [LOUD]
    for run in (events, project.train("--resume")):
        assert storages(run, LOUD) == {"nf4", "fp32"}
        assert storages(run, "unet.down_blocks.0") == {"nf4", "fp16"}
        assert storages(run, "unet.conv_in") == storages(run, "unet.conv_out") == {"fp16"}


@pytest.mark.parametrize("base", ["int8", "fp8", "nf4"])
def test_quantising_does_not_hide_a_damaged_weight(tiny, tmp_path, base):
    def damage(pipeline):
        pipeline.unet.mid_block.resnets[0].conv1.weight[3, 2, 1, 0] = math.nan

    events = loud_project(tiny, tmp_path, damage, precision__base=base).train(status=1)
    assert "unet.mid_block.resnets.0.conv1.weight holds NaN" in events[-1]["error"]


def test_a_new_controlnet_starts_from_the_unquantised_unet(tiny, project):
    project.train("--stop-after", 1, task="controlnet", precision__base="nf4", train__weight_decay=0)
    # The exits start at zero, so the first step moves nothing before them.
    name = "mid_block.resnets.0.conv1.weight"
    assert torch.equal(
        project.stored(1)[f"controlnet.{name}"], tiny("sd1").pipeline().unet.get_parameter(name)
    )


def test_what_makes_no_sense_is_refused_or_warned_of(project):
    message = refusal(*project.arguments("train", task="full", precision__base="nf4"))
    assert "precision.base: nf4 is for a frozen model" in message
    warnings = project.check(precision__compute="bf16")["warnings"]
    assert "precision.compute has no effect without an int8, fp8 or nf4 precision.base." in warnings


@pytest.mark.parametrize("base", ["int8", "fp8"])
def test_eight_bit_products_compute_nearly_the_same_on_both_devices_and_resume(text_project, gpu, base):
    def losses(name, *flags, **settings):
        events = text_project.train(
            *flags, output__name=name, precision__base=base, train__steps=3, **settings
        )
        assert ("saves time only on a GPU" in warnings_of(events)) == name.startswith("cpu")
        return [step["loss"] for step in events_of("step", events)]

    eight = {"precision__matmul": "8bit"}
    gpu.unplug()
    half, on_cpu = losses("half"), losses("cpu", **eight)
    assert on_cpu != half and on_cpu == pytest.approx(half, rel=0.01)
    assert losses("cpu-2", "--stop-after", 1, **eight) + losses("cpu-2", "--resume", **eight) == on_cpu
    gpu.plug_in()
    assert losses("gpu", **eight) == pytest.approx(on_cpu, rel=0.01)


def test_eight_bit_products_are_refused_where_there_would_be_none(text_project):
    for cause, settings in {
        "needs an eight-bit base": {"precision__base": "nf4"},
        "cannot serve a LoHa": {"adapter__kind": "loha"},
        "leaves nothing quantised": {"precision__overrides__model": "fp32"},
    }.items():
        settings = {"precision__base": "int8", "precision__matmul": "8bit"} | settings
        assert cause in refusal(*text_project.arguments("train", **settings))
