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


def chosen(project, model, data):
    """As a cell of the README's table. Rather than offload, `init` may lower the resolution."""
    flags = ["--variant", "base", "--training-adapter", "none", "--trigger", "sks"]
    halftune("init", project, "--model", model, "--data", data, *flags)
    report = json.loads(halftune("check", project, "--json").stdout)
    assert report["memory"]["preview"] <= report["memory"]["peak"], "the previews must fit too"
    base = next(rule["storage"] for rule in report["precision"] if rule["module"] == "transformer")
    if (
        report["memory"]["offloaded"]
        or tomllib.loads((project / "project.toml").read_text())["train"]["resolution"] < 1024
    ):
        return "offloaded"
    return {"bf16": "16-bit", "int8": "8-bit", "nf4": "4-bit"}[base]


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
