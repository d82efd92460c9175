"""Ten steps of `halftune train` against a plain diffusers and PEFT loop that gets the same noise."""

import itertools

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
from tests.support.tiny_models import copy_of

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


def reference_run(model, pipeline, project, draws, schedule, dtype):
    peer.to_mixed_precision(pipeline, dtype)
    parameters = peer.lora_parameters(pipeline)
    optimizer = torch.optim.AdamW(parameters.values(), lr=RATE, weight_decay=DECAY)
    rates = get_scheduler(
        schedule.replace("constant", "constant_with_warmup"), optimizer, None, WARMUP, STEPS
    )
    scaler = torch.amp.GradScaler(
        "cpu", init_scale=LOSS_SCALE, growth_interval=4, enabled=dtype == torch.float16
    )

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


def results(trained, history):
    return trained | {
        name: torch.tensor([step[name] for step in history]) for name in ("loss", "gradient_norm")
    }


def joined(first, second):
    return {name: torch.cat([own, second[name]]) for name, own in first.items()} if second else first


@pytest.mark.parametrize("kind", SCHEDULES)
def test_ten_optimizer_steps_in_both_layouts(tiny, tmp_path, kind, subtests):
    model = tiny(kind)
    settings = {
        "adapter__init_from": tmp_path / "pytorch_lora_weights.safetensors",
        "train__steps": STEPS,
        "train__batch_size": 2,
        "train__learning_rate": RATE,
        "train__schedule": SCHEDULES[kind],
        "train__warmup_steps": WARMUP,
        "train__weight_decay": DECAY,
        "train__clip_norm": CLIP,
        "train__min_snr_gamma": GAMMA,
        "precision__initial_scale": LOSS_SCALE,
        "precision__growth_interval": 4,
    }
    project = Project(tmp_path, model.file, **settings)
    adapted, draws = model.pipeline(), probe("draws", project=project.file)
    start = load_file(peer.add_lora(adapted, tmp_path))
    precisions = ["fp32"] if model.zero_terminal_snr else DTYPES
    theirs = {
        precision: reference_run(model, copy_of(adapted), project, draws, SCHEDULES[kind], DTYPES[precision])
        for precision in precisions
    }
    exact, exact_history = theirs["fp32"]
    module = "unet.mid_block.attentions.0.proj_in"
    assert relative_error(exact[f"{module}.up"], start[f"{module}.lora_B.weight"]) > 50 * FP32_TOLERANCE

    # One draw's error is mostly luck, so in half precision it is taken over a second one too.
    again = Project(tmp_path / "again", model.file, project.data, train__seed=1, **settings)
    redrawn = probe("draws", project=again.file)
    ours_again, theirs_again = {}, {}
    for precision in precisions if len(precisions) > 1 else ():
        arguments = again, redrawn, SCHEDULES[kind], DTYPES[precision]
        theirs_again[precision] = results(*reference_run(model, copy_of(adapted), *arguments))
        events = again.train(output__name=precision, precision__base=precision)
        ours_again[precision] = results(again.stored(STEPS, name=precision), events_of("step", events))

    for (precision, (trained, history)), layout in itertools.product(theirs.items(), ("file", "folder")):
        with subtests.test(name := f"{precision}-{layout}"):
            norms = [step["gradient_norm"] for step in history]
            assert min(norms) < CLIP < max(norms), "clipping should act on some steps and not on others"
            events = project.train(
                model__path=model.path(layout), output__name=name, precision__base=precision
            )
            steps = events_of("step", events)
            assert [step["scale"] for step in steps] == [step["scale"] for step in history]
            ours = joined(results(project.stored(STEPS, name=name), steps), ours_again.get(precision))
            half = None if precision == "fp32" else joined(results(trained, history), theirs_again[precision])
            assert_close(ours, joined(results(exact, exact_history), theirs_again.get("fp32")), half)
