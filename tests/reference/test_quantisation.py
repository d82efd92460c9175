"""Quantised weights against bitsandbytes, and whole models against the libraries given the same weights."""

import pytest
import torch
from bitsandbytes import functional as bnb

from tests.reference import peer
from tests.reference.test_language_models import joined, our_results, random_texts, their_results
from tests.support.compare import DTYPES, assert_close, assert_identical
from tests.support.programs import probe

BLOCKS = (".resnets.", ".transformer_blocks.", "model.layers.")


@pytest.fixture(autouse=True)
def uncompiled():
    """bitsandbytes would compile a kernel for each shape."""
    with torch.compiler.set_stance("force_eager"):
        yield


def their_nf4(weight):
    """Flat, since with AVX-512 bitsandbytes misdecodes rows whose length is no multiple of 64."""
    return bnb.quantize_4bit(weight.flatten(), blocksize=64, quant_type="nf4")


def dequantised(weight, kind):
    if kind == "nf4":
        return bnb.dequantize_4bit(*their_nf4(weight)).view_as(weight)
    if kind == "fp8":
        rows = weight.flatten(1)
        peaks = rows.abs().amax(1, keepdim=True).clamp_min(1e-30)
        return ((rows * (448 / peaks)).to(torch.float8_e4m3fn).float() * (peaks / 448)).view_as(weight)
    return bnb.int8_vectorwise_dequant(*bnb.int8_vectorwise_quant(weight.flatten(1))[:2]).view_as(weight)


def with_dequantised_blocks(model, exact, kind):
    """`exact` is the same model in fp32."""
    for (name, parameter), original in zip(model.named_parameters(), exact.parameters(), strict=True):
        if parameter.dim() > 1 and "lora_" not in name and any(block in name for block in BLOCKS):
            parameter.data = dequantised(original.data, kind).to(parameter.dtype)
    return model


def example_weights(dtype):
    """Several turns of the kernels, a convolution, a last block that is not full, and a row of zeros."""
    draws = torch.Generator().manual_seed(0)
    shapes = {"large": (700, 320), "filters": (24, 16, 3, 3), "ragged": (5, 27), "hollow": (3, 128)}
    weights = {name: (torch.randn(shape, generator=draws) ** 3).to(dtype) for name, shape in shapes.items()}
    weights["hollow"][1] = 0
    return weights


@pytest.mark.parametrize("precision", DTYPES)
def test_nf4_has_the_codes_and_values_of_bitsandbytes(precision):
    weights = example_weights(DTYPES[precision])
    ours = probe("quantise", weights, "llama-probe", kind="nf4")
    for name, weight in weights.items():
        codes, state = their_nf4(weight)
        assert torch.equal(ours[f"{name}.codes"].flatten()[: len(codes)], codes.flatten())
        assert torch.equal(ours[f"{name}.scales"].flatten(), state.absmax)
        assert torch.equal(ours[name], bnb.dequantize_4bit(codes, state).view_as(weight))


def test_int8_has_the_codes_and_values_of_bitsandbytes():
    weights = example_weights(torch.float32)
    ours = probe("quantise", weights, "llama-probe", kind="int8")
    codes = {name: bnb.int8_vectorwise_quant(weight.flatten(1))[0] for name, weight in weights.items()}
    assert_identical({name: ours[f"{name}.codes"].view(torch.int8) for name in weights}, codes)
    expected = {name: dequantised(weight, "int8") for name, weight in weights.items()}
    assert_close({name: ours[name] for name in weights}, expected)


def test_fp8_has_the_values_of_e4m3_with_a_scale_for_each_row():
    weights = example_weights(torch.float32)
    ours = probe("quantise", weights, "llama-probe", kind="fp8")
    expected = {name: dequantised(weight, "fp8") for name, weight in weights.items()}
    assert_close({name: ours[name] for name in weights}, expected)


@pytest.mark.parametrize("kind", ["int8", "fp8", "nf4"])
def test_a_decoders_logits_and_gradients(tiny_text, tmp_path, kind):
    model, texts = tiny_text("qwen2"), random_texts(0)
    theirs = with_dequantised_blocks(model.with_lora(), model.with_lora(), kind)
    theirs.save_pretrained(tmp_path)
    expected = their_results(theirs, texts)
    for recompute in (False, True):
        assert_close(our_results(model, tmp_path, texts, base=kind, recompute=recompute), expected)


def test_fp16_arithmetic_errs_at_most_twice_as_much_as_theirs(tiny_text, tmp_path):
    model, ours, results = tiny_text("smollm"), [], {torch.float32: [], torch.float16: []}
    for seed in range(3):
        texts, plain = random_texts(seed), model.with_lora(seed=seed)
        plain.save_pretrained(tmp_path)
        for dtype, draws in results.items():
            draws.append(
                their_results(with_dequantised_blocks(model.with_lora(dtype, seed), plain, "nf4"), texts)
            )
        ours.append(our_results(model, tmp_path, texts, base="nf4", precision="fp16"))
    assert_close(joined(ours), *map(joined, results.values()))


@pytest.mark.parametrize(("family", "kind", "recompute"), [("sd1", "int8", True), ("sdxl", "nf4", False)])
def test_a_unets_prediction_and_gradients(tiny, tmp_path, family, kind, recompute):
    pipeline, inputs = tiny(family).pipeline(), peer.example_inputs()
    adapter = peer.add_lora(pipeline, tmp_path)
    with_dequantised_blocks(pipeline.unet, pipeline.unet, kind)
    request = {"prompts": peer.PROMPTS, "loss_scale": 1, "base": kind, "recompute": recompute}
    ours = probe("forward", inputs, model=tiny(family).file, adapter=adapter, **request)
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS, loss_scale=1))
