"""The files of a flow-matching model, wherever users keep them, and when they are the wrong ones."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.programs import halftune, probe, refusal
from tests.support.tiny_text_encoders import save_text_encoder_file, tiny_text_encoder

SAMPLE = {"prompt": "a fox", "width": 32, "height": 32, "steps": 1, "guidance": 1, "seed": 1}


def latents_of(path):
    return probe("sample", model=path, sampler="euler", **SAMPLE)


def sample_arguments(path, folder, *flags):
    own = [word for name, value in SAMPLE.items() for word in (f"--{name}", value)]
    return ["sample", "--model", path, *own, "--out", folder / "fox.png", *flags]


def place(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(source)
    return path


def edited(model, folder, change, **options):
    """The transformer's file with other tensors, beside its companions."""
    for companion in (model.text_encoder_file, model.vae_file):
        if not (folder / companion.name).exists():
            place(companion, folder / companion.name)
    save_file(change(load_file(model.file)), folder / "edited.safetensors", **options)
    return folder / "edited.safetensors"


@pytest.mark.parametrize(
    "places",
    [
        ("models/unet/Z Image/turbo", "models/clip/qwen", "models/vae"),
        ("models/Stable-diffusion", "models/text_encoder", "models/VAE"),
        ("Models/DiffusionModels", "Models/TextEncoders", "Models/VAE/flux"),
        ("Downloads", "Downloads", "Downloads"),
    ],
    ids=["comfyui", "forge", "stability-matrix", "together"],
)
def test_companions_are_found_among_other_files(tiny_flow, tmp_path, places):
    model, other = tiny_flow("z_image"), tiny_flow("krea2")
    files = (model.file, model.text_encoder_file, model.vae_file)
    placed = [place(file, tmp_path / folder / file.name) for file, folder in zip(files, places, strict=True)]
    place(other.text_encoder_file, placed[1].parent / other.text_encoder_file.name)
    place(tiny_flow("klein").vae_file, placed[2].parent / "ae (1).safetensors")
    save_text_encoder_file(tiny_text_encoder(32, 4, seed=1), placed[1].parent / "a_fine_tune.safetensors")
    (placed[1].parent / "cut.safetensors").write_bytes(b"\x10" * 20)
    expected = latents_of(model.file)
    assert_identical(latents_of(placed[0]), expected)
    (placed[0].parent / "a/b").mkdir(parents=True)
    assert_identical(latents_of(placed[0].parent / "a/b/../.." / model.file.name), expected)


def test_a_missing_or_doubtful_companion_is_named(tiny_flow, tmp_path):
    model = tiny_flow("z_image")
    arguments = sample_arguments(
        place(model.file, tmp_path / "a/b/c/diffusion_models/z.safetensors"), tmp_path
    )
    encoders = tmp_path / "a/b/c/text_encoders"
    assert "Get qwen_3_4b.safetensors" in refusal(*arguments)
    assert "Get ae.safetensors" in refusal(*arguments, "--text-encoder", model.text_encoder_file)

    arguments += ["--vae", model.vae_file]
    place(model.text_encoder_file, encoders / "mine.safetensors")
    assert "mine.safetensors: is taken for the text encoder Qwen3 4B" in halftune(*arguments).stderr
    place(model.text_encoder_file, encoders / "yours.safetensors")
    message = refusal(*arguments)
    assert "mine.safetensors" in message and "yours.safetensors" in message
    (encoders / "qwen_3_4b.safetensors").write_bytes(model.text_encoder_file.read_bytes()[:-100])
    assert str(encoders / "qwen_3_4b.safetensors") in refusal(*arguments)


def test_a_fine_tune_with_a_like_name_is_not_taken_for_the_text_encoder(tiny_flow, tmp_path):
    model, encoders = tiny_flow("z_image"), tmp_path / "text_encoders"
    path = place(model.file, tmp_path / "diffusion_models/z.safetensors")
    place(model.vae_file, tmp_path / "vae/ae.safetensors")
    other = tiny_text_encoder(32, 4, seed=1).double()
    save_text_encoder_file(other, encoders / "Qwen3-4B-Instruct-2507.safetensors")
    assert "by its shapes alone" in halftune(*sample_arguments(path, tmp_path)).stderr
    place(model.text_encoder_file, encoders / "qwen_3_4b_fp8_mixed.safetensors")
    assert_identical(latents_of(path), latents_of(model.file))


@pytest.mark.parametrize("lost", [("layers.3.", "model.norm."), ("layers.2.",)], ids=["shard", "gap"])
def test_a_part_of_a_text_encoder_is_refused(tiny_flow, tmp_path, lost):
    model, part = tiny_flow("z_image"), tmp_path / "model-00001-of-00002.safetensors"
    tensors = load_file(model.text_encoder_file).items()
    save_file({name: one for name, one in tensors if not any(word in name for word in lost)}, part)
    message = refusal(*sample_arguments(model.file, tmp_path, "--text-encoder", part))
    assert f"{part}: is only a part of a text encoder" in message


def test_a_resume_keeps_the_text_encoder_that_the_run_found(tiny_flow, tmp_path):
    model, encoders = tiny_flow("z_image"), tmp_path / "text_encoders"
    path = place(model.file, tmp_path / "diffusion_models/z.safetensors")
    place(model.vae_file, tmp_path / "vae/ae.safetensors")
    first = place(model.text_encoder_file, encoders / "qwen_3_4b_fp8_mixed.safetensors")
    project = model.project(tmp_path / "project", model__path=path, train__steps=2)
    project.train(output__name="whole")
    project.train(train__steps=1)
    save_text_encoder_file(tiny_text_encoder(32, 4, seed=1), encoders / "qwen_3_4b.safetensors")
    place(model.vae_file, encoders / "another_network.safetensors")
    project.train("--resume")
    assert_identical(project.exported(), project.exported("whole"))
    first.unlink()
    assert "its text encoder has changed" in refusal(*project.arguments("train", "--resume", train__steps=3))


def test_a_distilled_model_is_not_mistaken_for_the_base_model(tiny_flow, tmp_path):
    model = tiny_flow("klein")
    folder = shutil.copytree(model.folder, tmp_path / "model")
    project = model.project(tmp_path / "project", model__training_adapter="")
    for index, variant in [
        ({"_class_name": "Flux2KleinKVPipeline"}, "auto"),
        ({"is_distilled": True}, "base"),
    ]:
        (folder / "model_index.json").write_text(json.dumps(index))
        assert "is a distilled" in refusal(
            *project.arguments("check", model__path=folder, model__variant=variant)
        )
    turbo = edited(model, tmp_path, dict).rename(tmp_path / "klein_turbo.safetensors")
    assert "its name suggests a distilled model" in " ".join(project.check(model__path=turbo)["warnings"])


def test_a_negative_prompt_that_the_usual_guidance_ignores_is_pointed_out(tiny_flow, tmp_path):
    model = tiny_flow("qwen_image")
    arguments = sample_arguments(model.file, tmp_path, "--negative", "blur")
    assert "--negative has no effect" in halftune(*arguments).stderr
    project = model.project(tmp_path / "project", preview__negative_prompt="blur")
    assert "preview.negative_prompt has no effect" in " ".join(project.check()["warnings"])
    assert "has no effect" not in " ".join(project.check(preview__guidance=3)["warnings"])


def test_a_wrong_companion_is_refused(tiny_flow, tiny, tmp_path):
    model, other = tiny_flow("z_image"), tiny_flow("krea2")
    wider = save_text_encoder_file(tiny_text_encoder(48, 4), tmp_path / "wider.safetensors")
    for flag, path, finding in [
        ("--text-encoder", other.text_encoder_file, "with vision"),
        ("--text-encoder", other.folder, "with vision"),
        ("--text-encoder", wider, "of width 48"),
        ("--text-encoder", model.vae_file, "a VAE"),
        ("--vae", tiny_flow("klein").vae_file, "VAE of another family"),
        ("--vae", other.folder, "VAE of another family"),
        ("--vae", tiny("sd1").file, "VAE of another family"),
        ("--vae", model.text_encoder_file, "text encoder"),
    ]:
        message = refusal(*sample_arguments(model.file, tmp_path, flag, path))
        assert str(path) in message and finding in message and "Z-Image needs" in message


@pytest.mark.parametrize("kind", ["klein", "anima"])
def test_a_file_as_comfyui_saves_it_or_with_diffusers_names_is_the_same_model(tiny_flow, tmp_path, kind):
    model = tiny_flow(kind)

    def resaved(tensors):
        names = {name: name.removeprefix("net.").replace("norm.scale", "norm.weight") for name in tensors}
        return {f"model.diffusion_model.{names[name]}": tensor for name, tensor in tensors.items()}

    def renamed(_):
        parts = model.networks.items()
        return {
            f"{part}.{name}".removeprefix("transformer."): one
            for part, network in parts
            for name, one in network.state_dict().items()
        }

    expected = latents_of(model.file)
    for change in (resaved, renamed):
        assert_close(latents_of(edited(model, tmp_path, change)), expected)


def test_one_checkpoint_may_hold_all_three_networks(tiny_flow, tmp_path):
    model, path = tiny_flow("z_image"), tmp_path / "a/b/c/checkpoints/all.safetensors"
    files = {
        "model.diffusion_model": model.file,
        "text_encoders.qwen3_4b.transformer": model.text_encoder_file,
        "vae": model.vae_file,
    }
    tensors = {
        f"{prefix}.{name}": one for prefix, file in files.items() for name, one in load_file(file).items()
    }
    path.parent.mkdir(parents=True)
    save_file(tensors | {"notes": torch.zeros(1)}, path)
    assert_close(latents_of(path), latents_of(model.file))
    assert "these tensors are unused: notes." in halftune(*sample_arguments(path, tmp_path)).stderr


def test_a_damaged_or_foreign_transformer_is_refused(tiny_flow, tmp_path):
    def without(part):
        return lambda tensors: {name: one for name, one in tensors.items() if part not in name}

    def with_extra(name):
        return lambda tensors: tensors | {name: torch.zeros(4, 4)}

    for kind, change, finding in [
        ("klein", with_extra("guidance_in.in_layer.weight"), "is FLUX.2 dev"),
        ("klein", without("single_blocks.0."), "single_transformer_blocks.0 is missing"),
        ("klein", without("single_blocks.1.linear2"), "attn.to_out.weight is missing"),
        ("klein", with_extra("single_blocks.1.linear2.bias"), "to_out.bias is unknown"),
        ("klein", with_extra("x_embedder.weight"), "under a second name"),
        ("z_image", with_extra("siglip_embedder.1.weight"), "is Z-Image Omni"),
        (
            "z_image",
            lambda tensors: tensors | {"layers.0.attention.qkv.weight": torch.zeros(7, 384)},
            "unexpected shape",
        ),
    ]:
        folder = tmp_path / kind
        assert finding in refusal(*sample_arguments(edited(tiny_flow(kind), folder, change), folder))


def test_a_folder_is_read_by_its_own_configuration(tiny_flow, tmp_path):
    model = tiny_flow("z_image")
    folder = shutil.copytree(model.folder, tmp_path / "model")

    def change(name, **values):
        (folder / name).write_text(json.dumps(json.loads((model.folder / name).read_text()) | values))

    change("transformer/config.json", rope_theta=20.0)
    stated = latents_of(folder)
    assert relative_error(stated["latents"], latents_of(model.folder)["latents"]) > 1e-3
    metadata = {"halftune.config": json.dumps({"rope_theta": 20})}
    assert_close(latents_of(edited(model, tmp_path, dict, metadata=metadata)), stated)

    for name, values, finding in [
        ("transformer/config.json", {"axes_dims": [32, 48]}, "rotary axes"),
        ("transformer/config.json", {"t_scale": 1.0}, "t_scale = 1.0 is not supported"),
        ("transformer/config.json", {"rope_theta": "high"}, "malformed"),
        ("scheduler/scheduler_config.json", {"use_karras_sigmas": True}, "use_karras_sigmas"),
    ]:
        change(name, **values)
        assert finding in refusal(*sample_arguments(folder, tmp_path))
        change(name)
