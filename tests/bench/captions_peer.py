"""The transformers side of the captioning benchmark: MODEL FOLDER INSTRUCTION BATCH.

As Halftune does, it shows the model each image once, without the processor's tiles.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor


def caption(folder, photos, instruction, batch):
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    model = AutoModelForImageTextToText.from_pretrained(folder, dtype=dtype)
    processor = AutoProcessor.from_pretrained(folder)
    content = [{"type": "image"}, {"type": "text", "text": instruction}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    options = {"do_image_splitting": False, "size": {"longest_edge": 512}, "return_tensors": "pt"}
    paths = sorted(Path(photos).glob("*.jpg"))
    print(json.dumps({"event": "progress", "activity": "captioning"}), flush=True)
    for first in range(0, len(paths), int(batch)):
        images = [[Image.open(path)] for path in paths[first : first + int(batch)]]
        inputs = processor(text=[text] * len(images), images=images, **options).to(dtype)
        with torch.inference_mode():
            ids = model.generate(**inputs, do_sample=False, max_new_tokens=200)
        for reply in processor.batch_decode(ids[:, inputs.input_ids.shape[1] :], skip_special_tokens=True):
            print(json.dumps({"event": "caption", "text": reply}), flush=True)


if __name__ == "__main__":
    caption(*sys.argv[1:])
