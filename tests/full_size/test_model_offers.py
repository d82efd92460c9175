"""The figures by which the Start page offers models are the memory forecast's.

With HALFTUNE_UPDATE_DOCS=1, these tests write the forecast's figures into resources/studio/models.json.
"""

import json
import math
import os

import pytest

from tests.full_size.flow_files import full_size_project
from tests.full_size.test_memory_forecasts import picture_project
from tests.full_size.test_text_sizes import hollow_project
from tests.support.fit_table import AIM
from tests.support.memory import GIB
from tests.support.programs import ROOT

FILE = ROOT / "resources" / "studio" / "models.json"
TENSOR_LISTS = {
    "anima": "anima",
    "klein_4b": "flux2-klein-4b",
    "klein_9b": "flux2-klein-9b",
    "flux3": "flux3-klein-base",
    "z_image": "z-image",
    "qwen_image": "qwen-image-2.1",
    "krea2": "krea2",
}
TEXT_MODELS = {
    "SmolLM2 135M": "smollm2-135m",
    "Qwen 3.5 0.8B": "qwen3.5-0.8b",
    "Qwen 3.5 4B": "qwen3.5-4b",
    "Qwen 3.5 9B": "qwen3.5-9b",
    "Gemma 4 E4B": "gemma4-e4b",
}
QUICK = ("SD 1.5", "Qwen 3.5 0.8B")


def name_of(offer):
    return offer.get("title", offer["family"])


def offers():
    return json.loads(FILE.read_text())["models"]


def project_of(offer, folder):
    family = offer["family"]
    if family in TENSOR_LISTS:
        return full_size_project(folder, TENSOR_LISTS[family])
    if family in ("sd1", "sdxl"):
        return picture_project(folder, family, 512 if family == "sd1" else 1024, hollow=True)
    return hollow_project(folder, TEXT_MODELS[offer["title"]], "fp16", "off")


def settings_of(offer, way):
    """Rank 16 on the usual layers, as thrifty as that way gets."""
    is_text = name_of(offer) in TEXT_MODELS
    offloaded = "nf4" if is_text else "int8" if "8-bit" in offer["needs_gib"] else "fp16"
    settings = {
        "precision__base": {"8-bit": "int8", "4-bit": "nf4", "offloaded": offloaded}.get(way, "fp16"),
        "adapter__targets": "default",
        "train__recompute": "on",
        "train__offload": "on" if way == "offloaded" else "off",
        "preview__every": 100,
    }
    on_cpu = {"train__device": "cpu", "train__memory_limit_gib": 1000} | (
        {} if is_text else {"train__resolution": 512}
    )
    return settings | (on_cpu if way == "cpu" else {})


def forecast(project, gpu, gib, settings):
    """On a GPU whose plans may take that much."""
    gpu.plug_in(capacity=gib / AIM * GIB)
    report = project.check(**settings)
    return report["model"]["family"], report["memory"]


def need(memory):
    return max(memory["training"], memory["preview"]) / GIB


def rounded_up(gib):
    return math.ceil(gib * 10) / 10


def renew(offer, project, gpu, download):
    for way in offer["needs_gib"]:
        memory = forecast(project, gpu, 100, settings_of(offer, way))[1]
        # Previews shrink only where they have to.
        if way != "cpu" and memory["preview"] > memory["training"]:
            memory = forecast(project, gpu, memory["training"] / GIB, settings_of(offer, way))[1]
        offer["needs_gib"][way] = rounded_up(need(memory))
    offer["download_gib"] = rounded_up(download)
    lines = [json.dumps(offer if name_of(one) == name_of(offer) else one) for one in offers()]
    FILE.write_text('{"models": [\n  ' + ",\n  ".join(lines) + "\n]}\n")


@pytest.mark.parametrize(
    "offer",
    [
        pytest.param(one, id=name_of(one), marks=[] if name_of(one) in QUICK else pytest.mark.full)
        for one in offers()
    ],
)
def test_an_offer_holds_the_forecasts_figures(tmp_path, gpu, offer):
    project = project_of(offer, tmp_path)
    download = sum(file.stat().st_size for file in tmp_path.rglob("*.safetensors")) / GIB
    if os.getenv("HALFTUNE_UPDATE_DOCS"):
        return renew(offer, project, gpu, download)
    assert offer["download_gib"] == rounded_up(download)
    for way, gib in offer["needs_gib"].items():
        family, memory = forecast(project, gpu, gib, settings_of(offer, way))
        assert family == offer["family"]
        # On a CPU it counts the program itself too, whose size follows the build and the machine.
        slack = 0.3 if way == "cpu" else 0
        assert 0.95 * gib - 0.1 - slack <= need(memory) <= gib + slack, way
