"""Full-size safetensors files from names and shapes, written without holding them in memory."""

import json
import math
import struct

import numpy as np

WIDTHS = {"I64": 8, "F32": 4, "F16": 2, "BF16": 2}


def header_of(entries):
    """For (name, shape, dtype) in order: the header, where each tensor starts, and the file's size."""
    header, size = {}, 0
    for name, shape, dtype in entries:
        offsets = [size, size := size + WIDTHS.get(dtype, 1) * math.prod(shape)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text = struct.pack("<Q", len(text) + -len(text) % 8) + text + b" " * (-len(text) % 8)
    return (
        text,
        {name: len(text) + entry["data_offsets"][0] for name, entry in header.items()},
        len(text) + size,
    )


def write_hollow(path, entries, contents=None):
    """Zeros that take no disk, but for the tensors whose bytes are given."""
    header, starts, size = header_of(entries)
    with open(path, "wb") as file:
        file.write(header)
        file.truncate(size)
        for name, data in (contents or {}).items():
            file.seek(starts[name])
            file.write(data)
    return path


def write_checkpoint(path, shapes, hollow=False, dtype="F16"):
    """F16 or BF16 weights that keep activations near unit size, unless the file is hollow."""
    entries = [(name, shape, dtype) for name, shape in shapes.items()]
    if hollow:
        return write_hollow(path, entries)
    generator = np.random.default_rng(0)
    pool = generator.standard_normal(1_000_003, dtype=np.float32)
    with open(path, "wb") as file:
        file.write(header_of(entries)[0])
        for name, shape in shapes.items():
            count = math.prod(shape)
            values = np.roll(pool, generator.integers(len(pool)))[:count]
            values = (
                values * 0.5 / math.sqrt(count / shape[0])
                if len(shape) > 1
                else values * 0.05 + name.endswith(("weight", "scalar"))
            )
            halves = values.astype(np.float16) if dtype == "F16" else values.astype("<f4").view("<u2")[1::2]
            np.resize(halves, count).tofile(file)
    return path
