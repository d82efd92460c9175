"""A step as diffusers' ControlNet, textual inversion and DreamBooth scripts take it, with a run's draws."""

import pickle
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from diffusers.training_utils import compute_snr
from PIL import Image

from tests.reference import peer
from tests.reference.test_training import seeded_noise
from tests.support.tiny_tasks import CLASS_PICTURES, TOKEN
from tools.single_file import text_model

VOCABULARY, END = 49408, 49407
ADDED = "added_tokens.weight"


@dataclass
class Example:
    pixels: np.ndarray
    caption: str
    timestep: int
    latent_seed: int
    noise_seed: int
    control: np.ndarray | None = None
    size_ids: list | None = None


def read_pixels(path):
    return np.array(Image.open(path))


def as_batch(pixels):
    return torch.from_numpy(pixels.copy()).permute(2, 0, 1)[None] / 255


def canny(pixels, low=100, high=200):
    return np.stack([cv2.Canny(pixels, low, high)] * 3, 2)


def drawn_examples(project, draws, step):
    """For images that are the size of their buckets."""
    return [
        Example(
            read_pixels(project.data / f"{picture}.png"),
            bytes(draws[f"{step}.{index}.caption"].tolist()).decode(),
            *luck,
        )
        for index, (picture, *luck) in enumerate(draws[str(step)].tolist())
    ]


def drawn_class_examples(folder, draws, step):
    return [
        Example(read_pixels(folder / f"{picture}.png"), CLASS_PICTURES[picture][2], *luck)
        for picture, *luck in draws[f"{step}.class"].tolist()
    ]


def text_parts(pipeline):
    return [
        (f"text_encoder{end}", getattr(pipeline, f"tokenizer{end}"), getattr(pipeline, f"text_encoder{end}"))
        for end in ("", "_2")
        if hasattr(pipeline, f"tokenizer{end}")
    ]


def pipeline_for_new_words(model):
    pipeline = model.pipeline()
    for name, tokenizer, encoder in text_parts(pipeline):
        setattr(pipeline, name.replace("text_encoder", "tokenizer"), pickle.loads(pickle.dumps(tokenizer)))
        # With the published files' wrong id, transformers pools at the highest id, which is then the new
        # word's. Pooling belongs at the end of the text, as it is without an embedding.
        text_model(encoder).eos_token_id = END
    return pipeline


class Script:
    """Trainable parts are fp32. The others are in `dtype`, which is also that of autocast."""

    def __init__(self, model, pipeline=None, gamma=0):
        self.model, self.gamma = model, gamma
        self.pipeline = pipeline or model.pipeline()
        self.scheduler = model.scheduler()
        self.dtype = torch.float32
        self.controlnet = None
        self.parameters = {}

    def tune(self, name, part):
        self.parameters |= {peer.our_name(name, key): value for key, value in part.named_parameters()}
        part.requires_grad_(True)

    def tune_controlnet(self, net):
        self.controlnet = net
        self.tune("controlnet", net)

    def tune_model(self, text_encoders):
        for name, part in peer.trained_parts(self.pipeline).items():
            if name == "unet" or text_encoders:
                self.tune(name, part)

    def tune_new_word(self, start_word, vectors):
        for name, tokenizer, encoder in text_parts(self.pipeline):
            (start,) = tokenizer.encode(start_word, add_special_tokens=False)
            tokenizer.add_tokens([TOKEN, *(f"{TOKEN}_{index}" for index in range(1, vectors))])
            table = encoder.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight
            table.data[VOCABULARY:] = table.data[start]
            self.parameters[f"{name}.{ADDED}"] = table.requires_grad_(True)

    def use_half_precision(self, dtype):
        self.dtype = dtype
        for part in peer.trained_parts(self.pipeline).values():
            if not any(parameter.requires_grad for parameter in part.parameters()):
                part.to(dtype)

    def predict(self, noisy, timesteps, caption, size_ids, control=None, strength=1.0):
        prompt = self.pipeline.maybe_convert_prompt(caption, self.pipeline.tokenizer)
        with torch.autocast("cpu", self.dtype, enabled=self.dtype != torch.float32):
            text = peer.encode(self.pipeline, [prompt] * len(noisy))
            inputs = (noisy.to(self.dtype), timesteps, text["context"])
            added = {"text_embeds": text["pooled"], "time_ids": size_ids} if "pooled" in text else None
            residuals = {}
            if self.controlnet:
                down, middle = self.controlnet(
                    *inputs, control, strength, added_cond_kwargs=added, return_dict=False
                )
                residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
            return self.pipeline.unet(*inputs, added_cond_kwargs=added, **residuals).sample.float()

    def example_loss(self, example):
        vae = self.pipeline.vae
        moments = vae.encode(as_batch(example.pixels) * 2 - 1).latent_dist
        latents = moments.mean + moments.std * seeded_noise(moments.mean, example.latent_seed)
        latents = latents * vae.config.scaling_factor
        noise, timesteps = seeded_noise(latents, example.noise_seed), torch.tensor([example.timestep])
        size = example.pixels.shape[:2]
        prediction = self.predict(
            self.scheduler.add_noise(latents, noise, timesteps),
            timesteps,
            example.caption,
            torch.tensor([example.size_ids or [*size, 0, 0, *size]], dtype=torch.float32),
            None if example.control is None else as_batch(example.control),
        )
        target = self.scheduler.get_velocity(latents, noise, timesteps) if self.model.predicts_v else noise
        loss = torch.nn.functional.mse_loss(prediction, target)
        if not self.gamma:
            return loss
        snr = compute_snr(self.scheduler, timesteps)[0]
        return loss * snr.clamp(max=self.gamma) / (snr + self.model.predicts_v)

    def loss(self, examples):
        return sum(map(self.example_loss, examples)) / len(examples)

    def _own_rows(self, tensors):
        return {
            name: (tensor[VOCABULARY:] if name.endswith(ADDED) else tensor).detach().clone()
            for name, tensor in tensors.items()
        }

    def values(self):
        return self._own_rows(self.parameters)

    def gradients(self, loss, scale=1):
        for parameter in self.parameters.values():
            parameter.grad = None
        (loss * scale).backward()
        return self._own_rows(
            {name: value.grad / scale for name, value in self.parameters.items() if value.grad is not None}
        )

    def _share_rounding_noise(self, other):
        """Adam's first update is g / (|g| + 1e-8), so near zero it turns rounding into much of a step."""
        for name, parameter in self.parameters.items():
            if parameter.grad is not None:
                own = parameter.grad[VOCABULARY:] if name.endswith(ADDED) else parameter.grad
                own.copy_(other[name].where(torch.maximum(own.abs(), other[name].abs()) < 1e-7, own))

    def train(self, loss_at, steps, rate, other_first_gradients):
        """Gives its own first gradients and every loss."""
        optimizer = torch.optim.AdamW(self.parameters.values(), lr=rate, weight_decay=0.01)
        tables = [table.data[:VOCABULARY] for name, table in self.parameters.items() if name.endswith(ADDED)]
        old_words = [table.clone() for table in tables]
        gradients, losses = [], []
        for step in range(1, steps + 1):
            loss = loss_at(step)
            gradients.append(self.gradients(loss))
            losses.append(loss.item())
            if step == 1:
                self._share_rounding_noise(other_first_gradients)
            optimizer.step()
            for table, words in zip(tables, old_words, strict=True):
                table.copy_(words)
        return gradients[0], torch.tensor(losses)
