"""The hidden states of text encoders and the ids of the installed tokenizers, against transformers."""

import functools
import gzip
import json
import shutil
import subprocess
import sys

import gguf
import pytest
import torch
from safetensors.torch import save_file

from tests.reference.test_tokenizers import AWKWARD, ask, random_texts
from tests.support.compare import DTYPES, assert_close, assert_identical
from tests.support.programs import BIN, probe, shared_data
from tests.support.quantised_files import quantised, write_gguf
from tests.support.random_files import write_checkpoint
from tests.support.tiny_text_encoders import (
    QWEN_TOKENIZER,
    T5_TOKENIZER,
    THETA,
    VISION_THETA,
    qwen_tokenizer,
    require_t5,
    save_text_encoder_file,
    t5_tokenizer,
    text_encoder_tensors,
    tiny_text_encoder,
)

PAD = 151643
TEXTS = [[151644, 872, 198], [7], list(range(900, 151000, 2000))]
shared_encoder = functools.cache(lambda vision: tiny_text_encoder(32, 4, vision))


def their_states(model, taps, pad_to=0):
    states = {}
    for index, text in enumerate(TEXTS):
        pads = max(pad_to - len(text), 0)
        ids, mask = torch.tensor([text + [PAD] * pads]), torch.tensor([[1] * len(text) + [0] * pads])
        hidden = model.model(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
        states[str(index)] = torch.stack([hidden[tap][0] for tap in taps], 1)
    return states


def our_states(path, taps, theta=THETA, texts=TEXTS, **request):
    return probe("encoder", None, "llama-probe", model=path, taps=taps, theta=theta, texts=texts, **request)


@pytest.mark.parametrize("vision", [False, True])
def test_states_from_a_folder_and_from_one_file(tmp_path, vision):
    model = shared_encoder(vision)
    model.save_pretrained(tmp_path / "whole", max_shard_size="1MB")
    model.model.save_pretrained(tmp_path / "headless")
    file = save_text_encoder_file(model, tmp_path / "encoder.safetensors")
    expected = their_states(model, [0, 1, 3, 4])
    for path, theta in {"whole": 5, "headless": 5, file: VISION_THETA if vision else THETA}.items():
        assert_close(our_states(tmp_path / path, [0, 1, 3, 4], theta, final_norm=True), expected)
    assert_close(our_states(tmp_path / "whole", [3], blocks=-2), their_states(model, [3]))


def test_pads_keep_their_states_and_texts_ignore_their_companions(tmp_path):
    model = shared_encoder(False)
    file = save_text_encoder_file(model, tmp_path / "encoder.safetensors")
    together = our_states(file, [1, 3], pad=PAD, pad_to=20)
    assert_close(together, their_states(model, [1, 3], 20))
    assert_identical(our_states(file, [1, 3], texts=TEXTS[2:], pad=PAD, pad_to=20), {"0": together["2"]})


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_errs_at_most_twice_as_much_as_theirs(tmp_path, precision):
    model = tiny_text_encoder(32, 4)
    file = save_text_encoder_file(model, tmp_path / "encoder.safetensors")
    exact = their_states(model, [1, 3], 20)
    ours = our_states(file, [1, 3], pad=PAD, pad_to=20, precision=precision)
    assert ours["0"].dtype == (torch.bfloat16 if precision == "bf16" else torch.float32)
    assert_close(ours, exact, their_states(model.to(DTYPES[precision]), [1, 3], 20))


def test_fp16_gives_states_beyond_its_range(tmp_path):
    model = tiny_text_encoder(32, 4)
    for layer in (model.model.layers[1].mlp.gate_proj, model.model.layers[1].mlp.up_proj):
        layer.weight *= 1000
    file = save_text_encoder_file(model, tmp_path / "encoder.safetensors")
    exact = their_states(model, [2, 3])
    assert exact["2"].abs().max() > 1e6
    ours = our_states(file, [2, 3], precision="fp16")
    assert_close(ours, exact, their_states(model.bfloat16(), [2, 3]))


def test_scaled_fp8_under_a_long_prefix(tmp_path):
    model, prefix = tiny_text_encoder(32, 2), "text_encoders.qwen3_4b.transformer."
    stored = {prefix + "scaled_fp8": torch.zeros(0, dtype=torch.float8_e4m3fn)}
    for name, tensor in text_encoder_tensors(model).items():
        stored[prefix + name] = tensor
        if tensor.dim() == 2:
            scale = tensor.abs().max() / 448
            stored[prefix + name] = (tensor / scale).to(torch.float8_e4m3fn)
            stored[prefix + name.removesuffix("weight") + "scale_weight"] = scale
            tensor.copy_(stored[prefix + name].float() * scale)
    save_file(stored, tmp_path / "fp8.safetensors")
    assert_close(our_states(tmp_path / "fp8.safetensors", [2], final_norm=True), their_states(model, [2]))


def test_int8_convrot(tmp_path):
    model = tiny_text_encoder(32, 2)
    tensors = text_encoder_tensors(model)
    stored, meant = quantised(tensors, "convrot")
    save_file(tensors | stored, tmp_path / "int8.safetensors")
    model.load_state_dict(meant, strict=False)
    assert_close(our_states(tmp_path / "int8.safetensors", [2], final_norm=True), their_states(model, [2]))


def test_gguf_under_llama_cpps_names_states_its_theta(tmp_path):
    model, names = tiny_text_encoder(32, 2), gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 2)
    tensors = {names.get_name(name, [".weight"]): one for name, one in text_encoder_tensors(model).items()}

    def type_of(name):
        return "F32" if "norm" in name else "Q8_0" if "embd" in name else "Q4_0"

    meant = write_gguf(tmp_path / "encoder.gguf", tensors, type_of, architecture="qwen3", theta=THETA)
    for name, tensor in tensors.items():
        tensor.copy_(meant[name])
    assert_close(our_states(tmp_path / "encoder.gguf", [2], 5, final_norm=True), their_states(model, [2]))


@pytest.mark.full
@pytest.mark.parametrize("name", ["qwen3-0.6b", "qwen3-vl-8b"])
def test_a_real_encoder_runs_in_the_memory_of_one_block(tmp_path, name):
    lines = gzip.decompress(shared_data(f"flow/tensors/{name}.txt.gz").read_bytes()).decode().splitlines()
    shapes = {line.split("\t")[0]: json.loads(line.split("\t")[1]) for line in lines}
    file = write_checkpoint(tmp_path / "encoder.safetensors", shapes, hollow=True)
    request = {"question": "encoder", "model": str(file), "theta": THETA, "precision": "fp16"}
    (tmp_path / "request").write_text(json.dumps(request | {"taps": [27], "texts": TEXTS[:2]}))
    save_file({}, tmp_path / "inputs")
    # A child's peak starts at its parent's, so a small process starts the probe.
    script = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", script, BIN / "llama-probe", "request", "inputs", "outputs"]
    peak_kib = int(subprocess.check_output(command, cwd=tmp_path))
    print(f"{peak_kib / 2**20:.2f} GiB")
    assert peak_kib < 1.5 * 2**20


def test_another_architecture_or_too_few_blocks_is_refused(tmp_path):
    file = save_text_encoder_file(shared_encoder(False), tmp_path / "encoder.safetensors")
    with pytest.raises(AssertionError, match=r"encoder\.safetensors: has 4 blocks, and the model needs 27"):
        our_states(file, [27], blocks=27)
    gemma = {"model.layers.0.pre_feedforward_layernorm.weight": torch.ones(32)}
    save_file(text_encoder_tensors(shared_encoder(False)) | gemma, file)
    with pytest.raises(AssertionError, match=r"encoder\.safetensors: is not a Qwen3"):
        our_states(file, [1])


def our_ids(folder, texts):
    return [encoding["ids"] for encoding in ask(folder, encode=texts)["encode"]]


@pytest.mark.parametrize("kind", ["qwen", "t5"])
def test_the_installed_tokenizers_give_transformers_ids(tmp_path, kind):
    folder, theirs = (QWEN_TOKENIZER, qwen_tokenizer()) if kind == "qwen" else (T5_TOKENIZER, t5_tokenizer())
    texts = AWKWARD + random_texts(sorted(theirs.get_added_vocab()), 1000)
    theirs.save_pretrained(tmp_path)
    expected = theirs(texts, add_special_tokens=False).input_ids
    for ours in (our_ids(folder, texts), our_ids(tmp_path, texts)):
        assert [
            ascii(text) for text, one, other in zip(texts, ours, expected, strict=True) if one != other
        ] == []


def test_a_tokenizer_of_two_lists(tmp_path):
    theirs = qwen_tokenizer()
    theirs.backend_tokenizer.model.save(str(tmp_path))
    (tmp_path / "added_tokens.json").write_text(json.dumps(theirs.get_added_vocab()))
    shutil.copy(QWEN_TOKENIZER / "tokenizer_config.json", tmp_path)
    texts = [*AWKWARD, "<|im_start|>user\n<think>"]
    assert our_ids(tmp_path, texts) == theirs(texts).input_ids


def test_the_installed_tokenizers_are_those_of_the_real_models():
    real = shared_data("flow/tokenizers")
    known = json.loads((real / "prompts.json").read_text())
    merges = gzip.decompress((real / "qwen-merges.txt.gz").read_bytes()).decode().strip().split("\n")
    assert json.loads((QWEN_TOKENIZER / "tokenizer.json").read_text())["model"]["merges"] == merges[-151387:]
    assert qwen_tokenizer().get_added_vocab() == known["qwen_added_tokens"]
    for family in (known["families"][name] for name in ("krea2", "flux2-klein", "anima")):
        texts = [family["template"].format(prompt) for prompt in known["prompts"]]
        assert our_ids(QWEN_TOKENIZER, texts) == family["qwen_ids"]
    require_t5()
    assert [[*ids, 1] for ids in our_ids(T5_TOKENIZER, known["prompts"])] == family["t5_ids"]
