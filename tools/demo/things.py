"""What stands in a scene. Each is drawn from -1 to 1, with the ground at y = 1."""

import math
from collections.abc import Callable

from tools.demo.canvas import INK, WHITE, Canvas, Colour, arc, box, circle, darker, ellipse, lighter

COLOURS: dict[str, Colour] = {
    "red": (232, 66, 72),
    "orange": (250, 138, 44),
    "yellow": (255, 208, 52),
    "green": (36, 150, 92),
    "blue": (52, 112, 226),
    "purple": (152, 86, 208),
}
CREAM: Colour = (255, 238, 206)
WOOD: Colour = (128, 82, 62)


def ball(canvas: Canvas, colour: Colour) -> None:
    canvas.fill(circle(0, 0.15, 0.85), colour, darker(colour, 0.35))
    canvas.fill(circle(-0.08, 0.05, 0.72), lighter(colour, 0.2), colour)
    canvas.fill(circle(-0.32, -0.22, 0.18), lighter(colour, 0.85))


def star(canvas: Canvas, colour: Colour) -> None:
    corners = [
        (radius * math.sin(index * math.pi / 5), 0.1 - radius * math.cos(index * math.pi / 5))
        for index, radius in enumerate((1.12, 0.54) * 5)
    ]
    canvas.shade(corners, colour)


def heart(canvas: Canvas, colour: Colour) -> None:
    lobes = [*arc(-0.46, -0.25, 0.52, 0.52, 140, 332), *arc(0.46, -0.25, 0.52, 0.52, 208, 400)]
    canvas.shade([*lobes, (0, 1)], colour)
    canvas.fill(circle(-0.52, -0.36, 0.16), lighter(colour, 0.8))


def house(canvas: Canvas, colour: Colour) -> None:
    canvas.fill(box(-0.78, -0.1, 0.78, 1), darker(CREAM, 0.16), CREAM)
    canvas.shade([(0, -0.98), (1.08, 0), (-1.08, 0)], colour)
    canvas.fill(box(-0.54, 0.28, -0.1, 1), darker(colour, 0.3))
    canvas.fill(box(0.16, 0.26, 0.56, 0.66), (70, 96, 150))


def tree(canvas: Canvas, colour: Colour) -> None:
    canvas.fill(box(-0.16, 0.2, 0.16, 1), darker(WOOD), WOOD)
    canvas.fill(circle(-0.45, -0.02, 0.48), colour, darker(colour))
    canvas.fill(circle(0.45, -0.02, 0.48), colour, darker(colour))
    canvas.fill(circle(0, -0.4, 0.62), lighter(colour), colour)


def mushroom(canvas: Canvas, colour: Colour) -> None:
    canvas.fill(box(-0.33, 0, 0.33, 1, 0.2), darker(CREAM, 0.3), CREAM)
    canvas.shade([*arc(0, 0.08, 1, 0.95, 180, 360), *arc(0, 0.08, 1, 0.18, 0, 180)], colour)
    for x, y, radius in ((-0.52, -0.15, 0.17), (0, -0.5, 0.19), (0.5, -0.12, 0.17)):
        canvas.fill(circle(x, y, radius), WHITE)


def cat(canvas: Canvas, colour: Colour) -> None:
    canvas.fill(box(-0.55, 0.05, 0.55, 1, 0.32), darker(colour), colour)
    canvas.fill(ellipse(0, 0.68, 0.27, 0.3), lighter(colour, 0.7))
    for side in (-1, 1):
        canvas.fill([(side * 0.72, -0.35), (side * 0.68, -1.08), (side * 0.1, -0.7)], lighter(colour, 0.1))
    canvas.fill(ellipse(0, -0.25, 0.78, 0.58), lighter(colour, 0.2), colour)
    for side in (-1, 1):
        canvas.fill(circle(side * 0.33, -0.25, 0.22), WHITE)
        canvas.fill(circle(side * 0.33, -0.25, 0.12), INK)


THINGS: dict[str, Callable[[Canvas, Colour], None]] = {
    "ball": ball,
    "star": star,
    "heart": heart,
    "house": house,
    "tree": tree,
    "mushroom": mushroom,
    "cat": cat,
}


def robot(canvas: Canvas) -> None:
    """The demo's subject, which the base model never sees."""
    shell, trim, glow = (44, 190, 184), (250, 110, 70), (255, 232, 110)
    canvas.fill(box(-0.06, -1.05, 0.06, -0.7), INK)
    canvas.shade(circle(0, -1.1, 0.17), trim)
    for side in (-1, 1):
        canvas.fill(box(side * 0.27 - 0.17, 0.7, side * 0.27 + 0.17, 1, 0.07), darker(shell, 0.75))
        canvas.shade(box(side * 0.6 - 0.14, 0.24, side * 0.6 + 0.14, 0.68, 0.13), trim)
        canvas.shade(box(side * 0.8 - 0.14, -0.52, side * 0.8 + 0.14, -0.1, 0.1), trim)
    canvas.fill(box(-0.48, 0.1, 0.48, 0.8, 0.14), darker(shell, 0.35), shell)
    canvas.fill(circle(0, 0.48, 0.15), glow)
    canvas.shade(box(-0.76, -0.8, 0.76, 0.18, 0.26), shell)
    canvas.fill(box(-0.58, -0.6, 0.58, -0.02, 0.18), INK)
    for side in (-1, 1):
        canvas.fill(ellipse(side * 0.27, -0.31, 0.14, 0.16), glow)
