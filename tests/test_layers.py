"""Includes point one way. docs/architecture.md draws the same arrows."""

import re

import pytest

from tests.support.programs import ROOT

PAGES = [
    f"ui/{name}"
    for name in ("start", "dataset", "settings", "training", "inspector", "previews", "history", "queue")
]
ARROWS = {
    "base": [],
    "formats": ["base"],
    "project": ["base"],
    "text": ["base"],
    "data": ["text"],
    "run": ["project", "formats"],
    "tensorboard": ["run"],
    "history": ["tensorboard"],
    "import": ["project", "formats", "data"],
    "hub": ["formats", "run"],
    "power": ["base"],
    "device": ["base"],
    "nn": ["formats", "device"],
    "adapters": ["nn"],
    "parts": ["nn"],
    "families": ["parts"],
    "export": ["adapters", "run"],
    "train": ["nn", "run"],
    "distributed": ["train"],
    "tasks": ["train", "export", "families", "data", "hub"],
    "engine": ["tasks", "distributed"],
    "ui/common": ["run", "data", "formats"],
    "ui/state": ["ui/common", "history"],
    "ui/charts": ["ui/common"],
    **{page: ["ui/state", "ui/charts"] for page in PAGES},
    "ui/import": ["ui/state", "import"],
    "ui/window": [*PAGES, "ui/import", "power"],
    "app/studio": ["ui/window", "engine"],
    "app/cli": ["engine", "history", "import", "power"],
    "app/gpu_check": ["train", "families", "adapters"],
}
WITH_LIBTORCH = {
    "nn",
    "device",
    "adapters",
    "parts",
    "families",
    "export",
    "train",
    "distributed",
    "tasks",
    "engine",
    "app/gpu_check",
}


def reachable(layer):
    return {layer}.union(*(reachable(lower) for lower in ARROWS[layer]))


def may_use(layer, header):
    if header.startswith("Q"):
        return layer.startswith("ui/") or layer == "app/studio"
    if "qcustomplot" in header:
        return layer == "ui/charts"
    if "imgui" in header:
        return layer == "ui/inspector"
    # LibTorch brings its own fmt.
    return not (header.startswith("fmt/") and layer in WITH_LIBTORCH)


def layer_of(path):
    parts = path.removeprefix("core/").split("/")
    return "/".join(parts[:2]) if parts[0] in ("app", "ui") else parts[0]


SOURCES = [
    str(path.relative_to(ROOT))
    for top in ("app", "core", "ui")
    for path in (ROOT / top).rglob("*.[ch]*")
    if path.suffix in (".h", ".cpp")
]


def test_every_folder_has_its_arrows():
    assert {layer_of(source) for source in SOURCES} == set(ARROWS)


@pytest.mark.parametrize("layer", ARROWS)
def test_includes_follow_the_arrows(layer):
    wrong = []
    for source in (source for source in SOURCES if layer_of(source) == layer):
        for bracket, name in re.findall(
            r'^#include ([<"])(.+?)[>"]', (ROOT / source).read_text(), re.MULTILINE
        ):
            if bracket == '"':
                needs_torch = layer_of(name) in WITH_LIBTORCH and name not in (
                    "engine/engine.h",
                    "adapters/summary.h",
                )
                allowed = layer_of(name) in reachable(layer)
            else:
                needs_torch = name.startswith(("ATen/", "c10/", "torch/"))
                allowed = may_use(layer, name)
            if not allowed or (needs_torch and layer not in WITH_LIBTORCH):
                wrong.append(f"{source} includes {name}")
    assert wrong == []
