"""Files from the real torch.save are read as tensors, wherever a model file is taken."""

import argparse
import collections
import json
import os
import shutil
import struct
import zipfile

import pytest
import torch
from safetensors.torch import load_file

from tests.support.compare import assert_identical
from tests.support.programs import halftune, metadata_of, refusal

FORMATS = {
    "zip": {},
    "legacy": {"_use_new_zipfile_serialization": False},
    "protocol-5": {"pickle_protocol": 5},
}


class MakesFolder:
    """Unpickling this would make the folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.makedirs, (str(self.path), 0o700, True)


def as_views(tensors):
    """The same values, as slices of one storage, as transposes, in channels-last order and as parameters."""
    shared = torch.cat([torch.zeros(3), *(tensor.flatten() for tensor in tensors.values())])
    parts = shared[3:].split([tensor.numel() for tensor in tensors.values()])
    views = collections.OrderedDict()
    for (name, tensor), part in zip(tensors.items(), parts, strict=True):
        if tensor.dim() == 4:
            views[name] = tensor.contiguous(memory_format=torch.channels_last)
        elif tensor.dim() == 2:
            views[name] = torch.nn.Parameter(tensor.T.contiguous().T)
        else:
            views[name] = part.view(tensor.shape)
            views[name].note = "an attribute"
    return views


def lightning_checkpoint(model, marker):
    return {
        "epoch": 6,
        "global_step": 470_000,
        "callbacks": {MakesFolder: {"best": torch.tensor(0.5), "hook": MakesFolder(marker)}},
        "hyper_parameters": argparse.Namespace(seed=2**70, rate=1e-4, tags={"a"}, raw=b"\xff"),
        "state_dict": as_views(load_file(model)) | {"state_dict": {}, "hook": MakesFolder(marker)},
        "optimizer_states": [{"state": {0: {"exp_avg": torch.ones(5, dtype=torch.float64)}}}],
        "halftune.config": metadata_of(model)["halftune.config"],
    }


def facts_of(path):
    return json.loads(halftune("inspect", path, "--json").stdout)


def train_as(project, name, **settings):
    events = project.train(output__name=name, train__steps=2, adapter__text_encoder=True, **settings)
    assert [event for event in events if "unused" in event.get("message", "")] == []
    return project.exported(name)


def test_a_checkpoint_trains_like_its_safetensors_twin_and_runs_nothing(project, tiny, tmp_path, subtests):
    expected = train_as(project, "twin")
    marker = tmp_path / "marker"
    # The last has the wrong extension on purpose.
    for (name, options), extension in zip(FORMATS.items(), ["ckpt", "pth", "safetensors"], strict=True):
        with subtests.test(name):
            path = tmp_path / f"{name}.{extension}"
            torch.save(lightning_checkpoint(tiny("sd1").file, marker), path, **options)
            assert_identical(train_as(project, name, model__path=path), expected)
            facts = facts_of(path)
            assert facts["model"]["family"] == "sd1" and facts["metadata"]["global_step"] == "470000"
    assert not marker.exists()

    # PyTorch's own unrestricted reader shows that the files do hold a call.
    torch.load(tmp_path / "zip.ckpt", weights_only=False)
    assert marker.exists()


def test_a_folder_of_bin_files_and_a_pickled_vae_train_like_their_twins(project, tiny, tmp_path):
    folder = shutil.copytree(tiny("sdxl").folder, tmp_path / "folder")
    for path in list(folder.rglob("*.safetensors")):
        stem = "pytorch_model" if path.stem == "model" else path.stem
        torch.save(load_file(path), path.with_name(f"{stem}.bin"))
        path.unlink()
    expected = train_as(project, "twin", model__path=tiny("sdxl").folder)
    assert_identical(train_as(project, "bin", model__path=folder), expected)

    vae = torch.load(folder / "vae" / "diffusion_pytorch_model.bin")
    torch.save({"state_dict": vae}, tmp_path / "vae.pt")
    torch.save(
        {name: tensor * 0 for name, tensor in vae.items()}, folder / "vae" / "diffusion_pytorch_model.bin"
    )
    assert_identical(train_as(project, "vae", model__path=folder, model__vae=tmp_path / "vae.pt"), expected)


def test_a_pickled_lora_is_continued_and_sampled_like_its_twin(project, tiny, tmp_path):
    torch.save(train_as(project, "first"), tmp_path / "lora.pt")
    results = []
    for lora in (project.output / "first.safetensors", tmp_path / "lora.pt"):
        picture = tmp_path / f"{lora.stem}.png"
        halftune(
            "sample",
            "--model",
            tiny("sd1").file,
            "--adapter",
            lora,
            "--prompt",
            "a",
            "--steps",
            1,
            "--out",
            picture,
        )
        results.append(
            (train_as(project, f"from-{lora.stem}", adapter__init_from=lora), picture.read_bytes())
        )
    assert_identical(results[0][0], results[1][0])
    assert results[0][1] == results[1][1]


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_each_type_keeps_its_name_and_its_value(tmp_path, options):
    valued = {
        "F16": torch.half,
        "BF16": torch.bfloat16,
        "F32": torch.float,
        "F64": torch.double,
        "I64": torch.long,
    }
    tensors = {f"{n}.alpha": torch.tensor(n, dtype=dtype) for n, dtype in enumerate(valued.values())}
    tensors |= {"a.lora_down.weight": torch.zeros(4, 2, dtype=torch.float8_e4m3fn), "b": torch.ones(0).bool()}
    tensors["a.lora_up.weight"] = torch.zeros(2, 4, dtype=torch.float8_e5m2)
    torch.save(tensors, tmp_path / "file", **options)
    facts = facts_of(tmp_path / "file")
    assert facts["dtypes"] == dict.fromkeys([*valued, "F8_E4M3", "F8_E5M2", "BOOL"], 1)
    assert facts["lora"] == {"modules": 1, "ranks": [4], "alphas": [0, 1, 2, 3, 4]}


def test_a_tensor_is_found_past_4_gib(tmp_path):
    path = tmp_path / "large.ckpt"
    # Without its data, the file is a hole that takes no room.
    with torch.serialization.skip_data():
        torch.save({"a.lora_down.weight": torch.empty(4, 2**28 + 1), "a.alpha": torch.empty(())}, path)
    with zipfile.ZipFile(path) as archive, path.open("r+b") as file:
        header = archive.getinfo("large/data/1").header_offset
        file.seek(header + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
        file.write(struct.pack("<f", 7))
    assert header > 2**32
    facts = facts_of(path)
    path.unlink()
    assert facts["parameters"] == 2**30 + 5 and facts["lora"]["alphas"] == [7]


@pytest.mark.parametrize("options", FORMATS.values(), ids=FORMATS)
def test_what_cannot_be_read_is_named(tmp_path, options):
    path = tmp_path / "model.ckpt"
    for content in (MakesFolder(tmp_path / "marker"), torch.nn.Linear(2, 2)):
        torch.save(content, path, **options)
        assert "holds no dictionary of tensors" in refusal("inspect", path)
    assert not (tmp_path / "marker").exists()
    torch.save({"a": torch.ones(1000)}, path, **options)
    path.write_bytes(path.read_bytes()[:-2000])
    assert "is truncated" in refusal("inspect", path)


def test_a_checkpoint_that_was_zipped_again_is_refused_as_compressed(tmp_path):
    torch.save({"a": torch.ones(9)}, tmp_path / "plain.pt")
    with (
        zipfile.ZipFile(tmp_path / "plain.pt") as plain,
        zipfile.ZipFile(tmp_path / "packed.pt", "w", zipfile.ZIP_DEFLATED) as packed,
    ):
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    assert "compressed" in refusal("inspect", tmp_path / "packed.pt")
