"""What `init` chooses for the flow-matching models at their real sizes is no worse than the README says."""

import json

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
BASES = {"16-bit": "bf16", "8-bit": "int8", "4-bit": "nf4"}


def report_of(project, *keys):
    return json.loads(halftune("check", project, "--json", *(f"--set={key}" for key in keys)).stdout)


def assert_keeps(cell, project):
    """The table is for the longest captions, so a project with short ones may have a more exact base."""
    report = report_of(project)
    assert report["memory"]["preview"] <= report["memory"]["peak"], "the previews must fit too"
    if cell == "offloaded":
        return
    base = next(rule["storage"] for rule in report["precision"] if rule["module"] == "transformer")
    order = list(BASES.values())
    assert order.index(base) <= order.index(BASES[cell]) and not report["memory"]["offloaded"]
    # A small GPU starts at a lower resolution than the table's.
    as_in_table = report_of(project, "train.resolution=1024", f"precision.base={BASES[cell]}")
    assert not as_in_table["memory"]["offloaded"]


@pytest.mark.full
@pytest.mark.parametrize("title", TENSOR_LISTS)
def test_a_new_project_fits_each_gpu(tmp_path, gpu, title):
    model = comfy_tree(tmp_path, TENSOR_LISTS[title])
    draw_pictures(tmp_path / "data", [(1024, 1024, f"a red ball, number {index}") for index in range(10)])
    flags = ["--variant", "base", "--training-adapter", "none", "--trigger", "sks"]
    for size, cell in zip(GPU_SIZES, fit_rows()[title], strict=True):
        gpu.plug_in(capacity=usable_gib(size) * GIB)
        halftune("init", tmp_path / str(size), "--model", model, "--data", tmp_path / "data", *flags)
        assert_keeps(cell, tmp_path / str(size))
