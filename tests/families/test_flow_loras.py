"""LoRA files of flow-matching models: exported for ComfyUI, read from other trainers, and merged."""

import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.comfy_loras import key_map, layers_of, modules_of, patched, spelled
from tests.support.compare import assert_close, assert_identical, relative_error
from tests.support.flow_kinds import BASE_KINDS
from tests.support.programs import draw_pictures, halftune, metadata_of, probe, refusal
from tests.support.tiny_flow_models import ROW_ORDER, native_name, native_tensors
from tests.support.tiny_tasks import slow

SAMPLE = {"prompt": "a red fox", "width": 64, "height": 64, "steps": 2, "guidance": 1, "seed": 7}
ADAPTER_KINDS = ("lora", "dora", "lokr", "loha")
FUSED = ("klein", "z_image", "qwen_image")


def cases(rows, quick):
    return [row if row in quick else slow(*row) for row in rows]


class Bench:
    """A small model, with a ComfyUI tree of this test's own."""

    def __init__(self, model, kind, folder):
        self.model, self.kind, self.folder = model, kind, folder
        self.weights = load_file(model.file)
        shutil.copytree(model.file.parents[1], folder / "models", copy_function=os.link)
        draw_pictures(folder / "data", [(64, 64, "a ball")])
        settings = {"precision__base": "fp32", "train__steps": 2}
        self.project = model.project(folder, folder / "data", **settings)

    def name_map(self):
        tensors = self.model.networks["transformer"].state_dict()
        if conditioner := self.model.networks.get("text_conditioner"):
            tensors |= conditioner.state_dict(prefix="text_conditioner.")
        rows, ends = [], {}
        for name in sorted(tensors, key=lambda name: [mark not in name for mark in ROW_ORDER]):
            native = native_name(self.model.kind, name)
            if tensors[name].dim() == 2 and ".embed." not in name:
                first, ends[native] = ends.get(native, 0), ends.get(native, 0) + len(tensors[name])
                swapped = name.startswith("norm_out.") and "adaLN" in native
                rows.append((native, name, "swap halves" if swapped else f"rows {first}:{ends[native]}"))
        return rows

    def in_comfy(self, lora):
        return patched(self.weights, lora, key_map(self.kind, self.name_map()))

    def place(self, name):
        return self.folder / "models" / "diffusion_models" / f"{name}.safetensors"

    def saved(self, tensors, name="foreign"):
        save_file(tensors, self.folder / f"{name}.safetensors")
        return self.folder / f"{name}.safetensors"

    def merged(self, lora, model=None):
        out = self.place("merged")
        out.unlink(missing_ok=True)
        halftune(
            "merge", "--model", model or self.model.file, "--adapter", lora, "--dtype", "fp32", "--out", out
        )
        return load_file(out)

    def sampled(self, model=None, **adapter):
        return probe("sample", model=model or self.model.file, sampler="euler", **SAMPLE, **adapter)

    def sampled_from(self, weights):
        save_file(weights, self.place("patched"))
        return self.sampled(self.place("patched"))

    def assert_same_changes(self, actual, expected):
        changed = [name for name in expected if not torch.equal(expected[name], self.weights[name])]
        assert changed and actual.keys() == expected.keys()
        assert all(torch.equal(actual[name], expected[name]) for name in expected.keys() - changed)
        assert_close(
            *({name: own[name] - self.weights[name] for name in changed} for own in (actual, expected))
        )

    def foreign(self, prefix, style, native, chosen=lambda path: "llm_adapter" not in path):
        """A random adapter of another trainer, and the weights that it means."""
        torch.manual_seed(2)
        layers = layers_of(self.name_map())[0 if native else 1]
        lora, keys = {}, {}
        for path, target in layers.items():
            if not chosen(target.weight):
                continue
            keys[spelled(prefix, path)] = target
            for ending, tensor in random_module(style, self.weights[target.weight][target.rows]).items():
                lora[f"{spelled(prefix, path)}.{ending}"] = tensor
        return lora, patched(self.weights, lora, keys, row_norms_of_base=False)


def random_module(style, weight):
    rows, columns = weight.shape

    def matrix(*shape):
        return 0.1 * torch.randn(shape)

    if style == "peft":
        return {"lora_A.weight": matrix(3, columns), "lora_B.weight": matrix(rows, 3)}
    module = {"alpha": torch.tensor(2.0)}
    if style == "loha":
        module |= {f"hada_w{index}_a": 5 * matrix(rows, 3) for index in (1, 2)}
        return module | {f"hada_w{index}_b": matrix(3, columns) for index in (1, 2)}
    if style.startswith("lokr"):
        # Six rows of w1 fall evenly to two or three slices.
        side = 4 if style == "lokr_uneven" else next(side for side in (6, 2, 1) if rows % side == 0)
        return module | {"lokr_w1": matrix(side, 2), "lokr_w2": matrix(rows // side, columns // 2)}
    module |= {"lora_down.weight": matrix(3, columns), "lora_up.weight": matrix(rows, 3)}
    if style.startswith("dora"):
        norms = weight.norm(dim=1 if style == "dora_rows" else 0, keepdim=True)
        module["dora_scale"] = norms * (1 + matrix(*norms.shape))
    return module


@pytest.fixture
def bench_of(tiny_flow, tmp_path):
    return lambda kind: Bench(tiny_flow(kind), kind, tmp_path / kind)


@pytest.mark.parametrize(
    ("kind", "adapter"),
    cases(
        [(kind, adapter) for kind in BASE_KINDS for adapter in ADAPTER_KINDS],
        quick=[("klein", "lora"), ("krea2", "dora")],
    ),
)
def test_comfyui_takes_every_key_and_gets_the_trained_model(bench_of, kind, adapter):
    bench = bench_of(kind)
    settings = {"adapter__kind": adapter, "adapter__targets": "all", "adapter__alpha": 3}
    bench.project.train(train__learning_rate=1e-2, **settings)
    weights = bench.in_comfy(bench.project.exported())
    trained = bench.sampled(checkpoint=bench.project.checkpoint(2))
    assert relative_error(trained["latents"], bench.sampled()["latents"]) > 0.01
    assert_close(bench.sampled_from(weights), trained)
    assert_close(bench.merged(bench.project.output / "test.safetensors"), weights)


@pytest.mark.full
def test_a_lokr_whose_halves_cannot_be_swapped_is_still_exact(bench_of):
    bench = bench_of("flux3")
    settings = {"adapter__kind": "lokr", "adapter__factor": 1, "adapter__targets": ["norm_out.linear"]}
    bench.project.train(train__learning_rate=5e-3, **settings)
    trained = bench.sampled(checkpoint=bench.project.checkpoint(2))
    assert relative_error(trained["latents"], bench.sampled()["latents"]) > 1e-3
    assert_close(bench.sampled_from(bench.in_comfy(bench.project.exported())), trained)


@pytest.mark.parametrize("kind", [slow("klein"), "z_image", slow("qwen_image")])
def test_diffusers_loads_the_file_for_comfyui_too(bench_of, kind):
    bench = bench_of(kind)
    bench.project.train(train__learning_rate=5e-3, adapter__alpha=3)
    pipeline = bench.model.pipeline(bench.project.output / "test.safetensors")
    theirs = {"latents": bench.model.generate(pipeline, **SAMPLE).latents}
    assert_close(bench.sampled(checkpoint=bench.project.checkpoint(2)), theirs)


def test_a_fused_export_is_continued_as_the_modules_that_it_was(bench_of):
    bench = bench_of("klein")
    project = bench.project
    project.train(adapter__targets=["to_q", "to_v"], adapter__alpha=2, train__learning_rate=5e-3)
    modules = modules_of(project.exported())
    assert list(modules) == [f"lora_unet_double_blocks_{index}_img_attn_qkv" for index in (0, 1)]
    assert {(len(own["lora_down"]), own["alpha"].item()) for own in modules.values()} == {(8, 4)}
    metadata = metadata_of(project.output / "test.safetensors")
    assert [metadata[key] for key in ("ss_network_dim", "ss_network_module", "ss_base_model_version")] == [
        "4",
        "networks.lora_flux_2",
        "flux_2_klein_4b",
    ]
    assert metadata["modelspec.architecture"] == "Flux.2-klein-4b/lora"
    assert str(bench.folder.parent.parent) not in json.dumps(metadata)

    settings = {"adapter__targets": ["to_q"], "train__learning_rate": 1e-12, "output__name": "again"}
    project.train(adapter__init_from=project.output / "test.safetensors", **settings)
    assert_close(project.stored(2, name="again"), project.stored(2))
    # An export needs no model.
    halftune(*project.arguments("export", "--out", bench.folder / "late.safetensors", model__path="absent"))
    assert_identical(load_file(bench.folder / "late.safetensors"), project.exported())


TRAINERS = {
    "kohya": ("lora_unet_", "lora", True),
    "musubi": ("lora_unet_", "lora", False),
    "ai-toolkit": ("diffusion_model.", "peft", True),
    "ai-toolkit-split": ("diffusion_model.", "peft", False),
    "fal": ("base_model.model.", "peft", True),
    "onetrainer": ("lora_transformer_", "lora", False),
    "diffusers": ("transformer.", "peft", False),
    "simpletuner": ("lycoris_", "lokr", False),
}


@pytest.mark.parametrize("kind", ["qwen_image", *(slow(kind) for kind in BASE_KINDS if kind != "qwen_image")])
def test_every_trainers_keys_are_merged(bench_of, kind):
    bench = bench_of(kind)
    for prefix, style, native in TRAINERS.values():
        lora, weights = bench.foreign(prefix, style, native)
        if prefix == "transformer.":
            # SimpleTuner's, which only its training used.
            lora["transformer.crepa_projector.0.bias"] = torch.ones(3)
        bench.assert_same_changes(bench.merged(bench.saved(lora)), weights)


@pytest.mark.parametrize(
    ("kind", "style"),
    cases(
        [(kind, style) for kind in FUSED for style in ("lora", "loha", "lokr", "dora_rows", "dora_columns")]
        + [("flux3", "lora")],
        quick=[("z_image", "dora_columns"), ("qwen_image", "lokr")],
    ),
)
def test_fused_layers_are_split_exactly(bench_of, kind, style):
    bench = bench_of(kind)
    lora, weights = bench.foreign("lora_unet_", style, native=True)
    bench.assert_same_changes(bench.merged(bench.saved(lora)), weights)
    settings = {
        "adapter__kind": style[:4],
        "adapter__init_from": bench.saved(lora),
        "train__learning_rate": 1e-12,
    }
    bench.project.train("--stop-after", 1, **settings)
    bench.project.train("--resume", **settings)
    bench.assert_same_changes(bench.in_comfy(bench.project.exported()), weights)


@pytest.mark.full
def test_a_lokr_that_cuts_through_its_factors_is_used_exactly_but_not_continued(bench_of):
    bench = bench_of("klein")
    lora, weights = bench.foreign("diffusion_model.", "lokr_uneven", native=True)
    file = bench.saved(lora)
    bench.assert_same_changes(bench.merged(file), weights)
    assert_close(bench.sampled(adapter=file), bench.sampled_from(weights))
    message = refusal(*bench.project.arguments("train", adapter__kind="lokr", adapter__init_from=file))
    assert "factors do not divide" in message and "halftune merge" in message


@pytest.mark.full
def test_a_lora_for_files_that_fuse_what_the_usual_ones_do_not(bench_of):
    bench = bench_of("flux3")
    parts = [f"single_blocks.0.{name}_proj.weight" for name in "qkv"]
    module = random_module("peft", torch.cat([bench.weights[name] for name in parts]))
    changes = (module["lora_B.weight"] @ module["lora_A.weight"]).chunk(3)
    lora = {f"diffusion_model.single_blocks.0.qkv.{ending}": tensor for ending, tensor in module.items()}
    expected = {name: bench.weights[name] + change for name, change in zip(parts, changes, strict=True)}
    bench.assert_same_changes(bench.merged(bench.saved(lora)), bench.weights | expected)


@pytest.mark.full
def test_keys_of_the_text_networks_are_used_or_refused(bench_of):
    bench = bench_of("anima")
    lora, weights = bench.foreign("lora_unet_", "lora", native=True, chosen=lambda path: "_attn" in path)
    file = bench.saved(lora)
    assert any("llm_adapter" in key for key in lora)
    bench.assert_same_changes(bench.merged(file), weights)
    assert_close(bench.sampled(adapter=file), bench.sampled_from(weights))
    for key in ("adapter__init_from", "model__training_adapter"):
        assert "text_conditioner.blocks.0" in refusal(*bench.project.arguments("train", **{key: file}))

    encoder = load_file(bench.model.text_encoder_file)
    name = next(name for name in encoder if name.endswith("layers.0.mlp.up_proj.weight"))
    module = {ending: 5 * tensor for ending, tensor in random_module("peft", encoder[name]).items()}
    file = bench.saved({f"lora_te_layers_0_mlp_up_proj.{ending}": module[ending] for ending in module})
    ours = bench.sampled(adapter=file)
    assert relative_error(ours["latents"], bench.sampled()["latents"]) > 1e-3
    assert "changes the text_encoder" in refusal(
        "merge", "--model", bench.model.file, "--adapter", file, "--out", bench.place("refused")
    )
    encoder[name] += module["lora_B.weight"] @ module["lora_A.weight"]
    own_copy = bench.folder / "models" / "text_encoders" / bench.model.text_encoder_file.name
    own_copy.unlink()
    save_file(encoder, own_copy, metadata_of(bench.model.text_encoder_file))
    assert_close(ours, bench.sampled_from(bench.weights))
    assert "only the transformer" in refusal(*bench.project.arguments("train", adapter__text_encoder=True))


def test_a_lora_of_another_family_or_size_is_refused_by_name(bench_of, project):
    klein, krea = bench_of("klein"), bench_of("krea2")
    lora = klein.foreign("lora_unet_", "lora", native=True)[0]
    project.train(train__steps=1)
    wider = {key: torch.cat([lora[key]] * 2) if "lora_up" in key else lora[key] for key in lora}
    matrices = {"lora_A.weight": torch.ones(1, 3072), "lora_B.weight": torch.ones(3072, 1)}
    first_flux, sd3 = (
        {f"transformer.{layer}.{ending}": matrices[ending] for ending in matrices}
        for layer in ("single_transformer_blocks.0.proj_mlp", "transformer_blocks.0.ff_context.net.2")
    )
    sd3 |= {key.replace("ff_context.net.2", "attn.add_q_proj"): sd3[key].clone() for key in sd3}
    for model, file, reason in [
        (krea.project, klein.saved(lora), "a LoRA for FLUX.2 klein"),
        (project, klein.saved(lora), "a LoRA for FLUX.2 klein"),
        (klein.project, project.output / "test.safetensors", "a LoRA for SD 1.x"),
        (klein.project, klein.saved(wider, "wider"), "another size"),
        (klein.project, klein.saved(first_flux, "flux"), "a FLUX LoRA (FLUX.1)"),
        (klein.project, klein.saved(sd3, "sd3"), "an SD3 LoRA"),
    ]:
        assert reason in refusal(*model.arguments("check", adapter__init_from=file))


@pytest.mark.parametrize("kind", ["anima", *(slow(kind) for kind in BASE_KINDS if kind != "anima")])
def test_a_folder_merges_into_a_file_or_a_whole_folder(bench_of, kind):
    bench = bench_of(kind)
    model, out = bench.model, bench.folder / "whole"
    lora, weights = bench.foreign("diffusion_model.", "peft", native=True, chosen=lambda path: True)
    file = bench.saved(lora)
    bench.assert_same_changes(bench.merged(file, model.folder), weights)

    halftune("merge", "--model", model.folder, "--adapter", file, "--out", out)
    networks = {name: type(net).from_pretrained(out / name) for name, net in model.networks.items()}
    bench.assert_same_changes(native_tensors(model.kind, networks), weights)
    names = [
        {path.relative_to(root) for path in root.rglob("*") if path.is_file()} for root in (out, model.folder)
    ]
    assert names[0] == names[1]
    for name in names[0]:
        if name.parts[0] not in networks:
            assert (out / name).read_bytes() == (model.folder / name).read_bytes()
    for source in (["--model", model.file], ["--model", model.folder, "--vae", model.vae_file]):
        assert "end a merge's name in .safetensors" in refusal(
            "merge", *source, "--adapter", file, "--out", out / "no"
        )


def test_a_quantised_file_merges_into_a_plain_one(bench_of):
    bench = bench_of("klein")
    stored = dict(bench.weights)
    for name, weight in bench.weights.items():
        if "_blocks." in name and weight.dim() == 2:
            scale = weight.abs().max() / 448
            stored |= {name: (weight / scale).to(torch.float8_e4m3fn), f"{name}_scale": scale}
            bench.weights[name] = stored[name].float() * scale
    save_file(stored, bench.place("fp8"))
    lora, weights = bench.foreign("lora_unet_", "lora", native=True)
    halftune(
        "merge", "--model", bench.place("fp8"), "--adapter", bench.saved(lora), "--out", bench.place("plain")
    )
    merged = load_file(bench.place("plain"))
    assert (
        merged.keys() == weights.keys() and merged["single_blocks.0.linear1.weight"].dtype == torch.bfloat16
    )
    assert max(relative_error(merged[name], weights[name]) for name in weights) < 2**-8
