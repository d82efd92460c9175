"""Full-size safetensors files from names and shapes, written without holding them in memory."""

import json
import math
import struct

import numpy as np


def write_checkpoint(path, shapes, hollow=False, dtype="F16"):
    """F16 or BF16 weights that keep activations near unit size. A hollow file is zeros that take no disk."""
    header, size = {}, 0
    for name, shape in shapes.items():
        header[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [size, size := size + 2 * math.prod(shape)],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    generator = np.random.default_rng(0)
    pool = generator.standard_normal(1_000_003, dtype=np.float32)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        if hollow:
            file.truncate(8 + len(text) + size)
            return path
        for name, shape in shapes.items():
            count = math.prod(shape)
            values = np.roll(pool, generator.integers(len(pool)))[:count]
            values = (
                values * 0.5 / math.sqrt(count / shape[0])
                if len(shape) > 1
                else values * 0.05 + name.endswith("weight")
            )
            halves = values.astype(np.float16) if dtype == "F16" else values.astype("<f4").view("<u2")[1::2]
            np.resize(halves, count).tofile(file)
    return path
