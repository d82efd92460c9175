"""Small captioners with random weights, and images for them."""

import json
import os

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

from tests.support.programs import ROOT
from tests.support.tiny_tokenizers import write_qwen

# For the programs that need timm or torchvision.
VISION_PATH = os.pathsep.join([str(ROOT), str(ROOT / ".deps" / "venv" / "vision")])
QWEN_MARKS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
SMOL_MARKS = ["<fake_token_around_image>", "<global-img>", "<image>", "<end_of_utterance>"]
# Each with its category: ratings, general tags and characters.
TAGS = [("general", 9), ("explicit", 9), ("^_^", 0), ("o_o", 0)]
TAGS += [(f"long_hair_{index}", 0) for index in range(30)]
TAGS += [(f"someone_(series_{index})", 4) for index in range(30)]


def draw_image(path, width=96, height=64, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 5, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).save(path)
    return path


def marked_tokenizer(folder, marks, **names):
    folder.mkdir(parents=True, exist_ok=True)
    write_qwen(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **names)
    tokenizer.add_tokens(marks, special_tokens=True)
    tokenizer.save_pretrained(folder)
    return tokenizer


def decoder_sizes(tokenizer):
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 4}
    return sizes | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}


def save_lively(model, folder):
    """With weights under which every layer, bias and position matters."""
    for name, parameter in model.named_parameters():
        if "norm" in name and name.endswith("weight"):
            parameter.data.uniform_(0.5, 1.5)
        else:
            parameter.data.normal_(0, parameter[0].numel() ** -0.5 if parameter.dim() > 1 else 0.2)
    model.save_pretrained(folder)
    return folder


def write_qwen3_vl(folder):
    tokenizer = marked_tokenizer(folder, QWEN_MARKS)
    rope = {"rope_type": "default", "rope_theta": 500, "mrope_section": [8, 4, 4], "mrope_interleaved": True}
    tower = {"depth": 4, "hidden_size": 32, "intermediate_size": 40, "num_heads": 2, "out_hidden_size": 48}
    tower |= {"num_position_embeddings": 49, "deepstack_visual_indexes": [0, 1, 2]}
    start, end, pad = tokenizer.convert_tokens_to_ids(QWEN_MARKS)
    config = transformers.Qwen3VLConfig(
        text_config=decoder_sizes(tokenizer) | {"rope_parameters": rope},
        vision_config=tower,
        vision_start_token_id=start,
        vision_end_token_id=end,
        image_token_id=pad,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    return save_lively(transformers.Qwen3VLForConditionalGeneration(config), folder)


def write_smolvlm2(folder):
    tokenizer = marked_tokenizer(folder, SMOL_MARKS, bos_token="<|im_start|>")
    tower = {"num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 2}
    config = transformers.SmolVLMConfig(
        text_config=decoder_sizes(tokenizer) | {"model_type": "llama"},
        vision_config=tower | {"image_size": 48, "patch_size": 8},
        scale_factor=3,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
    )
    torch.manual_seed(0)
    return save_lively(transformers.SmolVLMForConditionalGeneration(config), folder)


def write_tagger(folder, side=64, width=32, blocks=2):
    """A folder that timm loads, with the WD tagger's options."""
    folder.mkdir(parents=True, exist_ok=True)
    layers = {"patch_embed.proj": (width, 3, 16, 16), "norm": (width,), "head": (len(TAGS), width)}
    block = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    block |= {"norm2": (width,), "mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
    layers |= {f"blocks.{index}.{name}": shape for index in range(blocks) for name, shape in block.items()}
    torch.manual_seed(0)
    tensors = {"pos_embed": torch.randn(1, (side // 16) ** 2, width)}
    for name, shape in layers.items():
        matrix = torch.randn(shape) * np.prod(shape[1:]) ** -0.5 * (3 if name == "head" else 1)
        tensors[f"{name}.weight"] = matrix if len(shape) > 1 else torch.rand(shape) + 0.5
        tensors[f"{name}.bias"] = 0.2 * torch.randn(shape[0])
    tensors["head.bias"][:4] += 20
    save_file(tensors, folder / "model.safetensors")
    arguments = {"img_size": side, "class_token": False, "global_pool": "avg", "fc_norm": False}
    arguments |= {"act_layer": "gelu_tanh", "embed_dim": width, "depth": blocks, "num_heads": 2}
    config = {"architecture": "vit_base_patch16_224", "num_classes": len(TAGS), "model_args": arguments}
    config["pretrained_cfg"] = {"input_size": [3, side, side], "mean": [0.5] * 3, "std": [0.5] * 3}
    (folder / "config.json").write_text(json.dumps(config))
    rows = [f"{index},{name},{category},100\n" for index, (name, category) in enumerate(TAGS)]
    (folder / "selected_tags.csv").write_text("".join(["tag_id,name,category,count\n", *rows]))
    return folder


WRITERS = {"qwen3_vl": write_qwen3_vl, "smolvlm2": write_smolvlm2, "tagger": write_tagger}
