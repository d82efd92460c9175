import random

import pytest
import torch
from diffusers import UNet2DConditionModel
from transformers import CLIPTokenizer

from tests.reference import peer
from tests.support.compare import DTYPES, assert_close, assert_identical
from tests.support.programs import probe, shared_data
from tests.support.tiny_models import FAMILIES, copy_of, make_vae

LOSS_SCALE = 4096
# One draw's rounding error is largely luck: on one, the reference misses the bound against itself.
HALF_PRECISION_DRAWS = 5


def stacked(draws):
    return {name: torch.stack([draw[name] for draw in draws]) for name in draws[0]}


def test_token_ids_are_equal():
    tokenizer = CLIPTokenizer.from_pretrained(shared_data("clip_tokenizer"))
    texts = [
        "",
        "wow! cat",
        "It's  CAFÉ\ttime,\nwe'll see",
        "柴犬の写真 🐕‍🦺",
        "ΟΔΟΣ İstanbul ß",
        "(best:1.25) a_b ٣٤",
        "e\u0301",
    ]
    alphabet = "abcdefghij  ,.'!-_09AZéñ犬の😀’"
    chance = random.Random(0)
    texts += ["".join(chance.choices(alphabet, k=chance.randint(1, 120))) for _ in range(300)]
    ours = probe("tokens", texts=texts)
    assert [ours[str(index)].tolist() for index in range(len(texts))] == tokenizer(
        texts, add_special_tokens=False
    ).input_ids


@pytest.mark.parametrize("family", FAMILIES)
def test_outputs_and_lora_gradients_in_both_layouts(tiny, tmp_path, family, subtests):
    model, theirs = tiny(family), {precision: [] for precision in DTYPES}
    for seed in range(HALF_PRECISION_DRAWS):
        adapted, inputs = model.pipeline(), peer.example_inputs(seed=seed)
        peer.add_lora(adapted, tmp_path / str(seed), seed)
        for precision, dtype in DTYPES.items():
            pipeline = copy_of(adapted)
            peer.to_mixed_precision(pipeline, dtype)
            pipeline.vae.to(dtype)
            theirs[precision].append(peer.forward_and_backward(pipeline, inputs, peer.PROMPTS, LOSS_SCALE))

    def ours(path, precision, seed):
        request = {"precision": precision, "prompts": peer.PROMPTS, "loss_scale": LOSS_SCALE}
        return probe(
            "forward", peer.example_inputs(seed=seed), model=path, adapter=tmp_path / str(seed), **request
        )

    for precision in DTYPES:
        with subtests.test(precision):
            draws = 1 if precision == "fp32" else HALF_PRECISION_DRAWS
            from_file = [ours(model.file, precision, seed) for seed in range(draws)]
            half = None if precision == "fp32" else stacked(theirs[precision])
            assert_close(stacked(from_file), stacked(theirs["fp32"][:draws]), half)
            assert_identical(ours(model.folder, precision, 0), from_file[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_recomputed_gradients_of_a_200_token_caption(tiny, tmp_path, family):
    prompts, inputs = ["red fox " * 99 + "at dawn"], peer.example_inputs(batch=1)
    pipeline = tiny(family).pipeline()
    adapter = peer.add_lora(pipeline, tmp_path)
    ours = probe(
        "forward",
        inputs,
        model=tiny(family).file,
        adapter=adapter,
        prompts=prompts,
        loss_scale=1,
        recompute=True,
    )
    assert ours["context"].shape[1] == 3 * 77
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, prompts, loss_scale=1))


@pytest.mark.parametrize("family", FAMILIES)
def test_text_states_are_those_of_the_pipeline_itself(tiny, family):
    with torch.no_grad():
        encoded = (
            tiny(family)
            .pipeline()
            .encode_prompt(
                peer.PROMPTS, device="cpu", num_images_per_prompt=1, do_classifier_free_guidance=False
            )
        )
    expected = {"context": encoded[0], "pooled": encoded[2]} if family == "sdxl" else {"context": encoded[0]}
    ours = probe("forward", peer.example_inputs(), model=tiny(family).file, prompts=peer.PROMPTS)
    assert_close({name: ours[name] for name in expected}, expected)


def test_sharded_fp16_variant(tiny, tmp_path):
    pipeline, inputs = tiny("sdxl").pipeline(), peer.example_inputs()
    pipeline.to(torch.float16).save_pretrained(tmp_path, variant="fp16", max_shard_size="400KB")
    assert len(list(tmp_path.glob("unet/*fp16*.safetensors"))) > 1
    assert len(list(tmp_path.glob("text_encoder/*fp16*.safetensors"))) > 1
    expected = peer.forward_and_backward(pipeline.to(torch.float32), inputs, peer.PROMPTS)
    assert_close(probe("forward", inputs, model=tmp_path, prompts=peer.PROMPTS), expected)


@pytest.mark.parametrize("name", ["", "diffusion_pytorch_model.safetensors"])
def test_separate_vae_as_a_folder_or_a_file(tiny, tmp_path, name):
    pipeline, inputs = tiny("sd1").pipeline(), peer.example_inputs()
    pipeline.vae = make_vae("sd1")
    pipeline.vae.save_pretrained(tmp_path)
    ours = probe("forward", inputs, model=tiny("sd1").file, vae=tmp_path / name, prompts=peer.PROMPTS)
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS))


def test_distilled_unet_with_no_middle_block(tiny, tmp_path):
    pipeline, inputs = tiny("sd1").pipeline(), peer.example_inputs()
    pipeline.unet = UNet2DConditionModel.from_config(
        pipeline.unet.config, mid_block_type=None, layers_per_block=1
    )
    pipeline.save_pretrained(tmp_path)
    expected = peer.forward_and_backward(pipeline, inputs, peer.PROMPTS)
    assert_close(probe("forward", inputs, model=tmp_path, prompts=peer.PROMPTS), expected)
