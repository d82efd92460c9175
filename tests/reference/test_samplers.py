import numpy as np
import pytest
import torch
from diffusers import DPMSolverMultistepScheduler, EulerAncestralDiscreteScheduler, EulerDiscreteScheduler
from PIL import Image

from tests.reference import peer
from tests.support.compare import DTYPES, assert_close
from tests.support.programs import halftune, probe
from tests.support.tiny_models import FAMILIES

SCHEDULERS = {
    "euler": (EulerDiscreteScheduler, {}),
    "euler_a": (EulerAncestralDiscreteScheduler, {}),
    "dpmpp_2m_karras": (DPMSolverMultistepScheduler, {"use_karras_sigmas": True}),
}
REQUEST = {
    "prompt": "a red fox",
    "negative": "blurry",
    "width": 64,
    "height": 48,
    "steps": 6,
    "guidance": 4,
    "seed": 7,
}


def reference_sample(model, pipeline, sampler, output_type="latent", prompt=REQUEST["prompt"], **options):
    kind, scheduler_options = SCHEDULERS[sampler]
    pipeline.scheduler = model.scheduler(kind, **scheduler_options)
    return pipeline(
        prompt,
        negative_prompt=REQUEST["negative"],
        width=REQUEST["width"],
        height=REQUEST["height"],
        num_inference_steps=REQUEST["steps"],
        guidance_scale=REQUEST["guidance"],
        generator=torch.Generator().manual_seed(REQUEST["seed"]),
        output_type=output_type,
        **options,
    ).images


@pytest.mark.parametrize("sampler", SCHEDULERS)
@pytest.mark.parametrize("kind", [*FAMILIES, "sdxl-ztsnr"])
def test_sampler_in_both_layouts(tiny, kind, sampler):
    model = tiny(kind)
    expected = {"latents": reference_sample(model, model.pipeline(), sampler)}
    for path in (model.file, model.folder):
        assert_close(probe("sample", model=path, sampler=sampler, **REQUEST), expected)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("sampler", SCHEDULERS)
@pytest.mark.parametrize("family", FAMILIES)
def test_sampler_in_half_precision(tiny, monkeypatch, family, sampler, precision):
    model = tiny(family)
    # Half-precision draws differ from fp32 ones, and both sides must have the same noise.
    randn = torch.randn
    monkeypatch.setattr(torch, "randn", lambda *shape, dtype=None, **rest: randn(*shape, **rest).to(dtype))
    exact = {"latents": reference_sample(model, model.pipeline(), sampler)}
    half = {"latents": reference_sample(model, model.pipeline().to(DTYPES[precision]), sampler)}
    assert_close(
        probe("sample", model=model.file, sampler=sampler, precision=precision, **REQUEST), exact, half
    )


def test_sample_command_draws_the_same_image_at_half_strength(tiny, tmp_path):
    model = tiny("sdxl")
    pipeline = model.pipeline()
    adapter = peer.add_lora(pipeline, tmp_path)
    expected = reference_sample(model, pipeline, "euler", "pil", cross_attention_kwargs={"scale": 0.5})[0]
    flags = [word for name, value in REQUEST.items() for word in (f"--{name}", value)]
    flags += ["--adapter", adapter, "--strength", 0.5, "--sampler", "euler", "--precision", "fp32"]
    halftune("sample", "--model", model.file, "--out", tmp_path / "fox.png", *flags)
    difference = np.asarray(Image.open(tmp_path / "fox.png"), int) - np.asarray(expected, int)
    assert np.abs(difference).max() <= 1
