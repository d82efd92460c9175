"""`halftune caption` beside transformers, with the real SmolVLM. Loading the model does not count."""

import json
import os
import shutil
import subprocess
import sys
import time

from tests.bench.contenders import KEEP_FREED_MEMORY
from tests.support.programs import BIN, ROOT
from tests.support.real_model import SMOLVLM, smolvlm_folder

TARGET = 1.5
PEER_BATCHES = (4, 16)
PHOTOS = ROOT.parent / "shared" / "data" / "images" / "dreambooth"
INSTRUCTION = "Write a short caption that names the subject of this image, what it is doing, and the setting."


def timed(command, environment):
    """Images a minute, and words a caption."""
    words, start = [], None
    with subprocess.Popen(map(str, command), env=environment, stdout=subprocess.PIPE, text=True) as process:
        for event in map(json.loads, process.stdout):
            if start is None and event.get("activity") == "captioning":
                start = time.perf_counter()
            if event["event"] == "caption":
                words.append(len(event["text"].split()))
                seconds = time.perf_counter() - start
    assert process.returncode == 0 and words
    return 60 * len(words) / seconds, sum(words) / len(words)


def both_sides(model, folder, batch):
    """The command and the environment of each."""
    own = [
        BIN / "halftune",
        "caption",
        folder,
        "--model",
        model,
        "--prompt",
        INSTRUCTION,
        "--overwrite",
        "--json",
    ]
    peer = [sys.executable, "-m", "tests.bench.captions_peer", model, folder, INSTRUCTION, batch]
    return (own, os.environ), (peer, os.environ | KEEP_FREED_MEMORY)


def measure(scratch):
    """Prints the figures, and returns whether they meet the target. Each side's best run counts."""
    print("\nSmolVLM-256M, captioning")
    model, photos = smolvlm_folder(), sorted(PHOTOS.glob("*/*.jpg"))
    if model is None or not photos:
        print(f"Skipped: it needs {SMOLVLM}, and the photos of ../shared/data")
        return True
    folder = scratch / "captioned"
    folder.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"{number:02}.jpg")
    ours, theirs = [], []
    print(f"{f'{len(photos)} photos':<28}{'a minute':>10}{'words':>10}")
    for batch in PEER_BATCHES:
        names = ("Halftune", f"transformers, batch {batch}")
        for name, results, side in zip(names, (ours, theirs), both_sides(model, folder, batch), strict=True):
            rate, words = timed(*side)
            results.append(rate)
            print(f"{name:<28}{rate:>10.1f}{words:>10.0f}")
    ratio = max(ours) / max(theirs)
    print(f"{'Ratio':<28}{ratio:>10.2f}\n{'Target, at least':<28}{TARGET:>10.2f}")
    return ratio >= TARGET
