"""What an image project does beside its steps."""

import functools
import shutil

import diffusers
import numpy as np
import torch
from PIL import Image

from tests.bench import captions, step
from tests.bench.features.inputs import new_folder, photos
from tests.bench.features.timing import Skipped, TimedRun, Timing, command_seconds, in_the_window, seconds_of
from tests.bench.scale import MODEL
from tests.support.programs import Project
from tests.support.real_model import SMOLVLM, smolvlm_folder

SIDE = 192


@functools.cache
def sd15_pipeline():
    """With random weights, and no text encoder."""
    sizes = {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2}
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    unet = diffusers.UNet2DConditionModel(**step.peer.UNETS["sd1"])
    scheduler = diffusers.EulerDiscreteScheduler(steps_offset=1)
    pipeline = diffusers.StableDiffusionPipeline(
        diffusers.AutoencoderKL(**sizes, **blocks), None, None, unet, scheduler, None, None, None, False
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def checking(scratch, scale):
    folder = new_folder(scratch, f"checked-{scale}")
    project = Project(folder, MODEL, photos(folder / "photos", 70 * scale))
    yield Timing(
        "check: images", f"{70 * scale} photos", command_seconds(*project.arguments("check"), tries=1)
    )


def cache_and_previews(scratch, scale):
    """With SD 1.5's real sizes. The images have one caption, so that the time is the VAE's."""
    folder = new_folder(scratch, f"cached-{scale}")
    data = photos(folder / "photos", 2 * scale, (1000, 1000), captions=False)
    settings = {
        "model__prediction": "epsilon",  # The peer is told it too. Measuring it takes two passes of the UNet.
        "train__resolution": SIDE,
        "preview__every": 9,
        "preview__steps": scale,
        "preview__sampler": "euler",
    }
    project = Project(
        folder, step.full_size_project(scratch).model, data, dataset__trigger="a thing", **settings
    )
    run = TimedRun(project, "--stop-after", 0)
    progress = run.all("progress")
    last = max(index for index, event in enumerate(progress) if event["activity"] == "encoding images")
    first = next(index for index, event in enumerate(progress) if event["activity"] == "encoding images")
    pipeline = sd15_pipeline()

    pipeline.vae.save_pretrained(folder / "vae")

    def encode():
        vae = diffusers.AutoencoderKL.from_pretrained(folder / "vae")
        for path in data.glob("*.jpg"):
            pixels = np.asarray(Image.open(path).resize((SIDE, SIDE), Image.Resampling.LANCZOS))
            moments = vae.encode(torch.tensor(pixels).permute(2, 0, 1)[None] / 127.5 - 1).latent_dist
            torch.save(moments.parameters, folder / f"{path.stem}.pt")

    def preview():
        texts = {name: torch.randn(1, 77, 768) for name in ("prompt_embeds", "negative_prompt_embeds")}
        pipeline(**texts, width=SIDE, height=SIDE, num_inference_steps=scale).images[0].save(
            folder / "peer.png"
        )

    with torch.inference_mode():
        ours = progress[last]["at"] - progress[first - 1]["at"]
        yield Timing("the cache", f"{2 * scale} photos", ours, seconds_of(encode, 1), "diffusers")
        yield Timing(
            "a preview",
            f"{scale} steps",
            run.between("started", "preview"),
            seconds_of(preview, 1),
            "diffusers",
        )


def captioning(scratch, scale):
    model, real = smolvlm_folder(), sorted(captions.PHOTOS.glob("*/*.jpg"))
    if model is None or len(real) < scale:
        raise Skipped(f"it needs {SMOLVLM}, and the photos of ../shared/data")
    folder = new_folder(scratch, f"captioned-{scale}/photos")
    for number, photo in enumerate(real[-scale:]):
        shutil.copy(photo, folder / f"{number}.jpg")
    size = f"{scale} photos"
    yield Timing(
        "window: caption",
        size,
        in_the_window("images", Project(folder.parent, MODEL, folder).file, model)["caption"],
    )
    ours, theirs = (60 * scale / captions.timed(*side)[0] for side in captions.both_sides(model, folder, 16))
    yield Timing("caption", size, ours, theirs, "transformers")


def window(scratch, scale):
    folder = new_folder(scratch, f"window-{scale}")
    settings = {"train__steps": 4 * scale, "preview__steps": 4 * scale, "adapter__rank": 6 * scale}
    seconds = in_the_window(
        "images", Project(folder, MODEL, photos(folder / "photos", 30 * scale), **settings).file
    )
    yield Timing("window: check images", f"{30 * scale} photos", seconds["check"])
    yield Timing("window: the cache", f"{30 * scale} photos", seconds["start"])
    yield Timing("window: train images", f"{4 * scale} steps", seconds["train"])
    yield Timing("window: generate", f"{4 * scale} steps", seconds["generate"])
    yield Timing("window: export", f"rank {6 * scale}", seconds["export"])
