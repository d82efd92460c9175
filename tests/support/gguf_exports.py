"""Small models as llama.cpp can hold them, and their GGUF files."""

import functools
from unittest import mock

import gguf
import pytest

from tests.support.programs import halftune
from tests.support.tiny_language_models import KINDS, TinyLanguageModel


@pytest.fixture(scope="session")
def portable(tiny_text, tmp_path_factory):
    """As tiny_text. But llama.cpp shares keys only as the real Gemma 4 does, from a sliding and a full layer."""

    @functools.cache
    def model_of(kind):
        if kind.removesuffix("_multimodal") != "gemma4":
            return tiny_text(kind)
        layers = ["sliding_attention", "sliding_attention", "full_attention"] * 2
        with mock.patch.dict(KINDS["gemma4"][2], layer_types=layers):
            return TinyLanguageModel(kind, tmp_path_factory.mktemp(kind))

    return model_of


def merged_gguf(folder, adapter, out, *flags, dtype="fp16"):
    halftune("merge", "--model", folder, "--adapter", adapter, "--out", out, "--dtype", dtype, *flags)
    return out


def metadata_in(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}
