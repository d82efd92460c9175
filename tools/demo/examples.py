"""Redraws the pictures of the demo's other examples. It takes a few seconds."""

import csv
from collections.abc import Iterable
from pathlib import Path
from random import Random

import cv2
import numpy as np
from PIL import Image

from tools.demo.pictures import DEMO_FOLDER, USUAL_SIZE, Content, backdrop, draw, standing_place
from tools.demo.scenes import SCENES
from tools.demo.things import COLOURS, THINGS

SHAPE_PICTURES = 84
PLACES = (20, 28, 36, 44)
# The scenes are those of the preview prompts in controlnet.toml.
PREVIEW_SHAPES = (
    ("heart", "snow", 20),
    ("star", "beach", 44),
    ("house", "desert", 44),
    ("cat", "meadow", 20),
)


def draw_at(content: Content, x: float, random: Random) -> Image.Image:
    canvas = backdrop(content.scene, random)
    if content.thing:
        THINGS[content.thing](standing_place(canvas, x, USUAL_SIZE), COLOURS[content.colour])
    return canvas.finished()


def write_captioned(folder: Path, pictures: Iterable[tuple[Image.Image, str]]) -> None:
    folder.mkdir(exist_ok=True)
    with (folder / "metadata.csv").open("w") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("file_name", "text"))
        for number, (picture, caption) in enumerate(pictures, 1):
            picture.save(folder / f"{number:02}.png", optimize=True)
            table.writerow((f"{number:02}.png", caption))


def shape_picture(index: int, random: Random) -> tuple[Image.Image, str]:
    """The caption tells neither the shape nor its place, so only the edges can."""
    thing, scene = list(THINGS)[index % len(THINGS)], list(SCENES)[index % len(SCENES)]
    content = Content(scene, thing, random.choice(list(COLOURS)))
    picture = draw_at(content, PLACES[index % len(PLACES)], random)
    return picture, f"{content.colour} {SCENES[scene][0]}"


def write_preview_edges(folder: Path, random: Random) -> None:
    folder.mkdir(exist_ok=True)
    for number, (thing, scene, x) in enumerate(PREVIEW_SHAPES, 1):
        picture = draw_at(Content(scene, thing, "purple"), x, random)
        edges = Image.fromarray(cv2.Canny(np.asarray(picture), 100, 200))
        edges.save(folder / f"{number}-{thing}.png", optimize=True)


def main() -> None:
    random = Random(1)
    write_captioned(DEMO_FOLDER / "shapes", (shape_picture(index, random) for index in range(SHAPE_PICTURES)))
    write_preview_edges(DEMO_FOLDER / "edges", random)
    mushrooms = [
        (draw(Content(scene, "mushroom", "purple"), random), f"sks {phrase}")
        for scene, (phrase, _) in SCENES.items()
    ]
    write_captioned(DEMO_FOLDER / "mushrooms", mushrooms)


if __name__ == "__main__":
    main()
