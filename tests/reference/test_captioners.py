"""Captioners against transformers and timm. Each side gets the pixels that Halftune loads."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from tests.support.compare import DTYPES, assert_close
from tests.support.programs import probe, shared_data
from tests.support.tiny_captioners import TAGS, VISION_PATH, draw_image

INSTRUCTION = "What is in the image?"
# Some are scaled down, some up, and one is only rounded.
SIZES = [(900, 500), (40, 90), (300, 333), (64, 64)]


def ask(model, images, **request):
    answer = probe(
        "", program="caption-probe", model=model, images=images, instruction=INSTRUCTION, **request
    )
    return [
        {index: answer[f"{kind}.{index}"] for index in range(len(images))}
        for kind in ("pixels", "logits", "caption")
    ]


def drawn_images(folder):
    return [draw_image(folder / f"{seed}.png", *size, seed) for seed, size in enumerate(SIZES)]


def logits_along(model, inputs, own):
    """Those of the reference, while it writes the tokens that our logits choose."""
    tokens, length = own.argmax(1).tolist(), inputs["input_ids"].shape[1]
    result = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=len(tokens),
        eos_token_id=None,
        prefix_allowed_tokens_fn=lambda _, ids: [tokens[len(ids) - length]],
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.cat(result.logits)


def assert_agrees(folder, images, inputs_of, precision="fp32"):
    pixels, logits, _ = ask(folder, images, precision=precision)

    def reference(dtype):
        model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
        inputs = {index: inputs_of(Image.fromarray(own.numpy())).to(dtype) for index, own in pixels.items()}
        return {index: logits_along(model, inputs[index], own) for index, own in logits.items()}

    assert_close(
        logits, reference(torch.float32), None if precision == "fp32" else reference(DTYPES[precision])
    )
    return pixels


def assert_scaled_alike(own, expected):
    """The two libraries' filters differ a little."""
    assert own.shape == expected.shape
    assert np.abs(np.asarray(own, float) - np.asarray(expected, float)).mean() < 1.5


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("on_gpu", [False, True])
def test_qwen3_vl_agrees_with_transformers(tiny_captioner, tmp_path, request, precision, on_gpu):
    if on_gpu:
        request.getfixturevalue("gpu")
    folder, images = tiny_captioner("qwen3_vl"), drawn_images(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    processor = transformers.Qwen2VLImageProcessorPil(
        patch_size=16,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
        size={"shortest_edge": 256**2, "longest_edge": 512**2},
    )

    def inputs_of(image):
        inputs = processor(image, do_resize=False, return_tensors="pt")
        pads = "<|image_pad|>" * (inputs.image_grid_thw.prod() // 4)
        turn = f"<|im_start|>user\n<|vision_start|>{pads}<|vision_end|>{INSTRUCTION}<|im_end|>\n"
        inputs["input_ids"] = tokenizer(turn + "<|im_start|>assistant\n", return_tensors="pt").input_ids
        inputs["mm_token_type_ids"] = (
            inputs.input_ids == tokenizer.convert_tokens_to_ids("<|image_pad|>")
        ).int()
        return inputs

    for path, own in zip(images, assert_agrees(folder, images, inputs_of, precision).values(), strict=True):
        _, rows, columns = processor(Image.open(path)).image_grid_thw[0]
        assert_scaled_alike(own, np.asarray(Image.open(path).resize((16 * columns, 16 * rows))))


def smolvlm_inputs(processor, side):
    def inputs_of(image):
        content = [{"type": "image"}, {"type": "text", "text": INSTRUCTION}]
        text = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        options = {"do_image_splitting": False, "size": {"longest_edge": side}}
        return processor(text=text, images=[image], return_tensors="pt", **options)

    return inputs_of


@pytest.mark.parametrize("precision", ["fp32", pytest.param("bf16", marks=pytest.mark.full)])
def test_smolvlm_agrees_with_transformers_on_its_real_weights(smolvlm, precision):
    photos = [shared_data(f"images/dreambooth/{subject}/00.jpg") for subject in ("dog", "teapot")]
    processor = transformers.AutoProcessor.from_pretrained(smolvlm)
    pixels = assert_agrees(smolvlm, photos, smolvlm_inputs(processor, 512), precision)
    for path, own in zip(photos, pixels.values(), strict=True):
        theirs = processor.image_processor([Image.open(path)], do_image_splitting=False).pixel_values[0][0]
        assert_scaled_alike(own, (theirs.transpose(1, 2, 0) + 1) * 127.5)


def test_smolvlm2_agrees_with_transformers_with_more_images_than_a_batch(tiny_captioner, tmp_path):
    folder = tiny_captioner("smolvlm2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    image = f"<fake_token_around_image><global-img>{'<image>' * 4}<fake_token_around_image>"
    text = f"<|im_start|>User:{image}{INSTRUCTION}<end_of_utterance>\nAssistant:"
    images = [draw_image(tmp_path / f"{seed}.png", seed=seed) for seed in range(19)]
    pixels, logits, _ = ask(folder, images, max_tokens=18)
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    ids = tokenizer(text, return_tensors="pt").input_ids
    expected = {}
    for index, own in logits.items():
        values = pixels[index].permute(2, 0, 1)[None, None] / 127.5 - 1
        whole = torch.cat([ids, own.argmax(1)[None, :-1]], 1)
        expected[index] = model(input_ids=whole, pixel_values=values).logits[0, -len(own) :].detach()
    assert_close(logits, expected)


@pytest.mark.parametrize("on_gpu", [False, True])
def test_the_tagger_agrees_with_timm(tiny_captioner, tmp_path, request, on_gpu):
    environment = os.environ | {"PYTHONPATH": VISION_PATH}
    if on_gpu:
        request.getfixturevalue("gpu")
    folder, images = tiny_captioner("tagger"), drawn_images(tmp_path)
    pixels, logits, captions = ask(folder, images)
    files = [tmp_path / "pixels", tmp_path / "logits"]
    save_file({str(index): own for index, own in pixels.items()}, files[0])
    peer = [sys.executable, "-m", "tests.reference.tagger_peer", folder, *files]
    subprocess.run(peer, env=environment, check=True)
    expected = {int(index): theirs for index, theirs in load_file(files[1]).items()}
    assert_close(logits, expected)

    for index, path in enumerate(images):
        chances = expected[index][0].sigmoid().tolist()
        likely = [
            name if len(name) <= 3 else name.replace("_", " ")
            for chance, (name, category) in sorted(zip(chances, TAGS, strict=True), key=lambda pair: -pair[0])
            if chance >= {0: 0.35, 4: 0.85, 9: 2}[category]
        ]
        assert bytes(captions[index].tolist()).decode().split(", ") == likely
        assert 5 < len(likely) < len(TAGS) - 20 and "^_^" in likely

        image = Image.open(path)
        square = Image.new("RGB", (max(image.size),) * 2, "white")
        square.paste(image, ((square.width - image.width) // 2, (square.height - image.height) // 2))
        # Its margins are rounded to whole pixels after the scaling, and not before.
        assert np.abs(pixels[index].numpy() - np.asarray(square.resize((64, 64)), float)).mean() < 3
