"""LoRA keys against the real models' tensor lists, on files of the real size that hold only zeros."""

import json

import pytest
from safetensors import safe_open

from tests.support.comfy_loras import ENDING, REAL_LISTS, key_map, real_list
from tests.support.programs import Project, probe
from tests.support.random_files import write_checkpoint

COMPANIONS = {
    "klein": ("qwen3-8b", "flux2-vae"),
    "z_image": ("qwen3-4b", "flux1-vae"),
    "krea2": ("qwen3-vl-4b", "qwen-image-vae"),
    "anima": ("qwen3-0.6b", "qwen-image-vae"),
    "qwen_image": ("qwen3-vl-8b", "qwen-image-2.1-vae"),
    "flux3": ("qwen3-vl-4b", "flux2-vae"),
}


def real_shapes(name):
    return {row[0]: json.loads(row[1]) for row in real_list(name)}


def exported_shapes(kind, folder, **settings):
    """Of the file for ComfyUI, each of whose keys is checked, and how many modules train."""
    model, text_encoder, vae = (
        write_checkpoint(folder / f"{name}.safetensors", real_shapes(f"tensors/{name}"), hollow=True)
        for name in (REAL_LISTS[kind], *COMPANIONS[kind])
    )
    settings |= {"model__text_encoder": text_encoder, "model__vae": vae, "model__variant": "base"}
    project = Project(folder, model, model__training_adapter="none", output__dtype="fp16", **settings)
    out = folder / "lora.safetensors"
    count = probe("first_export", project=project.file, out=out)["modules"].item()
    with safe_open(out, "pt") as file:
        shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
    out.unlink()

    weights = real_shapes(f"tensors/{REAL_LISTS[kind]}")
    keys = key_map(kind, real_list(f"name_maps/{REAL_LISTS[kind]}"))
    covered = {}
    for name in {key[: ENDING.search(key).start()] for key in shapes}:
        rows, columns = weights[keys[name].weight]
        rows = len(range(rows)[keys[name].rows])
        if f"{name}.lora_up.weight" in shapes:
            sides = shapes[f"{name}.lora_up.weight"][0], shapes[f"{name}.lora_down.weight"][1]
        else:
            w2 = shapes.get(f"{name}.lokr_w2") or [
                shapes[f"{name}.lokr_w2_a"][0],
                shapes[f"{name}.lokr_w2_b"][1],
            ]
            sides = tuple(a * b for a, b in zip(shapes[f"{name}.lokr_w1"], w2, strict=True))
        assert sides == (rows, columns), name
        covered[keys[name].weight] = covered.get(keys[name].weight, 0) + rows
    assert all(rows == weights[name][0] for name, rows in covered.items())
    return covered.keys(), count


@pytest.mark.full
@pytest.mark.parametrize("adapter", ["lora", "lokr"])
@pytest.mark.parametrize("kind", REAL_LISTS)
def test_comfyui_takes_a_key_for_every_linear_layer(kind, adapter, tmp_path):
    covered, _ = exported_shapes(
        kind, tmp_path, adapter__kind=adapter, adapter__targets="all", adapter__rank=1
    )
    assert covered == {
        name
        for name, shape in real_shapes(f"tensors/{REAL_LISTS[kind]}").items()
        if len(shape) == 2
        and name.endswith(".weight")
        and "llm_adapter" not in name
        and "image_cond" not in name
    }


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "name", "modules"),
    [
        ("klein", "flux2-klein-9b-kohya-DERIVED", 8 * 12 + 24 * 2),
        ("klein", "flux2-klein-9b-ai-toolkit-DERIVED", 8 * 12 + 24 * 2),
        ("z_image", "z-image-ai-toolkit", 30 * 8),
        ("krea2", "krea2-kohya", 264),
        ("anima", "anima-kohya-DERIVED", 28 * 10),
        ("qwen_image", "qwen-image-2.1-ai-toolkit-DERIVED", 32 * 7),
    ],
)
def test_real_loras_are_continued_with_no_key_left_over(kind, name, modules, tmp_path):
    shapes = real_shapes(f"loras/{name}")
    theirs = write_checkpoint(tmp_path / "theirs.safetensors", shapes, hollow=True)
    covered, count = exported_shapes(kind, tmp_path, adapter__init_from=theirs, adapter__targets="attention")
    keys = key_map(kind, real_list(f"name_maps/{REAL_LISTS[kind]}"))
    assert {keys[key[: ENDING.search(key).start()]].weight for key in shapes} == covered
    assert count == modules
