"""halftune grid: each cell of the sheet is the image that sample gives."""

import numpy as np
import pytest
from PIL import Image

from tests.support.programs import halftune, refusal

PROMPT = "sks <robot> & a cat"
REPEATS = 3  # of each pixel of a 64 px image


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"))


def cells_of(sheet):
    """By row and column. The table is the last thing on the sheet, and its seams are white."""
    image, side = pixels(sheet), 64 * REPEATS
    inked = (image < 255).any(axis=2)

    def starts(line):
        edges = np.flatnonzero(np.diff(line, prepend=False, append=False))
        return [first for first, end in edges.reshape(-1, 2) if end - first == side]

    tops = starts(inked.any(axis=1))
    lefts = starts(inked[tops[0] :].any(axis=0))
    return [[image[y : y + side : REPEATS, x : x + side : REPEATS] for x in lefts] for y in tops]


def grid(project, *flags, **settings):
    out = project.folder / "sheet.png"
    halftune(*project.arguments("grid", "--out", out, *flags, **settings))
    return cells_of(out)


def sample(project, step, strength):
    out = project.folder / "sample.png"
    halftune(
        *("sample", "--model", project.model, "--adapter", project.output / f"test-{step}.safetensors"),
        *("--strength", strength, "--prompt", PROMPT, "--seed", 7, "--steps", 2),
        *("--width", 64, "--height", 64, "--out", out),
    )
    return pixels(out)


@pytest.mark.parametrize("text_encoder", [False, True])
def test_each_cell_is_what_sample_gives(project, text_encoder):
    project.train(
        train__steps=4, checkpoint__every=2, train__learning_rate=0.02, adapter__text_encoder=text_encoder
    )
    cells = grid(project, "--steps", "4,2", "--strengths", "0,0.5,1", "--prompt", PROMPT, "--seed", 7)
    assert np.shape(cells)[:2] == (3, 2)
    for row, column, step, strength in [(0, 1, 2, 0), (1, 0, 4, 0.5), (2, 1, 2, 1)]:
        assert np.array_equal(cells[row][column], sample(project, step, strength))
    assert len({cell.tobytes() for row in cells for cell in row}) == 5


@pytest.mark.parametrize("task", ["lora", "controlnet", "embedding", "full"])
def test_with_no_options_it_repeats_the_first_preview_of_each_saved_step(project, task):
    # In fp16, a preview reads trained norms in fp32, and an export is rounded as it loads.
    own = {
        "task": task,
        "precision__base": "fp32",
        **({"embedding__token": "ball"} if task == "embedding" else {}),
    }
    project.train(train__steps=3, checkpoint__every=1, checkpoint__keep=2, preview__every=1, **own)
    halftune(*project.arguments("grid", **own))
    cells = cells_of(project.output / "previews" / "test-sheet.png")
    previews = [pixels(project.output / "previews" / f"test-{step:06}-1.png") for step in (1, 2, 3)]
    wanted = [preview[:, -64:] for preview in previews]
    if task == "controlnet":
        wanted.insert(0, previews[0][:, :64])
    assert len(cells) == (3 if task in ("lora", "controlnet") else 1)
    assert np.array_equal(cells[-1], wanted)


def test_a_flow_model_has_a_grid_too(tiny_flow, tmp_path):
    project = tiny_flow("klein").project(tmp_path / "flow", train__steps=2, preview__every=1)
    project.train(checkpoint__every=1)
    cells = grid(project, "--strengths", "1")
    previews = [pixels(project.output / "previews" / f"test-{step:06}-1.png") for step in (1, 2)]
    assert np.array_equal(cells, [previews])


def test_a_gpu_gives_each_cell_as_sample_does_and_holds_one_model(project, gpu):
    project.train(train__steps=2, checkpoint__every=1, train__learning_rate=0.02)
    gpu.plug_in()
    wanted = sample(project, 1, 0.5)
    peaks = []
    for strengths in ("0.5", "0.5,0.6,0.7,0.8"):
        gpu.plug_in()
        cells = grid(project, "--strengths", strengths, "--prompt", PROMPT, "--seed", 7)
        assert np.array_equal(cells[0][0], wanted)
        peaks.append(gpu.peak())
    assert peaks[1] == peaks[0]


def test_what_cannot_be_done_is_refused_before_anything_is_written(project, text_project):
    assert "Train first" in refusal(*project.arguments("grid"))
    assert "halftune chat" in refusal(*text_project.arguments("grid"))
    project.train(train__steps=1)
    for flags, words in [
        (("--steps", "5"), "Choose among 1."),
        (("--strengths", "0,8"), "decimal points"),
        (("--out", "sheet.jpg"), "must end in .png"),
        (("--out", project.file / "sheet.png"), "project.toml"),
        (("--image", project.data / "0.png"), "only for a ControlNet"),
    ]:
        assert words in refusal(*project.arguments("grid", *flags))
    assert list(project.output.rglob("*.png")) == []
