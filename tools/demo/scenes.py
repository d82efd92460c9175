"""Backdrops, drawn in pixels."""

import math
from collections.abc import Callable
from random import Random

from tools.demo.canvas import SIDE, WHITE, Canvas, Colour, Point, box, circle, ellipse


def sky(canvas: Canvas, top: Colour, horizon: Colour) -> None:
    canvas.fill(box(0, 0, SIDE, 48), top, horizon)


def hills(level: float, height: float, wavelength: float, random: Random) -> list[Point]:
    phase = random.uniform(0, math.tau)
    ridge = [(x, level + height * math.sin(phase + math.tau * x / wavelength)) for x in range(SIDE + 1)]
    return [*ridge, (SIDE, SIDE), (0, SIDE)]


def cloud(canvas: Canvas, x: float, y: float) -> None:
    canvas.fill(box(x - 9, y - 1, x + 9, y + 4, 2.5), WHITE)
    canvas.fill(circle(x - 1, y - 1, 4.5), WHITE)


def meadow(canvas: Canvas, random: Random) -> None:
    sky(canvas, (112, 190, 236), (214, 240, 244))
    cloud(canvas, random.uniform(9, 14), 9)
    cloud(canvas, random.uniform(53, 58), 17)
    canvas.fill(hills(39, 3, 56, random), (160, 212, 150), (128, 196, 132))
    canvas.fill(hills(47, 1.5, 90, random), (134, 200, 100), (82, 164, 92))


def beach(canvas: Canvas, random: Random) -> None:
    sky(canvas, (132, 212, 230), (244, 246, 226))
    canvas.fill(circle(random.uniform(51, 56), 10, 6), (255, 238, 150), (255, 220, 116))
    canvas.fill(box(0, 34, SIDE, 54), (44, 150, 196), (108, 220, 210))
    shore = hills(46, 1.2, 44, random)
    canvas.fill(shore, WHITE)
    canvas.fill([(x, y + 2) for x, y in shore], (250, 228, 176), (236, 200, 140))


def night(canvas: Canvas, random: Random) -> None:
    sky(canvas, (24, 26, 70), (78, 68, 140))
    for x, y in ((26, 6), (42, 4), (54, 10), (58, 26), (6, 26)):
        canvas.fill(circle(x, y, 1.1), (255, 240, 200))
    canvas.fill(circle(random.uniform(9, 13), 10, 5.5), (255, 248, 214), (236, 222, 176))
    canvas.fill(hills(40, 3, 60, random), (46, 52, 108))
    canvas.fill(hills(48, 1.5, 90, random), (50, 88, 116), (32, 56, 88))


def snow(canvas: Canvas, random: Random) -> None:
    sky(canvas, (150, 172, 220), (222, 226, 244))
    for x, y in ((random.uniform(7, 12), 18), (random.uniform(52, 57), 23)):
        canvas.fill([(x, y), (x + 28, y + 35), (x - 28, y + 35)], (118, 140, 194), (170, 188, 226))
        canvas.fill([(x, y - 0.3), (x + 6.6, y + 8), (x, y + 10), (x - 6.6, y + 8)], WHITE)
    canvas.fill(hills(46, 1.5, 70, random), (252, 252, 255), (212, 224, 246))


def desert(canvas: Canvas, random: Random) -> None:
    sky(canvas, (226, 128, 146), (255, 214, 150))
    canvas.fill(ellipse(random.uniform(9, 14), 33, 9, 9), (255, 246, 200), (255, 226, 150))
    canvas.fill(hills(40, 2.5, 52, random), (196, 112, 104), (176, 100, 102))
    canvas.fill(hills(48, 2, 80, random), (236, 166, 108), (208, 130, 94))


# The key is the word that names the scene, and ends the phrase that captions use.
SCENES: dict[str, tuple[str, Callable[[Canvas, Random], None]]] = {
    "meadow": ("in a meadow", meadow),
    "beach": ("on the beach", beach),
    "night": ("at night", night),
    "snow": ("in the snow", snow),
    "desert": ("in the desert", desert),
}
