"""Small random flow-matching models, as a diffusers folder and as ComfyUI's files."""

import contextlib
import copy
import inspect
import json
import re
from collections import defaultdict
from types import SimpleNamespace

import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from safetensors.torch import save_file

from tests.support.flow_kinds import KINDS, TEXT_WIDTH
from tests.support.programs import Project
from tests.support.tiny_text_encoders import save_text_encoder_file, tiny_text_encoder
from tests.support.tiny_vaes import encode, save_vae_file, tiny_vae

ROW_ORDER = ("_q.", "_q_", "gate_layer", "_k.", "_k_")


def native_name(kind, name):
    for pattern, replacement in kind.names.items():
        name = re.sub(pattern, replacement, name)
    return name


def native_tensors(kind, networks):
    parts = defaultdict(list)
    tensors = networks["transformer"].state_dict()
    if "text_conditioner" in networks:
        tensors |= networks["text_conditioner"].state_dict(prefix="text_conditioner.")
    for name in sorted(tensors, key=lambda name: [mark not in name for mark in ROW_ORDER]):
        tensor, native = tensors[name], native_name(kind, name)
        if name.startswith("norm_out.") and "adaLN" in native:
            tensor = tensor.roll(len(tensor) // 2, 0)
        parts[native].append(tensor.flatten() if native.endswith("mod.lin") else tensor)
    return {name: torch.cat(rows) for name, rows in parts.items()}


def enliven(network):
    """Fresh gates, tables and norms are zeros, ones or small, which would hide a mix-up."""
    network.requires_grad_(False).eval()
    for name, parameter in network.named_parameters():
        if parameter.dim() > 1 and name.endswith("weight"):
            parameter.normal_(std=parameter.shape[1] ** -0.5)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))


class CalledError(BaseException):
    """Ends a pipeline at its transformer. A modular one would log an ordinary exception."""


class TinyFlowModel:
    def __init__(self, kind, folder, resized=None):
        self.kind = resized or KINDS[kind]
        self.family = self.kind.family
        self.variant = "distilled" if kind.endswith("distilled") else "base"
        self.text_encoder = tiny_text_encoder(TEXT_WIDTH, self.kind.text_blocks, self.kind.vision)
        self.vae = tiny_vae(self.kind.vae)
        torch.manual_seed(0)
        self.networks = self.kind.networks()
        for network in self.networks.values():
            enliven(network)

        self.folder = folder / "diffusers"
        parts = self._parts(self.networks)
        for name, part in parts.items():
            part.save_pretrained(self.folder / name)
        index = {
            name: [type(part).__module__.split(".")[0], type(part).__name__] for name, part in parts.items()
        }
        index |= {"_class_name": type(self.pipeline()).__name__, **self.kind.index}
        (self.folder / "model_index.json").write_text(json.dumps(index))

        places = ("diffusion_models", "text_encoders", "vae")
        self.file, self.text_encoder_file, self.vae_file = files = [
            folder / "ComfyUI" / "models" / place / f"{name}.safetensors"
            for place, name in zip(places, self.kind.files, strict=True)
        ]
        for file in files:
            file.parent.mkdir(parents=True)
        save_file(native_tensors(self.kind, self.networks), self.file)
        save_text_encoder_file(self.text_encoder, self.text_encoder_file)
        save_vae_file(self.vae, self.vae_file)

    def _parts(self, networks):
        scheduler = FlowMatchEulerDiscreteScheduler(**self.kind.scheduler)
        return (
            networks
            | self.kind.tokenizers()
            | {"text_encoder": self.text_encoder, "vae": self.vae, "scheduler": scheduler}
        )

    def path(self, layout):
        return {"file": self.file, "folder": self.folder}[layout]

    def project(self, folder, data=None, layout="file", **settings):
        """A short run in fp16, with no training adapter."""
        own = {"precision__base": "fp16", "model__training_adapter": "none"}
        if self.family != "anima":
            own["model__variant"] = self.variant
        return Project(folder, self.path(layout), data, **own | settings)

    def pipeline(self, adapter=None):
        """Its transformer is a copy to change freely. The other parts are shared."""
        pipeline = self.kind.assemble(self._parts(copy.deepcopy(self.networks)))
        pipeline.set_progress_bar_config(disable=True)
        if adapter:
            pipeline.load_lora_weights(adapter)
        return pipeline

    def generate(self, pipeline, prompt, width, height, steps, guidance, seed, negative="", **options):
        """The image, and the latents that it was decoded from. The guidance is the CFG scale."""
        results, step = [], pipeline.scheduler.step

        def recorded(*arguments, **named):
            results.append(step(*arguments, **named))
            return results[-1]

        pipeline.scheduler.step = recorded
        options |= {"prompt": prompt, "width": width, "height": height, "num_inference_steps": steps}
        images = self.kind.call(
            pipeline, negative, guidance, generator=torch.Generator().manual_seed(seed), **options
        )
        del pipeline.scheduler.step
        like = self.latents_of(torch.zeros(1, 3, height, width))
        return SimpleNamespace(
            image=images[0].convert("RGB"), latents=self.kind.latents(results[-1][0], like)
        )

    def latents_of(self, pixels):
        return encode(self.vae, pixels)[0]

    def arguments(self, pipeline, prompt, noisy, timestep, **options):
        """What the pipeline gives its transformer, for one image's latents at a timestep of 1000 x sigma."""
        found, scheduler = {}, pipeline.scheduler

        def stop(module, arguments, named):
            found.update(inspect.signature(module.forward).bind(*arguments, **named).arguments)
            raise CalledError

        stride = 16 // self.kind.patch
        options |= {
            "height": noisy.shape[2] * stride,
            "width": noisy.shape[3] * stride,
            "num_inference_steps": 1,
        }
        pipeline.scheduler = FlowMatchEulerDiscreteScheduler()
        with (
            pipeline.transformer.register_forward_pre_hook(stop, with_kwargs=True),
            contextlib.suppress(CalledError),
        ):
            latents = self.kind.noise(noisy).to(pipeline.transformer.dtype)
            self.kind.call(
                pipeline, "", 1, prompt=prompt, latents=latents, sigmas=[timestep / 1000], **options
            )
        pipeline.scheduler = scheduler
        return found

    def predict(self, pipeline, prompt, noisy, timestep, **options):
        """noise - clean, as the pipeline's transformer has it. Gradients flow to that."""
        arguments = self.arguments(pipeline, prompt, noisy, timestep, **options)
        return self.kind.velocity(pipeline.transformer(**arguments)[0], noisy).float()
