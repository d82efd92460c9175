"""Each training option, in `halftune train`, against diffusers, transformers and PEFT given the same luck.

Noise offset, Huber loss, masks and dropout have no library of their own, and follow kohya's formulas.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers.optimization import get_scheduler
from peft.optimizers import create_loraplus_optimizer
from PIL import Image
from safetensors.torch import load_file

from tests.reference import peer
from tests.reference.test_training import seeded_noise
from tests.support.compare import assert_close
from tests.support.programs import Project, draw_pictures, events_of, probe

STEPS, RATE, SIDE, POOL = 5, 3e-4, 64, 65521
# No image is resampled to fill a square. Dropped tags take the third caption from two pieces to one.
PICTURES = [(88, 64, "ball, red, grass, sun"), (64, 83, "kite, high, wind"), (64, 64, "road, " * 39 + "end")]
OPTIONS = {
    "tags": {
        "dataset__trigger": "sks",
        "dataset__shuffle_tags": True,
        "dataset__keep_tags": 1,
        "dataset__tag_dropout": 0.1,
        "dataset__caption_dropout": 0.2,
    },
    "flip and crop": {"dataset__flip": True, "dataset__random_crop": True, "dataset__masks": "masks"},
    "flip and alpha": {"dataset__flip": True, "dataset__alpha_mask": True, "train__loss": "huber"},
    "noise": {"train__noise_offset": 0.2, "train__min_timestep": 200, "train__max_timestep": 300},
    "huber": {"train__loss": "huber", "train__huber_schedule": "exponential", "train__huber_c": 0.05},
    "smooth l1": {"train__loss": "smooth_l1", "train__huber_schedule": "constant"},
    "rates": {
        "train__text_encoder_learning_rate": RATE / 3,
        "train__lora_plus": 4,
        "train__schedule": "cosine_with_restarts",
        "train__cycles": 2,
    },
    "dropout": {"adapter__dropout": 0.3, "train__recompute": "on"},
    "clip skip": {"model__clip_skip": 2},
}


def write_data(folder, with_alpha):
    draw_pictures(folder / "pictures", PICTURES)
    (folder / "masks").mkdir()
    for index, (width, height, _) in enumerate(PICTURES):
        mask = Image.new("L", (width, height))
        mask.paste(255, (5 + index, 11, 45, 60))
        mask.save(folder / "masks" / f"{index}.png")
        if with_alpha:
            picture = Image.open(folder / "pictures" / f"{index}.png")
            picture.putalpha(mask)
            picture.save(folder / "pictures" / f"{index}.png")


class Reference:
    def __init__(self, model, folder, options):
        self.model, self.folder, self.options = model, folder, options
        self.pipeline = model.pipeline()
        peer.add_lora(self.pipeline, folder)
        self.parameters = peer.lora_parameters(self.pipeline)
        self.scheduler = model.scheduler()
        self.pool = None

    def add_dropout(self, starts):
        def drop(start, _module, _inputs, output):
            tokens = output.permute(0, 2, 3, 1) if output.dim() == 4 else output
            kept = tokens * self.pool[(start + torch.arange(tokens.numel())) % POOL].view(tokens.shape)
            return kept.permute(0, 3, 1, 2) if output.dim() == 4 else kept

        for path, start in starts.items():
            part, inside = path.split(".", 1)
            inside = inside.removeprefix("text_model.") if part == "text_encoder" else inside
            down = getattr(self.pipeline, part).get_submodule(inside).lora_A.default
            down.register_forward_hook(lambda *call, start=start: drop(start, *call))

    def optimizer(self):
        groups = []
        for name, part in peer.trained_parts(self.pipeline).items():
            rate = RATE if name == "unet" else self.options.get("train__text_encoder_learning_rate", RATE)
            ratio = self.options.get("train__lora_plus", 1)
            groups += create_loraplus_optimizer(
                part, torch.optim.AdamW, lr=rate, loraplus_lr_ratio=ratio
            ).param_groups
        return torch.optim.AdamW([group | {"weight_decay": 0.01} for group in groups])

    def text(self, caption):
        if "model__clip_skip" not in self.options:
            return peer.encode(self.pipeline, [caption])
        # diffusers still looks for the last norm where transformers 4 had it.
        encoder = self.pipeline.text_encoder
        encoder.text_model = SimpleNamespace(final_layer_norm=encoder.final_layer_norm)
        # It counts the blocks left out.
        return {"context": self.pipeline.encode_prompt(caption, "cpu", 1, False, clip_skip=1)[0]}

    def errors(self, difference, timestep):
        kind = self.options.get("train__loss", "mse")
        if kind == "mse":
            return difference**2
        floor, signal = self.options.get("train__huber_c", 0.1), self.scheduler.alphas_cumprod[timestep]
        threshold = {
            "constant": floor,
            "exponential": math.exp(math.log(floor) * timestep / 1000),
            "snr": (1 - floor) / (1 + ((1 - signal) / signal).sqrt()) ** 2 + floor,
        }[self.options.get("train__huber_schedule", "snr")]
        return 2 * (threshold if kind == "huber" else 1) * ((difference**2 + threshold**2).sqrt() - threshold)

    def loss(self, picture, caption, timestep, latent_seed, noise_seed, more=(0, 0, 0, 0, 0)):
        offset_seed, dropout_seed, flipped, left, top = more
        width, height, _ = PICTURES[picture]
        if "dataset__random_crop" not in self.options:
            left, top = (width - SIDE) // 2, (height - SIDE) // 2
        flipped = flipped and "dataset__flip" in self.options

        def framed(folder):
            image = Image.open(self.folder / folder / f"{picture}.png").convert("RGBA")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
            pixels = torch.from_numpy(np.array(image.crop((left, top, left + SIDE, top + SIDE))))
            return (pixels.flip(1) if flipped else pixels).permute(2, 0, 1)[None] / 255

        vae = self.pipeline.vae
        moments = vae.encode(framed("pictures") * 2 - 1).latent_dist
        latents = (
            moments.mean + moments.std * seeded_noise(moments.mean, latent_seed)
        ) * vae.config.scaling_factor
        noise = seeded_noise(latents, noise_seed)
        noise += self.options.get("train__noise_offset", 0) * seeded_noise(latents[..., :1, :1], offset_seed)
        rate = self.options.get("adapter__dropout", 0)
        self.pool = (torch.rand(POOL, generator=torch.Generator().manual_seed(dropout_seed)) >= rate) / (
            1 - rate
        )

        timesteps = torch.tensor([timestep])
        sizes = torch.tensor(
            [[height, width, top, width - SIDE - left if flipped else left, SIDE, SIDE * 1.0]]
        )
        noisy = self.scheduler.add_noise(latents, noise, timesteps)
        errors = self.errors(
            peer.predict(self.pipeline, noisy, timesteps, self.text(caption), sizes) - noise, timestep
        )
        if self.options.keys() & {"dataset__masks", "dataset__alpha_mask"}:
            errors = errors * torch.nn.functional.interpolate(
                framed("masks")[:, :1], errors.shape[2:], mode="area"
            )
        return errors.mean()


def options_project(model, folder, options):
    write_data(folder, "dataset__alpha_mask" in options)
    plain = {
        "adapter__init_from": folder / "pytorch_lora_weights.safetensors",
        "train__steps": STEPS,
        "train__batch_size": 3,
        "train__learning_rate": RATE,
        "train__schedule": "constant",
        "train__clip_norm": 0,
        "train__buckets": False,
        "precision__base": "fp32",
    }
    return Project(folder, model.file, folder / "pictures", **plain | options)


@pytest.mark.parametrize("name", OPTIONS)
def test_an_option_trains_as_the_reference(tiny, tmp_path, name):
    options, model = OPTIONS[name], tiny("sdxl" if "flip" in name else "sd1")
    project = options_project(model, tmp_path, options)
    if name == "clip skip":
        (project.data / "2.txt").write_text("one piece, since diffusers cuts the rest")
    reference = Reference(model, tmp_path, options)
    modules = [key.removesuffix(".down") for key in reference.parameters if key.endswith(".down")]
    draws = probe("draws", project=project.file, modules=modules)
    if name == "dropout":
        reference.add_dropout({path: draws[path].item() for path in modules})
    optimizer = reference.optimizer()
    rates = get_scheduler(options.get("train__schedule", "constant"), optimizer, None, 0, STEPS, num_cycles=2)

    losses, norms, captions = [], [], set()
    for step in range(1, STEPS + 1):
        loss = 0
        for index, (picture, *luck) in enumerate(draws[str(step)].tolist()):
            caption = bytes(draws[f"{step}.{index}.caption"].tolist()).decode()
            captions.add(caption)
            loss += reference.loss(picture, caption, *luck, draws[f"{step}.{index}.more"].tolist()) / 3
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(reference.parameters.values(), math.inf).item())
        optimizer.step()
        rates.step()
        optimizer.zero_grad()

    steps = events_of("step", project.train())
    stored = load_file(project.checkpoint(STEPS))
    ours = {key: stored[f"trainable/{key}"] for key in reference.parameters}
    ours |= {key: torch.tensor([step[key] for step in steps]) for key in ("loss", "gradient_norm")}
    expected = {key: parameter.detach() for key, parameter in reference.parameters.items()}
    assert_close(ours, expected | {"loss": torch.tensor(losses), "gradient_norm": torch.tensor(norms)})
    if name == "tags":
        assert "" in captions and len(captions) > 6
    if name == "noise":
        assert all(200 <= example["timestep"] < 300 for step in steps for example in step["examples"])


def test_the_validation_loss_is_the_reference_loss_on_the_held_out_image(tiny, tmp_path):
    project = options_project(tiny("sdxl"), tmp_path, {"validation__share": 0.3, "validation__timesteps": 2})
    reference = Reference(tiny("sdxl"), tmp_path, {})
    (held,) = [image["path"][-5:] for image in project.check()["images"] if image["held_out"]]
    draws, picture = probe("draws", project=project.file), int(held[0])
    looks = [
        reference.loss(picture, PICTURES[picture][2], timestep, *draws[f"{held}.{look}"].tolist())
        for look, timestep in enumerate((250, 750))
    ]
    (baseline,) = events_of("validation", project.train("--stop-after", 0))
    assert baseline["loss"] == pytest.approx(sum(looks).item() / 2, rel=1e-4)
