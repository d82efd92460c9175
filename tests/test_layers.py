"""Includes point one way. docs/architecture.md draws the same arrows."""

import re

import pytest

from tests.support.programs import ROOT

ARROWS = {
    "base": [],
    "formats": ["base"],
    "project": ["base"],
    "text": ["base"],
    "data": ["text"],
    "run": ["project"],
    "history": ["run"],
    "nn": ["formats"],
    "models": ["nn"],
    "train": ["nn", "run"],
    "tasks": ["train", "models", "data"],
    "app/cli": ["tasks", "history"],
    "app/gpu_check": ["train", "models"],
}
WITH_LIBTORCH = {"nn", "models", "train", "tasks", "app/gpu_check"}


def reachable(layer):
    return {layer}.union(*(reachable(lower) for lower in ARROWS[layer]))


def layer_of(path):
    parts = path.removeprefix("core/").split("/")
    return "/".join(parts[:2]) if parts[0] == "app" else parts[0]


SOURCES = [
    str(path.relative_to(ROOT))
    for top in ("app", "core")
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
                needs_torch = layer_of(name) in WITH_LIBTORCH and name != "tasks/engine.h"
                allowed = layer_of(name) in reachable(layer)
            else:
                needs_torch = name.startswith(("ATen/", "c10/", "torch/"))
                # LibTorch brings its own fmt.
                allowed = not name.startswith("Q") and not (
                    name.startswith("fmt/") and layer in WITH_LIBTORCH
                )
            if not allowed or (needs_torch and layer not in WITH_LIBTORCH):
                wrong.append(f"{source} includes {name}")
    assert wrong == []
