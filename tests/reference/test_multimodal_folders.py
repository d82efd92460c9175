"""Language models inside multimodal folders, and in fp8: what we read of them, and what we write back."""

import json

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.reference.test_text_exports import our_logits, their_logits
from tests.support.compare import assert_close, relative_error
from tests.support.programs import halftune, refusal, warnings_of
from tests.support.tiny_language_models import MULTIMODAL_KINDS, TextProject, edit_json

WEIGHTS = "model.safetensors"


def rewrite(path, change):
    save_file(change(load_file(path)), path, {"format": "pt"})


def renamed(old, new):
    return lambda tensors: {name.replace(old, new): tensor for name, tensor in tensors.items()}


def project_of(model, folder, **settings):
    return TextProject(folder, model.folder, model__chat_template="chatml", train__steps=3, **settings)


def merge(model, adapter, out):
    result = halftune("merge", "--model", model.folder, "--adapter", adapter, "--out", out)
    assert "arning" not in result.stderr
    merged, report = model.auto.from_pretrained(out, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values())
    return merged


@pytest.mark.parametrize("kind", MULTIMODAL_KINDS)
def test_an_export_and_a_merge_load_in_the_class_that_the_folder_names(tiny_text, tmp_path, kind):
    model = tiny_text(kind).copy_to(tmp_path / "model")
    (model.folder / "processor_config.json").write_text('{"image_seq_length": 4}')
    model.with_lora(target_modules=r".*language_model\.layers\.1\.mlp\.up_proj", r=2).save_pretrained(
        tmp_path / "start"
    )
    targets = [name for name in model.projections if name != "up_proj"]
    project = project_of(model, tmp_path, adapter__init_from=tmp_path / "start", adapter__targets=targets)
    assert "unused" not in warnings_of(project.train(train__learning_rate=1e-2))
    ours = our_logits(model.folder, checkpoint=project.checkpoint(3))
    assert relative_error(ours["logits"], their_logits(model.load())["logits"]) > 0.05

    theirs = PeftModel.from_pretrained(model.load(), project.output / "test")
    assert_close(their_logits(theirs), ours)
    assert sum("lora_" in name for name, _ in theirs.named_parameters()) == len(project.exported())

    assert_close(their_logits(merge(model, project.output / "test", tmp_path / "merged")), ours)
    before, after = (load_file(folder / WEIGHTS) for folder in (model.folder, tmp_path / "merged"))
    assert before.keys() == after.keys()
    assert all(after[name].equal(before[name]) for name in before if "language_model" not in name)
    assert (tmp_path / "merged" / "processor_config.json").exists()


def test_peft_refuses_an_export_in_the_text_only_class_that_would_load_none_of_it(tiny_text, tmp_path):
    model = tiny_text("qwen3_5_multimodal")
    project = project_of(model, tmp_path)
    project.train()
    with pytest.raises(ValueError, match="not found"):
        PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model.folder), project.output / "test")


@pytest.mark.parametrize(
    "prefix", ["model.", "language_model.model.", "model.language_model.language_model.language_model."]
)
def test_a_model_and_an_adapter_mean_the_same_under_any_prefix(tiny_text, tmp_path, prefix):
    model = tiny_text("qwen3_5_multimodal").copy_to(tmp_path / "model")
    theirs = model.with_lora()
    theirs.save_pretrained(tmp_path / "adapter")
    parameters = sum(
        tensor.numel() for name, tensor in model.load().named_parameters() if "visual" not in name
    )
    for file in (model.folder / WEIGHTS, tmp_path / "adapter" / "adapter_model.safetensors"):
        rewrite(file, renamed("model.language_model.", prefix))
    rewrite(model.folder / WEIGHTS, lambda tensors: tensors | {"mtp.fc.weight": torch.ones(4, 8)})
    assert_close(our_logits(model.folder, adapter=tmp_path / "adapter"), their_logits(theirs))
    report = project_of(model, tmp_path).check()
    assert report["model"]["parameters"] == parameters and "unused" not in str(report["warnings"])


def test_the_stored_keys_of_layers_that_share_anothers_are_passed_over_and_kept(tiny_text, tmp_path):
    model = tiny_text("gemma4").copy_to(tmp_path / "model")
    theirs = model.with_lora()
    theirs.save_pretrained(tmp_path / "adapter")
    spare = {f"model.layers.4.self_attn.{name}.weight": torch.randn(32, 64) for name in ("k_proj", "v_proj")}
    rewrite(model.folder / WEIGHTS, lambda tensors: tensors | spare)
    assert_close(their_logits(merge(model, tmp_path / "adapter", tmp_path / "merged")), their_logits(theirs))
    assert_close({name: load_file(tmp_path / "merged" / WEIGHTS)[name] for name in spare}, spare)


@pytest.mark.parametrize("kind", ["gemma3_multimodal", "qwen3_5_multimodal"])
def test_what_an_adapter_changes_in_a_tower_is_merged_and_a_run_says_that_it_loses_it(
    tiny_text, tmp_path, kind
):
    model, start = tiny_text(kind), tmp_path / "start"
    theirs = model.with_lora(target_modules="all-linear")
    theirs.save_pretrained(start)
    assert_close(our_logits(model.folder, adapter=start), their_logits(theirs))
    merged = merge(model, start, tmp_path / "merged").state_dict()
    torch.testing.assert_close(merged, theirs.merge_and_unload().state_dict())

    project = project_of(model, tmp_path, adapter__init_from=start)
    assert "The result will lack those changes" in str(project.check()["warnings"])

    def as_text_leaves_it(tensors):
        return {
            name: tensor * ("language_model" in name or "lora_A" in name) for name, tensor in tensors.items()
        }

    rewrite(start / "adapter_model.safetensors", as_text_leaves_it)
    assert "lack" not in str(project.check()["warnings"])


def quantise_to_fp8(folder):
    """As Ministral's Instruct files are. Returns the weights that these stand for."""
    plain, stored = load_file(folder / WEIGHTS), {}
    for name, weight in plain.items():
        stored[name] = weight
        if name.startswith("language_model.") and name.endswith("_proj.weight"):
            scale = (weight.abs().max() / 440).bfloat16()
            stored[name] = (weight / scale).to(torch.float8_e4m3fn)
            stored[name + "_scale_inv"] = scale
            stored[name.replace(".weight", ".activation_scale")] = torch.tensor(0.1).bfloat16()
            plain[name] = stored[name].float() * scale.float()
    save_file(stored, folder / WEIGHTS, {"format": "pt"})
    packing = {"quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None}
    edit_json(folder / "config.json", quantization_config=packing)
    return plain


def test_a_model_in_fp8_trains_and_merges_as_the_weights_that_it_stands_for(tiny_text, tmp_path):
    model, twin = (tiny_text("ministral3_multimodal").copy_to(tmp_path / name) for name in ("fp8", "twin"))
    save_file(quantise_to_fp8(model.folder), twin.folder / WEIGHTS, {"format": "pt"})
    project = project_of(model, tmp_path)
    assert "unused" not in warnings_of(project.train(train__learning_rate=1e-2))
    expected = their_logits(PeftModel.from_pretrained(twin.load(), project.output / "test"))
    assert_close(our_logits(model.folder, checkpoint=project.checkpoint(3)), expected)
    assert_close(their_logits(merge(model, project.output / "test", tmp_path / "merged")), expected)
    assert "quantization_config" not in json.loads((tmp_path / "merged" / "config.json").read_text())

    rewrite(
        model.folder / WEIGHTS, lambda tensors: {k: v for k, v in tensors.items() if "scale_inv" not in k}
    )
    assert "the scale of language_model." in refusal("inspect", model.folder)
    edit_json(
        model.folder / "config.json", quantization_config={"quant_method": "fp8", "weight_block_size": [8, 8]}
    )
    assert "fp8 in blocks" in refusal("inspect", model.folder)


def test_the_hub_is_asked_for_the_processor_and_for_no_twin_of_the_weights(hub, tiny_text, tmp_path):
    model = tiny_text("ministral3_multimodal").copy_to(tmp_path / "model")
    (model.folder / "processor_config.json").write_text("{}")
    needed = {path.name for path in model.folder.iterdir()}
    for name in ("consolidated.safetensors", "params.json", "tekken.json"):
        (model.folder / name).write_text("{}")
    hub.add_folder("org/small", model.folder)
    project_of(model, tmp_path).check(model__path="org/small")
    assert {request.file for request in hub.downloads()} == needed
