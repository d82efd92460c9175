"""Runs each fuzzer in this folder briefly. HALFTUNE_FUZZ_SECONDS asks for longer."""

import collections
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from tests.support.programs import PICTURES, ROOT
from tests.support.tiny_tokenizers import KINDS, write_tokenizer

FUZZERS = sorted(path.stem for path in Path(__file__).parent.glob("*.cpp"))


def seed_safetensors(folder):
    tensors = {"a.lora_down.weight": torch.ones(2, 3).half(), "a.alpha": torch.tensor(4), "b": torch.ones(0)}
    save_file(tensors, folder / "lora", {"title": 'a "dog" 犬'})


def seed_pickle(folder):
    base = torch.arange(12.0)
    tensors = collections.OrderedDict(
        a=base[2:8].view(2, 3).T,
        b=torch.nn.Parameter(base[8:]),
        inner={"c": torch.zeros(2, dtype=torch.float8_e5m2)},
    )
    tensors["a"].note = 1
    content = {"state_dict": tensors, "step": 2**40, "name": "a", "other": [0.5, None, {1}, b"b", range(2)]}
    for protocol in (2, 4):
        for zipped in (True, False):
            path = folder / f"{protocol}-{zipped}"
            torch.save(content, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)


def seed_tokenizer(folder):
    texts = [
        "it's <|endoftext|> İ 12½",
        "猫 🐕❤️ 한 e\u0301\u0316\u00a0",
        *(caption for *_, caption in PICTURES),
    ]
    for index, text in enumerate(texts):
        (folder / str(index)).write_text(text)


def seed_tokenizer_files(folder):
    for kind in KINDS:
        files = write_tokenizer(kind, folder.parent / kind)
        for path in {files / "tokenizer.json", files / "tokenizer.model"} & set(files.iterdir()):
            settings = (files / "tokenizer_config.json").read_bytes()
            (folder / f"{kind}{path.suffix}").write_bytes(settings + b"\0" + path.read_bytes())


def seed_chat_template(folder):
    shutil.copytree(ROOT / "tests" / "reference" / "chat_templates", folder, dirs_exist_ok=True)


def seed_importers(folder):
    shutil.copytree(ROOT / "tests" / "import" / "configs", folder, dirs_exist_ok=True)
    for path in (ROOT.parent / "shared" / "data" / "trainer_configs").glob("*/*.*"):
        shutil.copy(path, folder)


SEEDS = {
    "chat_template": seed_chat_template,
    "safetensors": seed_safetensors,
    "pickle": seed_pickle,
    "tokenizer": seed_tokenizer,
    "tokenizer_files": seed_tokenizer_files,
    "importers": seed_importers,
}


@pytest.mark.full
@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer_finds_nothing(name, tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    SEEDS[name](corpus)
    seconds = os.environ.get("HALFTUNE_FUZZ_SECONDS", "20")
    command = [
        ROOT / "build" / "fuzz" / "bin" / f"fuzz-{name}",
        corpus,
        f"-max_total_time={seconds}",
        "-timeout=20",
    ]
    # An input that fails is left in the test's folder.
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, f"in {tmp_path}:\n{result.stderr[-6000:]}"
    print(name, *(line for line in result.stderr.splitlines() if "DONE" in line))
