"""Language models of any size for `merge --out FILE.gguf`, and what such a file holds."""

import shlex

import gguf
import torch
import transformers

from tests.support.random_files import write_hollow


def resized(tiny, folder, dtype=torch.float16, hollow=False, **sizes):
    """A tiny model with other sizes and new weights. Hollow ones are bf16 zeros that take no disk."""
    twin = tiny.copy_to(folder)
    for weights in folder.glob("*model*.[sb]*"):
        weights.unlink()
    stated = transformers.AutoConfig.from_pretrained(folder).to_dict()
    stated.pop("per_layer_config", None)
    config = transformers.AutoConfig.for_model(**stated | sizes)
    torch.manual_seed(0)
    with torch.device("meta" if hollow else "cpu"):
        model = twin.auto.from_config(config, dtype=dtype)
    if not hollow:
        model.save_pretrained(folder)
        return twin
    config.save_pretrained(folder)
    shapes = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    if config.tie_word_embeddings:
        del shapes["lm_head.weight"]
    write_hollow(folder / "model.safetensors", [(name, shape, "BF16") for name, shape in shapes.items()])
    return twin


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def values_of(tensor):
    return torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))


def ollama_command(result):
    """The words of the command that a merge ends with."""
    output = result.stdout
    return shlex.split(output[output.rindex("ollama create") :])
