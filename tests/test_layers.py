"""Includes point one way, and a family is known only in its own folder."""

import re
from collections import defaultdict

import pytest

from tests.families.table import FAMILIES
from tests.support.programs import ROOT

PAGES = [
    f"ui/{name}"
    for name in ("start", "dataset", "settings", "training", "inspector", "previews", "history", "queue")
]
ARROWS = {
    "base": [],
    "formats": ["base"],
    "project": ["registry"],
    "text": ["base"],
    "data": ["text"],
    "registry": ["formats"],
    "run": ["project", "data"],
    "tensorboard": ["run"],
    "history": ["tensorboard"],
    "results": ["history"],
    "import": ["project", "data"],
    "hub": ["formats", "run"],
    "power": ["base"],
    "device": ["base"],
    "nn": ["formats", "device"],
    "adapters": ["nn"],
    "parts": ["nn"],
    "families": ["parts", "export", "data"],
    "export": ["adapters", "run"],
    "train": ["nn", "run"],
    "distributed": ["train"],
    "tasks": ["train", "export", "families", "data", "hub"],
    "engine": ["tasks", "distributed"],
    "ui/common": ["run", "data", "formats"],
    "ui/state": ["ui/common", "results"],
    "ui/charts": ["ui/common"],
    **{page: ["ui/state", "ui/charts"] for page in PAGES},
    "ui/import": ["ui/state", "import"],
    "ui/window": [*PAGES, "ui/import", "power"],
    "app/studio": ["ui/window", "engine"],
    "app/cli": ["engine", "results", "import", "power"],
    "app/gpu_check": ["tasks"],
}
# The half of core/families that needs no LibTorch.
SPECS = r"families/(family\.h|registry\.\w+|\w+/spec\.cpp|\w+/files/.*)"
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
    if re.fullmatch(SPECS, path.removeprefix("core/")):
        return "registry"
    parts = path.removeprefix("core/").split("/")
    return "/".join(parts[:2]) if parts[0] in ("app", "ui") else parts[0]


SOURCES = [
    str(path.relative_to(ROOT))
    for top in ("app", "core", "ui")
    for path in (ROOT / top).rglob("*.[ch]*")
    if path.suffix in (".h", ".cpp", ".cu", ".cuh")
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


FAMILY_FOLDERS = [path.parent.name for path in (ROOT / "core" / "families").glob("*/spec.cpp")]
FAMILY_WORDS = [
    *(folder.replace("_", ".?") for folder in FAMILY_FOLDERS),
    *(re.sub(r"(\d)", r" ?\1", family.name) for family in FAMILIES),
    "unet",
]
# Other programs have named their own things after models. Those names are no families of ours.
FOREIGN_NAMES = {
    "": r"llama.cpp|llama-gguf|lora_unet_|anima[tl]",
    "core/families/flow/files/usual_parts.h": r".*",  # the files of text encoders and VAEs
    "core/families/flow/lora_names.cpp": r"lora_unet_",  # kohya's prefix for any denoiser
    "core/base/choices.h": r"llama[23]|mistral",  # chat templates
    "core/formats/language_config": r"llama3|is_llama_config",  # a kind of RoPE, and a key
    "core/parts/rope.cpp": r"llama3",
    "core/formats/text_encoder_file": r"qwen ?3?|llama_cpp",  # the text encoder that image families share
    "core/formats/vision_file": r"qwen3_vl",  # a captioner
    "core/tasks/caption/": r"qwen3[-_]?vl|qwen/",
    "app/cli/caption_command.cpp": r"qwen3-vl",
    "ui/dataset/caption_dialog.cpp": r"qwen3-vl",
    "core/text/prompt_tokenizers": r"qwen",  # a vocabulary
    "core/formats/file_kind.cpp": r".*",  # says what a file of any origin is
    "core/import/": r".*",  # other trainers' keys
    "core/project/other_names.cpp": r".*",
    "core/text/chat_": r".*",
    "core/text/jinja/builtins.h": r"llama",  # a template's own fallback
    "core/text/tokenizer": r".*",  # transformers' classes of tokenizer
}


def families_named_in(source, text):
    for start, names in FOREIGN_NAMES.items():
        if source.startswith(start):
            text = re.sub(names, "", text, flags=re.IGNORECASE)
    return re.findall(rf"(?<![a-z])(?:{'|'.join(FAMILY_WORDS)})", text, re.IGNORECASE)


def test_no_family_is_named_outside_its_folder_and_the_registry():
    wrong = []
    for source in SOURCES:
        text = (ROOT / source).read_text()
        folders = set(re.findall(r'#include "families/(\w+)/', text))
        folders &= set(FAMILY_FOLDERS)
        wrong += [f"{source} includes {name}" for name in folders if f"/families/{name}/" not in source]
        if not re.fullmatch(rf"core/families/(({'|'.join(FAMILY_FOLDERS)})/.*|registry\.h)", source):
            wrong += [f"{source} names {word}" for word in families_named_in(source, text)]
    assert wrong == []


def test_a_family_that_is_named_is_noticed():
    text = "if (is_sdxl) UNet(); // Stable Diffusion and Qwen 3, but not llama.cpp or Ollama"
    assert families_named_in("core/tasks/job.cpp", text) == ["sdxl", "UNet", "Stable Diffusion", "Qwen 3"]


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would keep one type's inline members for both, without a word."""
    places = defaultdict(list)
    for source in (source for source in SOURCES if source.endswith(".h")):
        text = (ROOT / source).read_text()
        for name in re.findall(
            r"^(?:class|struct|enum class) (\w+)(?: final)?(?: :.*)? \{", text, re.MULTILINE
        ):
            places[re.search(r"^namespace (\S+)", text, re.MULTILINE)[1], name].append(source)
    assert {name: sources for name, sources in places.items() if len(sources) > 1} == {}
