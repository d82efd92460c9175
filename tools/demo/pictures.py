"""Composes scenes and things into pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import torch
from PIL import Image
from torch import Tensor

from tools.demo.canvas import INK, SIDE, WHITE, Canvas, Colour, box, ellipse, mix
from tools.demo.scenes import SCENES
from tools.demo.things import COLOURS, THINGS, robot

DEMO_FOLDER = Path(__file__).resolve().parents[2] / "resources" / "demo"
EMPTY_SCENE_SHARE = 0.08
SUBJECT_PICTURES = 12
# Whole latent pixels apart: a small denoiser learns crisp outlines much sooner from a few fixed places.
USUAL_PLACES = (28, 32, 36)
USUAL_SIZE = 21


@dataclass(frozen=True)
class Content:
    scene: str
    thing: str | None
    colour: str


def random_content(random: Random) -> Content:
    thing = None if random.random() < EMPTY_SCENE_SHARE else random.choice(list(THINGS))
    return Content(random.choice(list(SCENES)), thing, random.choice(list(COLOURS)))


def backdrop(scene: str, random: Random) -> Canvas:
    canvas = Canvas.blank()
    _, draw_scene = SCENES[scene]
    draw_scene(canvas, random)
    return canvas


def standing_place(canvas: Canvas, x: float, size: float) -> Canvas:
    """Casts a shadow on the ground and returns the view in which to draw what casts it."""
    place = canvas.placed(x, 56 - size, size)
    place.shadow(ellipse(0, 1, 0.8, 0.15))
    return place


def draw(content: Content, random: Random, *, anywhere: bool = False) -> Image.Image:
    canvas = backdrop(content.scene, random)
    if content.thing:
        x = random.uniform(25, 39) if anywhere else random.choice(USUAL_PLACES)
        size = random.uniform(18.5, 21.5) if anywhere else USUAL_SIZE
        THINGS[content.thing](standing_place(canvas, x, size), COLOURS[content.colour])
    return canvas.finished()


def draw_clutter(random: Random) -> Image.Image:
    """Shapes of any colour and size, so that the autoencoder can reproduce subjects it never saw."""

    def any_colour() -> Colour:
        colour = (random.randrange(256), random.randrange(256), random.randrange(256))
        return mix(colour, random.choice((INK, WHITE)), random.random() ** 2)

    canvas = backdrop(random.choice(list(SCENES)), random)
    for size in (16, 14, 12, 10, 9, 8, 7, 6, 5, 4, 4, 3, 3, 3, 3, 2.5):
        x, y = random.uniform(8, SIDE - 8), random.uniform(8, SIDE - 8)
        wide, high = size * random.uniform(0.5, 1), size * random.uniform(0.5, 1)
        turn = random.uniform(0, math.tau)
        outlines = (
            ellipse(x, y, wide, high),
            box(x - wide, y - high, x + wide, y + high, min(wide, high) * random.random()),
            [(x + size * math.cos(turn + step), y + size * math.sin(turn + step)) for step in (0, 2, 4)],
        )
        canvas.shade(random.choice(outlines), any_colour())
    return canvas.finished()


def write_subject_pictures(folder: Path, random: Random) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(SUBJECT_PICTURES):
        scene = list(SCENES)[index % len(SCENES)]
        phrase, _ = SCENES[scene]
        canvas = backdrop(scene, random)
        robot(standing_place(canvas, USUAL_PLACES[index % len(USUAL_PLACES)], USUAL_SIZE))
        path = folder / f"{index + 1:02}-{scene}.png"
        canvas.finished().save(path, optimize=True)
        path.with_suffix(".txt").write_text(f"a robot {phrase}\n")


def to_pixels(pictures: Sequence[Image.Image]) -> Tensor:
    """A channels-last batch in [-1, 1]."""
    data = bytearray().join(picture.tobytes() for picture in pictures)
    return torch.frombuffer(data, dtype=torch.uint8).view(-1, SIDE, SIDE, 3).permute(0, 3, 1, 2) / 127.5 - 1
