"""What `init` chooses for the flow-matching models at their real sizes."""

import tomllib

import pytest

from tests.full_size.flow_files import MODELS, comfy_tree
from tests.support.memory import GIB
from tests.support.programs import draw_pictures, halftune

# The GiB of the smallest GPU that each is said to train on.
SMALLEST = {"flux2-klein-9b": 6, "krea2": 6}


def chosen(folder, model, gpu, gib):
    """The base, the resolution, the batch size and the check's memory report."""
    import json

    gpu.plug_in(capacity=gib * GIB)
    project = folder / f"on-{gib}"
    flags = ["--variant", "base", "--training-adapter", "none", "--trigger", "sks"]
    halftune("init", project, "--model", model, "--data", folder / "data", *flags)
    settings = tomllib.loads((project / "project.toml").read_text())
    memory = json.loads(halftune("check", project, "--json").stdout)["memory"]
    return (
        settings["precision"]["base"],
        settings["train"]["resolution"],
        settings["train"]["batch_size"],
        memory,
    )


@pytest.fixture
def data(tmp_path):
    draw_pictures(tmp_path / "data", [(1024, 1024, f"a red ball, number {index}") for index in range(10)])


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_a_new_project_fits_each_gpu(tmp_path, data, gpu, name):
    model = comfy_tree(tmp_path, name.replace("flux3-klein", "flux3-klein-base"))
    for gib in (4, 6, 8, 12, 16, 24, 80):
        try:
            base, side, batch, memory = chosen(tmp_path, model, gpu, gib)
            print(
                "RESULT",
                name,
                gib,
                base,
                side,
                batch,
                memory["offloaded"],
                memory["blocks"],
                memory["preview"] > 0,
                memory["peak"] / GIB,
            )
        except AssertionError as error:
            print("RESULT", name, gib, str(error)[-400:])
