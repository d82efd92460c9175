"""Writes the folder of a tokenizer that is installed with Halftune: qwen|t5 SOURCE DESTINATION SHA256.

Qwen's source is the qwen_agent wheel, and T5's is the address of its tokenizer.json.
"""

import base64
import hashlib
import json
import sys
import urllib.request
import zipfile
from pathlib import Path

# In the order of their ids, which follow the vocabulary's.
QWEN_SPECIAL = (
    "endoftext im_start im_end object_ref_start object_ref_end box_start box_end quad_start quad_end "
    "vision_start vision_end vision_pad image_pad video_pad"
)
QWEN_ADDED = (
    "<tool_call> </tool_call> <|fim_prefix|> <|fim_middle|> <|fim_suffix|> <|fim_pad|> <|repo_name|> "
    "<|file_sep|> <tool_response> </tool_response> <think> </think>"
)


def last_merge(token: bytes, ranks: dict[bytes, int]) -> list[bytes]:
    """The two parts that the earlier merges make of a token."""
    parts = [bytes([byte]) for byte in token]
    while len(parts) > 2:
        at = min(range(len(parts) - 1), key=lambda at: ranks.get(parts[at] + parts[at + 1], len(ranks)))
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def qwen(wheel: str) -> bytes:
    lines = zipfile.ZipFile(wheel).read("qwen_agent/utils/qwen.tiktoken").splitlines()
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, lines)}
    hidden = [*range(33), *range(127, 161), 173]
    letters = {byte: 256 + place for place, byte in enumerate(hidden)}

    def spelled(token: bytes) -> str:
        return token.decode("latin-1").translate(letters)

    special = [f"<|{name}|>" for name in QWEN_SPECIAL.split()]
    options = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [
        {"id": len(ranks) + place, "content": token, "special": token in special} | options
        for place, token in enumerate(special + QWEN_ADDED.split())
    ]
    model = {
        "type": "BPE",
        "vocab": {spelled(token): rank for token, rank in ranks.items()},
        "merges": [" ".join(map(spelled, last_merge(token, ranks))) for token in ranks if len(token) > 1],
    }
    return json.dumps({"added_tokens": added, "model": model}, ensure_ascii=False).encode()


def t5(address: str) -> bytes:
    try:
        with urllib.request.urlopen(address, timeout=20) as response:
            return bytes(response.read())
    except OSError as error:
        sys.exit(f"{address}: {error}")


def main(kind: str, source: str, destination: str, expected_sha256: str) -> None:
    read, tokenizer_class = {"qwen": (qwen, "Qwen2Tokenizer"), "t5": (t5, "T5Tokenizer")}[kind]
    tokenizer = read(source)
    if hashlib.sha256(tokenizer).hexdigest() != expected_sha256:
        sys.exit(f"{source} does not hold the expected vocabulary.")
    folder = Path(destination)
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": tokenizer_class}))
    (folder / "tokenizer.json").write_bytes(tokenizer)


if __name__ == "__main__":
    main(*sys.argv[1:])
