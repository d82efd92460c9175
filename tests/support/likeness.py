"""DINOv2, and photos changed as people and models change them."""

import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from tests.support import real_model
from tests.support.programs import shared_data

DINOV2 = "facebook/dinov2-small"
DINOV2_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


def dinov2_if_any():
    return real_model.hub_folder(DINOV2, "preprocessor_config.json")


def dinov2_folder():
    return dinov2_if_any() or pytest.skip(
        f"{DINOV2} is not in the Hugging Face cache, and cannot be downloaded"
    )


def install_dinov2(monkeypatch, cache):
    """Makes it the one model in the programs' Hugging Face cache, and returns its folder there."""
    repository = cache / f"models--{DINOV2.replace('/', '--')}"
    snapshot = repository / "snapshots" / ("c0" * 20)
    snapshot.mkdir(parents=True)
    for name in DINOV2_FILES:
        (snapshot / name).symlink_to(dinov2_folder() / name)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(snapshot.name)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    return snapshot


def photos_of(subject):
    return sorted(shared_data(f"images/dreambooth/{subject}").glob("*.jpg"))


def cropped(image, share, left, top):
    x, y = image.width * (1 - share) * left, image.height * (1 - share) * top
    return image.crop((x, y, x + image.width * share, y + image.height * share))


def reencoded(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=30)
    return Image.open(file)


def redrawn(image):
    """Every line is about 1% off, and the fine detail is gone, as in a model's memory of it."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(image.width / 500)))
    shifts = np.random.default_rng(0).normal(0, image.width / 100, (5, 5, 2)).astype("f")
    places = np.stack(np.meshgrid(np.arange(image.width), np.arange(image.height)), -1).astype("f")
    places += cv2.resize(shifts, image.size, interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(cv2.remap(pixels, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


CHANGES = {
    "reencoded": reencoded,
    "shrunk": lambda image: image.reduce(3),
    "mirrored": ImageOps.mirror,
    "lightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "cropped": lambda image: cropped(image, 0.9, 0, 1),
    "cropped_and_mirrored": lambda image: ImageOps.mirror(cropped(image, 0.8, 1, 0)),
    "redrawn": redrawn,
}


def changed(photo, change, folder):
    path = folder / f"{photo.parent.name}-{photo.stem}-{change}.png"
    image = Image.open(photo).convert("RGB")
    image.thumbnail((512, 512))
    CHANGES[change](image).save(path, compress_level=1)
    return path
