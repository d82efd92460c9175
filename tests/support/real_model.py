"""The one pretrained model that tests and benchmarks use. It lives in the user's Hugging Face cache."""

import functools
import os
import subprocess
import sys
from pathlib import Path

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
# As it was before the tests shut themselves off from the hub.
USER_ENVIRONMENT = dict(os.environ)
FETCH = """
import sys
from huggingface_hub import hf_hub_download
for name in ("config.json", "generation_config.json", "special_tokens_map.json", "tokenizer_config.json",
             "tokenizer.json", "model.safetensors"):
    try:
        path = hf_hub_download(sys.argv[1], name, local_files_only=True)
    except OSError:
        path = hf_hub_download(sys.argv[1], name)
print(path)
"""


@functools.cache
def smollm_folder():
    """Downloads it (270 MB) if need be. None if it cannot be had."""
    fetched = subprocess.run(
        [sys.executable, "-c", FETCH, SMOLLM],
        env=USER_ENVIRONMENT,
        capture_output=True,
        text=True,
        check=False,
    )
    return Path(fetched.stdout.strip()).parent if fetched.returncode == 0 else None
