"""The flow-matching families against diffusers' own pipelines."""

import copy
import gzip

import numpy as np
import pytest
import torch
from peft import LoraConfig
from peft.utils import get_peft_model_state_dict
from PIL import Image
from safetensors.torch import save_file
from transformers import Qwen2Tokenizer

from tests.support.compare import DTYPES, assert_close, assert_identical
from tests.support.flow_kinds import BASE_KINDS, DISTILLED_KINDS, TURBO_SIGMAS
from tests.support.programs import halftune, probe, shared_data
from tests.support.tiny_flow_models import native_name
from tests.support.tiny_text_encoders import CHAT_TEMPLATE, qwen_tokenizer
from tests.support.tiny_vaes import decode, encode

# They have as many tokens, and so share a batch.
PROMPTS = ["It's a café — 猫", "It's a ballet — 猫"]
LOSS_SCALE = 1024
every_kind = pytest.mark.parametrize("kind", BASE_KINDS)


def example_inputs(model, count=2, seed=0):
    """Of an odd number of rows, and of tokens that fill no multiple of 32."""
    torch.manual_seed(seed)
    pixels = torch.rand(count, 3, 96, 160) * 2 - 1
    like = model.latents_of(pixels)
    timesteps = torch.tensor([875.0, 125.0])[:count]
    return {
        "pixels": pixels,
        "latents": torch.randn(like.shape),
        "target": torch.randn(like.shape),
        "timesteps": timesteps,
    }


def add_lora(pipeline, path):
    """On every linear layer."""
    transformer = pipeline.transformer
    layers = [name for name, layer in transformer.named_modules() if isinstance(layer, torch.nn.Linear)]
    torch.manual_seed(1)
    transformer.add_adapter(
        LoraConfig(r=4, lora_alpha=4, target_modules=[name for name in layers if "image_cond" not in name])
    )
    for name, parameter in transformer.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(std=0.05)
    save_file(
        {f"transformer.{name}": tensor for name, tensor in get_peft_model_state_dict(transformer).items()},
        path,
    )


def predictions_and_gradients(model, pipeline, prompts, inputs):
    examples = zip(prompts, inputs["latents"], inputs["timesteps"], strict=True)
    prediction = torch.cat(
        [model.predict(pipeline, prompt, noisy[None], time.item()) for prompt, noisy, time in examples]
    )
    (torch.nn.functional.mse_loss(prediction, inputs["target"]) * LOSS_SCALE).backward()
    results = {"prediction": prediction.detach()}
    for name, parameter in pipeline.transformer.named_parameters():
        if parameter.grad is not None:
            own = name.replace("lora_A.default.weight", "down").replace("lora_B.default.weight", "up")
            results[f"transformer.{own}"] = parameter.grad.float() / LOSS_SCALE
    return results


def chosen(results, like):
    return {name: results[name] for name in like}


@every_kind
def test_latents_predictions_and_gradients_in_both_layouts(tiny_flow, kind, tmp_path):
    model, lora = tiny_flow(kind), tmp_path / "lora.safetensors"
    pipeline, inputs = model.pipeline(), example_inputs(model)
    add_lora(pipeline, lora)
    theirs = predictions_and_gradients(model, pipeline, PROMPTS, inputs)
    theirs["mean"], theirs["variance"] = encode(model.vae, inputs["pixels"])
    theirs["decoded"] = decode(model.vae, inputs["latents"])
    request = {"adapter": lora, "prompts": PROMPTS, "loss_scale": LOSS_SCALE}
    ours = probe("forward", inputs, model=model.folder, **request)
    # Only some pipelines' VAEs clamp their pixels.
    for results in (ours, theirs):
        results["decoded"] = results["decoded"].clamp(-1, 1)
    assert ours.keys() - theirs.keys() <= {"text", "kept"}
    assert_close(chosen(ours, theirs), theirs)
    from_files = probe("forward", inputs, model=model.file, recompute=True, **request)
    del theirs["decoded"]
    assert_close(chosen(from_files, theirs), theirs)
    assert_identical(from_files, probe("forward", inputs, model=model.file, **request))


@every_kind
def test_the_gradients_of_a_full_fine_tune(tiny_flow, kind):
    model = tiny_flow(kind)
    pipeline, inputs = model.pipeline(), example_inputs(model)
    pipeline.transformer.requires_grad_()
    theirs = predictions_and_gradients(model, pipeline, PROMPTS, inputs)
    ours = probe("forward", inputs, model=model.folder, tunes=True, prompts=PROMPTS, loss_scale=LOSS_SCALE)
    assert len(theirs) > 20
    assert_close(chosen(ours, theirs), theirs)


@every_kind
@pytest.mark.parametrize(
    "prompt", ["", "\n a fox,  (red:1.2) <|im_end|>", "a very red fox, " * 130], ids=["empty", "odd", "long"]
)
def test_text_states_and_their_prediction(tiny_flow, kind, prompt):
    model = tiny_flow(kind)
    pipeline, inputs = model.pipeline(), example_inputs(model, 1)
    arguments = model.arguments(pipeline, prompt, inputs["latents"], 875)
    states = model.kind.states(arguments).flatten(1)
    theirs = {
        "text": states,
        "prediction": model.kind.velocity(pipeline.transformer(**arguments)[0], inputs["latents"]),
    }
    ours = probe("forward", inputs, model=model.file, prompts=[prompt])
    ours["text"] = ours["text"][0].flatten(1)
    if "kept" in ours:
        ours["text"] = ours["text"][ours["kept"].flatten() > 0]
    if kind == "anima":
        ours["text"] = torch.nn.functional.pad(ours["text"], (0, 0, 0, len(states) - len(ours["text"])))
    assert_close(chosen(ours, theirs), theirs)


def test_a_folder_with_a_small_vocabulary_of_its_own(tiny_flow, tmp_path):
    model = copy.copy(tiny_flow("z_image"))
    letters = {token: index for token, index in qwen_tokenizer().get_vocab().items() if index < 256}
    tokenizer = Qwen2Tokenizer(vocab=letters, merges=[], chat_template=CHAT_TEMPLATE)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    model.text_encoder = copy.deepcopy(model.text_encoder)
    model.text_encoder.resize_token_embeddings(len(tokenizer))
    pipeline, inputs = model.pipeline(), example_inputs(model, 1)
    pipeline.register_modules(tokenizer=tokenizer)
    pipeline.save_pretrained(tmp_path)
    theirs = {"prediction": model.predict(pipeline, PROMPTS[0], inputs["latents"], 875)}
    assert_close(chosen(probe("forward", inputs, model=tmp_path, prompts=PROMPTS[:1]), theirs), theirs)


@every_kind
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_errs_at_most_twice_as_much_as_diffusers(tiny_flow, kind, precision, tmp_path):
    model, lora = copy.copy(tiny_flow(kind)), tmp_path / "lora.safetensors"
    inputs, results = example_inputs(model), []
    for dtype in (torch.float32, DTYPES[precision]):
        model.text_encoder = copy.deepcopy(model.text_encoder).to(dtype)
        pipeline = model.pipeline()
        add_lora(pipeline, lora)
        for network in model.networks:
            for name, parameter in getattr(pipeline, network).named_parameters():
                parameter.data = parameter.data if "lora_" in name else parameter.data.to(dtype)
        results.append(predictions_and_gradients(model, pipeline, PROMPTS, inputs))
    ours = probe(
        "forward",
        inputs,
        model=model.file,
        adapter=lora,
        prompts=PROMPTS,
        loss_scale=LOSS_SCALE,
        precision=precision,
    )

    def joined(all_of):
        gradients = [all_of[name].flatten() for name in results[0] if name != "prediction"]
        return {"prediction": all_of["prediction"], "gradients": torch.cat(gradients)}

    assert_close(joined(ours), *map(joined, results))


@pytest.mark.parametrize("kind", DISTILLED_KINDS)
def test_a_distilled_model_is_sampled_by_its_own_schedule(tiny_flow, kind, tmp_path):
    model = tiny_flow(kind)
    steps = {"klein": 4, "krea2": 8, "qwen_image": len(TURBO_SIGMAS), "flux3": 16}[kind.split("-")[0]]
    request = {"prompt": "a fox", "width": 64, "height": 96, "seed": 3}
    theirs = model.generate(model.pipeline(), steps=steps, guidance=1, **request)
    ours = probe("sample", model=model.folder, sampler="euler", steps=steps, guidance=1, **request)
    assert_close(ours, {"latents": theirs.latents})

    flags = [word for name, value in request.items() for word in (f"--{name}", value)]
    halftune(
        "sample",
        "--model",
        model.file,
        "--variant",
        "distilled",
        *flags,
        "--precision",
        "fp32",
        "--out",
        tmp_path / "a.png",
    )
    assert np.abs(np.asarray(Image.open(tmp_path / "a.png"), int) - np.asarray(theirs.image, int)).max() <= 1


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("klein", "flux2-klein-4b"),
        ("z_image", "z-image"),
        ("krea2", "krea2"),
        ("anima", "anima"),
        ("qwen_image", "qwen-image-2.1"),
        ("flux3", "flux3-klein"),
    ],
)
def test_the_small_files_have_the_real_names(kind, name):
    with gzip.open(shared_data(f"flow/name_maps/{name}.txt.gz"), "rt") as lines:
        rows = [line.split("\t") for line in lines]
    assert [native_name(BASE_KINDS[kind], own) for _, own, _ in rows] == [native for native, _, _ in rows]
