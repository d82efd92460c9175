"""The README's table of what fits a GPU, from the forecasts that the Start page goes by."""

import json

from tests.support.programs import ROOT

GPU_SIZES = (8, 12, 16, 24)
TITLES = {
    "sdxl": "SDXL",
    "anima": "Anima",
    "klein_4b": "FLUX.2 klein 4B",
    "klein_9b": "FLUX.2 klein 9B",
    "flux3": "FLUX 3 klein",
    "z_image": "Z-Image",
    "qwen_image": "Qwen-Image 2.1",
    "krea2": "Krea 2",
}
AIM = 0.97  # of a device's memory, as core/train/memory_planner.h has it


def usable_gib(size):
    """Less the driver's context and the room for fragmentation, as in core/tasks/forecast/memory_fit.cpp."""
    return (size - 600 / 1024) * 0.95


def fit_rows():
    """By title: the most exact way that fits each size."""
    rows = {}
    for offer in json.loads((ROOT / "resources" / "studio" / "models.json").read_text())["models"]:
        needs = offer["needs_gib"].items()
        ways = [next(way for way, gib in needs if gib <= AIM * usable_gib(size)) for size in GPU_SIZES]
        rows[offer.get("title") or TITLES[offer["family"]]] = ways
    return rows


def row_text(title, cells):
    return f"| {' | '.join([title, *cells])} |"
