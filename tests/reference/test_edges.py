"""Canny edges, pixel for pixel as OpenCV finds them."""

import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.support.programs import BIN, ROOT


def noise(height, width, levels=256):
    steps = np.random.default_rng(levels).integers(0, levels, (height, width, 3))
    return (steps * (255 // (levels - 1))).astype(np.uint8)


PICTURES = {
    "drawn": lambda: np.array(
        Image.open(min((ROOT / "resources/demo/pictures").glob("*.png"))).convert("RGB")
    ),
    "noise": lambda: noise(131, 97),
    # Long faint ridges, which count only by their connections.
    "smooth": lambda: cv2.resize(noise(48, 64), (515, 389), interpolation=cv2.INTER_CUBIC),
    # Colours and neighbours that are equally steep.
    "ties": lambda: noise(40, 40, levels=2).repeat(3, axis=0).repeat(2, axis=1),
    "one row": lambda: noise(1, 50),
    "one column": lambda: noise(50, 1),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_edges_are_those_of_opencv(kind, tmp_path):
    picture = PICTURES[kind]()
    Image.fromarray(picture).save(tmp_path / "in.png")
    assert cv2.Canny(picture, 100, 200).any()
    for low, high in [(100, 200), (0, 0), (30, 900), (250, 120)]:
        command = [BIN / "edges-probe", tmp_path / "in.png", str(low), str(high), tmp_path / "out.png"]
        subprocess.run(command, check=True)
        expected = cv2.Canny(picture, low, high)[:, :, None].repeat(3, axis=2)
        np.testing.assert_array_equal(np.array(Image.open(tmp_path / "out.png")), expected, f"{low}, {high}")
