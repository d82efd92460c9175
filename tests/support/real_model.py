"""The pretrained models that tests and benchmarks use. They live in the user's Hugging Face cache."""

import functools
import os
import subprocess
import sys
from pathlib import Path

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# As it was before the tests shut themselves off from the hub.
USER_ENVIRONMENT = dict(os.environ)
FETCH = """
import sys
from huggingface_hub import hf_hub_download
for name in ("config.json", *sys.argv[2:], "model.safetensors"):
    try:
        path = hf_hub_download(sys.argv[1], name, local_files_only=True)
    except OSError:
        path = hf_hub_download(sys.argv[1], name)
print(path)
"""
TEXT_FILES = ("generation_config.json", "special_tokens_map.json", "tokenizer_config.json", "tokenizer.json")


@functools.cache
def hub_folder(repository, *files):
    """With its configuration, weights and those files, downloaded if need be. None if it cannot be had."""
    fetched = subprocess.run(
        [sys.executable, "-c", FETCH, repository, *files],
        env=USER_ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    return Path(fetched.stdout.strip()).parent if fetched.returncode == 0 else None


def smollm_folder():
    """270 MB"""
    return hub_folder(SMOLLM, *TEXT_FILES)


def smolvlm_folder():
    """520 MB"""
    return hub_folder(
        SMOLVLM, *TEXT_FILES, "preprocessor_config.json", "processor_config.json", "chat_template.json"
    )
