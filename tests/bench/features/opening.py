"""From a model's files to its first token or its first image."""

import shutil

import diffusers
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.bench.features.inputs import flow_model, language_model, parameters_of
from tests.bench.features.timing import Timing, command_seconds, seconds_of
from tests.support.quantised_files import quantised, write_gguf
from tests.support.tiny_language_models import pickle_shards

PROMPT = "The keeper climbs the stairs"
SAMPLING = {"width": 64, "height": 64, "steps": 1, "guidance": 1, "seed": 0}


def language_models(scratch, scale):
    folder = language_model(scratch, scale)
    pickled = shutil.copytree(folder, scratch / f"pickled-{scale}")
    pickle_shards(pickled)

    def first_token(path):
        ids = transformers.AutoTokenizer.from_pretrained(path)(PROMPT, return_tensors="pt").input_ids
        with torch.inference_mode():
            transformers.AutoModelForCausalLM.from_pretrained(path).generate(ids, max_new_tokens=1)

    for name, path in (("safetensors shards", folder), ("pickled shards", pickled)):
        ours = command_seconds(
            "sample", "--model", path, "--prompt", PROMPT, "--chat", "off", "--max-tokens", 1
        )
        peer = seconds_of(lambda path=path: first_token(path))
        yield Timing(f"open: {name}", parameters_of(scale), ours, peer, "transformers")


def image_models(scratch, scale):
    model = flow_model(scratch, scale)
    tensors = load_file(model.file)
    files = {"one safetensors file": model.file}
    for name, form in (("scaled fp8", "new"), ("int8 ConvRot", "convrot")):
        files[name] = model.file.with_stem(form)
        save_file(tensors | quantised(tensors, form)[0], files[name])
    files["one pickle"] = model.file.with_suffix(".ckpt")
    torch.save(tensors, files["one pickle"])
    files["GGUF"] = model.file.with_suffix(".gguf")
    write_gguf(files["GGUF"], tensors, lambda name: "Q8_0" if tensors[name].dim() == 2 else "F32")
    flags = [word for name, value in SAMPLING.items() for word in (f"--{name}", value)]
    flags += ["--prompt", PROMPT, "--precision", "fp32", "--out", scratch / "first.png"]
    pipeline, network = type(model.pipeline()), type(model.networks["transformer"])

    def first_image(name):
        parts = {}
        if name in files:
            decoding = {"quantization_config": diffusers.GGUFQuantizationConfig()} if name == "GGUF" else {}
            config = {"config": str(model.folder), "subfolder": "transformer"}
            parts["transformer"] = network.from_single_file(str(files[name]), **config, **decoding)
        loaded = pipeline.from_pretrained(model.folder, **parts)
        loaded.set_progress_bar_config(disable=True)
        model.generate(loaded, PROMPT, **SAMPLING)

    for name, path in {"diffusers folder": model.folder, **files}.items():
        ours = command_seconds("sample", "--model", path, *flags)
        # diffusers reads neither of ComfyUI's scaled forms.
        peer = (
            None
            if name in ("scaled fp8", "int8 ConvRot")
            else seconds_of(lambda name=name: first_image(name))
        )
        yield Timing(f"open: {name}", f"{4 * scale} blocks", ours, peer, "diffusers")
