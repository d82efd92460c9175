"""Adapters that are more than plain LoRA matrices, and PEFT's options."""

import json

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.reference import peer
from tests.reference.test_text_exports import our_logits, their_logits
from tests.support.compare import assert_close, relative_error
from tests.support.programs import halftune, metadata_of, probe, refusal
from tests.support.tiny_language_models import edit_json

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def merged_with(model, adapter, *flags):
    out = adapter.with_name("merged" + "".join(flags))
    halftune("merge", "--model", model.folder, "--adapter", adapter, *flags, "--out", out)
    return AutoModelForCausalLM.from_pretrained(out)


def trained_adapter(model, folder, **options):
    torch.manual_seed(0)
    usual = {"r": 2, "lora_alpha": 4, "init_lora_weights": False, "target_modules": ["q_proj"]}
    adapted = get_peft_model(model.load(), LoraConfig(task_type="CAUSAL_LM", **usual | options))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj", "lm_head"], "use_dora": True},
        {"target_modules": ["q_proj", "embed_tokens"], "use_dora": True},
        {"modules_to_save": ["lm_head", "input_layernorm"]},
        {"bias": "all"},
    ],
    ids=str,
)
def test_a_merge_takes_heads_embeddings_and_trained_copies_as_peft_does(tiny_text, tmp_path, options):
    model, adapter = tiny_text("biased"), tmp_path / "adapter"
    expected = trained_adapter(model, adapter, **options).merge_and_unload()
    assert_close(merged_with(model, adapter).state_dict(), expected.state_dict())
    assert "halftune merge" in refusal(
        "sample", "--model", model.folder, "--adapter", adapter, "--prompt", "Hi"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj", "lm_head"]},
        {"modules_to_save": ["embed_tokens"]},
        {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["q_proj", "embed_tokens"], "ensure_weight_tying": True},
    ],
    ids=str,
)
def test_a_merged_model_with_tied_embeddings_computes_what_the_adapter_did(tiny_text, tmp_path, options):
    model, adapter = tiny_text("smollm"), tmp_path / "adapter"
    expected = their_logits(trained_adapter(model, adapter, **options))
    assert_close(their_logits(merged_with(model, adapter)), expected)


@pytest.mark.parametrize("kind, dtype", [("llama3", torch.float32), ("smollm", torch.bfloat16)])
def test_unchanged_copies_are_no_reason_to_refuse_an_adapter(tiny_text, text_project, tmp_path, kind, dtype):
    model, adapter = tiny_text(kind), tmp_path / "adapter"
    model.with_lora(dtype).save_pretrained(adapter, save_embedding_layers=True)
    assert_close(our_logits(model.folder, adapter=adapter), their_logits(model.with_lora()))
    start = {"model__path": model.folder, "model__chat_template": "alpaca", "adapter__init_from": adapter}
    assert text_project.train(train__steps=1, **start)[-1]["status"] == "completed"


def test_an_option_that_is_not_understood_is_refused_by_name(tiny_text, tmp_path):
    model, adapter = tiny_text("smollm"), tmp_path / "adapter"
    model.with_lora().save_pretrained(adapter)
    file = adapter / "adapter_config.json"
    usual = file.read_text()
    starts = ("lora_ga", "astra", "pissa_niter_4", "OLoRA", "next_year")
    others = [("kasa_config", {"beta": 1}), ("use_bdlora", {"nblocks": 2}), ("use_sparkle", True)]
    for key, value in [*(("init_lora_weights", start) for start in starts), *others]:
        edit_json(file, **{key: value})
        assert f"{key} = " in refusal(
            "merge", "--model", model.folder, "--adapter", adapter, "--out", tmp_path / "out"
        )
        file.write_text(usual)
    for start in ("gaussian", "eva", "orthogonal", "mica", "nora"):
        edit_json(file, init_lora_weights=start, use_sparkle=False)
        halftune("inspect", adapter)


def test_an_image_loras_options_are_judged_too(tiny, project, tmp_path):
    file = peer.add_lora(tiny("sd1").pipeline(), tmp_path / "lora")
    options = json.loads(metadata_of(file)["lora_adapter_metadata"]) | {"unet.init_lora_weights": "pissa"}
    save_file(load_file(file), tmp_path / "pissa.safetensors", {"lora_adapter_metadata": json.dumps(options)})
    assert 'init_lora_weights = "pissa"' in refusal(
        *project.arguments("check", adapter__init_from=tmp_path / "pissa.safetensors")
    )


def test_a_text_encoder_lora_from_current_diffusers_loads_with_its_alphas(tiny, tmp_path):
    pipeline, inputs = tiny("sdxl").pipeline(), peer.example_inputs()
    alphas = {r"^encoder\.layers\.[01]\.self_attn\.q_proj": 9}
    saved = {}
    for name in ("text_encoder", "text_encoder_2"):
        config = LoraConfig(
            r=2, target_modules=["q_proj", "fc1"], alpha_pattern=alphas, init_lora_weights=False
        )
        getattr(pipeline, name).add_adapter(config)
        saved[f"{name}_lora_layers"] = peer.get_peft_model_state_dict(getattr(pipeline, name))
        saved[f"{name}_lora_adapter_metadata"] = config.to_dict()
    pipeline.save_lora_weights(tmp_path, **saved)
    assert "text_encoder.encoder.layers.0.mlp.fc1.lora_A.weight" in load_file(
        tmp_path / "pytorch_lora_weights.safetensors"
    )
    ours = probe("forward", inputs, model=tiny("sdxl").folder, adapter=tmp_path, prompts=peer.PROMPTS)
    assert_close(ours, peer.forward_and_backward(pipeline, inputs, peer.PROMPTS))


def test_a_merges_default_dtype_keeps_a_small_update(tiny_text, tmp_path):
    model, adapter = tiny_text("llama3").copy_to(tmp_path / "model"), tmp_path / "adapter"
    tiny_text("llama3").load(torch.bfloat16).save_pretrained(model.folder)
    model.with_lora(lora_alpha=0.25).save_pretrained(adapter)
    name = "model.layers.1.mlp.up_proj.weight"
    base = model.load().state_dict()[name]
    update = PeftModel.from_pretrained(model.load(), adapter).merge_and_unload().state_dict()[name] - base
    assert relative_error(merged_with(model, adapter).state_dict()[name] - base, update) < 1e-4
    assert (
        relative_error(merged_with(model, adapter, "--dtype", "bf16").state_dict()[name] - base, update) > 0.3
    )
    assert merged_with(model, adapter, "--strength", "100").dtype == torch.bfloat16
