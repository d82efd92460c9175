"""Every tensor and configuration key of a model is used, harmless or named."""

import json
import math
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from tests.reference import peer
from tests.reference.test_foreign_files import make_controlnet
from tests.reference.test_merged_models import unet_lora
from tests.reference.test_text_exports import our_logits, their_logits
from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.programs import ROOT, Project, halftune, metadata_of, probe, refusal, warnings_of
from tests.support.quantised_files import FP8, as_bytes, quantised
from tests.support.tiny_language_models import TextProject, edit_json

DEMO = ROOT / "resources" / "demo" / "base.safetensors"
UNET = "model.diffusion_model."
LAYER = UNET + "middle_block.1.transformer_blocks.0.attn1.to_q"


def rewritten(source, path, changes, **metadata):
    save_file(load_file(source) | changes, path, (metadata_of(source) or {}) | metadata)
    return path


@pytest.mark.parametrize("form", ["old", "new", "convrot"])
def test_comfyuis_scales_are_applied(tiny, tmp_path, form):
    source, inputs = tiny("sd1").file, peer.example_inputs()
    stored, meant = quantised(load_file(source), form)
    marker = {UNET + "scaled_fp8": torch.zeros(2).to(FP8)} if form == "old" else {}
    scaled = rewritten(source, tmp_path / "scaled.safetensors", stored | marker)
    plain = rewritten(source, tmp_path / "plain.safetensors", meant)
    assert_close(*(probe("forward", inputs, model=path, prompts=peer.PROMPTS) for path in (scaled, plain)))
    project = Project(tmp_path, scaled, task="full" if form == "new" else "lora", train__steps=1)
    assert "unused" not in warnings_of(project.train(train__learning_rate=1e-6))
    if form == "new":
        assert relative_error(project.exported()[LAYER + ".weight"], meant[LAYER + ".weight"]) < 1e-4


def test_a_language_models_scales_are_applied_and_count_in_a_resume(tiny_text, tmp_path):
    scaled, plain = (tiny_text("smollm").copy_to(tmp_path / name) for name in ("scaled", "plain"))
    file = scaled.folder / "model.safetensors"
    stored, meant = quantised(load_file(file), "new")
    rewritten(file, plain.folder / file.name, meant)
    rewritten(plain.folder / file.name, file, stored)
    assert_close(our_logits(scaled.folder), their_logits(plain.load()))
    project = TextProject(tmp_path, scaled.folder)
    project.train("--stop-after", 1)
    rewritten(
        plain.folder / file.name,
        file,
        stored | {"model.layers.0.mlp.up_proj.weight_scale": torch.tensor(1.0)},
    )
    assert "is not the model" in refusal(*project.arguments("train", "--resume"))


def test_an_unknown_tensor_beside_a_used_weight_stops_the_run(
    tiny, tiny_text, project, text_project, tmp_path
):
    def message(changes, **metadata):
        path = rewritten(tiny("sd1").file, tmp_path / "odd.safetensors", changes, **metadata)
        return refusal(*project.arguments("train", model__path=path))

    for name in (".weight_zero_point", ".weight.absmax", ".bias"):
        assert f"to_q{name} is unknown" in message({LAYER + name: torch.ones(1)})
    assert "norm_q.weight is unknown" in message({LAYER.replace("to_q", "norm_q.weight"): torch.ones(1)})
    assert "gate.weight is unknown" in message({UNET + "middle_block.0.gate.weight": torch.ones(1)})
    assert "nvfp4" in message({LAYER + ".comfy_quant": as_bytes({"format": "nvfp4"})})
    stated = json.dumps({"layers": {LAYER.removeprefix(UNET): {"format": "mxfp8"}}})
    assert "mxfp8" in message({}, _quantization_metadata=stated)
    assert "scales of the shape [2, 2]" in message({LAYER + ".weight_scale": torch.ones(2, 2)})
    assert '"flow", which is not supported' in message({}, **{"modelspec.prediction_type": "flow"})
    table = {
        "cond_stage_model.transformer.text_model.embeddings.token_embedding.weight": torch.ones(49410, 32)
    }
    longer = rewritten(tiny("sd1").file, tmp_path / "longer.safetensors", table)
    assert "the 2 tokens that were added" in project.check(model__path=longer)["warnings"][0]
    far = rewritten(tiny("sd1").file, tmp_path / "far.safetensors", {"latent_shift": torch.ones(1)})
    assert "unused: latent_shift" in project.check(model__path=far)["warnings"][0]

    controlnet = make_controlnet(tiny("sd1").pipeline()).state_dict()
    save_file(controlnet | {"conv_in.SCB": torch.ones(1)}, tmp_path / "control.safetensors")
    start = {"task": "controlnet", "adapter__init_from": tmp_path / "control.safetensors"}
    assert "conv_in.SCB is unknown" in refusal(*project.arguments("train", **start))

    folder = tiny_text("smollm").copy_to(tmp_path / "text-model").folder
    name = "model.layers.1.mlp.up_proj.SCB"
    rewritten(
        text_project.model / "model.safetensors", folder / "model.safetensors", {name: torch.ones(2, 1)}
    )
    assert f"{name} is unknown" in refusal(*text_project.arguments("train", model__path=folder))


def test_every_key_of_a_diffusers_folder_is_used_harmless_or_named(tiny, project, tmp_path):
    folder = shutil.copytree(tiny("sdxl").folder, tmp_path / "model")
    assert project.check(model__path=folder)["warnings"] == []
    for file, key, value in [
        ("unet/config.json", "resnet_skip_time_act", True),
        ("unet/config.json", "timestep_post_act", "silu"),
        ("vae/config.json", "latents_std", [2, 2, 2, 2]),
        ("text_encoder/config.json", "layer_norm_eps", 1e-3),
        ("scheduler/scheduler_config.json", "trained_betas", [0.01] * 1000),
        ("model_index.json", "requires_aesthetics_score", True),
    ]:
        edit_json(folder / file, **{key: value})
        assert key in refusal(*project.arguments("check", model__path=folder))
        shutil.copy(tiny("sdxl").folder / file, folder / file)
    files = [path for path in folder.rglob("*.json") if "tokenizer" not in str(path.relative_to(folder))]
    for file in files:
        edit_json(file, sparkle=3)
    named = [f"{file}: these keys are unknown, and have no effect: sparkle." for file in files]
    assert sorted(project.check(model__path=folder)["warnings"]) == sorted(named)


def test_a_text_encoder_has_the_blocks_that_its_configuration_gives(tiny, tmp_path):
    folder, pipeline = shutil.copytree(tiny("sd1").folder, tmp_path / "model"), tiny("sd1").pipeline()
    edit_json(folder / "text_encoder" / "config.json", num_hidden_layers=2)
    pipeline.text_encoder = type(pipeline.text_encoder).from_pretrained(folder / "text_encoder")
    ours = probe("forward", peer.example_inputs(), model=folder, prompts=peer.PROMPTS)
    assert_close({"context": ours["context"]}, {"context": peer.encode(pipeline, peer.PROMPTS)["context"]})


def test_a_yaml_file_with_another_noise_process_is_refused(tiny, tmp_path):
    project = Project(tmp_path, shutil.copy(tiny("sd1").file, tmp_path))
    for line in ("parameterization: x0", "linear_end: 0.02"):
        (tmp_path / "model.yaml").write_text(f"model:\n  params:\n    linear_start: 0.00085\n    {line}\n")
        assert line in refusal(*project.arguments("check"))


def test_every_key_of_a_language_model_is_used_harmless_or_named(tiny_text, text_project, tmp_path):
    model = tiny_text("qwen3").copy_to(tmp_path / "model")
    file = model.folder / "config.json"
    assert text_project.check(model__path=model.folder)["warnings"] == []
    rope = json.loads(file.read_text())["rope_parameters"]
    edit_json(file, sparkle=3, rope_parameters=rope | {"glitter": 2}, original_max_position_embeddings=16)
    warnings = " ".join(text_project.check(model__path=model.folder)["warnings"])
    assert "no effect: sparkle." in warnings and "no effect: glitter." in warnings
    assert_close(our_logits(model.folder), their_logits(model.load()))
    edit_json(file, is_causal=False)
    assert "is_causal" in refusal(*text_project.arguments("check", model__path=model.folder))


@pytest.mark.parametrize("change", [0, 0.1])
def test_a_stored_head_is_kept_if_it_differs_from_tied_embeddings(tiny_text, tmp_path, change):
    source = tiny_text("smollm")
    model, weights = source.copy_to(tmp_path / "model"), "model.safetensors"
    head = load_file(source.folder / weights)["model.embed_tokens.weight"].clone()
    head[-1] += change * torch.randn_like(head[-1])
    rewritten(source.folder / weights, model.folder / weights, {"lm_head.weight": head})
    assert_close(our_logits(model.folder), their_logits(model.load()))
    model.with_lora().save_pretrained(tmp_path / "adapter")
    halftune(
        "merge", "--model", model.folder, "--adapter", tmp_path / "adapter", "--out", tmp_path / "merged"
    )
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert merged.config.tie_word_embeddings == (change == 0) and torch.equal(merged.lm_head.weight, head)


def test_a_run_that_began_without_the_stored_head_resumes(tiny_text, tmp_path):
    """As release 0.1.0 began any on a model whose configuration says tied."""
    source = tiny_text("smollm").folder / "model.safetensors"
    model = tiny_text("smollm").copy_to(tmp_path / "model")
    project = TextProject(tmp_path / "project", model.folder, train__steps=2)
    project.train("--stop-after", 1)
    head = -load_file(source)["model.embed_tokens.weight"]
    rewritten(source, model.folder / source.name, {"lm_head.weight": head})
    assert project.train("--resume")[-1]["status"] == "completed"


def unmarked_demo(path, changes=None):
    tensors = {name: value for name, value in load_file(DEMO).items() if name not in ("v_pred", "ztsnr")}
    metadata = {key: value for key, value in metadata_of(DEMO).items() if "prediction" not in key}
    save_file(tensors | (changes or {}), path, metadata)
    return path


def prediction_of(path):
    model = json.loads(halftune("inspect", path, "--json").stdout)["model"]
    return model["prediction"], model["prediction_evidence"]


def test_a_pass_at_high_noise_tells_an_unmarked_files_prediction_type(tiny, demo_project, tmp_path):
    unmarked = unmarked_demo(tmp_path / "unmarked.safetensors")
    assert prediction_of(unmarked) == ("v", "a pass at high noise")
    assert [prediction_of(tiny(family).file) for family in ("sd1", "sdxl")] == [
        ("epsilon", "the default")
    ] * 2

    # A short fine-tune teaches the same model to predict epsilon at high noise.
    settings = {"task": "full", "model__prediction": "epsilon", "model__zero_terminal_snr": "off"}
    demo_project.train(train__steps=40, train__learning_rate=2e-3, train__min_timestep=800, **settings)
    taught = unmarked_demo(tmp_path / "taught.safetensors", demo_project.exported())
    assert prediction_of(taught) == ("epsilon", "a pass at high noise")


def test_a_run_keeps_the_prediction_type_that_it_began_with(demo_project, tmp_path):
    """Release 0.1.0 took an unmarked file for epsilon, as this run does while a YAML file lies beside it."""
    settings = {"model__path": unmarked_demo(tmp_path / "old.safetensors"), "train__steps": 2}
    (tmp_path / "old.yaml").write_text("model:")
    demo_project.train(output__name="straight", **settings)
    demo_project.train("--stop-after", 1, **settings)
    (tmp_path / "old.yaml").unlink()
    assert "predicts v, but this run began with epsilon" in warnings_of(
        demo_project.train("--resume", **settings)
    )
    assert_identical(demo_project.exported(), demo_project.exported("straight"))


def test_nan_where_sdxl_never_reads_does_not_keep_a_model_from_being_written(tiny, tmp_path):
    def with_nan(name):
        weight = load_file(tiny("sdxl").file)[name] * math.nan
        return rewritten(tiny("sdxl").file, tmp_path / "nan.safetensors", {name: weight})

    block = "conditioner.embedders.0.transformer.text_model.encoder.layers.{}.mlp.fc1.weight"
    project = Project(
        tmp_path, with_nan(block.format(2)), task="full", train__steps=1, train__learning_rate=1e-5
    )
    for name, text in (("unet", False), ("both", True)):
        project.train(output__name=name, adapter__text_encoder=text)
        assert [key for key, value in project.exported(name).items() if value.isnan().any()] == [
            block.format(2)
        ]
    merge = [
        "merge",
        "--model",
        project.model,
        "--adapter",
        unet_lora(tiny("sdxl").pipeline(), tmp_path / "lora"),
    ]
    halftune(*merge, "--out", tmp_path / "merged.safetensors")

    for name in ("first_stage_model.decoder.conv_in.weight", block.format(1)):
        with_nan(name)
        assert f"{name[-14:]} holds NaN" in refusal(*project.arguments("train"))
    assert "layers.1.mlp.fc1.weight holds NaN" in refusal(*project.arguments("train", task="lora"))
    assert block.format(1) in halftune(*merge, "--out", tmp_path / "other.safetensors", status=1).stderr
