"""Faults in numerics that other trainers' users have met."""

import math

import torch
from safetensors.torch import load_file

from tests.support.compare import assert_close
from tests.support.programs import Project, events_of, halftune, metadata_of


def test_v_prediction_with_zero_terminal_snr_and_min_snr_has_a_finite_loss_at_timestep_999(tiny, tmp_path):
    project = Project(tmp_path, tiny("sdxl-ztsnr").file, train__min_snr_gamma=5, train__min_timestep=998)
    for loss in ("mse", "huber"):
        steps = events_of("step", project.train(train__loss=loss, output__name=loss))
        assert 999 in {example["timestep"] for step in steps for example in step["examples"]}
        assert all(math.isfinite(step["loss"]) and not step["skipped"] for step in steps)


def test_empty_v_pred_and_ztsnr_tensors_are_detected_used_and_shown(tiny, tmp_path):
    project = Project(tmp_path, tiny("sdxl-ztsnr").file, train__steps=1, train__min_timestep=900)
    assert (
        "v prediction (from its v_pred marker), zero terminal SNR" in halftune("check", project.file).stdout
    )
    choices = {
        "detected": {},
        "told": {"model__prediction": "v", "model__zero_terminal_snr": "on"},
        "plain": {"model__zero_terminal_snr": "off"},
        "epsilon": {"model__prediction": "epsilon", "model__zero_terminal_snr": "off"},
    }
    losses = {
        name: events_of("step", project.train(output__name=name, **own))[0]["loss"]
        for name, own in choices.items()
    }
    assert losses["detected"] == losses["told"] and len(set(losses.values())) == 3
    metadata = metadata_of(project.output / "detected.safetensors")
    assert metadata["ss_v_parameterization"] == metadata["ss_zero_terminal_snr"] == "True"


def test_the_text_encoder_gets_the_same_gradients_with_recompute_on_and_off(project):
    def gradients(recompute):
        """Adam's mean after two updates holds them."""
        project.train(
            adapter__text_encoder=True,
            precision__base="fp32",
            train__steps=2,
            train__recompute=recompute,
            output__name=recompute,
        )
        stored = load_file(project.checkpoint(2, recompute))
        return {name: stored[name] for name in stored if "text_encoder" in name and name.endswith(".mean")}

    recomputed = gradients("on")
    assert recomputed and all(torch.any(tensor) for tensor in recomputed.values())
    assert_close(recomputed, gradients("off"))
