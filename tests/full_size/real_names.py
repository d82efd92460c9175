"""The names and shapes of real files, from the public tensor lists."""

import json

import yaml

from tests.support.programs import shared_data

UNET = "model.diffusion_model."


def listed(name, prefix=""):
    lines = shared_data(f"tensor_lists/{name}.txt").read_text().splitlines()
    return {prefix + line.split(" ")[0]: json.loads(line.split(" ", 1)[1]) for line in lines}


def toolkit(name, prefix=""):
    return listed(f"model-toolkit/{name}", prefix)


def checkpoint_shapes(family, unet=None, clip=None):
    if family == "sdxl":
        components = yaml.load(
            shared_data("tensor_lists/sd-mecha/sdxl-sgm.yaml").read_text(), yaml.CSafeLoader
        )
        shapes = {
            name: entry["shape"]
            for component in components["components"].values()
            for name, entry in component.items()
            if not name.startswith(("edm_", "v_pred", "ztsnr")) and not (unet and name.startswith(UNET))
        }
        return shapes | (toolkit(unet, UNET) if unet else {})
    version, prefix = ("v1", "transformer.text_model.") if family == "sd1" else ("v2", "model.")
    return (
        toolkit(unet or f"UNET-{version}-SD", UNET)
        | toolkit(clip or f"CLIP-{version}-SD", f"cond_stage_model.{prefix}")
        | toolkit("VAE-v1-SD", "first_stage_model.")
    )


def kohya_lora_shapes(family, rank):
    if family == "sdxl":
        shapes = listed("derived/kohya-sdxl-lora-DERIVED")
    else:
        shapes = toolkit("LoRA-v1A-UNET") | toolkit("LoRA-v1A-CLIP")
    return {name: [rank if side == -1 else side for side in shape] for name, shape in shapes.items()}
