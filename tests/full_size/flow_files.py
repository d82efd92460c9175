"""ComfyUI's three files of each flow-matching model, hollow, from the public tensor lists."""

import gzip
import json
import math

import gguf

from tests.support.programs import Project, draw_pictures, shared_data
from tests.support.random_files import write_hollow
from tests.support.tiny_text_encoders import require_t5

FILE_NAMES = {
    "flux1-vae": "ae",
    "flux2-ae": "ae",
    "qwen3-0.6b": "qwen_3_06b_base",
    "qwen3-vl-4b": "qwen3vl_4b_bf16",
    "qwen3-vl-8b": "qwen3vl_8b_bf16",
}
# By the start of a transformer's list: its family, and the lists of its text encoder and its VAE.
MODELS = {
    "flux2-klein-4b": ("klein_4b", "qwen3-4b", "flux2-vae"),
    "flux2-klein-9b": ("klein_9b", "qwen3-8b", "flux2-ae"),
    "z-image": ("z_image", "qwen3-4b", "flux1-vae"),
    "krea2": ("krea2", "qwen3-vl-4b", "qwen-image-vae"),
    "anima": ("anima", "qwen3-0.6b", "qwen-image-vae"),
    "qwen-image-2.1": ("qwen_image", "qwen3-vl-8b", "qwen-image-2.1-vae"),
    "flux3-klein": ("flux3", "qwen3-vl-4b", "flux2-vae"),
}
CONVROT = json.dumps({"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": 256}).encode()
LONGEST_CAPTION = "the red ball " * 164


def parts_of(name):
    return next(parts for start, parts in MODELS.items() if name.startswith(start))


def listed(name):
    """(name, shape, dtype) of each tensor."""
    with gzip.open(shared_data(f"flow/tensors/{name}.txt.gz"), "rt") as lines:
        rows = [[*line.split(), "BF16"] for line in lines]
    return [(row[0], json.loads(row[1]), row[2]) for row in rows]


def write_listed(path, name):
    entries = listed(name)
    return write_hollow(path, entries, {key: CONVROT for key, _, _ in entries if key.endswith("comfy_quant")})


def write_hollow_gguf(path, name):
    """Q4_K where llama-quantize could choose it, and with the leading sides of 1 that it drops."""
    writer, size = gguf.GGUFWriter(path, "flux"), 0
    for key, shape, _ in listed(name):
        sides = shape[1:] if len(shape) > 1 and shape[0] == 1 else shape
        kind = gguf.GGMLQuantizationType["Q4_K" if len(sides) == 2 and sides[1] % 256 == 0 else "F32"]
        values, width = gguf.GGML_QUANT_SIZES[kind]
        count = math.prod(sides) // values * width
        writer.add_tensor_info(key, sides, None, count, kind)
        size += writer.ggml_pad(count, writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with open(path, "ab") as file:
        file.truncate(writer.ggml_pad(file.tell(), writer.data_alignment) + size)
    return path


def comfy_tree(folder, name):
    """Returns the transformer's file. The name is that of a list, with .gguf after it for such a file."""
    if name.startswith("anima"):
        require_t5()
    models = folder / "ComfyUI" / "models"
    for place in ("diffusion_models", "text_encoders", "vae"):
        (models / place).mkdir(parents=True)
    for place, part in zip(("text_encoders", "vae"), parts_of(name)[1:], strict=True):
        write_listed(models / place / f"{FILE_NAMES.get(part, part)}.safetensors", part)
    if name.endswith(".gguf"):
        return write_hollow_gguf(models / "diffusion_models" / name, name.removesuffix(".gguf"))
    return write_listed(models / "diffusion_models" / f"{name}.safetensors", name)


def full_size_project(folder, name):
    """At 1024 px, batch 1 and rank 16, with the longest caption that most families take."""
    draw_pictures(folder / "data", [(1024, 1024, LONGEST_CAPTION)])
    variant = {} if name.startswith(("anima", "flux3")) else {"model__variant": "base"}
    return Project(
        folder / "project",
        comfy_tree(folder, name),
        folder / "data",
        train__resolution=1024,
        adapter__rank=16,
        model__training_adapter="none",
        preview__every=1,
        preview__steps=1,
        preview__guidance=4,
        **variant,
    )
