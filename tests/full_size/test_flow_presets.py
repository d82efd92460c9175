"""What `init` chooses for the flow-matching models at their real sizes is what the README says."""

import json
import tomllib

import pytest

from tests.full_size.flow_files import comfy_tree
from tests.support.fit_table import GPU_SIZES, fit_rows, usable_gib
from tests.support.memory import GIB
from tests.support.programs import draw_pictures, halftune

TENSOR_LISTS = {
    "Anima": "anima",
    "FLUX.2 klein 4B": "flux2-klein-4b",
    "FLUX 3 klein": "flux3-klein-base",
    "Z-Image": "z-image",
    "Qwen-Image 2.1": "qwen-image-2.1",
    "FLUX.2 klein 9B": "flux2-klein-9b",
    "Krea 2": "krea2",
}
CELLS = {"bf16": "16-bit", "int8": "8-bit", "nf4": "4-bit"}


def report_of(project, *keys):
    return json.loads(halftune("check", project, "--json", *(f"--set={key}" for key in keys)).stdout)


def most_exact(project):
    """As a cell of the README's table."""
    for base, cell in CELLS.items():
        if not report_of(project, "train.resolution=1024", f"precision.base={base}")["memory"]["offloaded"]:
            return cell
    return "offloaded"


def chosen(project, model, data):
    """What `init` takes, or would at 1024 px where it lowers the resolution."""
    flags = ["--variant", "base", "--training-adapter", "none", "--trigger", "sks"]
    halftune("init", project, "--model", model, "--data", data, *flags)
    report = report_of(project)
    assert report["memory"]["preview"] <= report["memory"]["peak"], "the previews must fit too"
    if tomllib.loads((project / "project.toml").read_text())["train"]["resolution"] < 1024:
        return most_exact(project)
    base = next(rule["storage"] for rule in report["precision"] if rule["module"] == "transformer")
    return "offloaded" if report["memory"]["offloaded"] else CELLS[base]


@pytest.mark.full
@pytest.mark.parametrize("title", TENSOR_LISTS)
def test_a_new_project_fits_each_gpu(tmp_path, gpu, title):
    model = comfy_tree(tmp_path, TENSOR_LISTS[title])
    draw_pictures(tmp_path / "data", [(1024, 1024, f"a red ball, number {index}") for index in range(10)])
    cells = []
    for size in GPU_SIZES:
        gpu.plug_in(capacity=usable_gib(size) * GIB)
        cells.append(chosen(tmp_path / str(size), model, tmp_path / "data"))
    assert cells == fit_rows()[title]
