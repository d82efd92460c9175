import functools
import gc
import os
import shutil

import pytest
import torch

from tests.support.fork_server import COLD_STARTS
from tests.support.hub_server import Hub
from tests.support.programs import ROOT, Project
from tests.support.real_model import SMOLLM, SMOLVLM, smollm_folder, smolvlm_folder
from tests.support.simulated_gpu import SimulatedGpu

torch.set_num_threads(1)


def pytest_collection():
    gc.disable()
    # No test may reach a real hub, or the user's token or cache. One that goes online finds no address.
    # This comes before the test modules are read, since bitsandbytes asks the hub for kernels on import.
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        del os.environ[name]
    os.environ.update(HF_HUB_OFFLINE="1", HF_ENDPOINT="none")


def pytest_collection_modifyitems(items):
    # These are the longest items. Started last, one would leave the other cores idle.
    items.sort(key=lambda item: not item.originalname.endswith(("test_studio", "_in_both_layouts")))


def pytest_collection_finish():
    # Each collection of garbage would walk the reference libraries' million objects.
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        # Training asks to keep the machine awake, and no test may ask the real one.
        patch.setenv("DBUS_SESSION_BUS_ADDRESS", "disabled:")
        patch.setenv("DBUS_SYSTEM_BUS_ADDRESS", "disabled:")
        # Bit-for-bit results are promised for the CPU.
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        # Tests run side by side, and threads that spin for a busy core are very slow.
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield


@pytest.fixture
def cold_starts(monkeypatch):
    """Each program loads its libraries itself, as a measure of its resident memory needs."""
    monkeypatch.setenv(COLD_STARTS, "1")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("sdxl") is a small random model of that family, saved in both layouts."""
    from tests.support.tiny_models import TinyModel

    return functools.cache(lambda kind: TinyModel(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def tiny_flow(tmp_path_factory):
    """tiny_flow("anima") is a small random flow-matching model of that kind, saved in both layouts."""
    from tests.support.tiny_flow_models import TinyFlowModel

    return functools.cache(lambda kind: TinyFlowModel(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def tiny_text(tmp_path_factory):
    """tiny_text("qwen3") is a small random language model of that kind."""
    from tests.support.tiny_language_models import TinyLanguageModel

    return functools.cache(lambda kind: TinyLanguageModel(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="session")
def portable(tmp_path_factory):
    """As tiny_text, but such that llama.cpp can run it, and with any changes to its configuration."""
    from tests.support.gguf_exports import portable_model

    return functools.cache(
        lambda kind, **changes: portable_model(kind, tmp_path_factory.mktemp(kind), **changes)
    )


@pytest.fixture
def text_project(tiny_text, tmp_path):
    """A short run of a small Llama on six conversations."""
    from tests.support.tiny_language_models import TextProject

    return TextProject(tmp_path / "text", tiny_text("smollm").folder)


@pytest.fixture
def project(tiny, tmp_path):
    """A short SD 1.x run on five drawn images."""
    return Project(tmp_path / "project", tiny("sd1").file)


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """The simulated accelerator, plugged in."""
    simulated = SimulatedGpu(monkeypatch, tmp_path)
    simulated.plug_in()
    return simulated


@pytest.fixture
def demo_project(tmp_path):
    """A short run on the demo's model, which unlike a random one has something to lose."""
    demo = ROOT / "resources" / "demo"
    shutil.copytree(demo / "pictures", tmp_path / "pictures")
    return Project(tmp_path, demo / "base.safetensors", tmp_path / "pictures")


@pytest.fixture(scope="session")
def smollm():
    """The folder of a real, small language model."""
    return smollm_folder() or pytest.skip(
        f"{SMOLLM} is not in the Hugging Face cache, and cannot be downloaded"
    )


@pytest.fixture(scope="session")
def smolvlm():
    """The folder of a real, small captioner."""
    return smolvlm_folder() or pytest.skip(
        f"{SMOLVLM} is not in the Hugging Face cache, and cannot be downloaded"
    )


@pytest.fixture(scope="session")
def tiny_captioner(tmp_path_factory):
    """tiny_captioner("tagger") is the folder of a small random captioner of that kind."""
    from tests.support.tiny_captioners import WRITERS

    return functools.cache(lambda kind: WRITERS[kind](tmp_path_factory.mktemp(kind)))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty stand-in for Hugging Face, which the programs then use."""
    server = Hub()
    server.cache = tmp_path / "home" / "hub"
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("HF_HOME", str(server.cache.parent))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield server
    server.close()
