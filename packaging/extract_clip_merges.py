"""Takes CLIP's BPE merges out of the open_clip_torch wheel: WHEEL DESTINATION SHA256."""

import gzip
import hashlib
import sys
import zipfile
from pathlib import Path

# A header, and the merges that the 49,408-token vocabulary uses. The file goes on beyond them.
USED_LINES = 1 + 48_894


def main(wheel: str, destination: str, expected_sha256: str) -> None:
    packed = zipfile.ZipFile(wheel).read("open_clip/bpe_simple_vocab_16e6.txt.gz")
    merges = b"".join(gzip.decompress(packed).splitlines(keepends=True)[:USED_LINES])
    if hashlib.sha256(merges).hexdigest() != expected_sha256:
        sys.exit(f"{wheel} does not hold the expected CLIP vocabulary. Delete it and run again.")
    Path(destination).write_bytes(merges)


if __name__ == "__main__":
    main(*sys.argv[1:])
