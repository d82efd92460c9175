"""Ten steps of `halftune train` against a plain diffusers and PEFT loop that gets the same noise."""

import numpy as np
import pytest
import torch
from diffusers.optimization import get_scheduler
from diffusers.training_utils import compute_snr
from PIL import Image
from safetensors.torch import load_file

from tests.reference import peer
from tests.support.compare import DTYPES, FP32_TOLERANCE, assert_close, relative_error
from tests.support.programs import PICTURES, Project, events_of, probe

STEPS, RATE, DECAY, CLIP, GAMMA, LOSS_SCALE = 10, 3e-4, 0.1, 0.3, 5, 4096
# Adam's first updates follow only the gradient's sign. With a short warm-up, one gradient near zero decides a
# whole tensor's half-precision error, on either side.
WARMUP = 5
SCHEDULES = {"sd1": "cosine", "sd2": "linear", "sdxl": "constant", "sdxl-ztsnr": "cosine"}


def seeded_noise(like, seed):
    return torch.randn(like.shape, generator=torch.Generator().manual_seed(seed))


def example_loss(model, pipeline, project, picture, timestep, latent_seed, noise_seed):
    width, height, caption = PICTURES[picture]
    pixels = torch.from_numpy(np.array(Image.open(project.data / f"{picture}.png"))).permute(2, 0, 1)[None]
    moments = pipeline.vae.encode(pixels / 127.5 - 1).latent_dist
    latents = (
        moments.mean + moments.std * seeded_noise(moments.mean, latent_seed)
    ) * pipeline.vae.config.scaling_factor

    scheduler, noise, timesteps = (
        model.scheduler(),
        seeded_noise(latents, noise_seed),
        torch.tensor([timestep]),
    )
    size_ids = torch.tensor([[height, width, 0.0, 0.0, height, width]])
    with peer.autocast(pipeline):
        text = peer.encode(pipeline, [caption])
        prediction = peer.predict(
            pipeline, scheduler.add_noise(latents, noise, timesteps), timesteps, text, size_ids
        )
    target = scheduler.get_velocity(latents, noise, timesteps) if model.predicts_v else noise
    snr = compute_snr(scheduler, timesteps)[0]
    return torch.nn.functional.mse_loss(prediction, target) * snr.clamp(max=GAMMA) / (snr + model.predicts_v)


def reference_run(model, project, schedule, dtype):
    pipeline = model.pipeline()
    peer.add_lora(pipeline, project.folder)
    peer.to_mixed_precision(pipeline, dtype)
    parameters = peer.lora_parameters(pipeline)
    optimizer = torch.optim.AdamW(parameters.values(), lr=RATE, weight_decay=DECAY)
    rates = get_scheduler(
        schedule.replace("constant", "constant_with_warmup"), optimizer, None, WARMUP, STEPS
    )
    scaler = torch.amp.GradScaler(
        "cpu", init_scale=LOSS_SCALE, growth_interval=4, enabled=dtype == torch.float16
    )
    draws = probe("draws", project=project.file)

    history = []
    for step in range(1, STEPS + 1):
        rows = draws[str(step)].tolist()
        loss = sum(example_loss(model, pipeline, project, *row) for row in rows) / len(rows)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = torch.nn.utils.clip_grad_norm_(parameters.values(), CLIP)
        scaler.step(optimizer)
        scaler.update()
        history.append({"loss": loss.item(), "gradient_norm": norm.item(), "scale": scaler.get_scale()})
        rates.step()
        optimizer.zero_grad()
    return {name: parameter.detach() for name, parameter in parameters.items()}, history


def curves(history):
    return {name: torch.tensor([step[name] for step in history]) for name in ("loss", "gradient_norm")}


@pytest.mark.parametrize(
    "kind, precision",
    [(family, precision) for family in ("sd1", "sd2", "sdxl") for precision in DTYPES]
    + [("sdxl-ztsnr", "fp32")],
)
def test_ten_optimizer_steps_in_both_layouts(tiny, tmp_path, kind, precision):
    model = tiny(kind)
    project = Project(
        tmp_path,
        model.file,
        adapter__init_from=tmp_path / "pytorch_lora_weights.safetensors",
        train__steps=STEPS,
        train__batch_size=2,
        train__learning_rate=RATE,
        train__schedule=SCHEDULES[kind],
        train__warmup_steps=WARMUP,
        train__weight_decay=DECAY,
        train__clip_norm=CLIP,
        train__min_snr_gamma=GAMMA,
        precision__base=precision,
        precision__initial_scale=LOSS_SCALE,
        precision__growth_interval=4,
    )
    exact, exact_history = reference_run(model, project, SCHEDULES[kind], torch.float32)
    half, history = None, exact_history
    if precision != "fp32":
        half, history = reference_run(model, project, SCHEDULES[kind], DTYPES[precision])
        half |= curves(history)
    norms = [step["gradient_norm"] for step in history]
    assert min(norms) < CLIP < max(norms), "clipping should act on some steps and not on others"
    start = load_file(tmp_path / "pytorch_lora_weights.safetensors")
    module = "unet.mid_block.attentions.0.proj_in"
    assert relative_error(exact[f"{module}.up"], start[f"{module}.lora_B.weight"]) > 50 * FP32_TOLERANCE

    for layout in ("file", "folder"):
        steps = events_of("step", project.train(model__path=model.path(layout), output__name=layout))
        assert [step["scale"] for step in steps] == [step["scale"] for step in history]
        stored = load_file(project.checkpoint(STEPS, layout))
        ours = {
            name.removeprefix("trainable/"): stored[name] for name in stored if name.startswith("trainable/")
        }
        assert_close(ours | curves(steps), exact | curves(exact_history), half)
