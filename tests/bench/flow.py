"""A flow-matching family's step beside diffusers + PEFT: 256 px, batch 1, rank 16 on attention."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

import diffusers
import torch
from PIL import Image

from tests.bench.contenders import KEEP_FREED_MEMORY, Contender, available_gib, take_turns
from tests.bench.flow_peer import SIDE, TRANSFORMERS
from tests.support.flow_kinds import ANIMA, KLEIN, Kind
from tests.support.programs import BIN, Project
from tests.support.random_files import write_checkpoint
from tests.support.tiny_flow_models import native_tensors
from tests.support.tiny_text_encoders import text_encoder_tensors, tiny_text_encoder
from tests.support.tiny_vaes import save_vae_file, tiny_vae

STEPS, TIME_TARGET, MEMORY_TARGET = 4, 0.85, 0.6
STORED = {"fp16": "F16", "bf16": "BF16"}
PEER = [sys.executable, "-m", "tests.bench.flow_peer"]


@dataclass
class Work:
    title: str
    kind: Kind
    text_encoder: tuple  # its width and blocks
    # About what each side takes. In bf16, the peer takes half.
    our_gib: float
    recomputing_peer_gib: float
    peer_gib: float


KLEIN_4B = Work("FLUX.2 klein 4B", KLEIN, (2560, 36), our_gib=12, recomputing_peer_gib=18, peer_gib=27)
ANIMA_2B = Work("Anima", ANIMA, (1024, 28), our_gib=6, recomputing_peer_gib=9, peer_gib=12)


def shapes_of(tensors):
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


def full_size_project(work, folder, precision):
    """Only the transformer is full-size. The encoders just fill the cache, in an earlier process."""
    print("Writing a random model", file=sys.stderr)
    (folder / "pictures").mkdir(parents=True)
    Image.effect_mandelbrot((SIDE, SIDE), (-2, -1.5, 1, 1.5), 50).save(folder / "pictures" / "picture.png")
    (folder / "pictures" / "picture.txt").write_text("a fractal")
    with torch.device("meta"):
        networks = {"transformer": TRANSFORMERS[work.kind.family]()}
        if work.kind is ANIMA:
            networks["text_conditioner"] = diffusers.AnimaTextConditioner()
        transformer = shapes_of(native_tensors(work.kind, networks))
        text_encoder = shapes_of(text_encoder_tensors(tiny_text_encoder(*work.text_encoder)))
    return Project(
        folder,
        write_checkpoint(folder / "transformer.safetensors", transformer, dtype=STORED[precision]),
        folder / "pictures",
        model__text_encoder=write_checkpoint(folder / "text_encoder.safetensors", text_encoder, hollow=True),
        model__vae=save_vae_file(tiny_vae(work.kind.vae), folder / "vae.safetensors"),
        **({} if work.kind is ANIMA else {"model__variant": "base"}),
        precision__base=precision,
        train__resolution=SIDE,
        train__steps=STEPS,
        train__learning_rate=1e-4,
        adapter__rank=16,
        adapter__targets="attention",
    )


def measure(work, scratch, bf16):
    """Prints the figures, and returns whether they meet their targets.

    The peer is fastest in bf16 on a CPU that multiplies that, and in fp32 on any other.
    """
    own, other, share = ("bf16", "bf16", 0.5) if bf16 else ("fp16", "fp32", 1)
    print(f"\n{work.title}, the peer in {other}")
    if bf16 and not torch.cpu._is_avx512_bf16_supported():
        print("Skipped: this CPU has no bf16 product")
        return True
    # The peer gives up speed for memory only if it must.
    recomputes = available_gib() < share * work.peer_gib
    peer_gib = share * (work.recomputing_peer_gib if recomputes else work.peer_gib)
    if available_gib() < max(peer_gib, work.our_gib):
        print(f"Skipped: it needs about {max(peer_gib, work.our_gib)} GiB of memory")
        return True
    project = full_size_project(work, scratch / work.kind.family, own)
    ours = [BIN / "halftune", *project.arguments("train", "--json")]
    subprocess.run([*ours, "--stop-after", "0"], stdout=subprocess.DEVNULL, check=True)
    theirs = [*PEER, work.kind.family, str(STEPS), other, *(["recompute"] if recomputes else [])]
    contenders = [
        Contender(f"Halftune, {own}", ours, os.environ),
        Contender(f"diffusers + PEFT, {other}", theirs, os.environ | KEEP_FREED_MEMORY),
    ]
    if recomputes:
        print("The peer needs gradient checkpointing to fit")
    time_ratio, memory_ratio = take_turns(contenders, STEPS - 1, available_gib() >= work.our_gib + peer_gib)
    print(f"{'Target, at most':<28}{TIME_TARGET:>10.2f}{MEMORY_TARGET:>10.2f}")
    shutil.rmtree(project.folder)
    return time_ratio <= TIME_TARGET and memory_ratio <= MEMORY_TARGET
