"""ComfyUI's rules for the LoRAs of flow-matching models: which keys it takes, and what it adds for them."""

import gzip
import re
from collections import defaultdict
from dataclasses import dataclass

import torch

from tests.support.programs import shared_data

REAL_LISTS = {
    "klein": "flux2-klein-9b",
    "z_image": "z-image",
    "krea2": "krea2",
    "anima": "anima",
    "qwen_image": "qwen-image-2.1",
    "flux3": "flux3-klein-base",
}
# After these, it also takes diffusers' paths. One that ends in an underscore has those for dots.
MAPPED_PREFIXES = {
    "klein": ("transformer.", "lycoris_", "lora_transformer_", ""),
    "z_image": ("diffusion_model.", "transformer.", "lycoris_", ""),
    "krea2": ("diffusion_model.", "transformer.", "lycoris_", ""),
    "anima": (),
    "qwen_image": ("transformer.", "lycoris_", ""),
    "flux3": (),
}
# It knows diffusers' names for klein from FLUX.1, which has these otherwise.
UNMAPPED = re.compile(r"stream_modulation|time_guidance_embed")
ENDING = re.compile(
    r"\.(alpha|dora_scale|lora_(?:down|up|A|B)\.weight|lokr_w[12](?:_[ab])?|hada_w[12]_[ab])$"
)


@dataclass
class Target:
    weight: str  # in the native file
    rows: slice
    swapped: bool = False


def spelled(prefix, path):
    return prefix + (path.replace(".", "_") if prefix.endswith("_") else path)


def real_list(name):
    with gzip.open(shared_data(f"flow/{name}.txt.gz"), "rt") as lines:
        return [line.rstrip("\n").split("\t") for line in lines]


def layers_of(name_map):
    """Where each layer lies, by its native path and by diffusers'. The rows are those of name_maps."""
    native, mapped = {}, {}
    for weight, own, how in name_map:
        if not weight.endswith(".weight"):
            continue
        native[weight.removeprefix("net.").removesuffix(".weight")] = Target(weight, slice(None))
        rows = slice(*map(int, how[5:].split(":"))) if how.startswith("rows") else slice(None)
        mapped[own.removesuffix(".weight")] = Target(weight, rows, how == "swap halves")
    return native, mapped


def key_map(kind, name_map):
    native, mapped = layers_of(name_map)
    keys = {
        spelled(prefix, path): native[path]
        for path in native
        for prefix in ("lora_unet_", "diffusion_model.")
    }
    for prefix in MAPPED_PREFIXES[kind]:
        keys |= {spelled(prefix, path): mapped[path] for path in mapped if not UNMAPPED.search(path)}
    return keys


def modules_of(lora):
    modules = defaultdict(dict)
    for key, tensor in lora.items():
        ending = ENDING.search(key)
        name = ending[1].removesuffix(".weight").replace("lora_A", "lora_down").replace("lora_B", "lora_up")
        modules[key[: ending.start()]][name] = tensor
    return modules


def change_of(module):
    own = {name: tensor.float() for name, tensor in module.items() if name != "alpha"}
    if "lora_up" in own:
        change, rank = own["lora_up"] @ own["lora_down"], len(own["lora_down"])
    elif "hada_w1_a" in own:
        change = (own["hada_w1_a"] @ own["hada_w1_b"]) * (own["hada_w2_a"] @ own["hada_w2_b"])
        rank = len(own["hada_w1_b"])
    else:
        factors = [own[w] if w in own else own[f"{w}_a"] @ own[f"{w}_b"] for w in ("lokr_w1", "lokr_w2")]
        change, rank = torch.kron(*factors), len(own.get("lokr_w2_b", own.get("lokr_w1_b", ())))
    return change * (module["alpha"].item() / rank if rank and "alpha" in module else 1)


def patched(weights, lora, keys, row_norms_of_base=True):
    """Fails on a key that is not taken. Trainers take a row's norm after the change, and ComfyUI before."""
    weights = {name: tensor.float().clone() for name, tensor in weights.items()}
    for name, module in modules_of(lora).items():
        target, change = keys[name], change_of(module)
        weight = weights[target.weight][target.rows]
        assert change.shape == weight.shape, name
        changed = weight + (change.roll(len(change) // 2, 0) if target.swapped else change)
        if (scale := module.get("dora_scale")) is not None:
            if len(scale) == len(weight):
                norms = (weight if row_norms_of_base else changed).norm(dim=1, keepdim=True)
            else:
                norms = changed.norm(dim=0, keepdim=True)
            changed = changed * scale / (norms + torch.finfo().eps)
        weight.copy_(changed)
    return weights
