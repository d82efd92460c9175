"""A supersampled drawing surface with shaded shapes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from PIL import Image, ImageDraw

SIDE = 64
SUPERSAMPLING = 4

Colour = tuple[int, int, int]
Point = tuple[float, float]
Outline = Sequence[Point]

WHITE: Colour = (255, 252, 245)
INK: Colour = (40, 36, 66)


def mix(first: Colour, second: Colour, amount: float) -> Colour:
    red, green, blue = (round(a + (b - a) * amount) for a, b in zip(first, second, strict=True))
    return red, green, blue


def lighter(colour: Colour, amount: float = 0.25) -> Colour:
    return mix(colour, WHITE, amount)


def darker(colour: Colour, amount: float = 0.25) -> Colour:
    return mix(colour, INK, amount)


def arc(x: float, y: float, x_radius: float, y_radius: float, start: float, end: float) -> list[Point]:
    """Angles are in degrees, clockwise from three o'clock."""
    angles = (math.radians(start + (end - start) * step / 32) for step in range(33))
    return [(x + x_radius * math.cos(angle), y + y_radius * math.sin(angle)) for angle in angles]


def ellipse(x: float, y: float, x_radius: float, y_radius: float) -> list[Point]:
    return arc(x, y, x_radius, y_radius, 0, 360)


def circle(x: float, y: float, radius: float) -> list[Point]:
    return ellipse(x, y, radius, radius)


def box(left: float, top: float, right: float, bottom: float, rounding: float = 0) -> list[Point]:
    return [
        *arc(right - rounding, bottom - rounding, rounding, rounding, 0, 90),
        *arc(left + rounding, bottom - rounding, rounding, rounding, 90, 180),
        *arc(left + rounding, top + rounding, rounding, rounding, 180, 270),
        *arc(right - rounding, top + rounding, rounding, rounding, 270, 360),
    ]


@dataclass(frozen=True)
class Canvas:
    """A view of an image in which (0, 0) lies at `origin` and one unit spans `unit` finished pixels."""

    image: Image.Image
    origin: Point = (0, 0)
    unit: float = 1

    @staticmethod
    def blank() -> "Canvas":
        return Canvas(Image.new("RGB", (SIDE * SUPERSAMPLING, SIDE * SUPERSAMPLING)))

    def placed(self, x: float, y: float, unit: float) -> "Canvas":
        return replace(self, origin=(x, y), unit=unit)

    def fill(self, outline: Outline, top: Colour, bottom: Colour | None = None) -> None:
        """Fills with one colour, or with a vertical gradient."""
        scale = self.unit * SUPERSAMPLING
        xs = [self.origin[0] * SUPERSAMPLING + x * scale for x, _ in outline]
        ys = [self.origin[1] * SUPERSAMPLING + y * scale for _, y in outline]
        left, upper = math.floor(min(xs)), math.floor(min(ys))
        size = (math.ceil(max(xs)) - left + 1, math.ceil(max(ys)) - upper + 1)
        mask = Image.new("L", size)
        ImageDraw.Draw(mask).polygon([(x - left, y - upper) for x, y in zip(xs, ys, strict=True)], fill=255)
        ends = Image.frombytes("RGB", (1, 2), bytes(top + (bottom or top)))
        column = ends.resize((1, size[1]), Image.Resampling.BILINEAR, box=(0, 0.5, 1, 1.5))
        self.image.paste(column.resize(size, Image.Resampling.NEAREST), (left, upper), mask)

    def shade(self, outline: Outline, colour: Colour) -> None:
        """Fills as if lit from above."""
        self.fill(outline, lighter(colour, 0.18), darker(colour, 0.18))

    def shadow(self, outline: Outline) -> None:
        shadowed = replace(self, image=self.image.copy())
        shadowed.fill(outline, INK)
        self.image.paste(Image.blend(self.image, shadowed.image, 0.22))

    def finished(self) -> Image.Image:
        return self.image.reduce(SUPERSAMPLING)
