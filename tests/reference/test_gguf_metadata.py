"""What the gguf package finds in the file of a whole model, and what is refused for the sake of llama.cpp."""

import json

import gguf
import pytest
import torch

from tests.support.gguf_exports import merged_gguf, metadata_in
from tests.support.gguf_models import resized, tensors_of, values_of
from tests.support.programs import halftune, refusal
from tests.support.tiny_language_models import CHATML, KINDS, LLAMA3_ROPE, TextProject, edit_json

ARCHITECTURES = {
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "qwen3_5": "qwen35",
    "gemma3": "gemma3",
    "gemma4": "gemma4",
    "gemma4_unified": "gemma4",
    "ministral3": "mistral3",
}
# The tokenizer.ggml.model and tokenizer.ggml.pre that llama.cpp's converter gives the real ones.
TOKENIZERS = {
    "llama3": ("gpt2", "llama-bpe"),
    "smollm": ("gpt2", "gpt-2"),  # but for this: transformers no longer sets its digits apart
    "qwen2": ("gpt2", "qwen2"),
    "qwen3": ("gpt2", "qwen2"),
    "qwen3_5": ("gpt2", "qwen35"),
    "gemma4": ("gemma4", None),
    "gemma4_unified": ("gemma4", None),
    "ministral3": ("gpt2", "tekken"),
}


def merge_of(model, folder):
    model.with_lora().save_pretrained(folder / "adapter")
    return ["merge", "--model", model.folder, "--adapter", folder / "adapter", "--out", folder / "model.gguf"]


def metadata_of_merge(model, folder, *flags):
    result = halftune(*merge_of(model, folder), "--dtype", "fp16", *flags)
    return metadata_in(folder / "model.gguf"), result.stderr


def known_keys(architecture):
    groups = [group for group in vars(gguf.Keys).values() if isinstance(group, type)]
    keys = [
        key
        for group in groups
        for name, key in vars(group).items()
        if name.isupper() and isinstance(key, str)
    ]
    return {key.replace("{arch}", architecture).replace("{id}", "0") for key in keys}


@pytest.mark.parametrize("kind", KINDS)
def test_keys_and_tensors_have_the_names_that_the_gguf_package_gives_them(portable, tmp_path, kind):
    model, architecture = portable(kind), ARCHITECTURES.get(kind, "llama")
    metadata, _ = metadata_of_merge(model, tmp_path)
    assert metadata["general.architecture"] == architecture
    unknown = {key for key in metadata.keys() - known_keys(architecture) if not key.startswith("GGUF.")}
    of_ollama = {f"mistral3.rope.scaling{end}" for end in ("_beta", ".mscale", ".mscale_all_dim")}
    assert unknown <= {"tokenizer.ggml.eos_token_ids", *of_ollama}
    tokenizer = metadata["tokenizer.ggml.model"], metadata.get("tokenizer.ggml.pre")
    assert tokenizer == TOKENIZERS.get(kind, ("llama", "default"))

    merged = model.with_lora().merge_and_unload()
    weights = merged.state_dict()
    if merged.config.tie_word_embeddings:
        del weights["lm_head.weight"]
    (number,) = (number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names, tensors = (
        gguf.get_tensor_name_map(number, len(merged.model.layers)),
        tensors_of(tmp_path / "model.gguf"),
    )
    tensors.pop("rope_freqs.weight", None)
    for name, weight in weights.items():
        spelled = name.replace("dt_bias", "dt_proj.bias").replace("layer_scalar", "layer_scalar.weight")
        values = values_of(tensors.pop(names.get_name(spelled, try_suffixes=(".weight", ".bias"))))
        assert values.shape == (weight.squeeze(1) if weight.dim() == 3 else weight).shape
        if name.endswith("_proj.weight"):
            assert values.norm().item() == pytest.approx(weight.norm().item(), rel=1e-4)
    assert tensors == {}


def test_value_heads_and_norms_are_stored_as_llama_cpp_reads_them(tiny_text, tmp_path):
    model = tiny_text("qwen3_5")
    halftune(*merge_of(model, tmp_path), "--dtype", "fp32")
    block, tensors = model.with_lora().merge_and_unload().model.layers[0], tensors_of(tmp_path / "model.gguf")
    # Each of two key heads serves three value heads.
    heads, net = torch.tensor([0, 3, 1, 4, 2, 5]), block.linear_attn
    rows = (16 * heads[:, None] + torch.arange(16)).flatten()
    channels = torch.cat([torch.arange(64), 64 + rows])
    expected = {
        "attn_norm.weight": block.input_layernorm.weight + 1,
        "ssm_norm.weight": net.norm.weight,
        "ssm_a": -net.A_log.exp()[heads],
        "ssm_dt.bias": net.dt_bias[heads],
        "ssm_alpha.weight": net.in_proj_a.weight[heads],
        "ssm_conv1d.weight": net.conv1d.weight[channels, 0],
        "attn_qkv.weight": net.in_proj_qkv.weight[channels],
        "attn_gate.weight": net.in_proj_z.weight[rows],
        "ssm_out.weight": net.out_proj.weight[:, rows],
    }
    torch.testing.assert_close({name: values_of(tensors[f"blk.0.{name}"]) for name in expected}, expected)


@pytest.mark.parametrize("kind, layers", [("llama3", ""), ("gemma4", "full_attention_")])
def test_rope_factors_give_the_speeds_of_transformers(portable, tmp_path, kind, layers):
    metadata, _ = metadata_of_merge(portable(kind), tmp_path)
    factors = values_of(tensors_of(tmp_path / "model.gguf")["rope_freqs.weight"])
    theta = metadata[metadata["general.architecture"] + ".rope.freq_base"]
    speeds = theta ** (-torch.arange(len(factors)) / len(factors)) / factors
    expected = getattr(portable(kind).load().model.rotary_emb, f"{layers}inv_freq")
    torch.testing.assert_close(speeds, expected, rtol=1e-5, atol=1e-20)


@pytest.mark.parametrize(
    "kind, key, length, lacking",
    [
        ("mistral", "llama.context_length", 24, "sliding window"),
        ("qwen2", "qwen2.context_length", 70, "sliding window"),
        ("biased", "llama.context_length", 80, "dynamic RoPE"),
    ],
)
def test_the_context_ends_where_llama_cpp_would_depart(tiny_text, tmp_path, kind, key, length, lacking):
    metadata, said = metadata_of_merge(tiny_text(kind), tmp_path)
    assert metadata[key] == length
    assert lacking in said and f"{length} tokens" in said


def test_rows_beyond_the_tokenizer_are_unused_tokens(tiny_text, tmp_path):
    model = tiny_text("qwen3")
    metadata, _ = metadata_of_merge(model, tmp_path)
    tokens, types, count = (
        *(metadata[f"tokenizer.ggml.{key}"] for key in ("tokens", "token_type")),
        len(model.tokenizer),
    )
    assert tokens[:count] == model.tokenizer.convert_ids_to_tokens(range(count))
    assert len(set(tokens)) == len(types) == 1000
    assert set(types[count:]) == {gguf.TokenType.UNUSED}
    assert types[tokens.index("<|im_start|>")] == gguf.TokenType.CONTROL
    assert types[tokens.index("<think>")] == gguf.TokenType.USER_DEFINED


def test_a_token_beyond_the_rows_is_left_out(tiny_text, tmp_path):
    """As Gemma 3 1B's for an image is."""
    tokenizer = tiny_text("qwen3").tokenizer
    model = resized(tiny_text("qwen3"), tmp_path / "model", vocab_size=len(tokenizer) - 1)
    metadata, _ = metadata_of_merge(model, tmp_path)
    assert metadata["tokenizer.ggml.tokens"] == tokenizer.convert_ids_to_tokens(range(len(tokenizer) - 1))


def test_a_learned_template_brings_its_end_of_turn(tiny_text, tmp_path):
    model = tiny_text("llama3").copy_to(tmp_path / "model")
    end, turn = model.tokenizer.convert_tokens_to_ids(["<|end_of_text|>", "<|eot_id|>"])
    edit_json(model.folder / "tokenizer_config.json", eos_token="<|end_of_text|>", chat_template=CHATML)
    for name in ("config.json", "generation_config.json"):
        edit_json(model.folder / name, eos_token_id=end)
    project = TextProject(tmp_path, model.folder, model__chat_template="llama3", train__steps=1)
    project.train()
    metadata = metadata_in(merged_gguf(model.folder, project.output / "test", tmp_path / "model.gguf"))
    assert (
        metadata["tokenizer.chat_template"] == (project.output / "test" / "chat_template.jinja").read_text()
    )
    assert [metadata[f"tokenizer.ggml.{name}_token_id"] for name in ("eos", "eot")] == [end, turn]
    assert metadata["tokenizer.ggml.add_bos_token"]


def test_the_file_names_its_base_and_licence_and_no_path(tiny_text, tmp_path):
    model = tiny_text("smollm").copy_to(tmp_path / "private" / "base")
    card = "---\nlicense: other\nlicense_name: 'lamp-1.0'  # ours\ntags:\n- chat\n---\nlicense: none\n"
    (model.folder / "README.md").write_text(card)
    model.with_lora().save_pretrained(tmp_path / "adapter")
    # llama.cpp would take the name for Phi-3's, and fail.
    file = merged_gguf(model.folder, tmp_path / "adapter", tmp_path / "delphi3.gguf")
    metadata = metadata_in(file)
    keys = ("name", "base_model.0.name", "license", "license.name")
    assert [metadata[f"general.{key}"] for key in keys] == ["delphi 3", "base", "other", "lamp-1.0"]
    assert tmp_path.name.encode() not in file.read_bytes()


@pytest.mark.parametrize(
    "kind, changes, named",
    [
        ("qwen3", {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 1e4}}, '"llama3"'),
        ("qwen3", {"attention_bias": True}, "attention_bias"),
        ("qwen2", {"head_dim": 32}, "head_dim"),
        ("qwen3_5", {"linear_value_head_dim": 8}, "linear_value_head_dim"),
        ("gemma3", {"layer_types": ["full_attention", "sliding_attention", "full_attention"]}, "layer_types"),
        ("gemma4", {}, "num_kv_shared_layers"),
    ],
)
def test_what_llama_cpp_cannot_compute_is_refused_by_name(tiny_text, tmp_path, kind, changes, named):
    model = resized(tiny_text(kind), tmp_path / "model", **changes) if changes else tiny_text(kind)
    said = refusal(*merge_of(model, tmp_path))
    assert named in said and "into a folder" in said
    assert list(tmp_path.glob("model.gguf*")) == []


def test_a_split_pattern_that_llama_cpp_lacks_is_refused_by_name(tiny_text, tmp_path):
    model = tiny_text("llama3").copy_to(tmp_path / "model")
    parts = json.loads((model.folder / "tokenizer.json").read_text())
    parts["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = "[a-z]+|[^a-z]"
    edit_json(model.folder / "tokenizer.json", **parts)
    assert 'split pattern "[a-z]+|[^a-z]"' in refusal(*merge_of(model, tmp_path))


def test_an_adapter_that_llama_cpp_would_pass_over_is_refused_before_training(tiny_text, tmp_path):
    settings = {"adapter__targets": ["per_layer_model_projection"], "model__chat_template": "alpaca"}
    project = TextProject(tmp_path, tiny_text("gemma4").folder, output__format="gguf", **settings)
    assert "per_layer_model_projection, which llama.cpp" in refusal(*project.arguments("check"))
